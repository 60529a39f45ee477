"""The three maps of Yang et al. (2009), section III: haematoxylin, eosin and luminance."""

from dataclasses import dataclass

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.stains import OPTICAL_DENSITY, deconvolve, unmixing_matrix

MPP = 0.5
MAPS = 3

_STANDARD = unmixing_matrix()[:, :2]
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
    brightest = np.percentile(scanned if padded else pixels, 99.5, axis=0)
    return np.asarray(np.maximum(brightest, max(brightest.max() - 20, 200)), np.float32)


def is_tissue(rgb: ByteArray, glass: FloatArray) -> BoolArray:
    """Which pixels of a (height, width, 3) image are neither glass nor unscanned."""
    bright = cv2.inRange(rgb, (_TISSUE_BELOW * glass).round().astype(float), np.full(3, 255.0))
    black = cv2.inRange(rgb, np.zeros(3), np.full(3, float(_UNSCANNED)))
    return np.asarray((bright | black) == 0)


def tissue_mask(rgb: ByteArray, glass: FloatArray) -> BoolArray:
    """`is_tissue` over 4.5 µm, so that noise is not tissue and a gap between fibres is."""
    return is_tissue(np.asarray(cv2.blur(rgb, (_SMOOTHING_PX, _SMOOTHING_PX)), np.uint8), glass)


def estimate_stain(pixels: ByteArray, glass: FloatArray) -> Stain:
    """From (n, 3) tissue pixels: the stains are their extreme hues (Macenko et al., 2009).

    Hues are angles in the plane of the standard stains. Where they span under 20 degrees, eosin
    fades out, and under 10 the slide is taken to have haematoxylin alone.
    """
    if len(pixels) < _FEWEST_PIXELS:
        return Stain(glass, _STANDARD)
    amounts = (OPTICAL_DENSITY[pixels] + np.log(glass / 255)) @ _STANDARD
    strength = amounts.sum(1)
    stained = amounts[strength >= np.percentile(strength, 25)]
    bluest, pinkest = np.degrees(np.percentile(np.arctan2(stained[:, 1], stained[:, 0]), [2, 98]))
    first = np.clip(bluest, -40, 30)  # Stroma alone is not mistaken for nuclei.
    angles = np.radians([first, np.clip(pinkest, first + 20, first + 120)])
    unmixing = np.linalg.inv(np.column_stack([np.cos(angles), np.sin(angles)]))
    strongest = np.percentile(amounts @ unmixing, 99, axis=0)
    strongest = np.maximum(strongest, max(0.15 * strongest.max(), 0.05))
    present = [1, np.clip((pinkest - first) / 10 - 1, 0, 1)]
    return Stain(glass, np.asarray(_STANDARD @ unmixing * present / strongest, np.float32))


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
