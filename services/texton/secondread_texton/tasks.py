"""Pure functions, run in this process or on Ray: the work units of the paper's volunteer grid."""

import atexit
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from secondread.errors import Code, SecondreadError
from secondread_texton.driver import Driver

Label = TypeVar("Label")
Result = TypeVar("Result")

RECONNECT_AFTER_S = (0, 1, 2, 4, 8)
_TASK_S = 600
_MOST_IN_FLIGHT = 64

_drivers: dict[str, Driver] = {}
_connecting = threading.Lock()


def run_tasks(
    address: str, tasks: Iterable[tuple[Label, Callable[[], Result]]]
) -> Iterator[tuple[Label, Result]]:
    """Each task's label and result, in order. `address` is empty, "local" or a cluster's.

    Tasks are drawn only as they are needed, at most two for each of the cluster's cores, so the
    pixels that they hold take bounded memory.
    """
    if not address:
        yield from ((label, task()) for label, task in tasks)
        return
    flying: deque[tuple[Label, bytes, Future[bytes]]] = deque()
    for label, task in tasks:
        pickled = pickle.dumps(task, pickle.HIGHEST_PROTOCOL)
        flying.append((label, pickled, _submit(address, pickled)))
        driver = _drivers.get(address)
        while len(flying) >= min(max(2 * driver.cpus if driver else 0, 1), _MOST_IN_FLIGHT):
            yield _land(address, flying)
    while flying:
        yield _land(address, flying)


@atexit.register
def disconnect() -> None:
    """Leave every cluster, and stop a local one. The next task connects again."""
    while _drivers:
        _drivers.popitem()[1].close()


def _submit(address: str, task: bytes) -> Future[bytes]:
    try:
        with _connecting:
            if address not in _drivers or not _drivers[address].alive:
                _drivers[address] = Driver(address)
            driver = _drivers[address]
    except ConnectionError as error:
        failed: Future[bytes] = Future()
        failed.set_exception(error)
        return failed
    return driver.submit(task)


def _land(address: str, flying: deque[tuple[Label, bytes, Future[bytes]]]) -> tuple[Label, Any]:
    """The oldest task's result, sending it again if the cluster was lost. Ray does the rest."""
    label, task, future = flying.popleft()
    for pause_s in RECONNECT_AFTER_S:
        with suppress(ConnectionError):
            return label, _result(address, future)
        time.sleep(pause_s)
        future = _submit(address, task)
    try:
        return label, _result(address, future)
    except ConnectionError as error:
        raise _unavailable(address, str(error)) from None


def _result(address: str, future: Future[bytes]) -> Any:
    try:
        result = pickle.loads(future.result(_TASK_S))
    except TimeoutError:
        disconnect()
        raise _unavailable(address, f"no worker answered in {_TASK_S} s") from None
    except ChildProcessError as error:
        raise _unavailable(address, str(error)) from None
    if isinstance(result, SecondreadError):
        raise result
    return result


def _unavailable(address: str, reason: str) -> SecondreadError:
    return SecondreadError(
        f"Ray at {address} could not run a task ({reason}). Check that the cluster is up and that "
        "its workers have this version of secondread, or leave out --ray.",
        Code.UNAVAILABLE,
    )
