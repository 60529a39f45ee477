"""BLAS and OpenMP on one thread, while any service in this process is at work.

Their limit is the whole process's, and with more threads they add up in another order.
"""

import threading

from threadpoolctl import threadpool_limits

_holders: set[object] = set()
_limits: list[threadpool_limits] = []
_lock = threading.Lock()


def hold_to_one(holder: object) -> None:
    """Covers the libraries loaded so far, so call it again after importing more."""
    with _lock:
        _holders.add(holder)
        _limits.append(threadpool_limits(1))


def release(holder: object) -> None:
    """The last holder to leave gives the program its own limits back."""
    with _lock:
        _holders.discard(holder)
        while _limits and not _holders:
            _limits.pop().restore_original_limits()
