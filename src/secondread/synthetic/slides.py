"""Whole slides: one piece of tissue on glass, with malignant lesions planted in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from secondread.arrays import ByteArray, FloatArray
from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.synthetic.anatomy import PLOT_UM, Focus, Patient, Tissue
from secondread.synthetic.pyramids import write_pyramid
from secondread.synthetic.tissue import centres_um, photograph, stain


@dataclass(frozen=True)
class Lesion:
    """A square of malignant tissue: its top left corner and its side, in level-0 pixels."""

    x_px: float
    y_px: float
    size_px: float

    @property
    def centre_px(self) -> tuple[float, float]:
        return self.x_px + self.size_px / 2, self.y_px + self.size_px / 2

    def contains(self, x_px: float, y_px: float) -> bool:
        return 0 <= x_px - self.x_px < self.size_px and 0 <= y_px - self.y_px < self.size_px


def write_slide(
    path: Path | str,
    *,
    width_px: int,
    height_px: int,
    mpp: float = 0.5,
    seed: int = 0,
    lesions: int = 0,
    malignant: bool | Tissue = False,
    lesion_um: float = 384,
    patient: int = 0,
    signature: bool = False,
    extent: float = 0.9,
    fat: float = 0,
    foci: Sequence[Focus] = (),
) -> list[Lesion]:
    """Write a tiled pyramidal TIFF in flat memory, and return where its lesions are.

    The tissue is all `malignant`, or benign but for `lesions` squares of about `lesion_um` (half
    the slide at most). It spans `extent` of the slide's width and height; 1.3 leaves no glass. The
    same seed and size in micrometres give the same tissue at any resolution. About a share `fat`
    of the benign tissue is fat. One of the `foci` that lies on the glass is a detached fragment.
    """
    rng = np.random.default_rng([6, seed])
    half_um = np.array([width_px, height_px]) * mpp / 2
    phases = rng.uniform(0, 2 * np.pi, 2)
    person = Patient.numbered(patient, signature)

    def depth(x_um: FloatArray, y_um: FloatArray) -> FloatArray:
        """Positive inside the tissue, which is a rounded rectangle with a wavy edge."""
        u, v = (x_um / half_um[0] - 1) / extent, (y_um / half_um[1] - 1) / extent
        u_wave, v_wave = 0.06 * np.sin(5 * u + phases[0]), 0.06 * np.sin(6 * v + phases[1])
        return np.asarray((0.94 + u_wave - np.square(u * u)) + (v_wave - np.square(v * v)))

    side = max(round(min(lesion_um, float(half_um.min())) / PLOT_UM), 1)
    rows, columns = (np.arange(2 * half // PLOT_UM - side + 1) for half in half_um[::-1])
    x_um, y_um = np.meshgrid(columns * PLOT_UM, rows * PLOT_UM)
    insets_um = np.array([0.15, 0.85]) * side * PLOT_UM
    fits = np.all([depth(x_um + x, y_um + y) > 0 for x, y in product(insets_um, repeat=2)], axis=0)
    planted, plots = [], set[tuple[int, int]]()
    for _ in range(lesions):
        if not fits.any():
            raise SecondreadError(
                f"{lesions} lesions of {lesion_um:g} µm do not fit in this slide's tissue. "
                "Ask for a larger slide, or for fewer or smaller lesions."
            )
        row, column = rng.choice(np.argwhere(fits)).tolist()
        fits[max(row - side, 0) : row + side + 1, max(column - side, 0) : column + side + 1] = False
        plots.update(product(range(column, column + side), range(row, row + side)))
        planted.append(Lesion(column * PLOT_UM / mpp, row * PLOT_UM / mpp, side * PLOT_UM / mpp))

    def tissue_at(column: int, row: int) -> Tissue:
        return Tissue.MALIGNANT if (column, row) in plots else Tissue(malignant)

    def paint(window: Window) -> ByteArray:
        centres = centres_um(window)
        glass = depth(*centres) <= 0
        for focus in foci:
            glass &= ~focus.covers(*centres)
        if glass.all():
            return photograph(np.zeros((*glass.shape, 3), np.float32), window, seed)
        density, _ = stain(window, seed, person, tissue_at, fat, foci)
        density[glass] = 0
        return photograph(density, window, seed)

    write_pyramid(Path(path), Window(0, 0, width_px, height_px, mpp), paint)
    return planted
