"""From an overview to numbered cores: the whole of de-arraying."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from secondread.arrays import ByteArray, FloatArray, IntArray
from secondread.errors import Code, SecondreadError
from secondread_segmenter.cores.artefacts import Inspector, Status
from secondread_segmenter.cores.detection import NO_CORES, find_cores, map_tissue
from secondread_segmenter.cores.grid import Grid, fit_grid
from secondread_segmenter.cores.matching import CORNERS, Orientation, Place, Problem, match_map
from secondread_segmenter.cores.placements import Layout, Part

MAX_CORES = 3000

_MOST_DIRT = 0.2
_LEAST_REGULARITY = 0.55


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
    if drawn is None:
        tissue = map_tissue(rgb)
        circles = _checked(find_cores(tissue), NO_CORES)
    else:
        circles = _checked(
            drawn, "An array has two cores or more. Draw each as a region of its own."
        )
        _refuse_doubles(circles)
        tissue = map_tissue(rgb, float(np.median(circles[:, 2])))
    inspector = Inspector(rgb, tissue, circles)
    if drawn is None:
        if inspector.dirt > _MOST_DIRT:
            raise SecondreadError(NO_CORES)
        circles = _checked(circles[[not inspector.is_speck(c[:2]) for c in circles]], NO_CORES)
    found = [
        Core(0, 0, 0, x, y, r, inspector.status(circles[i, :2], r), None if drawn is None else i)
        for i, (x, y, r) in enumerate(circles.tolist())
    ]
    grid = fit_grid(circles[:, :2], mapped=bool(places))
    if not grid.blocks or (drawn is None and not _is_array(grid)):
        raise SecondreadError(NO_CORES)

    def core_at(expected_px: FloatArray) -> Core:
        centre, radius, status = inspector.remnant(expected_px)
        if drawn is not None:
            centre, status = expected_px, Status.MISSING
        return Core(0, 0, 0, float(centre[0]), float(centre[1]), radius, status)

    def numbered(grid: Grid, filled: Iterable[tuple[Part, IntArray]]) -> list[Core]:
        cores, left_over = [], set(range(len(found)))
        for part, members in filled:
            left_over -= set(members.tolist())
            for place, member in zip(part.places, members, strict=True):
                core = (
                    found[member] if member >= 0 else core_at(_expected(grid, part, members, place))
                )
                cores.append(
                    replace(core, block=part.block, row=int(place[1]), column=int(place[0]))
                )
        spare, on_grid = max(core.block for core in cores) + 1, np.concatenate(grid.blocks)
        strays = [index for index in sorted(left_over) if found[index].status != Status.MISSING]
        for column, index in enumerate(strays, start=1):
            status = Status.UNMAPPED if index in on_grid else Status.DISPLACED
            cores.append(replace(found[index], block=spare, row=1, column=column, status=status))
        return sorted(cores, key=lambda core: core.place)

    firm = np.array([c.status not in (Status.MISSING, Status.TOO_LITTLE_TISSUE) for c in found])
    match = match_map(grid, firm, places, origin, transpose) if places else Problem("")
    if isinstance(match, Layout):
        return Numbering(numbered(match.grid, [(p.part, p.cores) for p in match.placements]))
    grid = grid.turned(Orientation(origin or CORNERS[0], transpose).turn)
    cores = numbered(grid, _own_blocks(grid))
    if match.suspect is None:
        return Numbering(cores, match.text)
    x, y, _ = circles[match.suspect]
    suspect = min(cores, key=lambda core: np.hypot(core.x_px - x, core.y_px - y))
    return Numbering(
        cores,
        f"{match.text} It would fit but for the core at block {suspect.block}, row {suspect.row}, "
        f"column {suspect.column} of the overview.",
    )


def _is_array(grid: Grid) -> bool:
    """Scattered pairs are no evidence: the grid's two steps can be fitted to any two of them."""
    only_pairs = len(grid.blocks) > 1 and max(map(len, grid.blocks)) <= 2
    return grid.regularity >= _LEAST_REGULARITY and not only_pairs


def _checked(circles: FloatArray, if_too_few: str) -> FloatArray:
    if len(circles) > MAX_CORES:
        raise SecondreadError(
            f"The image has {len(circles):,} cores, and the limit is {MAX_CORES:,}. "
            "Check that it is a tissue array, or divide it.",
            Code.TOO_LARGE,
        )
    if len(circles) < 2:
        raise SecondreadError(if_too_few)
    return circles


def _refuse_doubles(circles: FloatArray) -> None:
    centres = circles[:, 0] + 1j * circles[:, 1]
    twice = np.triu(np.abs(centres[:, None] - centres) < np.median(circles[:, 2]) / 2, 1)
    if twice.any():
        first, second = np.argwhere(twice)[0] + 1
        raise SecondreadError(f"Regions {first} and {second} outline the same core. Delete one.")


def _own_blocks(grid: Grid) -> Iterator[tuple[Part, IntArray]]:
    """The grid's blocks in reading order, as full rectangles, with the core at each place or -1."""
    for number, block in enumerate(grid.in_reading_order(), start=1):
        at = grid.indices[block] - grid.indices[block].min(axis=0)
        members = np.full(at.max(axis=0) + 1, -1)
        members[tuple(at.T)] = block
        yield Part(number, np.argwhere(members >= -1) + 1), members.ravel()


def _expected(grid: Grid, part: Part, members: IntArray, place: IntArray) -> FloatArray:
    """Where a place lies, in pixels: by the nearest cores, above all those in line with it."""
    steps = place - part.places[members >= 0]
    weights = np.where(steps == 0, 10, 1) / np.square(steps).sum(axis=1, keepdims=True) ** 2
    guesses = grid.positions[members[members >= 0]] + steps
    return np.asarray(np.average(guesses, axis=0, weights=weights) @ grid.basis)
