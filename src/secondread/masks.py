"""Morphology on masks, with sizes in micrometres."""

from collections.abc import Iterator

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray
from secondread.geometry import Window


def disc(diameter_um: float, mpp: float) -> ByteArray:
    """A structuring element of odd width, three pixels at least."""
    width_px = 2 * max(round(diameter_um / mpp / 2), 1) + 1
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width_px, width_px)), np.uint8)


def _morph(mask: BoolArray, operation: int, diameter_um: float, mpp: float) -> BoolArray:
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), operation, disc(diameter_um, mpp)) > 0)


def grown(mask: BoolArray, by_um: float, mpp: float) -> BoolArray:
    return _morph(mask, cv2.MORPH_DILATE, 2 * by_um, mpp)


def bridged(mask: BoolArray, gap_um: float, mpp: float) -> BoolArray:
    """With gaps narrower than `gap_um` closed, but not those between it and the image's edge."""
    margin_px = len(disc(gap_um, mpp))
    closed = _morph(np.pad(mask, margin_px), cv2.MORPH_CLOSE, gap_um, mpp)
    return np.ascontiguousarray(closed[margin_px:-margin_px, margin_px:-margin_px])


def wider_than(mask: BoolArray, width_um: float, mpp: float) -> BoolArray:
    return _morph(mask, cv2.MORPH_OPEN, width_um, mpp)


def smaller_than(mask: BoolArray, area_um2: float, mpp: float, enclosed: bool = False) -> BoolArray:
    """The small connected pieces of a mask; if `enclosed`, only those clear of the edges."""
    touch = 4 if enclosed else 8
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=touch)
    small = stats[:, cv2.CC_STAT_AREA] * mpp**2 < area_um2
    small[0] = False
    if enclosed:
        small[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    return np.asarray(small[np.asarray(labels, np.int32)])


def pieces(mask: BoolArray, least_um2: float, mpp: float) -> Iterator[tuple[Window, BoolArray]]:
    """Each connected piece of at least that area: its bounding window, and its mask there."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] * mpp**2 >= least_um2) + 1:
        x, y, width, height = stats[label, :4].tolist()
        yield Window(x, y, width, height, mpp), labels[y : y + height, x : x + width] == label
