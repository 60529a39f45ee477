"""Every way to lay a map's blocks over a grid, in one orientation.

A core that the map lists may be lost, so an empty place says nothing. A core where the map has
none speaks against a placement. Pairs are (column, row) throughout.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread_segmenter.cores.grid import MOST_MARKERS, Grid, cut_at_empty_lines

_MOST_STEPS = 3000
_MOST_PLACEMENTS = 4000
_LONG_LINE = 7


class TooManyWays(Exception):
    """The map fits so loosely that the ways cannot all be tried."""


@dataclass(frozen=True, eq=False)
class Part:
    """A rigid piece of a map: `places`, (m, 2), of the block numbered `block`."""

    block: int
    places: IntArray


@dataclass(frozen=True, eq=False)
class Placement:
    """A part laid over the grid. `cores`, (m,), is the core at each of its places, or -1.

    `covers`, (n,), marks the cores that it answers for, and `misfits` lists those with no place.
    `box` is its first and last corner, (2, 2), in the grid's positions.
    """

    part: Part
    cores: IntArray
    covers: BoolArray
    misfits: list[int]
    box: FloatArray

    @property
    def rests_on_one_core(self) -> bool:
        """Whether a long outer row or column has a single core, which might be a stray."""
        lines = [along == end(along) for along in self.part.places.T for end in (np.min, np.max)]
        return any(on.sum() >= _LONG_LINE and (self.cores[on] >= 0).sum() == 1 for on in lines)


@dataclass(frozen=True, eq=False)
class Layout:
    """A placement of every part. `strays` counts the cores that it leaves without a place."""

    grid: Grid
    placements: list[Placement]
    strays: int


def find_layouts(grid: Grid, parts: list[Part], firm: BoolArray, most_strays: int) -> list[Layout]:
    """The layouts with the fewest strays, and those with one more.

    Parts do not overlap, and keep the map's order but for markers. A core that is not `firm`,
    (n,), may lie on a place that the map leaves empty.
    """
    sections = [cut_at_empty_lines(grid.indices, block) for block in grid.blocks]
    options = [
        placement
        for part in parts
        for pieces in sections
        for placement in _placements(grid, pieces, part, firm)
    ]
    if len(options) > _MOST_PLACEMENTS:
        raise TooManyWays
    if not options:
        return []
    options.sort(key=lambda option: -option.covers.sum())
    owner = np.array([parts.index(option.part) for option in options])
    covers = np.array([option.covers for option in options])
    counts = covers.sum(axis=1)
    boxes = np.array([option.box for option in options])
    corners = np.array([[part.places.min(axis=0), part.places.max(axis=0)] for part in parts])
    blocks = np.array([part.block for part in parts])[owner]
    marker = np.array([len(part.places) <= MOST_MARKERS for part in parts])[owner]
    on_grid = sum(map(len, grid.blocks))
    layouts: list[Layout] = []
    steps, bound = 0, most_strays + 1

    def agreeing(chosen: int) -> BoolArray:
        """The options, for later parts, that can stand beside `chosen`."""
        after, before = boxes[:, 0] > boxes[chosen, 1] + 0.5, boxes[:, 1] < boxes[chosen, 0] - 0.5
        ours, theirs = corners[owner[chosen]], corners[owner]
        as_mapped = (after >= (theirs[:, 0] > ours[1])) & (before >= (theirs[:, 1] < ours[0]))
        read_later = after[:, 1] | (after[:, 0] & ~before[:, 1])
        read_later |= (marker != marker[chosen]) & (after | before).any(axis=1)
        ordered = np.where(blocks == blocks[chosen], as_mapped.all(axis=1), read_later)
        return np.asarray(ordered & ~covers[:, covers[chosen]].any(axis=1))

    def extend(chosen: list[int], allowed: BoolArray) -> None:
        nonlocal steps, bound
        steps += 1
        if steps > _MOST_STEPS:
            raise TooManyWays
        allowed = allowed & (owner >= len(chosen))
        most = np.zeros(len(parts), int)
        np.maximum.at(most, owner[allowed], counts[allowed])
        reachable = counts[chosen].sum() + min(covers[allowed].any(axis=0).sum(), most.sum())
        strays = on_grid - int(reachable) + sum(len(options[i].misfits) for i in chosen)
        if strays > bound or not most[len(chosen) :].all():
            return
        if len(chosen) == len(parts):
            layouts.append(Layout(grid, [options[i] for i in chosen], strays))
            bound = min(bound, strays + 1)
        for option in np.flatnonzero(allowed & (owner == len(chosen))).tolist():
            extend([*chosen, option], allowed & agreeing(option))

    extend([], np.ones(len(options), bool))
    return [layout for layout in layouts if layout.strays <= bound]


def _placements(
    grid: Grid, sections: list[IntArray], part: Part, firm: BoolArray
) -> list[Placement]:
    """Where `part` lies on one block with one misfit at most. It answers for whole sections."""
    first = part.places.min(axis=0)
    size = part.places.max(axis=0) - first + 1
    table = np.full(size, -1)
    table[tuple((part.places - first).T)] = np.arange(len(part.places))
    corners: set[tuple[int, ...]] = set()
    for section in sections:
        ordered = np.sort(grid.indices[section], axis=0)
        low, high = ordered[[1, -2] if len(section) > 2 else [0, -1]]
        corners.update(product(*map(range, high - size + 1, low + 1)))

    members = np.concatenate(sections)
    section_of = np.repeat(np.arange(len(sections)), [len(section) for section in sections])
    placements = []
    for corner in sorted(corners):
        at = grid.indices[members] - corner
        inside = ((at >= 0) & (at < size)).all(axis=1)
        covered = np.bincount(section_of, inside)[section_of] > 0
        place = np.where(inside, table[tuple((at * inside[:, None]).T)], -1)
        placed = place >= 0
        misfits = members[covered & ~placed & (firm[members] | ~inside)].tolist()
        if len(misfits) <= 1 and placed.any():
            cores, covers = np.full(len(part.places), -1), np.zeros(len(firm), bool)
            cores[place[placed]], covers[members[covered]] = members[placed], True
            start = (grid.positions[members] - at)[placed].mean(axis=0)
            box = np.array([start, start + size - 1])
            placements.append(Placement(part, cores, covers, misfits, box))
    return placements
