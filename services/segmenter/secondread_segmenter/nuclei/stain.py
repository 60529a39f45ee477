"""Nuclei by colour deconvolution, a local threshold and watershed, at 0.5 µm per pixel.

Every estimate comes from the 30 µm around a pixel, never from a tile, and a nucleus must stand a
fixed amount above its surroundings. So the tiling changes nothing, and bare glass gives nothing.
"""

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray, IntArray
from secondread.stains import deconvolve
from secondread_segmenter.nuclei.watershed import clean, distance_map, watershed

_HAEMATOXYLIN = np.array([[1.0], [-0.04], [-0.3]], np.float32)
"""Weights on optical density that cancel eosin, red cells and saffron nearly alike."""
_SURROUNDINGS_PX = (61, 61)
_GLASS_GREEN = 227
_MIN_CONTRAST = 0.05
_MAX_HOLE_PX = 135


def segment(rgb: ByteArray) -> IntArray:
    """A label image of `rgb`, which is (height, width, 3)."""
    amount = deconvolve(rgb, _HAEMATOXYLIN)[..., 0]
    mean, spread = _surroundings(amount, rgb[..., 1] < _GLASS_GREEN)
    smooth = cv2.GaussianBlur(amount, (13, 13), 2.0) - mean
    nearby_peak = cv2.dilate(smooth, np.ones((9, 9), np.uint8))
    contrast = np.maximum(0.2 * nearby_peak + 0.05 * spread + 0.02, _MIN_CONTRAST)
    mask = clean(amount - mean > contrast, _MAX_HOLE_PX)
    # Touching nuclei are parted at a neck, or where the stain between them is paler.
    height = distance_map(mask) + 1.75 * smooth / (spread + 0.065)
    return watershed(mask, height, prominence=0.3, min_peak=2.8)


def _surroundings(amount: FloatArray, tissue: BoolArray) -> tuple[FloatArray, FloatArray]:
    """The mean and standard deviation around each pixel, in which glass hardly counts."""
    weight = tissue + np.float32(0.02)
    total = cv2.blur(weight, _SURROUNDINGS_PX)
    weighted = amount * weight
    mean = cv2.blur(weighted, _SURROUNDINGS_PX) / total
    squares = cv2.blur(weighted * amount, _SURROUNDINGS_PX) / total
    return np.asarray(mean, np.float32), np.sqrt(np.maximum(squares - mean * mean, 0))
