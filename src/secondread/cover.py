"""Maps of what lies at each place of a slide: glass, tissue that can be read, or why it cannot."""

import zlib
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from secondread.arrays import BoolArray, ByteArray, IntArray
from secondread.geometry import Window
from secondread.store.parts import Part


class Cover(IntEnum):
    """All but `GLASS` count as tissue asked for. From `PEN` on, the name is a cause for users."""

    GLASS = 0
    TISSUE = 1
    NUCLEUS = 2
    """In a tile's map: sharp tissue, with the centre of a nucleus."""
    CLEAR = 3
    """In a tile's map: unstained and featureless."""
    PLAIN = 4
    """In a tile's map: pink or pale, and featureless. It is a cyst's contents, or else blur."""
    LUMEN = 5
    """Seen, with nothing in it to score."""
    PEN = 6
    FOLD = 7
    COVERSLIP = 8
    BLUR = 9
    NOT_SCANNED = 10
    UNREADABLE = 11
    ARTEFACT = 12
    TOO_FEW_NUCLEI = 13
    UNLIKE_TRAINING_DATA = 14
    NOT_SCORED = 15


@dataclass(frozen=True, eq=False)
class TissueMap:
    """`cover` is (height, width): a `Cover` for each pixel at `mpp`, from `x_px` and `y_px`."""

    cover: ByteArray
    mpp: float
    x_px: int = 0
    y_px: int = 0

    @property
    def window(self) -> Window:
        return Window(self.x_px, self.y_px, self.cover.shape[1], self.cover.shape[0], self.mpp)

    @property
    def unread(self) -> BoolArray:
        return self.cover >= Cover.PEN.value

    @property
    def seen(self) -> BoolArray:
        return (self.cover > 0) & ~self.unread

    def cropped(self, window: Window) -> "TissueMap":
        """A view of the part in `window`, which has the same resolution."""
        box = window.clipped(self.window)
        return TissueMap(self.cover[box.within(self.window)], self.mpp, box.x_px, box.y_px)

    def cells(self, side_um: float) -> tuple[IntArray, IntArray]:
        """The cell of a grid from the slide's corner that each row, and each column, lies in."""
        height, width = self.cover.shape
        rows, columns = self.y_px + np.arange(height), self.x_px + np.arange(width)
        scale = self.mpp / side_um
        return ((rows + 0.5) * scale).astype(np.int64), ((columns + 0.5) * scale).astype(np.int64)

    def encode(self) -> bytes:
        packed = np.frombuffer(zlib.compress(self.cover.tobytes(), 1), np.uint8)
        return Part(vars(self.window), {"cover": packed}).encode()

    @classmethod
    def decode(cls, data: bytes) -> "TissueMap":
        return cls.of_part(Part.decode(data, "tissue map"))

    @classmethod
    def of_part(cls, part: Part) -> "TissueMap":
        window = Window(**part.settings)
        cover = np.frombuffer(bytearray(zlib.decompress(part.arrays["cover"].data)), np.uint8)
        shape = window.height_px, window.width_px
        return cls(cover.reshape(shape), window.mpp, window.x_px, window.y_px)


def count_cover(cover: ByteArray) -> IntArray:
    """How many of the pixels have each `Cover`."""
    return np.array([np.count_nonzero(cover == kind.value) for kind in Cover])
