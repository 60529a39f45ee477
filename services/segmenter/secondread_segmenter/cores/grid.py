"""Fit a grid to core centres: rotated, skewed, gently warped, in blocks and with gaps.

Pairs are (across, down) throughout.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread_segmenter.cores.lattice import MOST_DISPLACEMENT, join, rough_basis

MOST_MARKERS = 4
"""So few cores, standing apart, are taken for orientation markers."""

# All in pitches: the distances from one row, or column, to the next.
_REACH = 4.3
_MOST_STRETCH = 0.3
_MOST_GAP_ERROR = 0.12
_MOST_GAP_ERROR_AMONG_AISLES = 0.05

Seam = Callable[[IntArray, IntArray, int], bool]


@dataclass(frozen=True, eq=False)
class Grid:
    """`positions` is (n, 2), each core's centre in pitches; `positions @ basis` is in pixels.

    Each of `blocks` lists cores whose `indices`, (n, 2), are on one lattice. A displaced core is in
    no block. `scatter` is the standard deviation of a core about its place, in pitches.
    """

    basis: FloatArray
    positions: FloatArray
    indices: IntArray
    blocks: list[IntArray]
    scatter: float

    @property
    def regularity(self) -> float:
        """The share of cores with a neighbour one pitch away. Scattered points reach about 0.3."""
        points = self.positions @ np.array([1, 1j])
        steps = points[:, None] - points
        beside = [(np.abs(steps - step) < 0.2).any(axis=1) for step in (1, 1j, -1, -1j)]
        return float(np.any(beside, axis=0).mean())

    def turned(self, turn: IntArray) -> "Grid":
        """The same grid with its axes flipped or swapped by `turn`, (2, 2)."""
        positions, indices = self.positions @ turn, self.indices @ turn
        return replace(self, basis=turn.T @ self.basis, positions=positions, indices=indices)

    def bands(self, axis: int) -> list[list[IntArray]]:
        """The blocks in order along `axis`, those that lie abreast of each other together."""
        bands: list[list[IntArray]] = []
        end = -np.inf
        for block in sorted(self.blocks, key=lambda block: self.positions[block, axis].min()):
            along = self.positions[block, axis]
            if (along.min() + along.max()) / 2 > end + 0.5:
                bands.append([])
            bands[-1].append(block)
            end = max(end, along.max())
        return bands

    def in_reading_order(self) -> list[IntArray]:
        """The blocks, with markers last."""
        ordered = [
            block
            for band in self.bands(axis=1)
            for stack in replace(self, blocks=band).bands(axis=0)
            for block in sorted(stack, key=lambda block: self.positions[block, 1].min())
        ]
        return sorted(ordered, key=lambda block: len(block) <= MOST_MARKERS)

    def closed_up(self) -> "Grid | None":
        """One block, numbered straight on across the aisles, if the blocks are in line."""
        indices = self.indices.copy()
        large = replace(self, blocks=[block for block in self.blocks if len(block) > 2])
        if len(large.blocks) < 2:
            return None
        for axis in (0, 1):
            start, drift = 0, self.positions[:, axis] - self.indices[:, axis]
            for band in large.bands(axis):
                for block in band:
                    offset = drift[block].mean() - drift[band[0]].mean()
                    if abs(offset - round(offset)) > _MOST_STRETCH:
                        return None
                    indices[block, axis] += round(offset)
                members = np.concatenate(band)
                indices[members, axis] += start - indices[members, axis].min()
                start = indices[members, axis].max() + 1
        members = np.concatenate(large.blocks)
        if len(np.unique(indices[members], axis=0)) < len(members):
            return None
        return replace(self, indices=indices, blocks=[members])


def fit_grid(centres_px: FloatArray, mapped: bool = False) -> Grid:
    """The grid of two or more distinct centres, (n, 2). Its axes are those nearest the image's.

    A gap of whole pitches is lost lines, and any other an aisle between blocks. A map can tell an
    aisle that was taken for a lost line; an array that is not `mapped` and has one clear aisle is
    searched more keenly for others.
    """
    rough = _fit(centres_px, rough_basis(centres_px @ np.array([1, 1j])), mapped)
    # Least squares over unbroken sections gives the pitch closely enough to count across gaps.
    indices, positions = [np.eye(2) / 4], [np.eye(2) / 4]
    for block in rough.blocks:
        for section in cut_at_empty_lines(rough.indices, block):
            indices.append(rough.indices[section] - rough.indices[section].mean(axis=0))
            positions.append(rough.positions[section] - rough.positions[section].mean(axis=0))
    correction = np.linalg.lstsq(np.concatenate(indices), np.concatenate(positions))[0]
    return _fit(centres_px, correction @ rough.basis, mapped)


def _fit(centres_px: FloatArray, basis: FloatArray, mapped: bool) -> Grid:
    positions = centres_px @ np.linalg.inv(basis)
    points = positions @ np.array([1, 1j])
    distances = np.abs(points[:, None] - points)
    patches, indices = join(positions, np.argwhere(np.triu(distances < _REACH, 1)))

    beside = (patches[:, None] == patches) & (np.abs(indices[:, None] - indices).sum(axis=2) == 1)
    first, second = np.nonzero(np.triu(beside, 1))
    drift: FloatArray = positions - indices.astype(float)
    scatter = 0.886 * float(np.abs(drift[first] - drift[second]).mean()) if len(first) else 0
    # Few neighbours measure the scatter and the pitch poorly, so ask for more standard errors.
    noise = scatter * (4 + 50 / (len(first) + 1))

    def is_aisle(tolerance: float, before: IntArray, after: IntArray, axis: int) -> bool:
        """Whether two successive lines are not a whole number of pitches apart."""
        apart = np.abs(indices[before, 1 - axis, None] - indices[after, 1 - axis])
        i, j = np.nonzero(apart <= apart.min() + 2)
        error = (drift[after[j]] - drift[before[i]]).mean(axis=0)
        chance = noise * np.sqrt(1 / len(set(i)) + 1 / len(set(j)))
        if indices[after[0], axis] - indices[before[0], axis] == 1:
            return bool(error[axis] > max(_MOST_STRETCH, chance))
        along, sideways = abs(error[axis]), abs(error[1 - axis])
        return bool(along > max(tolerance, chance) or sideways > max(2.5 * tolerance, chance))

    def split(groups: list[IntArray], tolerance: float) -> list[IntArray]:
        return [b for group in groups for b in cut(indices, group, partial(is_aisle, tolerance))]

    blocks = split(
        [np.flatnonzero(patches == patch) for patch in np.unique(patches)], _MOST_GAP_ERROR
    )
    if not mapped and sum(len(block) > 2 * MOST_MARKERS for block in blocks) > 1:
        blocks = split(blocks, _MOST_GAP_ERROR_AMONG_AISLES)
    alone = (distances < 1.5).sum(axis=1) == 1
    blocks = [b[_in_place(drift, distances, b) if len(b) > 1 else alone[b]] for b in blocks]
    return Grid(basis, positions, indices, [block for block in blocks if len(block)], scatter)


def cut(indices: IntArray, members: IntArray, is_seam: Seam) -> Iterator[IntArray]:
    """`members`, cut again and again wherever two successive rows or columns form a seam."""
    for axis in (0, 1):
        along = indices[members, axis]
        values = np.unique(along)
        lines = [members[along == value] for value in values]
        seams = [values[i] for i in range(1, len(lines)) if is_seam(lines[i - 1], lines[i], axis)]
        if seams:
            pieces = np.searchsorted(seams, along, side="right")
            for piece in range(len(seams) + 1):
                yield from cut(indices, members[pieces == piece], is_seam)
            return
    yield members


def cut_at_empty_lines(indices: IntArray, members: IntArray) -> list[IntArray]:
    def skips(before: IntArray, after: IntArray, axis: int) -> bool:
        return bool(indices[after[0], axis] - indices[before[0], axis] > 1)

    return list(cut(indices, members, skips))


def _in_place(drift: FloatArray, distances: FloatArray, block: IntArray) -> BoolArray:
    """Which of a block's cores lie where their nearest neighbours would put them."""
    neighbours = block[np.argsort(distances[np.ix_(block, block)], axis=1)[:, 1:9]]
    displacement = drift[block] - np.median(drift[neighbours], axis=1)
    return np.asarray(np.abs(displacement).max(axis=1) < MOST_DISPLACEMENT)
