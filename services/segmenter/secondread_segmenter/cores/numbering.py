"""From an overview to numbered cores: the whole of de-arraying."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from secondread.arrays import ByteArray, FloatArray, IntArray
from secondread.errors import Code, SecondreadError
from secondread_segmenter.cores.artefacts import Inspector, Status
from secondread_segmenter.cores.detection import NO_CORES, find_cores, find_remnant, map_tissue
from secondread_segmenter.cores.grid import Grid, fit_grid
from secondread_segmenter.cores.matching import CORNERS, Orientation, Place, match_map
from secondread_segmenter.cores.placements import Layout, Part

MAX_CORES = 3000

_FULL_COVER = 0.7


@dataclass(frozen=True)
class Core:
    """One place of an array, in the overview's pixels. `drawn` is the index of its given circle."""

    block: int
    row: int
    column: int
    x_px: float
    y_px: float
    radius_px: float
    status: Status
    drawn: int | None = None

    @property
    def place(self) -> Place:
        return self.block, self.row, self.column


@dataclass(frozen=True)
class Numbering:
    """If there is a `problem`, the cores are numbered as if there were no map."""

    cores: list[Core]
    problem: str = ""


def number_cores(
    rgb: ByteArray,
    places: Collection[Place] = (),
    origin: str | None = None,
    transpose: bool = False,
    drawn: FloatArray | None = None,
) -> Numbering:
    """Find, number and inspect the cores on an overview, (height, width, 3).

    `places` are the map's entries, and `origin` is one of `CORNERS`. Circles that were `drawn`,
    (n, 3) as x, y and radius, take the place of detection. Cores that have no place in the map or
    on the grid come last, in blocks of their own.
    """
    tissue = map_tissue(rgb, None if drawn is None else float(np.median(drawn[:, 2])))
    circles = find_cores(tissue) if drawn is None else drawn
    _check(circles, drawn is not None)
    inspector = Inspector(rgb, tissue, circles[:, :2])
    found = []
    for index, (x, y, radius) in enumerate(circles.tolist()):
        centre = np.array([x, y])
        status = inspector.status(centre, radius, tissue.cover(centre, radius))
        if drawn is not None:
            found.append(Core(0, 0, 0, x, y, radius, status, index))
        # The shadow of a speck on the coverslip is a small blurred disc.
        elif status != Status.BLUR or tissue.cover(centre, tissue.radius_px) > _FULL_COVER:
            found.append(Core(0, 0, 0, x, y, radius, status))
    circles = np.array([(core.x_px, core.y_px, core.radius_px) for core in found])
    _check(circles, drawn is not None)
    grid = fit_grid(circles[:, :2])
    if not grid.blocks:
        raise SecondreadError(NO_CORES)
    unclaimed, usual_px = tissue.without(circles), float(np.median(circles[:, 2]))

    def look_at(centre: FloatArray) -> Core:
        """What is left of a core where none was found."""
        status = Status.MISSING
        if drawn is None:
            moved = find_remnant(unclaimed, centre)
            status = inspector.status(moved, usual_px, unclaimed.cover(moved, tissue.radius_px))
            centre = centre if status == Status.MISSING else moved
        return Core(0, 0, 0, float(centre[0]), float(centre[1]), usual_px, status)

    firm = np.array([core.status not in (Status.MISSING, Status.TOO_LITTLE_TISSUE) for core in found])
    match = match_map(grid, firm, places, origin, transpose) if places else ""
    if isinstance(match, Layout):
        grid, filled = match.grid, [(p.part, p.cores) for p in match.placements]
    else:
        grid = grid.turned(Orientation(origin or CORNERS[0], transpose).turn)
        filled = list(_own_blocks(grid))

    cores, left_over = [], set(range(len(found)))
    for part, members in filled:
        left_over -= set(members.tolist())
        for (column, row), member in zip(part.places.tolist(), members.tolist(), strict=True):
            core = found[member] if member >= 0 else look_at(_expected(grid, part, members, column, row))
            cores.append(replace(core, block=part.block, row=row, column=column))
    spare_block, on_grid = max(core.block for core in cores) + 1, np.concatenate(grid.blocks)
    strays = [index for index in sorted(left_over) if found[index].status != Status.MISSING]
    for column, index in enumerate(strays, start=1):
        status = Status.UNMAPPED if index in on_grid else Status.DISPLACED
        cores.append(replace(found[index], block=spare_block, row=1, column=column, status=status))
    cores.sort(key=lambda core: core.place)
    return Numbering(cores, match if isinstance(match, str) else "")


def _check(circles: FloatArray, drawn: bool) -> None:
    if len(circles) > MAX_CORES:
        raise SecondreadError(
            f"The image has {len(circles):,} cores, and the limit is {MAX_CORES:,}. "
            "Check that it is a tissue array, or divide it.",
            Code.TOO_LARGE,
        )
    if len(circles) < 2:
        raise SecondreadError(
            "An array has two cores or more. Draw each core as a region of its own."
            if drawn
            else NO_CORES
        )
    centres = circles[:, 0] + 1j * circles[:, 1]
    twice = np.triu(np.abs(centres[:, None] - centres) < np.median(circles[:, 2]) / 2, 1)
    if drawn and twice.any():
        first, second = np.argwhere(twice)[0] + 1
        raise SecondreadError(f"Regions {first} and {second} outline the same core. Delete one.")


def _own_blocks(grid: Grid) -> Iterator[tuple[Part, IntArray]]:
    """The grid's blocks in reading order, as full rectangles, with the core at each place or -1."""
    ordered = [
        block
        for band in grid.bands(axis=1)
        for block in sorted(band, key=lambda block: grid.positions[block, 0].mean())
    ]
    for number, block in enumerate(ordered, start=1):
        at = grid.indices[block] - grid.indices[block].min(axis=0)
        members = np.full(at.max(axis=0) + 1, -1)
        members[tuple(at.T)] = block
        yield Part(number, np.argwhere(members >= -1) + 1), members.ravel()


def _expected(grid: Grid, part: Part, members: IntArray, column: int, row: int) -> FloatArray:
    """Where a place lies, in pixels: by the nearest cores, those of its row and column above all."""
    steps = np.array([column, row]) - part.places[members >= 0]
    weights = np.where(steps == 0, 10, 1) / np.square(steps).sum(axis=1, keepdims=True) ** 2
    guesses = grid.positions[members[members >= 0]] + steps
    return np.asarray(np.average(guesses, axis=0, weights=weights) @ grid.basis)
