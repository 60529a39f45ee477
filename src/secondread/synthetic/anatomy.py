"""Where nuclei and lumens lie, in micrometres.

The plane is cut into square plots, each laid out from its own seed. So any window can be drawn
alone, at any resolution, and neighbouring windows agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache

import numpy as np

from secondread.arrays import BoolArray, FloatArray

PLOT_UM = 128.0
_TURN = np.linspace(0, 2 * np.pi, 20, endpoint=False)


class Tissue(IntEnum):
    """What a plot or a focus holds. `ATYPICAL` lies between benign and malignant."""

    BENIGN = 0
    MALIGNANT = 1
    ATYPICAL = 2
    FAT = 3


# The epithelial nuclei's radius and spacing in µm, their spread of size, and their lobing.
_CELLS = {
    Tissue.BENIGN: (2.9, 7.2, 0.06, 0.015),
    Tissue.FAT: (2.9, 7.2, 0.06, 0.015),
    Tissue.ATYPICAL: (3.6, 9.6, 0.05, 0.015),
    Tissue.MALIGNANT: (4.4, 11.6, 0.2, 0.06),
}


@dataclass(frozen=True)
class Focus:
    """A disc of atypical or malignant cells in place of what was there, on tissue or on glass.

    It is a solid sheet, unless `spacing_um` sets its cells apart in stroma that has no others.
    """

    x_um: float
    y_um: float
    diameter_um: float
    tissue: Tissue = Tissue.MALIGNANT
    spacing_um: float = 0

    def covers(self, x_um: FloatArray, y_um: FloatArray, *, margin_um: float = 0) -> BoolArray:
        reach_um = self.diameter_um / 2 + margin_um
        return np.asarray((x_um - self.x_um) ** 2 + (y_um - self.y_um) ** 2 < reach_um**2)


@dataclass(frozen=True)
class Patient:
    """What all of one patient's tissue shares. Each value is a factor near 1."""

    haematoxylin: float
    eosin: float
    hue: float
    size: float
    elongation: float
    chromatin: float
    fibres: float

    @classmethod
    def numbered(cls, number: int, signature: bool = False) -> "Patient":
        """With `signature`, patients differ enough to be recognised from any one field."""
        spread = np.array([0.15, 0.2, 0.15, 0.06, 0.04, 0.15, 0.15]) * (3.5 if signature else 1)
        factors = np.exp(spread * np.random.default_rng([1, number]).uniform(-1, 1, len(spread)))
        return cls(*factors.tolist())


@dataclass(frozen=True, eq=False)
class Plot:
    """`outlines_um` is (nuclei, vertices, 2); the other arrays have a row for each nucleus."""

    outlines_um: FloatArray
    centres_um: FloatArray
    darkness: FloatArray
    cytoplasm_um: FloatArray
    nucleolus_um: FloatArray
    lumens_um: list[FloatArray]

    def keeping(self, kept: BoolArray) -> "Plot":
        arrays = {name: rows[kept] for name, rows in vars(self).items() if name != "lumens_um"}
        return replace(self, **arrays)


def plant(seed: int, patient: Patient, plots: list[Plot], foci: Sequence[Focus]) -> list[Plot]:
    """The plots without the nuclei that the foci replace, and then the foci's own."""
    for focus in foci:
        plots = [plot.keeping(~focus.covers(*plot.centres_um.T, margin_um=4)) for plot in plots]
        plots.append(_lay_out_focus(seed, patient, focus))
    return plots


@lru_cache(maxsize=16)
def _lay_out_focus(seed: int, patient: Patient, focus: Focus) -> Plot:
    rng = np.random.default_rng([7, seed])
    corner = np.array([focus.x_um, focus.y_um]) - focus.diameter_um / 2
    spacing_um = focus.spacing_um or _CELLS[focus.tissue][1] * patient.size
    centres = _lattice(rng, corner, spacing_um, focus.diameter_um)
    centres = centres[focus.covers(*centres.T, margin_um=-4)]
    angles = rng.uniform(0, np.pi, len(centres))
    return _cells(rng, seed, patient, focus.tissue, centres, angles, centres[:0], [])


