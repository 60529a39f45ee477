"""Splitting a mask of touching nuclei along the valleys of a height map."""

from typing import Any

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
    ranks, near = _neighbours(labels, pixels, order)
    names = _flood(ranks, near, order, levels[order], float(prominence * _STEPS), min_peak * _STEPS)
    labels.ravel()[pixels] = names
    return labels


@kernel()
def _neighbours(scratch: IntArray, pixels: IntArray, order: IntArray) -> tuple[IntArray, IntArray]:
    """Each pixel's rank from the top, and (n, 4) those of its higher neighbours, or else its own.

    `pixels` are flat indices, in reading order. `scratch` is an image of zeros.
    """
    columns, flat, count = scratch.shape[1], scratch.ravel(), len(pixels)
    ranks, near = np.empty(count, np.uint32), np.empty((count, 4), np.uint32)
    for rank in range(count):
        ranks[order[rank]] = rank
    for i in range(count):
        flat[pixels[i]] = count - ranks[i]  # So that the background is lower than all.
    row_start = 0
    for i, at in enumerate(pixels):
        while at >= row_start + columns:
            row_start += columns
        above = at - columns if row_start else at
        below = at + columns if row_start + columns < len(flat) else at
        left, right = max(at - 1, row_start), min(at + 1, row_start + columns - 1)
        for k, beside in enumerate((above, left, right, below)):
            near[i, k] = count - max(flat[np.uint64(beside)], flat[np.uint64(at)])
    return ranks, near


@kernel()
def _flood(
    ranks: IntArray,
    near: IntArray,
    order: IntArray,
    levels: IntArray,
    prominence: float,
    min_peak: float,
) -> IntArray:
    """Each pixel's label. `levels` are by rank, and a hill is named by its peak's rank.

    A pixel belongs with its highest neighbour. Hills can join only at a pixel whose higher
    neighbours lead to different peaks, so only those few are visited from the top down.
    """
    parent = np.empty(len(ranks), np.uint32)
    for i, rank in enumerate(ranks):
        parent[rank] = min(near[i, 0], near[i, 1], near[i, 2], near[i, 3])
    for rank in range(len(ranks)):
        parent[rank] = parent[parent[rank]]
    between = np.empty(len(ranks), np.bool_)
    for i, rank in enumerate(ranks):
        differing = 0
        for k in range(4):
            differing |= parent[near[i, k]] ^ parent[rank]
        between[rank] = differing != 0
    saddles: Any = np.flatnonzero(between)
    for saddle in saddles:
        uphill = saddle
        for beside in near[order[saddle]]:
            if beside != saddle and uphill != saddle:
                first, second = _peak(parent, uphill), _peak(parent, beside)
                lower = max(first, second)
                if levels[lower] < levels[saddle] + prominence:
                    parent[lower] = min(first, second)
            uphill = min(uphill, beside)
    names, count = np.zeros(len(ranks), np.int32), 0
    for rank in range(len(ranks)):
        if parent[rank] != rank:
            names[rank] = names[parent[rank]]
        elif levels[rank] >= min_peak:
            count += 1
            names[rank] = count
    return names[ranks]


@kernel(inline="always")
def _peak(parent: IntArray, rank: int) -> int:
    while parent[rank] != rank:
        rank = parent[rank]
    return rank
