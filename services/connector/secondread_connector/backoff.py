"""When to try something again."""

import time


class Backoff:
    """Due at once, and then after a wait that doubles with each failure."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._wait_s, self._longest_s, self._next = first_s, longest_s, 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def failed(self) -> None:
        self._next = time.monotonic() + self._wait_s
        self._wait_s = min(2 * self._wait_s, self._longest_s)

    def hasten(self) -> None:
        self._next = 0
