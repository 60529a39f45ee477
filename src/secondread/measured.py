"""What the segmenter measures of a tile: a row for each nucleus, and coarse maps."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from secondread.arrays import ByteArray, FloatArray
from secondread.geometry import Window
from secondread.rasters import window_at

GREY_MPP = 2.0
FOCUS_MPP = 16.0

Columns = dict[str, FloatArray]
"""Measurements by name, each of shape (nuclei,)."""

CHROMATIN_COLUMNS = (
    *("irregularity", "interior_od", "unevenness_od", "margination_od", "clearing_od"),
    *("clumping_od", "nucleolus_od"),
    *("grey", "red", "green", "blue", "surround_red", "surround_green", "surround_blue"),
)
COLUMNS = (
    *("area_um2", "perimeter_um", "length_um", "width_um", "axis_ratio", "orientation_deg"),
    *CHROMATIN_COLUMNS,
)
"""What is measured of each nucleus, beside its centroid, `x_um` and `y_um`."""


@dataclass(frozen=True, eq=False)
class Maps:
    """Two rasters of `window`, which is at `FOCUS_MPP`.

    `grey` is the grey level at `GREY_MPP`, and 0 where nothing was read. `detail` is (height,
    width, 2): the mean square of the grey level's Laplacian over 1 µm, and over 4 µm.
    """

    window: Window
    grey: ByteArray
    detail: FloatArray

    @classmethod
    def assemble(cls, window: Window, parts: Iterable["Maps"]) -> "Maps":
        """The maps of `window`, from those of tiles."""
        fine = window_at(window, GREY_MPP)
        grey = np.zeros((fine.height_px, fine.width_px), np.uint8)
        detail = np.zeros((window.height_px, window.width_px, 2), np.float32)
        for part in parts:
            shared = part.window.clipped(window)
            if shared.width_px and shared.height_px:
                detail[shared.within(window)] = part.detail[shared.within(part.window)]
                shared, source = window_at(shared, GREY_MPP), window_at(part.window, GREY_MPP)
                grey[shared.within(fine)] = part.grey[shared.within(source)]
        return cls(window, grey, detail)


@dataclass(frozen=True, eq=False)
class Measurements:
    nuclei: Columns
    maps: Maps
