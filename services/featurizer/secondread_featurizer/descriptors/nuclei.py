"""The `nuclei` block: what each square's epithelial nuclei are like, and how they are arranged."""

from collections.abc import Sequence

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread.geometry import Window
from secondread.measured import FOCUS_MPP, Columns, Maps, Measurements
from secondread.rasters import window_over
from secondread.square_features import COLUMNS, COUNT, WEIGHT
from secondread_featurizer.descriptors.nucleus_terms import REACH_UM, Terms

_BLOCK_SQUARES = 32  # Squares further apart than this are described apart, to bound memory.


def describe(places: IntArray, side_um: float, tiles: Sequence[Measurements]) -> Columns:
    """Columns for (n, 2) squares, each a column and a row. `tiles` cover `REACH_UM` around them.

    Features are means under each nucleus's epithelial weight, and 0 in a square with no nuclei.
    """
    names = COUNT, WEIGHT, *(feature.name for feature in COLUMNS)
    columns: Columns = {name: np.zeros(len(places)) for name in names}
    blocks = np.unique(places // _BLOCK_SQUARES, axis=0, return_inverse=True)[1]
    for block in np.unique(blocks) if tiles else ():
        own = blocks == block
        for name, values in _describe_block(places[own], side_um, tiles).items():
            columns[name][own] = values
    return columns


def _describe_block(places: IntArray, side_um: float, tiles: Sequence[Measurements]) -> Columns:
    first, last = places.min(axis=0), places.max(axis=0)
    bounds_um = *(first * side_um - REACH_UM), *((last + 1) * side_um + REACH_UM)
    window = window_over(bounds_um, FOCUS_MPP)
    nuclei = _nuclei_in(window, tiles)
    terms = Terms(nuclei, Maps.assemble(window, (tile.maps for tile in tiles)))

    numbers = np.full(last - first + 3, len(places))  # With a border for all that lies outside.
    numbers[*(places - first + 1).T] = np.arange(len(places))
    own = (np.column_stack([nuclei["x_um"], nuclei["y_um"]]) // side_um).astype(int) - first + 1
    owners = numbers[*np.clip(own, 0, last - first + 2).T]

    def total(values: FloatArray) -> FloatArray:
        return np.bincount(owners, values, len(places) + 1)[:-1].astype(np.float64)

    weights = total(terms.weights)
    means = {
        name: total(terms.weights * values) / np.maximum(weights, 1e-9)
        for name, values in terms.columns().items()
    }
    return {COUNT: total(np.ones(len(owners))), WEIGHT: weights, **means}


def _nuclei_in(window: Window, tiles: Sequence[Measurements]) -> Columns:
    """In an order that the tiles do not affect, so that ties between neighbours fall alike."""
    every = {name: np.concatenate([t.nuclei[name] for t in tiles]) for name in tiles[0].nuclei}
    x, y = every["x_um"] / window.mpp - window.x_px, every["y_um"] / window.mpp - window.y_px
    kept = np.flatnonzero((x >= 0) & (x < window.width_px) & (y >= 0) & (y < window.height_px))
    kept = kept[np.lexsort((x[kept], y[kept]))]
    return {name: values[kept].astype(np.float64) for name, values in every.items()}
