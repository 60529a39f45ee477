"""Decoded tiles, shared by every thread and open slide of a process."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from secondread.arrays import ByteArray
from secondread.slides.pyramid import Level
from secondread.slides.seen import Seen


class Tile(NamedTuple):
    """sRGB `pixels`, or None for white. `seen` is for each pixel, for all, or None if scanned."""

    pixels: ByteArray | None
    seen: ByteArray | Seen | None
    damage: str = ""


_Key = tuple[Level, int]
_ENTRY_BYTES = 2048


class TileCache:
    """Least recently used first out. Threads that want the same tile wait for one decoding."""

    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self._held_bytes = 0
        self._tiles: OrderedDict[_Key, Future[Tile]] = OrderedDict()
        self._lock = threading.Lock()

    def get(
        self, level: Level, indices: Sequence[int], load: Callable[[Level, list[int]], list[Tile]]
    ) -> list[Tile]:
        """The tiles asked for. Those that nobody holds or is decoding come from one `load`."""
        with self._lock:
            mine = {index: Future[Tile]() for index in indices if (level, index) not in self._tiles}
            self._tiles.update({(level, index): future for index, future in mine.items()})
            futures = [self._tiles[level, index] for index in indices]
            for index in indices:
                self._tiles.move_to_end((level, index))
        if mine:
            self._fill(level, mine, load)
        try:
            return [future.result() for future in futures]
        except _Abandoned:  # Another thread's batch failed, perhaps on a tile not needed here.
            return self.get(level, indices, load)

    def forget(self, levels: Collection[Level]) -> None:
        with self._lock:
            for key in [key for key in self._tiles if key[0] in levels]:
                if self._tiles[key].done():
                    self._drop(key)

    def _fill(
        self,
        level: Level,
        futures: dict[int, Future[Tile]],
        load: Callable[[Level, list[int]], list[Tile]],
    ) -> None:
        try:
            tiles = load(level, list(futures))
        except BaseException:
            with self._lock:
                for index, future in futures.items():
                    del self._tiles[level, index]
                    future.set_exception(_Abandoned())
            raise
        with self._lock:
            for (index, future), tile in zip(futures.items(), tiles, strict=True):
                future.set_result(tile)
                self._tiles.move_to_end((level, index))
                self._held_bytes += _size(tile)
            while self._held_bytes > self.capacity_bytes:
                self._drop(next(key for key, future in self._tiles.items() if future.done()))

    def _drop(self, key: _Key) -> None:
        self._held_bytes -= _size(self._tiles.pop(key).result())


class _Abandoned(Exception):
    pass


def _size(tile: Tile) -> int:
    return _ENTRY_BYTES + sum(getattr(part, "nbytes", 0) for part in tile)