@lru_cache(maxsize=256)
def lay_out(seed: int, patient: Patient, column: int, row: int, tissue: Tissue) -> Plot:
    """One plot: ducts, nests of epithelium or fat cells, and spindle nuclei between them."""
    rng = np.random.default_rng([2, seed, column + 2**20, row + 2**20, tissue])
    corner = np.array([column, row]) * PLOT_UM
    stromal = corner + rng.uniform(4, PLOT_UM - 4, (rng.poisson(11), 2))
    lumens: list[FloatArray] = []
    angles: FloatArray
    if tissue == Tissue.FAT:
        centres, angles = stromal[:0], np.empty(0)
        lumens, stromal = _fat_cells(rng, corner)
    elif tissue != Tissue.BENIGN:
        centres = _lattice(rng, corner, _CELLS[tissue][1] * patient.size)
        centres = centres[_in_nest(seed, centres)]
        if tissue == Tissue.ATYPICAL:
            holes = _lattice(rng, corner, PLOT_UM / 2)
            holes = holes[_in_nest(seed, holes)]
            centres = centres[(_distances(centres, holes) > 14).all(axis=1)]
            lumens = [hole + 9 * np.column_stack([np.cos(_TURN), np.sin(_TURN)]) for hole in holes]
        angles = rng.uniform(0, np.pi, len(centres))
        stromal = stromal[~_in_nest(seed, stromal)]
    else:
        centres, angles, lumens, ducts = _ducts(rng, corner, patient.size)
        stromal = stromal[(_distances(stromal, ducts[:, :2]) > ducts[:, 2] + 4).all(axis=1)]
    stromal = stromal[(_distances(stromal, centres) > 11).all(axis=1)]
    stromal = stromal[~np.triu(_distances(stromal, stromal) < 12, 1).any(axis=1)]
    return _cells(rng, seed, patient, tissue, centres, angles, stromal, lumens)


def _cells(
    rng: np.random.Generator,
    seed: int,
    patient: Patient,
    tissue: Tissue,
    centres: FloatArray,
    angles: FloatArray,
    stromal: FloatArray,
    lumens: list[FloatArray],
) -> Plot:
    """Epithelial nuclei at `centres`, and spindle nuclei at `stromal`."""
    malignant = tissue == Tissue.MALIGNANT
    radius_um, _, variation, lobing = _CELLS[tissue]
    count, spindles = len(centres), len(stromal)
    radii = radius_um * np.exp(variation * rng.normal(size=count).clip(-1.8, 1.8))
    radii = np.append(radii, rng.uniform(2.2, 2.8, spindles)) * patient.size
    ratios = rng.uniform(1.1, 1.7 if malignant else 1.35, count)
    ratios = np.append(ratios, rng.uniform(2, 3.2, spindles)) * patient.elongation
    angles = np.append(angles, fibre_angle(seed) + rng.normal(0, 0.4, spindles))
    centres = np.concatenate([centres, stromal])
    epithelial = np.arange(len(centres)) < count
    return Plot(
        _ovals(rng, centres, radii, ratios, angles, lobing),
        centres,
        rng.uniform(0.7, 1.2, len(centres)) if malignant else rng.uniform(0.95, 1.2, len(centres)),
        epithelial * (radii + (5 if malignant else 3.5)),
        epithelial * malignant * (rng.random(len(centres)) < 0.6) * radii * 0.2,
        lumens,
    )


def fibre_angle(seed: int) -> float:
    """The direction of the stroma's fibres, in radians."""
    return (seed * 2.399963 + 0.4) % np.pi


def _distances(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.norm(first[:, None] - second[None], axis=2))


def _lattice(
    rng: np.random.Generator, corner: FloatArray, spacing_um: float, side_um: float = PLOT_UM
) -> FloatArray:
    """A shaken brick pattern that fills a square."""
    count = round(side_um / spacing_um)
    row, column = np.divmod(np.arange(count * count), count)
    places = np.column_stack([column + 0.25 + 0.5 * (row % 2), row + 0.5])
    places = places + rng.uniform(-0.19, 0.19, places.shape)
    return np.asarray(corner + places[rng.random(len(places)) < 0.92] * side_um / count)


