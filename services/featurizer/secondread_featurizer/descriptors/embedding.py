"""The `embedding` block: an encoder's feature maps, as their mean and spread over each square."""

from collections.abc import Callable
from itertools import product

import cv2
import numpy as np

from secondread.arrays import ByteArray, FloatArray, IntArray
from secondread.encoders.network import Network
from secondread.geometry import Frame, Window

_MEAN, _SPREAD = np.array([180, 140, 180]), np.array([40, 48, 34])  # Of a standard H&E, in RGB.
_LEAST_SPREAD = 12  # Grey levels. An empty view is not stretched until its noise looks like tissue.
_MOST_GLASS = 0.25
_GLASS_DEPTH = 12  # Grey levels under the palest that still count as glass.


def describe(
    read: Callable[[Window], ByteArray],
    frame: Frame,
    places: IntArray,
    side_um: float,
    network: Network,
) -> FloatArray:
    """(n, 2 × channels) for (n, 2) squares, each a column and a row.

    The encoder sees the tiles of a fixed grid, so a square does not depend on its batch.
    """
    whole, side_px = frame.whole(network.mpp), network.side_px
    ends_px = np.array([whole.width_px, whole.height_px])
    lows = np.minimum(np.round(places * side_um / network.mpp, 1), ends_px - 1)
    highs = np.minimum(np.round((places + 1) * side_um / network.mpp, 1), ends_px)
    firsts, lasts = (lows // side_px).astype(int), np.ceil(highs / side_px).astype(int) - 1
    spans = np.unique(np.hstack([firsts, lasts + 1]), axis=0).tolist()
    tiles = {tile for x0, y0, x1, y1 in spans for tile in product(range(x0, x1), range(y0, y1))}

    sums: FloatArray | None = None
    for tile in map(np.array, sorted(tiles)):
        own = np.flatnonzero(((firsts <= tile) & (tile <= lasts)).all(axis=1))
        corner = np.maximum(np.minimum(tile * side_px, ends_px - side_px), 0)  # Moved in, at edges.
        window = Window(int(corner[0]), int(corner[1]), side_px, side_px, network.mpp)
        rgb = standardised(read(window.clipped(whole)))
        rgb = np.pad(rgb, [(0, side_px - n) for n in rgb.shape[:2]] + [(0, 0)], "symmetric")
        low = (np.maximum(lows[own], tile * side_px) - corner) / side_px
        high = (np.minimum(highs[own], (tile + 1) * side_px) - corner) / side_px
        part = np.concatenate([_moments(one[0], low, high) for one in network.maps(rgb[None])], 2)
        sums = np.zeros((len(places), *part.shape[1:]), np.float32) if sums is None else sums
        sums[own] += part
    assert sums is not None
    mean, square = np.moveaxis(sums / ((highs - lows) / side_px).prod(axis=1)[:, None, None], 1, 0)
    return np.hstack([mean, np.sqrt(np.maximum(square - mean**2, 0))], dtype=np.float32)


def standardised(rgb: ByteArray) -> ByteArray:
    """Each channel moved to one mean and spread, which takes out most of a laboratory's colour.

    Glass and fat count for at most a quarter, so tissue looks the same at its edge as within.
    """
    pixels = rgb.reshape(-1, 3).astype(np.float32)
    glass = pixels[:, 1] > np.percentile(pixels[:, 1], 99) - _GLASS_DEPTH
    allowed = _MOST_GLASS / (1 - _MOST_GLASS) * max(int((~glass).sum()), 1)
    weights = np.where(glass, min(allowed / glass.sum(), 1), 1)
    mean = np.average(pixels, axis=0, weights=weights)
    spread = np.sqrt(np.average((pixels - mean) ** 2, axis=0, weights=weights))
    gain = _SPREAD / np.maximum(spread, _LEAST_SPREAD)
    return np.asarray(cv2.transform(rgb, np.column_stack([np.diag(gain), _MEAN - mean * gain])))


def _moments(maps: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """(n, 2, channels): the integrals of (channels, rows, columns) maps, and of their squares.

    They are over n boxes, whose (n, 2) corners are shares of the maps' width and height.
    """

    def overlaps(axis: int, cells: int) -> FloatArray:
        edges = np.linspace(0, 1, cells + 1)
        return np.diff(np.clip(edges, low[:, axis, None], high[:, axis, None]), axis=1)

    channels, rows, columns = maps.shape
    weights = overlaps(1, rows)[:, :, None] * overlaps(0, columns)[:, None, :]
    weights, flat = weights.reshape(len(low), -1).astype(np.float32), maps.reshape(channels, -1).T
    return np.stack([weights @ flat, weights @ np.square(flat)], axis=1)
