"""MinIO, the five services and what else is asked for: real processes on loopback.

    with Stack(folder, settings={"SECONDREAD_LEASE_S": "2"}) as stack:
        subprocess.run(["secondread", "check"], env=os.environ | stack.client_env)
        stack.kill("segmenter")
        stack.start("segmenter")
        second = stack.add("gateway")
        print(stack[second].address, stack[second].log, stack[second].metrics_port)

The processes are named minio, ray-head, ray-worker, prometheus, gateway, segmenter, featurizer,
texton, classifier, desk and connector. Further replicas are gateway-2, gateway-3 and so on.
"""

import signal
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from deploy.credentials import LOOPBACK, Authority, kept_secret
from deploy.processes import Ports, Process, answers, recorded, stop
from deploy.prometheus import Prometheus
from secondread.serving.service import SERVICES, WORKERS
from secondread.serving.tokens import ROLES
from secondread.store.s3 import S3Connection, S3Store

SECONDREAD = str(Path(sys.executable).with_name("secondread"))
BUCKET = "secondread"
MAX_REPLICAS = 4
FRONT_DOORS = ("desk", "connector")


class Stack:
    """Data, tokens and passwords stay in `folder`, so a later stack there carries on with them.

    `settings` are extra variables for every service. Only those in `services` start with the
    stack; `start` starts the others. Without `first_port`, any free ports are used.

    With `laboratory`, the desk and the connector can be among `services`. The connector watches
    `scans`, and sends results to `lis_port`. `lis_dir` holds a certificate for the LIS.
    """

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, str] | None = None,
        *,
        ray: bool = False,
        prometheus: bool = False,
        laboratory: bool = False,
        services: Sequence[str] = SERVICES,
        first_port: int | None = None,
        scrape_s: int = 1,
    ) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        self.processes: dict[str, Process] = {}
        self._first, self._ports = services, Ports(first_port)
        self._spare = {name: [self._ports.take()] for name in SERVICES}
        for spare in self._spare.values():
            spare += [self._ports.take() for _ in range(MAX_REPLICAS - 1)]
        self._scraped: dict[str, str] = {}

        self.authority = Authority()
        self.tls_dir = self.authority.issue(self.folder / "tls")
        self.ca_file = self.tls_dir / "ca.crt"
        self.tokens_dir = self.folder / "tokens"
        self.tokens = {role: kept_secret(self.tokens_dir / f"{role}.local") for role in ROLES}

        self.s3_access_key = "secondread"
        self.s3_secret_key = kept_secret(self.folder / "minio" / "password")
        self.s3_endpoint = f"http://{self._define_minio().address}"
        self.prometheus = None
        if prometheus:
            self.prometheus = Prometheus(self.folder, self._ports.take(), scrape_s)
            self.processes["prometheus"] = self.prometheus.process
        self.service_env = {
            "SECONDREAD_STORE": f"s3://{BUCKET}",
            "SECONDREAD_S3_ENDPOINT": self.s3_endpoint,
            "SECONDREAD_S3_ACCESS_KEY": self.s3_access_key,
            "SECONDREAD_S3_SECRET_KEY": self.s3_secret_key,
            "SECONDREAD_TLS_DIR": str(self.tls_dir),
            "SECONDREAD_TOKENS_DIR": str(self.tokens_dir),
            **{f"SECONDREAD_{name.upper()}_ADDRESS": self._target(name) for name in WORKERS},
            **(self._define_ray() if ray else {}),
            **(settings or {}),
        }
        laboratory_env = self._define_front_doors(settings or {}) if laboratory else {}
        for name in SERVICES:
            self._define_replica(name)
        self.client_env = {
            "SECONDREAD_SERVER": self["gateway"].address,
            "SECONDREAD_TOKEN": self.tokens["admin"],
            "SECONDREAD_CA_FILE": str(self.ca_file),
            **laboratory_env,
        }

    def __getitem__(self, name: str) -> Process:
        return self.processes[name]

    def __enter__(self) -> Self:
        try:
            self.start(*(name for name in self.processes if name not in (*SERVICES, *FRONT_DOORS)))
            self.start(*self._first)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        down(self.folder)
        for process in self.processes.values():
            if process.running:
                process.kill()
        self._ports.close()

    def start(self, *names: str) -> None:
        """Start these, or start them again, and wait until they are ready."""
        for name in names:
            self[name].start()
        for name in names:
            self[name].wait_until_ready()

    def kill(self, name: str, number: int = signal.SIGKILL) -> None:
        self[name].kill(number)

    def pid(self, name: str) -> int:
        return self[name].pid

    def add(self, service: str, settings: Mapping[str, str] | None = None) -> str:
        """Start another replica of a service, with any settings of its own, and give its name."""
        replica = self._define_replica(service)
        replica.environment |= settings or {}
        self.start(replica.name)
        return replica.name

    def store(self, bucket: str = BUCKET) -> S3Store:
        """A bucket of this stack's MinIO. `prepare` makes it."""
        keys = self.s3_access_key, self.s3_secret_key
        return S3Store(S3Connection(self.s3_endpoint, *keys, "", None), bucket)

    def _target(self, service: str) -> str:
        return "ipv4:" + ",".join(f"{LOOPBACK}:{port}" for port in self._spare[service])

    def _define_replica(self, service: str) -> Process:
        port, metrics_port = self._spare[service].pop(0), self._ports.take()
        number = MAX_REPLICAS - len(self._spare[service])
        name = service if number == 1 else f"{service}-{number}"
        ports = {"SECONDREAD_PORT": str(port), "SECONDREAD_METRICS_PORT": str(metrics_port)}
        command, ready = [SECONDREAD, "serve", service], partial(answers, metrics_port, "/healthz")
        environment = self.service_env | ports
        return self._watch(
            service, Process(name, self.folder, command, environment, ready, port, metrics_port)
        )

    def _watch(self, service: str, process: Process) -> Process:
        self.processes[process.name] = process
        self._scraped[f"{LOOPBACK}:{process.metrics_port}"] = service
        if self.prometheus:
            self.prometheus.watch(self._scraped)
        return process

    def _define_front_doors(self, settings: Mapping[str, str]) -> dict[str, str]:
        """They hold no key to the store or the workers. Gives the variables for their users."""
        ports = {name: self._ports.take() for name in FRONT_DOORS}
        self.lis_port, self.scans = self._ports.take(), self.folder / "scans"
        self.scans.mkdir(exist_ok=True)
        self.lis_dir = self.authority.issue(self.folder / "lis", ["localhost"])
        self.link_file = self.folder / "desk" / "link"
        kept_secret(self.folder / "desk" / "secret")
        web = {"SECONDREAD_WEB": f"https://{LOOPBACK}:{ports['desk']}"}
        self.service_env |= web
        own: dict[str, dict[str, object]] = {
            "desk": {"SECRET_FILE": self.folder / "desk" / "secret", "LINK_FILE": self.link_file},
            "connector": {"FOLDERS": self.scans, "LIS_ADDRESS": f"{LOOPBACK}:{self.lis_port}"},
        }
        for name, port in ports.items():
            metrics_port, token_file = self._ports.take(), self.tokens_dir / f"submit.{name}"
            kept_secret(token_file)
            variables = {
                "PORT": port,
                "METRICS_PORT": metrics_port,
                "TLS_DIR": self.authority.issue(self.folder / name / "tls", ["localhost"]),
                "TOKEN_FILE": token_file,
                **own[name],
            }
            environment = {
                "SECONDREAD_SERVER": f"{LOOPBACK}:{self._spare['gateway'][0]}",
                "SECONDREAD_CA_FILE": str(self.ca_file),
                **web,
                **{f"SECONDREAD_{name.upper()}_{key}": str(variables[key]) for key in variables},
                **settings,
            }
            command, ready = [SECONDREAD, name], partial(answers, metrics_port, "/healthz")
            self._watch(
                name, Process(name, self.folder, command, environment, ready, port, metrics_port)
            )
        return web | {
            "SECONDREAD_HL7": self["connector"].address,
            "SECONDREAD_HL7_CERT_FILE": str(self.lis_dir / "tls.crt"),
            "SECONDREAD_HL7_KEY_FILE": str(self.lis_dir / "tls.key"),
            "SECONDREAD_LIS": self["connector"].environment["SECONDREAD_CONNECTOR_LIS_ADDRESS"],
            "SECONDREAD_SCANS": str(self.scans),
        }

    def _define_minio(self) -> Process:
        port, home = self._ports.take(), self.folder / "minio"
        command = ["minio", "server", "--quiet", f"--address={LOOPBACK}:{port}"]
        command += [f"--certs-dir={home / 'certs'}", str(home / "data")]
        environment = {
            "MINIO_ROOT_USER": self.s3_access_key,
            "MINIO_ROOT_PASSWORD": self.s3_secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
        }
        ready = partial(answers, port, "/minio/health/cluster")
        self.processes["minio"] = Process("minio", self.folder, command, environment, ready, port)
        return self["minio"]

    def _define_ray(self) -> dict[str, str]:
        """Gives the variables with which the texton service joins it."""
        port, token_file = self._ports.take(), self.folder / "ray" / "token"
        kept_secret(token_file)
        token = {"RAY_AUTH_TOKEN_PATH": str(token_file)}
        for role in ("head", "worker"):
            name = f"ray-{role}"
            command = [sys.executable, "-m", "secondread_texton.cluster", role, f"--port={port}"]
            ready = partial(self._ray_is_ready, name)
            self.processes[name] = Process(name, self.folder, command, token, ready, port)
        return token | {"SECONDREAD_RAY": f"{LOOPBACK}:{port}"}

    def _ray_is_ready(self, name: str) -> bool:
        return f"ready {self[name].address}" in self[name].output()


def down(folder: Path) -> int:
    """Stop the stack in `folder`, callers before what they call. Gives how many were running."""
    running = recorded(folder.resolve())
    count = len(running)
    for kinds in (FRONT_DOORS, ("gateway",), WORKERS, ("",)):
        stop([running.pop(name) for name in list(running) if name.startswith(kinds)])
    return count
