"""What hides tissue at working resolution: ink of any colour, and further layers of tissue."""

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.masks import grown, wider_than
from secondread.stains import OPTICAL_DENSITY

_VEIL_UM = 64.0
_BLOT_UM = 14.0  # Wider than the darkest nuclei.
_LEAST_TINT = 0.3  # Optical density.
_LEAST_SHADE = 0.55  # The same for grey. Uneven lighting takes less.
_OPAQUE = 20
_THICK_GREEN = 55


def find_ink(rgb: ByteArray, mpp: float) -> tuple[BoolArray, FloatArray]:
    """The ink, and the red density of the tissue that shows through it.

    `rgb` is (height, width, 3), at about 2 µm per pixel.
    """
    palest = np.asarray(cv2.morphologyEx(rgb, cv2.MORPH_CLOSE, _square(mpp)), np.uint8)
    veil = _veil(palest)
    density = OPTICAL_DENSITY[rgb[..., 0]] - OPTICAL_DENSITY[palest[..., 0]]
    return _grains(rgb) | _blots(rgb, mpp) | veil, density * (veil & (palest[..., 0] > _OPAQUE))


def _grains(rgb: ByteArray) -> BoolArray:
    """Green or blue. Haematoxylin absorbs about as much green as red, and eosin far more."""
    red, green = OPTICAL_DENSITY[rgb[..., 0]], OPTICAL_DENSITY[rgb[..., 1]]
    return np.asarray((red > 1.3 * green + 0.15) & (red > 0.75))


def _blots(rgb: ByteArray, mpp: float) -> BoolArray:
    """Black, yellow or orange, which no stain is: each lets more blue through than green."""
    red, green, blue = cv2.split(rgb)
    black = (np.maximum(np.maximum(red, green), blue) < 70) & (cv2.subtract(blue, green) < 15)
    return wider_than(black | (cv2.subtract(green, blue) > 70), _BLOT_UM, mpp)


def _veil(palest: ByteArray) -> BoolArray:
    """Even dense tumour has pale cytoplasm or clefts. Under ink, the palest place is the ink."""
    red, green, blue = np.moveaxis(palest, 2, 0)
    dark = (red < 125) | (green < 85) | (blue < 105)
    dark |= (red < 155) & (blue.astype(np.int16) - red > 35)
    # Against the palest place of all, which has the lamp's colour, both stains take green most.
    densities = [OPTICAL_DENSITY[plane] for plane in (red, green, blue)]
    less_red, less_green, less_blue = (density - density.min() for density in densities)
    most = np.maximum(less_red, less_blue)
    coloured = np.abs(less_red - less_blue) > _LEAST_TINT / 2
    tinted = most > np.maximum(0.85 * less_green, np.where(coloured, _LEAST_TINT, _LEAST_SHADE))
    return np.asarray(dark | tinted)


def find_thick(rgb: ByteArray, mpp: float) -> BoolArray:
    """Places too dark throughout to be one layer of tissue, whatever their shape."""
    dark = cv2.blur(rgb[..., 1], _square(mpp / 2).shape[:2]) < _THICK_GREEN
    return grown(dark, _VEIL_UM / 2, mpp) if dark.any() else dark


def _square(mpp: float) -> ByteArray:
    return np.ones((round(_VEIL_UM / mpp) | 1,) * 2, np.uint8)
