"""Area-averaged resampling whose result does not depend on the window or on the tiles.

Weights are integers worked out from whole-slide coordinates and nothing is rounded until the end,
so each tile adds its share to the output in any order, and the sum is exact.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from secondread.arrays import ByteArray, kernel

SAME_SCALE = 0.015  # Scanners' "0.25" and "0.5" are about this far from those numbers.
_WEIGHT_BITS = 12  # Two weights and a pixel fill 32 bits.

Spans = tuple[NDArray[np.int64], NDArray[np.int64]]


@dataclass(frozen=True)
class Taps:
    """Along one axis, output pixel i is the sum over j of `weights[i, j] * source[first[i] + j]`.

    Source pixels from `stop[i]` on have no weight.
    """

    first: NDArray[np.int64]
    stop: NDArray[np.int64]
    weights: NDArray[np.uint32]

    @classmethod
    def along(
        cls, start_px: int, count: int, step: float, source_px: int, shift: float = 0
    ) -> "Taps":
        """For `count` pixels from `start_px`, each `step` source pixels long.

        Output pixel 0 begins `shift` source pixels before the source does.

        A pixel is the mean of what it covers. Covering at least one source pixel makes that linear
        interpolation when enlarging. At nearly the same scale the nearest pixel is taken, since
        averaging would blur the image in bands.
        """
        centres = (np.arange(start_px, start_px + count) + 0.5) * step - shift
        if abs(step - 1) <= SAME_SCALE:
            centres, step = np.floor(centres) + 0.5, 1.0
        half = max(step, 1.0) / 2
        low = np.clip(centres - half, 0, source_px - 1)
        high = np.clip(centres + half, 1, source_px)
        first, stop = np.floor(low).astype(np.int64), np.ceil(high).astype(np.int64)
        edges = first[:, None] + np.arange((stop - first).max() + 1)
        covered = np.clip((edges - low[:, None]) / (high - low)[:, None], 0, 1)
        return cls(first, stop, np.diff(np.rint(covered * 2**_WEIGHT_BITS)).astype(np.uint32))

    def tiles(self, tile_px: int) -> range:
        """The rows or columns of tiles that are needed."""
        return range(int(self.first[0]) // tile_px, (int(self.stop[-1]) - 1) // tile_px + 1)

    def cells(self, cell_px: float) -> Spans:
        """The first cell of a coarser grid that each pixel covers, and the one after its last."""
        first, last = self.first // cell_px, (self.stop - 1) // cell_px
        return first.astype(np.int64), last.astype(np.int64) + 1

    def is_copy(self) -> bool:
        return self.weights.shape[1] == 1 and bool((np.diff(self.first) == 1).all())


class Canvas:
    """The output of one read, white until tiles are added."""

    def __init__(self, across: Taps, down: Taps) -> None:
        self._across, self._down = across, down
        shape = len(down.first), len(across.first), 3
        self._pixels = np.full(shape, 255, np.uint8)
        self.seen = np.zeros(shape[:2], np.uint8)
        self._ink = None if across.is_copy() and down.is_copy() else np.zeros(shape, np.uint32)

    def add(self, tile: ByteArray, left_px: int, top_px: int) -> None:
        across, down = self._across, self._down
        if self._ink is None:
            x, y = left_px - across.first[0], top_px - down.first[0]
            height, width, _ = self._pixels.shape
            part = tile[max(-y, 0) : height - y, max(-x, 0) : width - x]
            self._pixels[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]] = part
        else:
            columns = across.first, across.stop, across.weights
            _add_ink(
                self._ink, tile, left_px, top_px, columns, (down.first, down.stop, down.weights)
            )

    def mark(self, seen: ByteArray | int, left: int, top: int, width: int, height: int) -> None:
        """Raise the state of each output pixel to the highest that it covers in a tile."""
        columns, across = _touching(self._across, left, width)
        rows, down = _touching(self._down, top, height)
        part = self.seen[rows, columns]
        if part.size:
            found = np.uint8(seen) if isinstance(seen, int) else highest(seen, across, down)
            np.maximum(part, found, out=part)

    def finish(self) -> ByteArray:
        if self._ink is not None:
            _round_ink(self._pixels.ravel(), self._ink.ravel())
        return self._pixels


def highest(values: ByteArray, across: Spans, down: Spans) -> ByteArray:
    """The greatest of `values` in each rectangle that a span down and a span across make."""
    left, right = across[0][0], across[1][-1]
    values = values[:, left:right]
    for axis, (first, stop) in enumerate((down, (across[0] - left, across[1] - left))):
        found = values.take(first, axis)
        for step in range(1, int((stop - first).max())):
            np.maximum(found, values.take(np.minimum(first + step, stop - 1), axis), out=found)
        values = found
    return values


def _touching(taps: Taps, start: int, length: int) -> tuple[slice, Spans]:
    """The output pixels that cover some of a tile, and the part of it that each covers."""
    pixels = slice(
        np.searchsorted(taps.stop, start + 1), np.searchsorted(taps.first, start + length)
    )
    first, stop = taps.first[pixels] - start, taps.stop[pixels] - start
    return pixels, (np.maximum(first, 0), np.minimum(stop, length))


@kernel()
def _round_ink(pixels: ByteArray, ink: NDArray[np.uint32]) -> None:
    for i in range(len(ink)):
        pixels[i] = 255 - ((ink[i] + (1 << (2 * _WEIGHT_BITS - 1))) >> (2 * _WEIGHT_BITS))


_Axis = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.uint32]]


@kernel()
def _add_ink(
    ink: NDArray[np.uint32], tile: ByteArray, left: int, top: int, across: _Axis, down: _Axis
) -> None:
    """Add the weighted distance from white: down the tile into one line, then along the line."""
    (x_first, x_stop, x_weights), (y_first, y_stop, y_weights) = across, down
    height, width, _ = tile.shape
    rows = tile.reshape(height, 3 * width)
    x_from = np.searchsorted(x_stop, left + 1)
    x_to = np.searchsorted(x_first, left + width)
    low, high = max(x_first[0] - left, 0), min(x_stop[-1] - left, width)
    line = np.empty(3 * (high - low), np.uint32)
    for y in range(np.searchsorted(y_stop, top + 1), np.searchsorted(y_first, top + height)):
        line[:] = 0
        for v in range(max(y_first[y], top), min(y_stop[y], top + height)):
            weight, row = y_weights[y, v - y_first[y]], rows[v - top, 3 * low : 3 * high]
            for i in range(len(line)):
                line[i] += weight * np.uint32(255 - row[i])
        for x in range(x_from, x_to):
            red = green = blue = np.uint64(0)
            for u in range(max(x_first[x], left), min(x_stop[x], left + width)):
                # Unsigned indices spare numba's check for counting from the end.
                weight, at = x_weights[x, np.uint64(u - x_first[x])], 3 * (u - left - low)
                red += weight * line[np.uint64(at)]
                green += weight * line[np.uint64(at + 1)]
                blue += weight * line[np.uint64(at + 2)]
            ink[y, x, 0] += red
            ink[y, x, 1] += green
            ink[y, x, 2] += blue
