"""Ways to spoil a part of an image at 0.5 µm per pixel. Each gives a new image."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.synthetic.tissue import GLASS

MPP = 0.5
INKS = {
    "black": (30, 30, 35),
    "blue": (40, 70, 180),
    "green": (30, 130, 90),
    "red": (215, 40, 50),
    "orange": (240, 140, 30),
    "yellow": (240, 225, 60),
    "violet": (120, 50, 170),
    "brown": (130, 85, 45),
    "pink": (240, 130, 180),
}


def disc(rgb: ByteArray, x_um: float, y_um: float, diameter_um: float) -> BoolArray:
    mask = np.zeros(rgb.shape[:2], np.uint8)
    cv2.circle(mask, (round(x_um / MPP), round(y_um / MPP)), round(diameter_um / MPP / 2), 1, -1)
    return mask.view(bool)


def _where(rgb: ByteArray, mask: BoolArray, change: Callable[[FloatArray], Any]) -> ByteArray:
    """`rgb` with `change` made inside `mask`."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    at = np.s_[max(y - 64, 0) : y + height + 64, max(x - 64, 0) : x + width + 64]
    spoilt = rgb.copy()
    spoilt[at][mask[at]] = np.clip(change(rgb[at].astype(np.float32)), 0, 255)[mask[at]]
    return spoilt


def blurred(rgb: ByteArray, mask: BoolArray, sigma_um: float = 4) -> ByteArray:
    return _where(rgb, mask, lambda part: cv2.GaussianBlur(part, (0, 0), sigma_um / MPP))


def under_bubble(rgb: ByteArray, mask: BoolArray) -> ByteArray:
    """Soft and washed out, inside a dark rim."""
    washed = _where(blurred(rgb, mask, 3), mask, lambda part: 0.45 * part + 0.55 * 225)
    rim = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((17, 17))) > 0
    return _where(washed, rim, lambda part: 0.25 * part)


def folded(rgb: ByteArray, mask: BoolArray, layers: int = 3) -> ByteArray:
    """Under more layers of the tissue from elsewhere."""
    for layer in range(1, layers):
        other = np.roll(rgb, (801 * layer, 577 * layer), (0, 1))
        both = np.asarray(cv2.multiply(rgb, other, scale=1 / GLASS), np.uint8)
        rgb = np.where(mask[..., None], both, rgb)
    return rgb


def inked(
    rgb: ByteArray, mask: BoolArray, colour: str = "black", opacity: float = 1, clear: bool = False
) -> ByteArray:
    """Paint hides the tissue by its `opacity`. A `clear` ink filters the light."""
    ink = np.array(INKS[colour], np.float32)
    return _where(rgb, mask, lambda p: p + opacity * ((p * ink / 255 if clear else ink) - p))
