"""BLAS and OpenMP on one thread, while any service in this process is at work.

Their limit is the whole process's, and with more threads they add up in another order.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import OpenBLASController, threadpool_limits

_holders: set[object] = set()
_limits: list[threadpool_limits] = []
_lock = threading.Lock()


def hold_to_one(holder: object) -> None:
    """Covers the libraries loaded so far, so call it again after importing more."""
    with _in_control():
        _holders.add(holder)
        _limits.append(threadpool_limits(1))


def release(holder: object) -> None:
    """The last holder to leave gives the program its own limits back."""
    with _in_control():
        _holders.discard(holder)
        while _limits and not _holders:
            _limits.pop().restore_original_limits()


@contextmanager
def _in_control() -> Iterator[None]:
    """threadpoolctl silently ignores every thread but the first that set OpenBLAS's limit."""
    with _lock:
        OpenBLASController.clear_controlling_thread(force=True)
        try:
            yield
        finally:
            OpenBLASController.clear_controlling_thread()
