"""Lets calls that want the same thing at the same time share one read of the store."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Found = TypeVar("Found")


class SharedReads(Generic[Found]):
    """A caller shares only a read that begins after it arrives, so no answer is stale.

    What is found goes to several threads, and must not be changed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[Hashable, Future[Found]] = {}
        self._next: dict[Hashable, Future[Found]] = {}

    def get(self, key: Hashable, read: Callable[[], Found]) -> Found:
        with self._lock:
            joined, earlier = self._next.get(key), self._running.get(key)
            own = joined or self._next.setdefault(key, Future())
        if joined:
            return joined.result()
        if earlier:
            earlier.exception()  # Waits for it, however it ends.
        with self._lock:
            self._running[key] = self._next.pop(key)
        try:
            own.set_result(read())
        except BaseException as error:
            own.set_exception(error)
        with self._lock:
            if self._running.get(key) is own:
                del self._running[key]
        return own.result()
