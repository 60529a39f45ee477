"""Stain the anatomy: haematoxylin and eosin amounts, mixed by the Beer-Lambert law."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from secondread.arrays import ByteArray, FloatArray
from secondread.geometry import Window
from secondread.synthetic.anatomy import (
    PLOT_UM,
    Focus,
    Patient,
    Plot,
    Tissue,
    fibre_angle,
    is_fat,
    lay_out,
    plant,
)

GLASS = 244
"""The grey level of bare glass."""

_COARSEST_NUCLEI_MPP = 2.5
_MARGIN_PX = 4
_REACH_UM = 16
_SHIFT = 4
_TEXTURE_PX = 512


@dataclass(frozen=True, eq=False)
class Field:
    """`rgb` is (height, width, 3). `labels` is (height, width): 0, or a nucleus from 1 to n."""

    rgb: ByteArray
    labels: NDArray[np.int32]


def field(
    malignant: bool | Tissue,
    seed: int,
    *,
    width_px: int = 512,
    height_px: int = 512,
    mpp: float = 0.5,
    patient: int = 0,
    signature: bool = False,
    fat: float = 0,
    foci: Sequence[Focus] = (),
) -> Field:
    """A field full of tissue. One seed shows the same tissue at every size and resolution.

    Benign tissue has ducts lined by small regular nuclei; malignant tissue has nests of large,
    pleomorphic, crowded ones. `patient` sets the stain and the size of nuclei, and `signature`
    exaggerates that. About a share `fat` of it is fat.
    """
    window = Window(0, 0, width_px, height_px, mpp)
    person = Patient.numbered(patient, signature)
    density, labels = stain(window, seed, person, lambda *_: Tissue(malignant), fat, foci)
    present = np.bincount(labels.ravel()) > 0
    present[0] = False
    return Field(photograph(density, window, seed), np.cumsum(present, dtype=np.int32)[labels])


def stain(
    window: Window,
    seed: int,
    patient: Patient,
    tissue_at: Callable[[int, int], Tissue],
    fat: float,
    foci: Sequence[Focus],
) -> tuple[FloatArray, NDArray[np.int32]]:
    """Optical density, (height, width, 3), and nucleus labels. `tissue_at` is asked by plot.

    Fat takes the place of benign tissue only.
    """

    def plot(column: int, row: int) -> Plot:
        tissue = tissue_at(column, row)
        fatty = tissue == Tissue.BENIGN and is_fat(seed, column, row, fat)
        return lay_out(seed, patient, column, row, Tissue.FAT if fatty else tissue)

    outer = window.padded(_MARGIN_PX)
    if window.mpp > _COARSEST_NUCLEI_MPP:
        amounts = _distant_amounts(outer, seed, tissue_at(0, 0) == Tissue.MALIGNANT)
        labels = np.zeros(amounts[0].shape, np.int32)
    else:
        plots = plant(seed, patient, [plot(*at) for at in _plots_under(outer)], foci)
        amounts, labels = _amounts(outer, seed, patient, plots, foci)
    haematoxylin = np.array([0.62 * patient.hue**0.5, 0.76, 0.30]) * patient.haematoxylin
    eosin = np.array([0.16, 0.92, 0.36 * patient.hue]) * patient.eosin
    sharp = cv2.merge(amounts)
    blurred = cv2.GaussianBlur(sharp, (0, 0), min(max(0.26 / window.mpp, 0.5), 1.2))
    inner = window.within(outer)
    density = cv2.transform(blurred[inner], np.column_stack([haematoxylin, eosin]))
    return np.asarray(density, np.float32), np.ascontiguousarray(labels[inner])


def photograph(density: FloatArray, window: Window, seed: int) -> ByteArray:
    """The light that passes through `density`, with a camera's noise."""
    rng = np.random.default_rng([4, seed, window.x_px, window.y_px])
    noise = rng.integers(0, 5, density.shape, np.uint8)
    light = cv2.convertScaleAbs(cv2.exp(-density), alpha=GLASS - 2)
    return np.asarray(cv2.add(light, noise), np.uint8)


def centres_um(window: Window) -> tuple[FloatArray, FloatArray]:
    """The x of each column of pixels, (width,), and the y of each row, (height, 1)."""
    x_px = np.arange(window.width_px, dtype=np.float32) + window.x_px + 0.5
    y_px = np.arange(window.height_px, dtype=np.float32)[:, None] + window.y_px + 0.5
    return x_px * window.mpp, y_px * window.mpp


def _plots_under(window: Window) -> list[tuple[int, int]]:
    def span(start_px: int, length_px: int) -> range:
        first = (start_px * window.mpp - _REACH_UM) // PLOT_UM
        last = ((start_px + length_px) * window.mpp + _REACH_UM) // PLOT_UM
        return range(int(first), int(last) + 1)

    rows, columns = span(window.y_px, window.height_px), span(window.x_px, window.width_px)
    return [(column, row) for row in rows for column in columns]


