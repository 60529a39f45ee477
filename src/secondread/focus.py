"""Which parts of a region are too blurred to measure."""

from dataclasses import dataclass

import cv2
import numpy as np

from secondread.arrays import BoolArray
from secondread.measured import FOCUS_MPP, GREY_MPP, Maps

# The Laplacian of a smooth image grows with the square of its step, so fine over coarse detail
# falls towards 1/16 under blur, whatever the stain. It passes this at about σ = 2 µm.
_LEAST_SHARPNESS = 0.1
_NOISE = 2.2  # Grey levels of fine detail that a camera and JPEG give to a featureless view.
_GLASS = 215  # Paler than this, a place with no detail is empty and not blurred.
_STEP = round(FOCUS_MPP / GREY_MPP)


@dataclass(frozen=True, eq=False)
class Focus:
    """`blurred` and `sharp` are masks at `GREY_MPP`. Glass, fat and lumens are in neither.

    `soft` is all that has no fine detail, stained or not.
    """

    blurred: BoolArray
    sharp: BoolArray
    soft: BoolArray
    sharpness: float


def judge_focus(maps: Maps, inside: BoolArray) -> Focus:
    """Judge each cell of the region `inside`, a mask at `GREY_MPP`, with the eight around it."""
    cells = inside.reshape(-1, _STEP, inside.shape[1] // _STEP, _STEP).any(axis=(1, 3))
    # Only the region's own cells count, so that it does not matter which other tiles ran.
    fine, coarse = np.moveaxis(maps.detail, 2, 0)
    excess = np.where(cells, fine - _LEAST_SHARPNESS**2 * coarse - _NOISE**2, 0)
    patches = cells & (cv2.blur(excess, (3, 3), borderType=cv2.BORDER_CONSTANT) <= 0)
    # A sharp neighbour hides the rim of a blurred patch, so there each cell speaks for itself.
    soft = patches | ((cv2.dilate(patches.view(np.uint8), np.ones((3, 3))) > 0) & (excess <= 0))
    sharp = ~soft.repeat(_STEP, axis=0).repeat(_STEP, axis=1) & inside
    # A dim camera's glass is as pale as the gaps in its sharp tissue.
    gaps = _GLASS
    if sharp.sum() > inside.sum() / 4:
        gaps = min(int(0.88 * np.percentile(maps.grey[sharp], 95)), gaps)
    stained = inside & (maps.grey < gaps)
    fine_total, coarse_total = maps.detail[cells].sum(axis=0, dtype=np.float64)
    sharpness = float(np.sqrt(fine_total / max(coarse_total, 1)))
    return Focus(stained & ~sharp, stained & sharp, inside & ~sharp, sharpness)
