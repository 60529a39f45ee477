"""Cysts in generated tissue, and its files, whole or with tiles absent."""

import cv2
import numpy as np

from secondread.geometry import Window
from secondread.synthetic.pyramids import write_pyramid
from secondread.synthetic.spoiling import MPP, disc
from tests.core import slide_files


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
