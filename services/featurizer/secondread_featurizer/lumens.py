"""Lumens: clear spaces that nuclei line. Fat and tears are clear too, but nothing lines them."""

import cv2
import numpy as np

from secondread.arrays import BoolArray, IntArray
from secondread_featurizer.maps import GREY_MPP

_LEAST_AREA_UM2 = 60.0
_LINING_UM = 14.0  # From a lining nucleus's centre to the lumen, across its cytoplasm.
_LEAST_LINED = 0.75  # Of the lumen's edge.


def describe_lumens(clear: BoolArray, inside: BoolArray, places: IntArray) -> dict[str, float]:
    """Region features. With no lumen, all are 0.

    `clear` and `inside` are masks at `GREY_MPP`, of unstained places and of the region. `places`
    is (n, 2), the row and column of each nucleus.
    """
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))
    spaces = cv2.morphologyEx((clear & inside).view(np.uint8), cv2.MORPH_OPEN, disc)
    rows, columns = places.T
    elsewhere = np.ones(clear.shape, np.uint8)
    elsewhere[rows, columns] = 0
    lined = _distance_um(elsewhere) < _LINING_UM
    # A space that runs out of the region has no known shape.
    enclosed = cv2.erode(inside.view(np.uint8), None, borderValue=0)

    unlined = np.ones(clear.shape, np.uint8)
    areas_um2, roundness = [], []
    contours, nesting = cv2.findContours(spaces, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for index, contour in enumerate(contours):
        # Contours pass through pixel centres, half a pixel inside the edge.
        length_px = cv2.arcLength(contour, True)
        area_px2 = cv2.contourArea(contour) + length_px / 2 + np.pi / 4
        if nesting[0, index, 3] >= 0 or area_px2 * GREY_MPP**2 < _LEAST_AREA_UM2:
            continue
        x, y = contour.reshape(-1, 2).T
        if enclosed[y, x].all() and lined[y, x].mean() >= _LEAST_LINED:
            unlined[y, x] = 0
            areas_um2.append(area_px2 * GREY_MPP**2)
            roundness.append(min(4 * np.pi * area_px2 / (length_px + np.pi) ** 2, 1))

    diameters_um = 2 * np.sqrt(np.array(areas_um2) / np.pi)
    # Weighted by size, so that one small space more or less changes little.
    weights = diameters_um / max(diameters_um.sum(), 1)
    return {
        "lumens_per_1000_nuclei": 1000 * len(areas_um2) / len(places),
        "lumen_roundness": float(weights @ roundness),
        "lumen_diameter_um": float(weights @ diameters_um),
        "lumen_lining_share": float(np.mean(_distance_um(unlined)[rows, columns] < _LINING_UM)),
    }


def _distance_um(mask: np.ndarray) -> np.ndarray:
    """To the nearest zero."""
    return np.minimum(cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_5), 1e3) * GREY_MPP
