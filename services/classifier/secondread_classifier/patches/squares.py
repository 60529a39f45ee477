"""A bag as the squares of a grid, and sums over windows of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread.square_features import COUNT, WEIGHT
from secondread_classifier.sources import Origin

PATCH, FIELD, WIDEST = 2, 4, 8
"""Sides of windows, in squares."""
EMPTY_WEIGHT = 0.03
"""What a square of tissue counts for with no nuclei, in epithelial nuclei."""


@dataclass(frozen=True, eq=False)
class Squares:
    """The squares of one bag that hold tissue. Every array has a row a square.

    `places` is (n, 2), a column and a row, and `images` indexes `origins`. `named` holds the named
    columns of all blocks. `vectors` reads a block that has none, a batch at a time, since a slide's
    would not fit in memory; `widths` names those blocks. `marks` are drawn classes, or -1.
    """

    places: IntArray
    images: IntArray
    tissue: FloatArray
    named: Mapping[str, FloatArray]
    widths: Mapping[str, int]
    vectors: Callable[[str], Iterator[FloatArray]]
    marks: IntArray
    origins: Sequence[Origin]

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def weights(self) -> FloatArray:
        """A square counts by its epithelium, and less if most of it was not seen."""
        seen = np.minimum(4 * self.tissue.astype(float), 1)
        return np.asarray((self.named[WEIGHT] + EMPTY_WEIGHT) * seen)

    @property
    def nuclei(self) -> FloatArray:
        return self.named[COUNT]

    def level(self, scores: FloatArray) -> FloatArray:
        """(n, c) to (c,): the weighted mean."""
        return np.asarray(self.weights @ scores / self.weights.sum())

    def means(self, columns: Sequence[str], groups: IntArray) -> FloatArray:
        """(groups, columns): means over the nuclei in each group of squares."""
        weights = self.weights * self.named[WEIGHT] / (self.named[WEIGHT] + EMPTY_WEIGHT)
        sums = np.array([np.bincount(groups, weights * self.named[name]) for name in columns])
        return np.asarray(sums / np.maximum(np.bincount(groups, weights), 1e-9)).T

    @cached_property
    def cells(self) -> tuple[IntArray, IntArray]:
        """Each square's row and column on one grid, where no window reaches two images."""
        places, left = self.places.copy(), 0
        for image in np.unique(self.images):
            own = self.images == image
            places[own] += [left, 0] - places[own].min(axis=0)
            left = (places[own, 0].max() // WIDEST + 2) * WIDEST
        return places[:, 1], places[:, 0]

    def blocks(self, side: int) -> IntArray:
        """For each square, the number of its block, when the grid is cut into blocks of `side`."""
        rows, columns = (axis // side for axis in self.cells)
        return np.unique(rows * (columns.max() + 1) + columns, return_inverse=True)[1]

    def window_sums(self, values: FloatArray, side: int) -> FloatArray:
        """(n, c) to (rows, columns, c): the sums over every window that touches the grid."""
        rows, columns = self.cells
        grid = np.zeros((rows.max() + 2 * side - 1, columns.max() + 2 * side - 1, values.shape[1]))
        grid[rows + side - 1, columns + side - 1] = values
        return _box_sums(grid, side)

    def over_windows(self, windows: FloatArray, side: int) -> FloatArray:
        """(rows, columns, c) to (n, c): the sum over the windows that hold each square."""
        return np.asarray(_box_sums(windows, side)[self.cells])

    def around(self, values: FloatArray, side: int) -> FloatArray:
        """(n, c): the weighted sums of the windows that hold each square, averaged."""
        sums = self.window_sums(values * self.weights[:, None], side)
        return self.over_windows(sums, side) / side**2


def _box_sums(grid: FloatArray, side: int) -> FloatArray:
    """Over each whole window, whose side is a power of two."""
    for step in (2**power for power in range(side.bit_length() - 1)):
        grid = grid[step:] + grid[:-step]
        grid = grid[:, step:] + grid[:, :-step]
    return grid
