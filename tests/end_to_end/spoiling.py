"""Ways to spoil a part of generated tissue at 0.5 µm per pixel."""

import cv2
import numpy as np

from secondread.geometry import Window
from secondread.synthetic.pyramids import write_pyramid
from secondread.synthetic.tissue import GLASS
from tests.core import slide_files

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


def disc(rgb, x_um, y_um, diameter_um):
    mask = np.zeros(rgb.shape[:2], np.uint8)
    cv2.circle(mask, (round(x_um / MPP), round(y_um / MPP)), round(diameter_um / MPP / 2), 1, -1)
    return mask.view(bool)


def _where(rgb, mask, change):
    """`rgb` with `change` made inside `mask`."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    at = np.s_[max(y - 64, 0) : y + height + 64, max(x - 64, 0) : x + width + 64]
    spoilt = rgb.copy()
    spoilt[at][mask[at]] = np.clip(change(rgb[at].astype(np.float32)), 0, 255)[mask[at]]
    return spoilt


def blurred(rgb, mask, sigma_um=4):
    return _where(rgb, mask, lambda part: cv2.GaussianBlur(part, (0, 0), sigma_um / MPP))


def under_bubble(rgb, mask):
    """Soft and washed out, inside a dark rim."""
    washed = _where(blurred(rgb, mask, 3), mask, lambda part: 0.45 * part + 0.55 * 225)
    rim = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((17, 17))).view(bool)
    return _where(washed, rim, lambda part: 0.25 * part)


def folded(rgb, mask, layers=3):
    """Under more layers of the tissue from elsewhere."""
    for layer in range(1, layers):
        other = np.roll(rgb, (801 * layer, 577 * layer), (0, 1))
        rgb = np.where(mask[..., None], cv2.multiply(rgb, other, scale=1 / GLASS), rgb)
    return rgb


def inked(rgb, mask, colour="black", opacity=1.0, clear=False):
    """Paint hides the tissue by its `opacity`. A `clear` ink filters the light."""
    ink = np.array(INKS[colour], np.float32)
    return _where(rgb, mask, lambda p: p + opacity * ((p * ink / 255 if clear else ink) - p))


def with_cyst(rgb, x_um, y_um, diameter_um, contents=(232, 170, 205), spacing_um=12):
    """A cyst with smooth contents and one row of lining cells."""
    rgb = rgb.copy()
    rgb[disc(rgb, x_um, y_um, diameter_um + 20)] = (205, 145, 200)
    rgb[disc(rgb, x_um, y_um, diameter_um)] = contents
    for turn in np.linspace(0, 2 * np.pi, round(np.pi * diameter_um / spacing_um), endpoint=False):
        place = (x_um + 1j * y_um + (diameter_um / 2 + 5) * np.exp(1j * turn)) / MPP
        cv2.circle(rgb, (round(place.real), round(place.imag)), 6, (95, 65, 145), -1, cv2.LINE_AA)
    return rgb


def save(path, rgb):
    whole = Window(0, 0, rgb.shape[1], rgb.shape[0], MPP)
    write_pyramid(path, whole, lambda window: rgb[window.within(whole)])
    return path


def save_without(path, rgb, mask):
    """With no full-resolution tile where the mask is. The reduced levels are whole."""
    slide_files.write_pyramid(path, rgb, (1, 4), tile=(128, 128), compression="jpeg")
    across = -(-rgb.shape[1] // 128)
    for row, column in np.unique(np.argwhere(mask[::16, ::16]) // 8, axis=0):
        slide_files.spoil_tile(path, row * across + column, "absent")
    return path
