"""The process that holds the connection to Ray, and the service's handle on it.

Ray ends a driver whose cluster goes away, and takes over its environment and signals. So the
driver is a child of the service, which starts another when it needs one.
"""

import itertools
import os
import pickle
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from secondread.errors import Code, SecondreadError
from secondread_texton import ray_environment

RETRIES = 5
"""How often Ray runs a task again whose worker or node died."""
_CONNECT_S = 120
_STOP_S = 15


def perform(task: bytes) -> bytes:
    """On a worker: call a pickled function. Bad input is an answer, not a failure of the task.

    Tasks and answers stay pickled on the way, so that the driver need not import them.
    """
    try:
        return pickle.dumps(pickle.loads(task)(), pickle.HIGHEST_PROTOCOL)
    except SecondreadError as error:
        return pickle.dumps(error)


class Driver:
    """Safe to share between threads. Losing the cluster is a `ConnectionError`.

    A task that Ray has given up on is a `ChildProcessError`.
    """

    def __init__(self, address: str) -> None:
        if address != "local":
            ray_environment.require_credentials(address)
        self.alive, self.cpus = True, 0
        self._pending: dict[int, Future[bytes]] = {}
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, address, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        greeting: int | Exception = ConnectionError("it did not answer")
        with suppress(EOFError, OSError):
            if self._pipe.poll(_CONNECT_S):
                greeting = self._pipe.recv()
        if isinstance(greeting, Exception):
            self.close()
            self._pipe.close()
            raise greeting
        self.cpus = greeting
        threading.Thread(target=self._listen, name="ray-driver", daemon=True).start()

    def submit(self, task: bytes) -> Future[bytes]:
        future: Future[bytes] = Future()
        with self._lock:
            number = next(self._numbers)
            self._pending[number] = future
            try:
                self._pipe.send((number, task))
            except OSError:
                self.alive = False
                self._pending.pop(number).set_exception(ConnectionError("the connection was lost"))
        return future

    def close(self) -> None:
        self.alive = False
        self._process.terminate()
        try:
            self._process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, outcome, self.cpus = self._pipe.recv()
                future = self._pending.pop(number)
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
        self.close()
        with self._lock:
            self._pipe.close()
            while self._pending:
                self._pending.popitem()[1].set_exception(ConnectionError("the connection was lost"))


def _connect(address: str, scratch: str) -> None:
    import ray

    if address == "local":
        ray.init(
            "local",
            num_gpus=0,
            object_store_memory=ray_environment.OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            _temp_dir=scratch,
        )
    else:
        # Ray itself would wait for minutes on a closed port.
        socket.create_connection(ray_environment.host_and_port(address), timeout=10).close()
        ray.init(address, log_to_driver=False)


def _relay(pipe: Connection) -> None:
    """Submit each task that arrives, and send back its outcome, until the service closes."""
    import ray
    from ray.exceptions import OutOfMemoryError, RayTaskError, WorkerCrashedError

    from secondread_texton import driver  # By its own name, so that workers import it.

    remote, lock = ray.remote(max_retries=RETRIES)(driver.perform), threading.Lock()

    def cpus() -> int:
        return int(ray.cluster_resources().get("CPU", 0))

    def answer(number: int, cpus: int, future: Future[bytes]) -> None:
        error = future.exception()
        final = isinstance(error, RayTaskError | WorkerCrashedError | OutOfMemoryError)
        kind = ChildProcessError if final else ConnectionError
        outcome = kind(type(error).__name__) if error else future.result()
        with lock:
            pipe.send((number, outcome, cpus))

    pipe.send(cpus())
    while True:
        number, task = pipe.recv()
        remote.remote(task).future().add_done_callback(partial(answer, number, cpus()))


def _main(address: str, pipe: Connection) -> None:
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as scratch:
        if address == "local":
            os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        ray_environment.confine(Path(scratch))
        import ray

        try:
            _connect(address, scratch)
        except Exception as error:
            pipe.send(_refusal(address, error))
            return
        try:
            _relay(pipe)
        finally:
            ray.shutdown()


def _refusal(address: str, error: Exception) -> Exception:
    words = f"{type(error).__name__}: {error}".splitlines()[0][:200]
    if "authentication" in words.lower() or "unauthenticated" in words.lower():
        return SecondreadError(
            f"Ray at {address} refused the token. Set RAY_AUTH_TOKEN_PATH to the cluster's own.",
            Code.NOT_READY,
        )
    return ConnectionError(words)


if __name__ == "__main__":
    _main(sys.argv[1], Connection(int(sys.argv[2])))
