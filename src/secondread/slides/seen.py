"""What a read says of each pixel, besides its colour."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from secondread.arrays import BoolArray, ByteArray


class Seen(IntEnum):
    """A pixel that covers several states has the highest of them."""

    SCANNED = 0
    OUTSIDE = 1  # Beyond the edge, or between scenes. It hides nothing.
    BLACKED_OUT = 2  # Stored as black: never scanned, masked, or under opaque ink.
    ABSENT = 3  # The file holds nothing here at full resolution, or holds it as transparent.
    DAMAGED = 4  # The file holds a tile that cannot be decoded.


class Reading(NamedTuple):
    """(height, width, 3) sRGB `pixels`, and a (height, width) `Seen` value for each."""

    pixels: ByteArray
    seen: ByteArray


@dataclass(frozen=True, eq=False)
class Gaps:
    """Which cells of a grid over a level have nothing stored. `absent` is (rows, columns)."""

    absent: BoolArray
    width_px: float
    height_px: float

    @classmethod
    def of(cls, absent: BoolArray, width_px: int, height_px: int) -> "Gaps | None":
        return cls(absent, width_px, height_px) if absent.any() else None

    def within(self, left: float, top: float, width: float, height: float) -> BoolArray:
        """The cells that a rectangle of the level touches."""
        rows = slice(int(top // self.height_px), int(np.ceil((top + height) / self.height_px)))
        columns = slice(int(left // self.width_px), int(np.ceil((left + width) / self.width_px)))
        return self.absent[rows, columns]
