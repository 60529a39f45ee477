"""Whose turn it is on a worker's threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class _Turn:
    lane: str
    alone: bool
    long: bool
    come: threading.Event = field(default_factory=threading.Event)


class Turns:
    """Each lane runs `threads` calls at a time, in order, whatever the other lanes are doing.

    A call that may have crashed this worker before runs `alone`, so that another crash names it.
    A `long` call, which can last for hours, neither waits for such a call nor holds it up.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._waiting: list[_Turn] = []
        self._running: list[_Turn] = []
        self._lock = threading.Lock()

    @contextmanager
    def taken(self, lane: str, alone: bool = False, long: bool = False) -> Iterator[None]:
        turn = _Turn(lane, alone and not long, long)
        with self._lock:
            self._waiting.append(turn)
            self._deal()
        turn.come.wait()
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(turn)
                self._deal()

    def _deal(self) -> None:
        reserved = any(turn.alone for turn in self._running)
        for turn in list(self._waiting):
            lane = [other for other in self._running if other.lane == turn.lane]
            free = len(lane) < self._threads and (turn.long or not reserved)
            if turn.alone:
                free = free and all(other.long for other in self._running)
                # Behind a lane that is full of long calls, it must not hold up the other lane.
                reserved |= sum(other.long for other in lane) < self._threads
            if free:
                self._waiting.remove(turn)
                self._running.append(turn)
                turn.come.set()