def _amounts(
    window: Window, seed: int, patient: Patient, plots: list[Plot], foci: Sequence[Focus]
) -> tuple[list[Any], NDArray[np.int32]]:
    """The two stains' amounts, and the labels."""

    def fixed(points_um: FloatArray) -> Any:
        """OpenCV's fixed-point pixel coordinates."""
        scaled = np.rint((points_um / window.mpp - 0.5) * 2**_SHIFT).astype(np.int32)
        return scaled - np.array([window.x_px, window.y_px], np.int32) * 2**_SHIFT

    def discs(radii_um: Callable[[Plot], FloatArray]) -> Any:
        mask = np.zeros(shape, np.uint8)
        for plot in plots:
            radii = np.rint(radii_um(plot) / window.mpp * 2**_SHIFT).astype(int).tolist()
            for centre, radius in zip(fixed(plot.centres_um).tolist(), radii, strict=True):
                if radius:
                    cv2.circle(mask, centre, radius, 1, cv2.FILLED, cv2.LINE_8, _SHIFT)
        return mask

    shape = window.height_px, window.width_px
    labels, lumen = np.zeros(shape, np.int32), np.zeros(shape, np.uint8)
    outlines = np.concatenate([plot.outlines_um for plot in plots])
    # OpenCV fills the outline's own pixels too, so draw it a little further in.
    outwards = outlines - outlines.mean(axis=1, keepdims=True)
    outlines -= 0.4 * window.mpp * outwards / np.linalg.norm(outwards, axis=2, keepdims=True)
    for label, outline in enumerate(fixed(outlines), start=1):
        cv2.fillPoly(labels, [outline], label, cv2.LINE_8, _SHIFT)
    for ring in (ring for plot in plots for ring in plot.lumens_um):
        cv2.fillPoly(lumen, [fixed(ring)], 1, cv2.LINE_8, _SHIFT)
    for focus in foci:
        lumen[focus.covers(*centres_um(window))] = 0

    fibres = _sample(_texture(fibrous=True), window, seed, 0.6 * patient.fibres)
    grain = _sample(_texture(fibrous=False), window, seed, 0.37)
    eosin = np.maximum(0.42 + 0.19 * fibres + 0.03 * grain, 0.03)
    haematoxylin = 0.16 * eosin
    cytoplasm = discs(lambda plot: plot.cytoplasm_um)
    cv2.copyTo(0.36 + 0.05 * grain + 0.03 * fibres, cytoplasm, eosin)
    cv2.copyTo(0.24 + 0.04 * grain, cytoplasm, haematoxylin)
    for amount in (eosin, haematoxylin):
        amount[lumen.view(np.bool_)] = 0.02

    as_float = labels.astype(np.float32)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    rim = cv2.morphologyEx(as_float, cv2.MORPH_GRADIENT, cross) > 0
    inside = np.flatnonzero(labels)
    darkness = np.concatenate([[0], *(plot.darkness for plot in plots)])[labels.ravel()[inside]]
    chromatin = 1.25 + 0.24 * patient.chromatin * grain.ravel()[inside]
    chromatin += 0.5 * min(window.mpp, 0.5) * rim.ravel()[inside]
    chromatin += 0.8 * discs(lambda plot: plot.nucleolus_um).ravel()[inside]
    haematoxylin.ravel()[inside] = darkness * np.maximum(chromatin, 0.5)
    eosin.ravel()[inside] = 0.25
    return [haematoxylin, eosin], labels


def _distant_amounts(window: Window, seed: int, malignant: bool) -> list[Any]:
    """Tissue seen from too far to make out nuclei: patches of epithelium in stroma."""
    patches = _sample(_texture(fibrous=False), window, seed, 14)
    grain = _sample(_texture(fibrous=False), window, seed + 1, window.mpp / 1.5)
    epithelium = np.clip(0.5 + 1.5 * (patches + (0.4 if malignant else -0.5)), 0, 1)
    haematoxylin = (0.09 + 0.5 * epithelium) * np.maximum(1 + 0.35 * grain, 0)
    return [haematoxylin, np.maximum(0.42 - 0.1 * epithelium + 0.08 * grain, 0)]


@cache
def _texture(fibrous: bool) -> FloatArray:
    """Noise of unit variance that tiles the plane: wavy strands, or an even grain."""
    rng = np.random.default_rng(5)
    down, across = np.fft.fftfreq(_TEXTURE_PX)[:, None], np.fft.rfftfreq(_TEXTURE_PX)

    def noise(sigma_x_px: float, sigma_y_px: float) -> FloatArray:
        gain = np.exp(-2 * np.pi**2 * ((across * sigma_x_px) ** 2 + (down * sigma_y_px) ** 2))
        values = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(_TEXTURE_PX,) * 2)) * gain)
        return np.asarray(values / values.std(), np.float32)

    if not fibrous:
        return np.asarray(0.9 * noise(1.1, 1.1) + 0.44 * noise(3, 3))
    strands = 0.72 * noise(9, 0.9) + 0.55 * noise(22, 3) + 0.42 * noise(25, 18)
    y, x = np.indices(strands.shape, np.float32)
    y += 16 * noise(36, 48) + 1.5 * noise(6, 12)
    waved = cv2.remap(strands, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.asarray(waved, np.float32)


def _sample(texture: FloatArray, window: Window, seed: int, texel_um: float) -> Any:
    """`texture`, laid over the whole plane at the seed's own angle and place."""
    cos, sin = np.cos(fibre_angle(seed)), np.sin(fibre_angle(seed))
    step = np.array([[cos, sin], [-sin, cos]]) * window.mpp / texel_um
    start = step @ [window.x_px + 0.5, window.y_px + 0.5] + np.array([137, 311]) * (seed % 4099)
    return cv2.warpAffine(
        texture,
        np.column_stack([step, start % _TEXTURE_PX]),
        (window.width_px, window.height_px),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_WRAP,
    )
