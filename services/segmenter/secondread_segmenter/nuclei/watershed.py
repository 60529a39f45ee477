"""Splitting a mask of touching nuclei along the valleys of a height map."""

import cv2
import numpy as np
from numpy.typing import NDArray

from secondread.arrays import BoolArray, FloatArray, IntArray, kernel

_MAX_DISTANCE_PX = 20
_STEPS = 1024
"""Heights, from 0 to 64, are rounded to this many steps a unit, so that they sort in one pass."""


def clean(mask: BoolArray, max_hole_px: int) -> BoolArray:
    """`mask` with small holes filled and thin spurs removed. Large holes are lumens, and stay."""
    _, gaps, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)
    filled = stats[:, cv2.CC_STAT_AREA] <= max_hole_px
    filled[0] = True
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    solid = filled.view(np.uint8).take(np.asarray(gaps, np.int32))
    return cv2.morphologyEx(solid, cv2.MORPH_OPEN, cross).view(np.bool_)


def distance_map(mask: BoolArray) -> FloatArray:
    """Each pixel's smoothed distance to the background, capped so that it is a local measure."""
    distance_px = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    smooth = cv2.GaussianBlur(np.minimum(distance_px, _MAX_DISTANCE_PX), (7, 7), 1.0)
    return np.asarray(smooth, np.float32)


def watershed(
    mask: BoolArray, height: FloatArray, prominence: float, min_peak: float = 0.0
) -> NDArray[np.int32]:
    """Labels for the pixels of `mask`, one for each hill of `height`; 0 is background.

    This is immersion (Vincent and Soille, 1991), from the top down. A hill that stands less than
    `prominence` above its saddle joins its neighbour, and one lower than `min_peak` is dropped.
    Ties go in reading order, so a hill is cut the same way from whichever window it is seen.
    """
    pixels = np.flatnonzero(mask)
    levels = np.clip(height.ravel()[pixels] * _STEPS, 0, 65535).astype(np.uint16)
    order = np.argsort(~levels, kind="stable")
    labels = np.zeros(mask.shape, np.int32)
    _flood(labels, pixels[order], levels[order], float(prominence * _STEPS), min_peak * _STEPS)
    return labels


@kernel()
def _flood(
    labels: IntArray, pixels: IntArray, levels: IntArray, prominence: float, min_peak: float
) -> None:
    """`pixels` are flat indices, highest first. A hill is named by its peak's rank among them."""
    rows, columns = labels.shape
    parent = np.arange(len(pixels) + 1)
    for rank in range(1, len(pixels) + 1):
        y, x = divmod(pixels[rank - 1], columns)
        uphill = rank
        for v, u in ((y - 1, x), (y, x - 1), (y, x + 1), (y + 1, x)):
            if 0 <= v < rows and 0 <= u < columns and labels[v, u] > 0:
                if uphill != rank:
                    first, second = _peak(parent, uphill), _peak(parent, labels[v, u])
                    lower = max(first, second)
                    if levels[lower - 1] < levels[rank - 1] + prominence:
                        parent[lower] = min(first, second)
                uphill = min(uphill, labels[v, u])
        labels[y, x] = rank
        parent[rank] = parent[uphill]
    names = np.zeros(len(pixels) + 1, np.int32)
    count = 0
    for rank in range(1, len(pixels) + 1):
        if parent[rank] != rank:
            names[rank] = names[parent[rank]]
        elif levels[rank - 1] >= min_peak:
            count += 1
            names[rank] = count
        labels[divmod(pixels[rank - 1], columns)] = names[rank]


@kernel(inline="always")
def _peak(parent: IntArray, rank: int) -> int:
    while parent[rank] != rank:
        rank = parent[rank]
    return rank
