"""Match a grid to its map, or say why not. A wrong match gives one patient another's verdict."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

import numpy as np

from secondread.arrays import BoolArray, IntArray
from secondread_segmenter.cores.grid import MOST_MARKERS, Grid, cut_at_empty_lines
from secondread_segmenter.cores.placements import Layout, Part, TooManyWays, find_layouts

Place = tuple[int, int, int]
"""A block, row and column, each from 1."""

CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")

_MOST_LOST = 0.65
_FEW_LOST = 0.1
_MOST_SCATTER = 0.11
_MOST_MARKER_SHARE = 0.05
_EDIT = "correct cores.geojson in QuPath and give it with --regions"
_SETTLE = (
    "Compare overview.png with the map, then give --origin CORNER (where the map's row 1, column 1 "
    "lies), and --transpose if the map's rows run down the image."
)


@dataclass(frozen=True)
class Orientation:
    """The corner of the image where row 1, column 1 lies, and whether rows run down the image."""

    origin: str = CORNERS[0]
    transpose: bool = False

    @property
    def turn(self) -> IntArray:
        """(2, 2): takes (across, down) to (column, row)."""
        flips = np.diag([-1 if edge in self.origin else 1 for edge in ("right", "bottom")])
        return flips[:, ::-1] if self.transpose else flips

    def __str__(self) -> str:
        return f"--origin {self.origin}" + " --transpose" * self.transpose


@dataclass(frozen=True)
class Problem:
    """Why there is no match, in words for the user. Without the core `suspect`, there might be."""

    text: str
    suspect: int | None = None


_ORIENTATIONS = [Orientation(corner, swap) for swap, corner in product((False, True), CORNERS)]

Fits = list[tuple[Orientation, Layout]]


def match_map(
    grid: Grid, firm: BoolArray, places: Collection[Place], origin: str | None, transpose: bool
) -> Layout | Problem:
    """The one layout that the evidence allows, or else the problem.

    Only cores that are `firm`, (n,), count against a layout by lying on a place left empty.
    """
    if grid.scatter > _MOST_SCATTER:
        return Problem(f"The cores lie too unevenly to number safely. See overview.png; {_EDIT}.")
    allowed = [
        orientation
        for orientation in _ORIENTATIONS
        if origin in (None, orientation.origin)
        and (orientation.transpose == transpose or not (origin or transpose))
    ]
    parts = _parts(places)
    try:
        fits = _fits(grid, firm, parts, allowed)
        if _best(fits):
            return _choose(fits)
        others = _best(_fits(grid, firm, parts, [o for o in _ORIENTATIONS if o not in allowed]))
    except TooManyWays:
        return Problem(
            f"The map can be laid over the cores in too many ways. Check it, or {_EDIT}."
        )
    if others:
        given = allowed[0] if origin else "--transpose"
        return Problem(f"The map does not fit with {given}, but with {_name(others)}. {_SETTLE}")
    slide = [grid.turned(allowed[0].turn).indices[block] for block in grid.blocks]
    misfits = {core for _, layout in fits for p in layout.placements for core in p.misfits}
    return Problem(
        f"The map does not fit the cores: it lists {_describe([part.places for part in parts])}, "
        f"and the slide has {_describe(slide)}. No --origin or --transpose changes that. Check "
        "against overview.png that this is the slide's map, and that it lists every core, markers "
        f"included. If cores were found wrongly, {_EDIT}.",
        misfits.pop() if len(misfits) == 1 else None,
    )


def _parts(places: Collection[Place]) -> list[Part]:
    table = np.array(sorted(set(places)))
    return [Part(int(b), table[table[:, 0] == b][:, [2, 1]]) for b in np.unique(table[:, 0])]


def _fits(grid: Grid, firm: BoolArray, parts: list[Part], allowed: list[Orientation]) -> Fits:
    """Layouts of whole blocks; failing those, of blocks whose blank lines stand for aisles."""
    count = sum(map(len, grid.blocks))
    if count < (1 - _MOST_LOST) * sum(len(part.places) for part in parts):
        return []
    markers = min(max(MOST_MARKERS, int(_MOST_MARKER_SHARE * count)), count // 4)

    def search(grid: Grid, parts: list[Part], orientations: list[Orientation]) -> Fits:
        return [
            (orientation, layout)
            for orientation in orientations
            for layout in find_layouts(grid.turned(orientation.turn), parts, firm, markers)
        ]

    fits = search(grid, parts, allowed)
    if len(parts) == 1 and (closed := grid.closed_up()):
        # A map that numbers straight across the aisles. A line lost beside one would go unseen,
        # so the sizes must be equal.
        size, wanted = (
            np.ptp(at, axis=0) for at in (closed.indices[closed.blocks[0]], parts[0].places)
        )
        fits += search(closed, parts, [o for o in allowed if (abs(size @ o.turn) == wanted).all()])
    pieces = [
        Part(part.block, part.places[piece])
        for part in parts
        for piece in cut_at_empty_lines(part.places, np.arange(len(part.places)))
    ]
    if not _best(fits) and len(pieces) > len(parts):
        fits = search(grid, pieces, allowed)
    fewest = min((layout.strays for _, layout in fits), default=0)
    return [fit for fit in fits if fit[1].strays <= fewest + 1] if fewest <= markers else []


def _best(fits: Fits) -> Fits:
    """The fits with the fewest strays, if in one of them all strays stand apart, as markers do."""
    fewest = min((layout.strays for _, layout in fits), default=0)
    best = [fit for fit in fits if fit[1].strays == fewest]
    return best if any(not any(p.misfits for p in fit[1].placements) for fit in best) else []


def _choose(fits: Fits) -> Layout | Problem:
    orientation, layout = _best(fits)[0]
    lost = np.mean(np.concatenate([placement.cores for placement in layout.placements]) < 0)

    def is_rival(other_orientation: Orientation, other: Layout) -> bool:
        """One core decides, unless a stray core and a lost one could well have misled."""
        if _numbering(other) == _numbering(layout):
            return False
        if other.strays == layout.strays:
            return True
        if other_orientation == orientation:
            return any(placement.rests_on_one_core for placement in layout.placements)
        return bool(orientation != Orientation() and lost > _FEW_LOST)

    rivals = [fit for fit in fits if is_rival(*fit)]
    if not rivals:
        return layout
    turned = [fit for fit in rivals if fit[0] != orientation]
    problems = []
    if turned:
        names = _name([(orientation, layout), *turned])
        problems.append(
            f"The array's orientation is ambiguous: the map fits with {names}. {_SETTLE}"
        )
    if len(turned) < len(rivals):
        problems.append(
            "The map fits the cores in more than one position, which --origin and --transpose "
            "cannot settle: an outer row or column is lost or nearly so, or the map has one too "
            "many. Compare overview.png with the map. Then take that row or column out of the map, "
            "or draw its places into cores.geojson in QuPath and give that with --regions."
        )
    return Problem(" ".join(problems))


def _numbering(layout: Layout) -> set[tuple[int, ...]]:
    return {
        (core, placement.part.block, *place)
        for placement in layout.placements
        for core, place in zip(
            placement.cores.tolist(), placement.part.places.tolist(), strict=True
        )
        if core >= 0
    }


def _name(fits: Fits) -> str:
    return ", or ".join(dict.fromkeys(str(orientation) for orientation, _ in fits))


def _describe(blocks: list[IntArray]) -> str:
    """Such as "90 cores in 8 rows by 12 columns"."""
    sizes = [np.ptp(block, axis=0) + 1 for block in blocks]
    shapes = list(dict.fromkeys(f"{rows} rows by {columns} columns" for columns, rows in sizes))
    listed = ", ".join(shapes[:4]) + ", and others" * (len(shapes) > 4)
    where = listed if len(blocks) == 1 else f"{len(blocks)} blocks ({listed})"
    return f"{sum(map(len, blocks))} cores in {where}"
