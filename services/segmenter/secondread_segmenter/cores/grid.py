"""Fit a grid to core centres: rotated, skewed, gently warped, in blocks and with gaps.

Cores are joined into ever larger patches of lattice, the surest joins first. Only near neighbours
vote on a join, so a slow warp never adds up to a wrong row. Pairs are (across, down) throughout.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from secondread.arrays import BoolArray, FloatArray, IntArray

MOST_MARKERS = 4
"""So few cores, standing apart, are taken for orientation markers."""

# All in pitches: the distances from one row, or column, to the next.
_REACH = 4.3
_MOST_DISPLACEMENT = 0.38
_MOST_STRETCH = 0.3
_MOST_GAP_ERROR = 0.12
_MOST_GAP_ERROR_AMONG_AISLES = 0.05

Seam = Callable[[IntArray, IntArray, int], bool]


@dataclass(frozen=True, eq=False)
class Grid:
    """`positions` is (n, 2), each core's centre in pitches; `positions @ basis` is in pixels.

    Each of `blocks` lists cores whose `indices`, (n, 2), are on one lattice. A displaced core is in
    no block.
    """

    basis: FloatArray
    positions: FloatArray
    indices: IntArray
    blocks: list[IntArray]

    def turned(self, turn: IntArray) -> "Grid":
        """The same grid with its axes flipped or swapped by `turn`, (2, 2)."""
        return Grid(turn.T @ self.basis, self.positions @ turn, self.indices @ turn, self.blocks)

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

    def closed_up(self) -> "Grid":
        """One block, numbered straight on across the aisles between blocks."""
        indices = self.indices.copy()
        for axis in (0, 1):
            start, drift = 0, self.positions[:, axis] - self.indices[:, axis]
            for band in self.bands(axis):
                for block in band:
                    indices[block, axis] += round(drift[block].mean() - drift[band[0]].mean())
                members = np.concatenate(band)
                indices[members, axis] += start - indices[members, axis].min()
                start = indices[members, axis].max() + 1
        return Grid(self.basis, self.positions, indices, [np.concatenate(self.blocks)])


def fit_grid(centres_px: FloatArray, mapped: bool = False) -> Grid:
    """The grid of two or more distinct centres, (n, 2). Its axes are those nearest the image's.

    A gap of whole pitches is lost lines, and any other an aisle between blocks. A map can tell an
    aisle that was taken for a lost line; an array that is not `mapped` and has one clear aisle is
    searched more keenly for others.
    """
    basis = _basis(centres_px @ np.array([1, 1j]))
    positions = centres_px @ np.linalg.inv(basis)
    points = positions @ np.array([1, 1j])
    distances = np.abs(points[:, None] - points)
    patches, indices = _join(positions, np.argwhere(np.triu(distances < _REACH, 1)))

    beside = (patches[:, None] == patches) & (distances < 1 + _MOST_STRETCH)
    first, second = np.nonzero(np.triu(beside, 1))
    drift = positions - indices
    scatter = 1.05 * float(np.median(np.abs(drift[first] - drift[second]))) if len(first) else 0

    def is_aisle(tolerance: float, before: IntArray, after: IntArray, axis: int) -> bool:
        """Whether two successive lines are not a whole number of pitches apart."""
        apart = np.abs(indices[before, 1 - axis, None] - indices[after, 1 - axis])
        i, j = np.nonzero(apart <= apart.min() + 2)
        error = (drift[after[j]] - drift[before[i]]).mean(axis=0)
        chance = 4 * scatter * np.sqrt(1 / len(set(i)) + 1 / len(set(j)))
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
    return Grid(basis, positions, indices, [block for block in blocks if len(block)])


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


def _basis(points: NDArray[np.complexfloating]) -> FloatArray:
    """(2, 2): the step to the next column, then to the next row. `points` are x + iy."""
    steps = points - points[:, None]
    lengths = np.where(np.eye(len(points), dtype=bool), np.inf, np.abs(steps))
    nearest = steps[np.arange(len(points)), lengths.argmin(axis=1)]
    nearest = nearest[np.abs(nearest) <= 1.3 * np.quantile(np.abs(nearest), 0.25)]
    shortest = np.median(np.abs(nearest))
    heading = np.exp(1j * np.angle(np.sum((nearest / np.abs(nearest)) ** 4)) / 4)
    steps = steps[np.arange(len(points))[:, None], np.argsort(lengths, axis=1)[:, :24]]

    def usual_step(step: complex) -> complex:
        for _ in range(3):
            seen = steps / (step / abs(step))
            ahead = (seen.real > 0.5 * shortest) & (np.abs(seen.imag) < 0.45 * shortest)
            if not ahead.any():
                break
            following = steps[np.arange(len(steps)), ahead.argmax(axis=1)][ahead.any(axis=1)]
            # Where cores are missing the next one is two or more steps away: keep single steps.
            ratio = np.abs(following) / np.quantile(np.abs(following), 0.25, method="lower")
            single = following[(ratio > 0.7) & (ratio < 1.45)]
            step = complex(np.median(single.real), np.median(single.imag))
            step = complex(np.append(single[np.abs(single - step) < 0.28 * abs(step)], step).mean())
        return step

    across, down = usual_step(shortest * heading), usual_step(shortest * heading * 1j)
    if abs(np.angle(down / across) - np.pi / 2) > np.pi / 4:
        down = across * 1j
    return np.array([[across.real, across.imag], [down.real, down.imag]])


def _join(positions: FloatArray, pairs: IntArray) -> tuple[IntArray, IntArray]:
    """Each core's patch, (n,), and its indices within it, (n, 2). `pairs` are near neighbours."""
    patches, indices = np.arange(len(positions)), np.zeros(positions.shape, int)
    first, second = pairs.T
    steps = positions[second] - positions[first]
    whole, lengths = np.rint(steps).astype(int), np.linalg.norm(steps, axis=1)
    errors = np.abs(steps - whole).max(axis=1)
    refused = set()
    for pair in np.argsort(errors + 0.1 * lengths, kind="stable").tolist():
        ours, theirs = patches[first[pair]], patches[second[pair]]
        if ours == theirs:
            continue
        stay, move = patches == ours, patches == theirs
        shift = indices[first[pair]] + whole[pair] - indices[second[pair]]
        attempt = (ours, theirs, stay.sum(), move.sum(), *shift)
        if attempt in refused:
            continue
        moved = indices + shift * move[:, None]
        side = (move[second] & stay[first]).astype(int) - (move[first] & stay[second])
        voters = np.flatnonzero(side)
        misfits = (steps[voters] - moved[second[voters]] + moved[first[voters]]) * side[
            voters, None
        ]
        weights = np.maximum(lengths[voters], 1) ** -4.0
        error = np.abs(np.average(misfits, axis=0, weights=weights)).max()
        dissent = np.average(np.abs(misfits).max(axis=1) > 0.65, weights=weights)
        clash = np.isin(moved[move] @ [1, 2**20], moved[stay] @ [1, 2**20]).any()
        if error < _MOST_DISPLACEMENT and dissent < 0.15 and not clash:
            patches[move], indices = ours, moved
        else:
            refused.add(attempt)
    return patches, indices


def _in_place(drift: FloatArray, distances: FloatArray, block: IntArray) -> BoolArray:
    """Which of a block's cores lie where their nearest neighbours would put them."""
    neighbours = block[np.argsort(distances[np.ix_(block, block)], axis=1)[:, 1:9]]
    displacement = drift[block] - np.median(drift[neighbours], axis=1)
    return np.asarray(np.abs(displacement).max(axis=1) < _MOST_DISPLACEMENT)
