"""Between outlines in micrometres and masks of a window."""

from collections.abc import Sequence
from math import ceil, floor

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread.arrays import BoolArray
from secondread.geometry import Window

_SHIFT = 4  # OpenCV's fixed point: sixteenths of a pixel.


def window_over(bounds_um: Sequence[float], mpp: float) -> Window:
    """The smallest window at `mpp` that covers left, top, right and bottom."""
    left, top, right, bottom = (edge / mpp for edge in bounds_um)
    return Window(
        floor(left), floor(top), ceil(right) - floor(left), ceil(bottom) - floor(top), mpp
    )


def bounds_um(window: Window) -> tuple[float, float, float, float]:
    """Left, top, right and bottom."""
    x, y, mpp = window.x_px, window.y_px, window.mpp
    return x * mpp, y * mpp, (x + window.width_px) * mpp, (y + window.height_px) * mpp


def window_at(window: Window, mpp: float) -> Window:
    """The smallest window at `mpp` that covers `window`."""
    return window_over(bounds_um(window), mpp)


def fill(outline_um: BaseGeometry, window: Window) -> BoolArray:
    """The pixels of `window` that a valid polygon or multipolygon covers or passes through."""
    mask = np.zeros((window.height_px, window.width_px), np.uint8)
    origin = np.array([window.x_px, window.y_px]) + 0.5
    rings = [
        np.rint((shapely.get_coordinates(ring) / window.mpp - origin) * 2**_SHIFT).astype(np.int32)
        for ring in shapely.get_rings(shapely.get_parts(outline_um))
    ]
    cv2.fillPoly(mask, rings, 1, cv2.LINE_8, _SHIFT)
    return mask.view(np.bool_)


def trace(mask: BoolArray, window: Window) -> BaseGeometry:
    """The outline of a mask of `window`, along pixel edges, so neighbours leave no gap."""
    # Contours pass through pixel centres. At twice the size, each is nearest to one true corner.
    doubled = mask.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, nesting = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    corner = np.array([window.x_px, window.y_px])
    rings = [((contour.reshape(-1, 2) + 1) // 2 + corner) * window.mpp for contour in contours]
    parents = nesting[0, :, 3] if rings else np.empty(0)
    polygons = [
        shapely.Polygon(rings[shell], [rings[hole] for hole in np.flatnonzero(parents == shell)])
        for shell in np.flatnonzero(parents < 0)
    ]
    # Pixels that meet at a corner make a ring touch itself.
    return shapely.make_valid(
        shapely.MultiPolygon(polygons), method="structure", keep_collapsed=False
    )