def _fat_cells(rng: np.random.Generator, corner: FloatArray) -> tuple[list[FloatArray], FloatArray]:
    """Four cells with thin walls, and a nucleus at some of their corners."""
    xs, ys = (np.array([0, split, PLOT_UM]) for split in rng.uniform(0.38, 0.62, 2) * PLOT_UM)
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    rounded = np.sign(circle) * np.abs(circle) ** 0.4
    cells, nuclei = [], []
    for x, y in np.ndindex(2, 2):
        start, size = corner + np.array([xs[x], ys[y]]), np.array([np.diff(xs)[x], np.diff(ys)[y]])
        cells.append(start + size / 2 + rounded * (size / 2 - 0.8))
        nuclei.append(start)
    return cells, np.array(nuclei)[rng.random(4) < 0.4]


@lru_cache(maxsize=64)
def _fat_level(seed: int, share: float) -> float:
    places = np.random.default_rng([8, seed]).uniform(0, 4_000, (4_000, 2))
    return float(np.quantile(_height(seed, places), share))


def is_fat(seed: int, column: int, row: int, share: float) -> bool:
    """Fat comes in lobules about a millimetre wide, which take that `share` of the plane."""
    place = np.array([column, row]) * PLOT_UM / 12
    return share > 0 and bool(_height(seed, place) <= _fat_level(seed, share))


@lru_cache(maxsize=64)
def _waves(seed: int) -> FloatArray:
    rng = np.random.default_rng([3, seed])
    angle = np.arange(6) * np.pi / 6 + rng.uniform(0, 0.5, 6)
    rate = 2 * np.pi / rng.uniform(90, 220, 6)
    return np.array([rate * np.cos(angle), rate * np.sin(angle), rng.uniform(0, 2 * np.pi, 6)])


def _height(seed: int, points_um: FloatArray) -> FloatArray:
    waves = _waves(seed)
    return np.asarray(np.sin(points_um @ waves[:2] + waves[2]).sum(axis=-1))


def _in_nest(seed: int, points_um: FloatArray) -> BoolArray:
    return _height(seed, points_um) > -0.8


def _ducts(
    rng: np.random.Generator, corner: FloatArray, size: float
) -> tuple[FloatArray, FloatArray, list[FloatArray], FloatArray]:
    """Nuclei's centres and angles, the lumens, and each duct's x, y and outer radius."""
    ducts: list[tuple[float, float, float]] = []
    for radius in [rng.uniform(28, 46), *rng.uniform(19, 27, 9)]:
        x, y = corner + rng.uniform(radius, PLOT_UM - radius, 2)
        if all(np.hypot(x - u, y - v) > radius + other for u, v, other in ducts):
            ducts.append((x, y, radius))
    centres, angles, lumens = [], [], list[FloatArray]()
    for x, y, radius in ducts:
        phase, depth = rng.uniform(0, 2 * np.pi), rng.uniform(0.03, 0.14)
        layers = 2 if radius > 26 else 1
        for layer in range(layers + 1):
            ring_um = radius * (1 - depth) - 4 - 7.4 * size * layer
            count = max(int(2 * np.pi * ring_um / (7.2 * size)), 3)
            turn = (np.arange(count) + rng.uniform(-0.1, 0.1, count)) * 2 * np.pi / count
            turn = _TURN if layer == layers else turn + rng.uniform(0, 1)
            reach = max(ring_um, 2) + depth * ring_um * np.cos(2 * turn + phase)
            ring = np.column_stack([x + reach * np.cos(turn), y + reach * np.sin(turn)])
            if layer == layers:
                lumens.append(ring)
            else:
                centres.append(ring + rng.normal(0, 0.35, ring.shape))
                angles.append(turn + rng.normal(0, 0.25, count))
    return np.concatenate(centres), np.concatenate(angles), lumens, np.array(ducts)


def _ovals(
    rng: np.random.Generator,
    centres: FloatArray,
    radii: FloatArray,
    ratios: FloatArray,
    angles: FloatArray,
    lobing: float,
) -> FloatArray:
    """(nuclei, vertices, 2): ellipses of the same area as circles of `radii`, a little lobed."""
    phases = rng.uniform(0, 2 * np.pi, (2, len(centres), 1))
    lobes = np.cos(3 * _TURN + phases[0]) + 0.5 * np.cos(4 * _TURN + phases[1])
    stretch = np.sqrt(ratios)[:, None]
    points = (np.cos(_TURN) * stretch + 1j * np.sin(_TURN) / stretch) * (1 + lobing * lobes)
    points *= (radii * np.exp(1j * angles))[:, None]
    return np.asarray(centres[:, None] + np.stack([points.real, points.imag], axis=2))
