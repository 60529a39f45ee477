"""What could be seen in a tile, at working resolution."""

import cv2
import numpy as np

from secondread.arrays import ByteArray
from secondread.cover import Cover, TissueMap
from secondread.rasters import window_at
from secondread.slides import Seen
from secondread.stains import OPTICAL_DENSITY
from secondread_featurizer.focus import judge_focus
from secondread_featurizer.maps import FOCUS_MPP, GREY_MPP
from secondread_featurizer.measurements import Measurements

SIGHT_MPP = 8.0
_FLAT = 4.0  # Grey levels of coarse detail. One nucleus blurred over 8 µm has more.
_EOSIN = 0.7  # The most red density, against green, in a stain without haematoxylin.


def map_sight(rgb: ByteArray, seen: ByteArray, mpp: float, measured: Measurements) -> TissueMap:
    """`rgb` is the tile at `mpp`, and `seen` has the reader's `Seen` for each of its pixels."""
    maps, nuclei = measured.maps, measured.nuclei
    window, full = window_at(maps.window, SIGHT_MPP), window_at(maps.window, mpp)
    margins = 0, full.height_px - seen.shape[0], 0, full.width_px - seen.shape[1]
    rgb, seen = (
        np.asarray(cv2.copyMakeBorder(a, *margins, cv2.BORDER_REFLECT)) for a in (rgb, seen)
    )
    step, cell = round(SIGHT_MPP / GREY_MPP), round(FOCUS_MPP / SIGHT_MPP)
    blocks = window.height_px, step, window.width_px, step
    focus = judge_focus(maps, np.ones(maps.grey.shape, np.bool_))
    blurred = focus.blurred.reshape(blocks).mean(axis=(1, 3)) >= 0.25
    small = cv2.resize(rgb, (window.width_px, window.height_px), interpolation=cv2.INTER_AREA)
    red, green, _ = np.moveaxis(OPTICAL_DENSITY[np.asarray(small, np.uint8)], 2, 0)
    flat = (maps.detail[..., 1] < _FLAT**2).repeat(cell, axis=0).repeat(cell, axis=1)

    cover = np.full(blurred.shape, Cover.TISSUE, np.uint8)
    places = (np.column_stack([nuclei["x_um"], nuclei["y_um"]]) // SIGHT_MPP).astype(int)
    places -= [window.x_px, window.y_px]
    columns, rows = np.minimum(places, [window.width_px - 1, window.height_px - 1]).T
    cover[rows, columns] = Cover.NUCLEUS
    cover[focus.soft[::step, ::step]] = Cover.CLEAR
    cover[blurred] = Cover.BLUR
    cover[blurred & flat & (red < _EOSIN * green)] = Cover.PLAIN
    if seen.any():
        state = seen[:: round(SIGHT_MPP / mpp), :: round(SIGHT_MPP / mpp)]
        cover[state > Seen.OUTSIDE] = Cover.NOT_SCANNED
    return TissueMap(cover, SIGHT_MPP, window.x_px, window.y_px)
