"""Lumens: clear spaces that epithelium lines. Fat and clefts in stroma are clear, but unlined."""

import cv2
import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread.measured import GREY_MPP

_LEAST_AREA_UM2 = 90.0
_LINING_UM = 14.0  # From a lining nucleus's centre to the lumen, across its cytoplasm.
_LINED = 0.08  # The share of the nearby area that one row of nuclei takes, seen from 10 µm away.
_LEAST_LINED = 0.7  # Of the lumen's edge.
# Shape and size are averaged with one small, middling lumen. So they have a value where there is
# no other, and do not leap when the first is found.
_PRIOR_DIAMETER_UM, _PRIOR_ROUNDNESS = 10.0, 0.6


def describe_lumens(
    clear: BoolArray, inside: BoolArray, places: IntArray, areas_um2: FloatArray
) -> dict[str, float]:
    """Region features. `clear` and `inside` mask the unstained places and the region.

    Masks are at `GREY_MPP`. `places` is (n, 2), each nucleus's row and column; `areas_um2` is (n,).
    """
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))
    spaces = cv2.morphologyEx((clear & inside).view(np.uint8), cv2.MORPH_OPEN, disc)
    rows, columns = places.T
    coverage = np.zeros(clear.shape, np.float32)
    coverage[rows, columns] = areas_um2 / GREY_MPP**2
    lined = cv2.GaussianBlur(coverage, (0, 0), _LINING_UM / 2 / GREY_MPP) > _LINED

    elsewhere = np.ones(clear.shape, np.uint8)
    diameters_um, roundness = [_PRIOR_DIAMETER_UM], [_PRIOR_ROUNDNESS]
    contours, nesting = cv2.findContours(spaces, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for index, contour in enumerate(contours):
        # Contours pass through pixel centres, half a pixel inside the edge.
        length_px = cv2.arcLength(contour, True)
        area_px2 = cv2.contourArea(contour) + length_px / 2 + np.pi / 4
        if nesting[0, index, 3] >= 0 or area_px2 * GREY_MPP**2 < _LEAST_AREA_UM2:
            continue
        x, y = np.asarray(contour, np.int32).reshape(-1, 2).T
        if lined[y, x].mean() >= _LEAST_LINED:
            elsewhere[y, x] = 0
            diameters_um.append(2 * GREY_MPP * np.sqrt(area_px2 / np.pi))
            roundness.append(min(4 * np.pi * area_px2 / (length_px + np.pi) ** 2, 1))

    distance_px = cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_5)[rows, columns]
    return {
        "lumens_per_1000_nuclei": 1000 * (len(diameters_um) - 1) / len(places),
        "lumen_roundness": float(np.average(roundness, weights=diameters_um)),
        "lumen_diameter_um": float(np.average(diameters_um, weights=diameters_um)),
        "lumen_lining_share": float(np.mean(distance_px < _LINING_UM / GREY_MPP)),
    }
