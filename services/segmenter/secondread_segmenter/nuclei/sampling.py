"""Training pixels for the colour mixture."""

from collections.abc import Callable

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread.arrays import ByteArray
from secondread.geometry import Window
from secondread_segmenter.nuclei.gmm import PIXELS_PER_REGION
from secondread_segmenter.nuclei.tiles import MPP

_PATCH_PX = 128
_MAX_PATCHES = 16


def sample_region(
    read: Callable[[Window], ByteArray], outline_um: BaseGeometry, seed: int
) -> ByteArray:
    """Up to 10,000 random pixels inside an outline, (n, 3). A large region is read in patches."""
    pixels = [np.empty((0, 3), np.uint8)]
    if outline_um.is_empty:
        return pixels[0]
    rng = np.random.default_rng(seed)
    outline_px = shapely.transform(outline_um, lambda points: points / MPP)
    shapely.prepare(outline_px)
    left, top, right, bottom = outline_px.bounds
    x, y = np.mgrid[int(left) : right : _PATCH_PX, int(top) : bottom : _PATCH_PX].reshape(2, -1)
    touched = shapely.intersects(outline_px, shapely.box(x, y, x + _PATCH_PX, y + _PATCH_PX))
    rows, columns = np.indices((_PATCH_PX, _PATCH_PX)) + 0.5
    for i in rng.permutation(np.flatnonzero(touched))[:_MAX_PATCHES]:
        inside = shapely.contains_xy(outline_px, x[i] + columns, y[i] + rows)
        pixels.append(read(Window(int(x[i]), int(y[i]), _PATCH_PX, _PATCH_PX, MPP))[inside])
    found = np.concatenate(pixels)
    return found[rng.choice(len(found), min(len(found), PIXELS_PER_REGION), replace=False)]
