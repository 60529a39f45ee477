"""Runs the chart's pods as a kubelet would, with this checkout in place of the image.

Each container gets its own command, variables, mounts and user, on a read-only root. The one
thing changed is 0.0.0.0, which becomes the pod's own loopback address.
"""

import base64
import os
import random
import shutil
import ssl
import sys
from contextlib import suppress
from pathlib import Path

import urllib3
from numba.core.caching import UserProvidedCacheLocator

from deploy.processes import Process, recorded, stop
from tests.deployment.chart import ROOT

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys")
_TOOLS = (ROOT / ".tools").resolve()  # It may be a link, shared between checkouts.


class Pods:
    def __init__(self, folder, objects):
        self.folder, self.objects = folder, objects
        self._subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
        self.ips = {name: f"{self._subnet}.{n}" for n, name in enumerate(objects["Service"], 1)}
        self.ips["ray-head-svc"] = "127.0.0.1"
        hosts = (f"{ip} {self.host(name)}\n" for name, ip in self.ips.items())
        (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(hosts))
        self._processes = []
        _copy_kernels(folder / "kernels", objects["Pod"]["test"]["spec"]["securityContext"])

    @staticmethod
    def host(name):
        return f"trial-secondread-{name}.lab.svc.cluster.local"

    def secret(self, name):
        data = self.objects["Secret"][name.removeprefix("trial-secondread-")]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def start(self, name, pod, container=None):
        container = container or pod["containers"][0]
        ip = self.ips.get(name, "127.0.0.1")
        user = pod["securityContext"]["runAsUser"]
        assert user != 0 and container["securityContext"]["readOnlyRootFilesystem"]
        command = ["bwrap", "--proc", "/proc", "--dev", "/dev"]
        command += ["--perms", "1777", "--tmpfs", "/dev/shm"]
        for mount in container["volumeMounts"]:
            volume = self._volume(name, pod, mount["name"], user)
            command += _bind(volume, mount["mountPath"], writable=not mount.get("readOnly"))
        for path in filter(os.path.exists, (*_SYSTEM, sys.base_prefix, sys.prefix, ROOT, _TOOLS)):
            command += _bind(path, path)
        command += _bind(self.folder / "hosts", "/etc/hosts")
        command += _bind(self.folder / "kernels", "/kernels", writable=True)
        command += ["--remount-ro", "/", "--chdir", "/tmp"]
        command += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        command += ["--no-new-privs", *container["command"]]
        environment = {
            "PATH": os.pathsep.join([f"{sys.prefix}/bin", *os.get_exec_path()]),
            "HOME": "/tmp",
            "TMPDIR": "/tmp",
            "NUMBA_CACHE_DIR": "/kernels",
        } | {entry["name"]: self._value(entry, ip) for entry in container["env"]}
        process = Process(
            f"{name}-{len(self._processes)}",
            self.folder,
            [str(word).replace("0.0.0.0", ip) for word in command],
            {key: value.replace("0.0.0.0", ip) for key, value in environment.items()},
            lambda: self._probe(container, ip),
        )
        self._processes.append(process)
        process.start()
        return process

    def add_replica(self, service, pod):
        """Start another pod, and add its address to its headless Service's name."""
        assert self.objects["Service"][service]["spec"]["clusterIP"] == "None"
        name = f"{service}-{len(self.ips)}"
        self.ips[name] = f"{self._subnet}.{len(self.ips) + 1}"
        self.start(name, pod).wait_until_ready()
        with (self.folder / "hosts").open("a") as hosts:
            hosts.write(f"{self.ips[name]} {self.host(service)}\n")
        return self._processes[-1]

    def complete(self, name, pod, container=None):
        """Run a container to its end, which must be a good one, and give its output."""
        process = self.start(name, pod, container)
        assert process.wait(300) == 0, process.output()
        return process.output()

    def kill(self, *processes):
        """Bubblewrap passes no signal on, so its container is killed once it has gone."""
        processes = processes or self._processes
        running = recorded(self.folder)
        stop(running[process.name] for process in processes if process.name in running)
        for process in processes:
            process.wait()

    def _value(self, entry, ip):
        match entry.get("valueFrom"):
            case None:
                return entry["value"]
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self.secret(name)[key]
            case {"fieldRef": {"fieldPath": "status.podIP"}}:
                return ip
        raise NotImplementedError(entry)

    def _volume(self, name, pod, volume, user):
        """A Secret's files, or an empty folder that lasts as long as these pods."""
        folder = _owned(self.folder / "volumes" / name / volume, user)
        found = next((one for one in pod["volumes"] if one["name"] == volume), {})
        source = found.get("secret") or found.get("projected") or {"sources": []}
        for part in source.get("sources", [{"secret": source}]):
            data = self.secret(part["secret"].get("name") or source["secretName"])
            for item in part["secret"].get("items", [{"key": key, "path": key} for key in data]):
                file = folder / item["path"]
                file.write_text(data[item["key"]])
                file.chmod(source["defaultMode"])
                shutil.chown(file, 0, pod["securityContext"]["fsGroup"])
        return folder

    def _probe(self, container, ip):
        probe = container["readinessProbe"]["httpGet"]
        port = next(p["containerPort"] for p in container["ports"] if p["name"] == probe["port"])
        url = f"{probe.get('scheme', 'HTTP').lower()}://{ip}:{port}{probe['path']}"
        with suppress(urllib3.exceptions.HTTPError), self.http() as http:
            return http.request("GET", url).status == 200
        return False

    def http(self):
        """A client that trusts the release's authority, and has no credentials."""
        context = ssl.create_default_context(cadata=self.secret("tls")["ca.crt"])
        return urllib3.PoolManager(
            ssl_context=context, server_hostname="localhost", retries=False, timeout=5
        )


def _copy_kernels(cache, security):
    """As in the image, pods start with the kernels that are already compiled."""
    user = security["runAsUser"]
    _owned(cache, user)
    for file in [*ROOT.glob("src/**/*.nb[ic]"), *ROOT.glob("services/**/*.nb[ic]")]:
        package = UserProvidedCacheLocator.get_suitable_cache_subpath(file.parent)
        shutil.chown(shutil.copy(file, _owned(cache / package, user)), user)


def _owned(folder, user):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.chown(folder, user, user)
    return folder


def _bind(source, target, writable=False):
    """Bubblewrap would make the missing parents for root alone."""
    parents = [word for parent in Path(target).parents[::-1] for word in ("--dir", parent)]
    return [*parents, "--bind" if writable else "--ro-bind", source, target]
