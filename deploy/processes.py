"""A server that is started, waited for and stopped, here or by a later command."""

import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import urllib3

from deploy.credentials import LOOPBACK
from secondread.errors import Code, SecondreadError

_TOOLS = Path(__file__).resolve().parents[1] / ".tools" / "bin"
_MARK = "STACK_PID_FILE"
_NOT_INHERITED = ("SECONDREAD_", "RAY_", "MINIO_", "WEED_", "AWS_")
_START_S, _STOP_S = 120, 40
_BLOCK = 100


class Ports:
    """Free ports, in order. They lie below the ephemeral range, so a restart finds its own free."""

    def __init__(self, first: int | None = None) -> None:
        self._claim = socket.socket()
        while first is None:
            block = random.randrange(20_000, 32_000, _BLOCK)
            with suppress(OSError):
                self._claim.bind((LOOPBACK, block))  # Other stacks then pass over this block.
                first = block + 1
        self._left = iter(range(first, first + _BLOCK - 1))

    def take(self) -> int:
        return next(port for port in self._left if not listening(port))

    def close(self) -> None:
        self._claim.close()


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def answers(port: int, path: str) -> bool:
    with suppress(urllib3.exceptions.HTTPError), urllib3.PoolManager(retries=False) as http:
        return http.request("GET", f"http://{LOOPBACK}:{port}{path}", timeout=5).status == 200
    return False


@dataclass
class Process:
    """`command` and `environment` may be changed before any start. Its log is appended to."""

    name: str
    folder: Path
    command: list[str]
    environment: dict[str, str]
    ready: Callable[[], bool]
    port: int = 0
    metrics_port: int = 0
    _child: "subprocess.Popen[bytes] | None" = None
    _log_start: int = 0

    @property
    def log(self) -> Path:
        return self.folder / "logs" / f"{self.name}.log"

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} has not been started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> None:
        assert not self.running, f"{self.name} is running"
        pid_file = self.folder / "pids" / self.name
        for path in (pid_file, self.log):
            path.parent.mkdir(parents=True, exist_ok=True)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        ours = {"PATH": os.pathsep.join([str(_TOOLS), *os.get_exec_path()]), _MARK: str(pid_file)}
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            try:
                self._child = subprocess.Popen(
                    self.command,
                    env=inherited | ours | self.environment,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise SecondreadError(
                    f"{self.command[0]} is not installed. Put it on PATH, or run .ci/tools.",
                    Code.NOT_READY,
                ) from None
        pid_file.write_text(str(self.pid))

    def output(self) -> str:
        """What it has logged since its latest start."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_S
        while not self.ready():
            if not self.running or time.monotonic() > deadline:
                ending = "\n".join(self.output().splitlines()[-15:])
                raise SecondreadError(
                    f"{self.name} did not start. {self.log} ends:\n{ending}", Code.UNAVAILABLE
                )
            time.sleep(0.1)

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Send a signal. After SIGKILL or SIGTERM, wait for the process to end."""
        assert self._child, f"{self.name} has not been started"
        self._child.send_signal(number)
        if number in (signal.SIGKILL, signal.SIGTERM):
            self.wait()

    def wait(self, seconds: float = _STOP_S) -> int:
        """Wait for it to end, and give its exit status."""
        assert self._child, f"{self.name} has not been started"
        return self._child.wait(seconds)


def recorded(folder: Path) -> dict[str, psutil.Process]:
    """Those started in `folder` that still run. An id that has been reused lacks our mark."""
    found = {}
    for pid_file in (folder / "pids").glob("*"):
        with suppress(psutil.Error, ValueError):
            process = psutil.Process(int(pid_file.read_text()))
            if process.environ().get(_MARK) == str(pid_file):
                found[pid_file.name] = process
    return found


def stop(processes: Iterable[psutil.Process]) -> None:
    """Ask them all to stop, then kill whatever is left of them and of what they started."""
    parents, children = list(processes), []
    for process in parents:
        with suppress(psutil.NoSuchProcess):
            children += process.children(recursive=True)
            process.terminate()
            process.resume()
    deadline = time.monotonic() + _STOP_S
    while any(map(_alive, parents)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in parents + children:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
