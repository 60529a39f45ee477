"""Coarse maps of a tile, from which regions get their lumens and their focus.

They come from pixels alone. A blurred tile yields no nuclei, and without them it could not be
told from fat.
"""

import cv2
import numpy as np

from secondread.arrays import ByteArray, FloatArray
from secondread.geometry import Window
from secondread.measured import FOCUS_MPP, GREY_MPP, Maps
from secondread.rasters import window_at

_DETAIL_MPP = 1.0
_FINE_PX, _COARSE_PX = 1, 4


def map_tile(smooth: ByteArray, window: Window, tile: Window) -> Maps:
    """`smooth` is the grey level of `window`, which holds the tile's maps and 4 µm more."""
    cells = window_at(tile, FOCUS_MPP)
    inner = window_at(cells, _DETAIL_MPP)
    outer = inner.padded(_COARSE_PX)
    view = _shrunk(smooth[window_at(outer, window.mpp).within(window)].astype(np.float32), outer)

    def shifted(x_px: int, y_px: int) -> FloatArray:
        top, left = _COARSE_PX + y_px, _COARSE_PX + x_px
        return view[top : top + inner.height_px, left : left + inner.width_px]

    def energy(lag_px: int) -> FloatArray:
        around = shifted(lag_px, 0) + shifted(-lag_px, 0) + shifted(0, lag_px) + shifted(0, -lag_px)
        return _shrunk(np.square(around - 4 * shifted(0, 0)), cells)

    grey = np.maximum(np.rint(_shrunk(shifted(0, 0), window_at(cells, GREY_MPP))), 1)
    return Maps(cells, grey.astype(np.uint8), np.dstack([energy(_FINE_PX), energy(_COARSE_PX)]))


def _shrunk(image: FloatArray, to: Window) -> FloatArray:
    size = to.width_px, to.height_px
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.float32)
