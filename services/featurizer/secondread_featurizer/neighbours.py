"""How nuclei stand to one another: crowding, streaming and architecture."""

from collections.abc import Mapping

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread_featurizer.nearest import nearest
from secondread_featurizer.quantiles import median, variation

NEIGHBOURS = 12
"""How many neighbours of each nucleus are looked at. A region needs more nuclei than this."""

_TOUCHING_UM = 1.0
_ISOLATED_UM = 8.0
_ROW_UM = 15.0  # The furthest that the next nucleus of a row can be.
_SHEET_UM = 25.0  # The furthest that the eighth neighbour in a sheet can be.
_SHEET_GAP = np.radians(100)  # The widest direction with no neighbour, in a sheet.
_ROW_LINEARITY = 0.7


def describe_neighbourhoods(
    nuclei: Mapping[str, FloatArray], darkness: FloatArray
) -> dict[str, float]:
    """Region features, from its nuclei's measurements and their positive darkness, (n,).

    Each is centred on the nuclei and none is divided by the region's area, so a duct gives much
    the same values whether it is outlined tightly or lies in a field of stroma.
    """
    points = np.column_stack([nuclei["x_um"], nuclei["y_um"]])
    near = nearest(points, NEIGHBOURS)
    offsets = points[near] - points[:, None]
    steps = offsets[..., 0] + 1j * offsets[..., 1]
    distance, bearing = np.maximum(np.abs(steps), 1.0), np.angle(steps)
    area, disc = nuclei["area_um2"], np.pi * distance**2

    # Directions without a sense are complex numbers at twice their angle.
    angle = np.radians(nuclei["orientation_deg"])
    axis = (1 - 1 / nuclei["axis_ratio"]) * np.exp(2j * angle)
    pairs = axis[:, None] * np.conj(axis[near[:, :6]])
    row = (steps[:, :4] ** 2).sum(axis=1) / (distance[:, :4] ** 2).sum(axis=1)
    in_reach = distance[:, 1] < _ROW_UM
    along_row = axis * np.conj(row) * in_reach

    own = np.arange(len(points))[:, None]
    radii = _radius(nuclei, own, bearing[:, :3]) + _radius(nuclei, near[:, :3], bearing[:, :3])
    gap = (distance[:, :3] - radii).min(axis=1)
    around = np.sort(bearing[:, :8], axis=1)
    widest = np.diff(around, axis=1, append=around[:, :1] + 2 * np.pi).max(axis=1)
    return {
        "neighbour_size_contrast": _contrast(area, near[:, :3]),
        "neighbour_darkness_contrast": _contrast(darkness, near[:, :3]),
        "spacing_um": median(distance[:, 0]),
        "spacing_variation": variation(distance[:, :3].mean(axis=1)),
        "crowding_per_mm2": median(8e6 / disc[:, 7]),
        "nuclear_coverage": median(area[near[:, :8]].sum(axis=1) / disc[:, 7]),
        "clustering": float(np.mean(np.log(3 / disc[:, 2] * disc[:, -1] / NEIGHBOURS))),
        "streaming": _agreement(pairs),
        "palisading": -_agreement(along_row),
        "touching_share": float(np.mean(gap < _TOUCHING_UM)),
        "isolated_share": float(np.mean(gap > _ISOLATED_UM)),
        "row_share": float(np.mean(in_reach & (np.abs(row) > _ROW_LINEARITY))),
        "sheet_share": float(np.mean((widest < _SHEET_GAP) & (distance[:, 7] < _SHEET_UM))),
    }


def _radius(nuclei: Mapping[str, FloatArray], which: IntArray, bearing: FloatArray) -> FloatArray:
    """From the centre to the edge of each chosen nucleus's ellipse, along a bearing."""
    turn = bearing - np.radians(nuclei["orientation_deg"][which])
    length, width = nuclei["length_um"][which], nuclei["width_um"][which]
    return np.asarray(0.5 / np.hypot(np.cos(turn) / length, np.sin(turn) / width))


def _contrast(values: FloatArray, near: IntArray) -> float:
    return median(np.abs(np.log(values[near] / values[:, None])))


def _agreement(products: np.ndarray) -> float:
    """The weighted mean cosine of twice an angle: 1 if parallel, 0 at random, -1 if crossed."""
    return float(products.real.sum() / (np.abs(products).sum() + 1))
