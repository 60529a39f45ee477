"""The stage outputs that this process has lately written or read. They never change."""

import threading
from collections import OrderedDict


class RecentOutputs:
    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes, self._bytes = limit_bytes, 0
        self._held: OrderedDict[str, bytes] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, key: str) -> bytes | None:
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
            return self._held.get(key)

    def keep(self, key: str, data: bytes) -> bytes:
        """Anything but a stage's output may change, and is not kept. Gives `data`."""
        match key.split("/"):
            case ["cache", *_] | ["slides", _, "cache", *_]:
                with self._lock:
                    self._bytes += _cost(data) * (key not in self._held)
                    self._held.setdefault(key, data)
                    while self._bytes > self._limit_bytes:
                        self._bytes -= _cost(self._held.popitem(last=False)[1])
        return data


def _cost(data: bytes) -> int:
    return len(data) + 400  # With its key and its entry.
