"""The three maps of Yang et al. (2009), section III: haematoxylin, eosin and luminance."""

from dataclasses import dataclass

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.stains import HAEMATOXYLIN, OPTICAL_DENSITY, deconvolve, unmixing_matrix

MPP = 0.5
MAPS = 3

_STANDARD = unmixing_matrix()[:, :2]
# Haematoxylin, and the direction at right angles to it that leads to a pink-orange eosin.
_PLANE = np.column_stack([HAEMATOXYLIN, [-0.73, 0.55, 0.31]])
_TISSUE_BELOW = 0.92  # Of the glass's brightness, in any channel.
_UNSCANNED = 20  # Some scanners leave black where they did not look.
_SMOOTHING_PX = 9
_FEWEST_PIXELS = 200
_LEVELS = (-2, 0, 2)


@dataclass(frozen=True, eq=False)
class Stain:
    """A slide's glass, (3,) RGB, and the (3, 2) matrix from optical density to its two stains.

    The matrix is scaled so that each stain's 99th percentile is 1.
    """

    glass: FloatArray
    unmixing: FloatArray


def glass_colour(rgb: ByteArray) -> FloatArray:
    """(3,): the brightest common colour. An image with no glass cannot tint or darken it much."""
    pixels = rgb.reshape(-1, 3)
    scanned = pixels[pixels.min(1) < 255]  # Pure white is often padding, brighter than the glass.
    padded = len(scanned) and np.mean(scanned.min(1) >= 248) < 0.01
    pixels = scanned if padded else pixels
    green = pixels[:, 1]  # Both stains absorb it.
    brightest = pixels[green >= np.percentile(green, 99)].mean(0)
    return np.asarray(np.maximum(brightest, max(brightest.max() - 30, 200)), np.float32)


def is_tissue(rgb: ByteArray, glass: FloatArray) -> BoolArray:
    """Which pixels of a (height, width, 3) image are neither glass nor unscanned."""
    bright = cv2.inRange(rgb, (_TISSUE_BELOW * glass).round().astype(float), np.full(3, 255.0))
    black = cv2.inRange(rgb, np.zeros(3), np.full(3, float(_UNSCANNED)))
    return np.asarray(cv2.bitwise_or(bright, black) == 0)


def tissue_mask(rgb: ByteArray, glass: FloatArray) -> BoolArray:
    """`is_tissue` over 4.5 µm, so that noise is not tissue and a gap between fibres is."""
    return is_tissue(np.asarray(cv2.blur(rgb, (_SMOOTHING_PX, _SMOOTHING_PX)), np.uint8), glass)


def estimate_stain(pixels: ByteArray, glass: FloatArray) -> Stain:
    """From (n, 3) tissue pixels: the stains are their extreme hues (Macenko et al., 2009).

    Hues are angles in one fixed plane, onto which any two stains project linearly. A fitted plane
    would be noise on a faded slide. Where hues span under 10 degrees eosin fades out, and under 5
    the slide is taken to have haematoxylin alone.
    """
    if len(pixels) < _FEWEST_PIXELS:
        return Stain(glass, _STANDARD)
    density = (OPTICAL_DENSITY[pixels] + np.log(glass / 255)) @ _PLANE
    along, across = density[density[:, 0] >= np.percentile(density[:, 0], 25)].T
    bluest, pinkest = np.degrees(np.percentile(np.arctan2(across, along), [2, 98]))
    first = min(bluest, 15)  # Stroma alone is not taken for nuclei.
    angles = np.radians([first, np.clip(pinkest, first + 10, first + 90)])
    unmixing = np.linalg.inv(np.column_stack([np.cos(angles), np.sin(angles)]))
    strongest = np.percentile(density @ unmixing, 99, axis=0)
    strongest = np.maximum(strongest, max(0.15 * strongest.max(), 0.05))
    present = [1, np.clip((pinkest - first) / 5 - 1, 0, 1)]
    return Stain(glass, np.asarray(_PLANE @ unmixing * present / strongest, np.float32))


def three_maps(rgb: ByteArray, stain: Stain | None = None) -> list[FloatArray]:
    """Haematoxylin, eosin and luminance, each (height, width) float32.

    With no `stain` they are optical densities on the standard colours, and luma from 0 to 1. With
    one they are that slide's stains and the luminance of a standard staining, each raised to a
    level of its own so that a texton belongs to one map.
    """
    if stain is None:
        luma = cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY) / np.float32(255)
        return [np.asarray(plane) for plane in (*cv2.split(deconvolve(rgb, _STANDARD)), luma)]
    first, second = cv2.split(deconvolve(rgb, stain.unmixing))
    on_glass = -np.log(stain.glass / 255) @ stain.unmixing
    first, second = first - on_glass[0], second - on_glass[1]
    luminance = cv2.exp(-np.maximum(cv2.addWeighted(first, 1.2, second, 0.5, 0), 0))
    planes = zip((first, second, luminance), _LEVELS, strict=True)
    return [np.asarray(plane + level, np.float32) for plane, level in planes]
