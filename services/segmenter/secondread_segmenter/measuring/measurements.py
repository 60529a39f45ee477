"""Everything that is measured from a tile's pixels: a row for each nucleus, and coarse maps."""

from collections.abc import Callable

import cv2
import numpy as np

from secondread.arrays import ByteArray
from secondread.geometry import Window
from secondread.measured import COLUMNS, FOCUS_MPP, Measurements
from secondread.outlines import Nuclei
from secondread.rasters import window_at
from secondread_segmenter.measuring import chromatin
from secondread_segmenter.measuring.maps import map_tile
from secondread_segmenter.measuring.shape import measure_shapes

_MARGIN_UM = 8.0  # Further than any filter reaches beyond a nucleus or a map.


def measure_tile(
    read: Callable[[Window], ByteArray], whole: Window, tile: Window, nuclei: Nuclei
) -> Measurements:
    """Measure the nuclei that belong to `tile`, following them across its seams.

    `read` gives the RGB of any window inside `whole`, the slide at the nuclei's resolution. Each
    value depends on nearby pixels alone, so it is the same whatever the size of the tiles.
    """
    window = needed(tile, nuclei)
    inside = window.clipped(whole)
    rows, columns = inside.within(window)
    # Mirrored beyond the slide's edge, which would otherwise be the sharpest thing in it.
    margins = (
        rows.start,
        window.height_px - rows.stop,
        columns.start,
        window.width_px - columns.stop,
    )
    rgb = np.asarray(cv2.copyMakeBorder(read(inside), *margins, cv2.BORDER_REFLECT), np.uint8)
    grey = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
    smooth = chromatin.smoothed(grey, window.mpp)

    shapes = measure_shapes(nuclei)
    major_px, minor_px, angle = shapes.ellipses[:, 2:].T
    measured = {
        "area_um2": nuclei.areas_um2,
        "perimeter_um": shapes.perimeter_px * nuclei.mpp,
        "length_um": 2 * major_px * nuclei.mpp,
        "width_um": 2 * minor_px * nuclei.mpp,
        "axis_ratio": major_px / minor_px,
        "orientation_deg": np.degrees(angle),
        **chromatin.measure_chromatin(rgb, grey, smooth, window, nuclei, shapes.ellipses),
    }
    x_um, y_um = nuclei.centroids_um.T
    compact = {name: measured[name].astype(np.float32) for name in COLUMNS}
    return Measurements({"x_um": x_um, "y_um": y_um, **compact}, map_tile(smooth, window, tile))


def needed(tile: Window, nuclei: Nuclei) -> Window:
    """The window that `measure_tile` reads, as far as it lies on the slide."""
    mapped = window_at(window_at(tile, FOCUS_MPP), nuclei.mpp)
    boxes = np.vstack([nuclei.boxes, [mapped.x_px, mapped.y_px, mapped.width_px, mapped.height_px]])
    left, top = boxes[:, :2].min(axis=0).tolist()
    right, bottom = (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist()
    window = Window(left, top, right - left, bottom - top, nuclei.mpp)
    return window.padded(round(_MARGIN_UM / nuclei.mpp))
