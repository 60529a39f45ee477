"""The latest resampled windows. A tile is outlined, measured and drawn from one resampling."""

import threading
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from secondread.slides.seen import Reading, Seen

if TYPE_CHECKING:
    from secondread.slides.resampling import Taps

_LEAST_PIXELS, _MOST_PIXELS = 512**2, 1200**2  # Only a tile with its margins is read again.


@dataclass(frozen=True)
class Axis:
    """Output pixels `start` to `start + count`. Pixel i begins at `i * step - shift` of a scene."""

    start: int
    count: int
    step: float
    shift: float = 0

    def taps(self, downsample: float, source_px: int) -> "Taps":
        # Imported here so that opening a slide for its size does not load numba.
        from secondread.slides.resampling import Taps

        step, shift = self.step / downsample, self.shift / downsample
        return Taps.along(self.start, self.count, step, source_px, shift)

    def within(self, outer: "Axis") -> slice | None:
        """Where these pixels are among `outer`'s, if they all are."""
        first = self.start - outer.start
        inside = 0 <= first <= outer.count - self.count
        same = (self.step, self.shift) == (outer.step, outer.shift)
        return slice(first, first + self.count) if inside and same else None


class RecentReadings:
    """Holds `room` of them. A pixel is the same in any window, so a part of one is a reading."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._held: deque[tuple[object, Axis, Axis, Reading]] = deque()
        self._lock = threading.Lock()

    def find(self, scene: object, across: Axis, down: Axis) -> Reading | None:
        with self._lock:
            held = [entry[1:] for entry in self._held if entry[0] is scene]
        for x, y, (pixels, seen) in held:
            if (columns := across.within(x)) and (rows := down.within(y)):
                return Reading(pixels[rows, columns].copy(), seen[rows, columns].copy())
        return None

    def keep(self, scene: object, across: Axis, down: Axis, reading: Reading) -> None:
        if self.room and _LEAST_PIXELS < across.count * down.count <= _MOST_PIXELS:
            pixels, seen = reading
            unmarked = np.broadcast_to(np.uint8(Seen.SCANNED), seen.shape)
            own = Reading(pixels.copy(), seen.copy() if seen.any() else unmarked)
            with self._lock:
                self._held.append((scene, across, down, own))
                while len(self._held) > self.room:
                    self._held.popleft()

    def forget(self, scene: object) -> None:
        with self._lock:
            self._held = deque(entry for entry in self._held if entry[0] is not scene)
