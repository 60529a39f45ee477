"""Optical density and colour deconvolution (Ruifrok and Johnston, 2001)."""

import numpy as np

from secondread.arrays import ByteArray, FloatArray

OPTICAL_DENSITY = -np.log(np.maximum(np.arange(256), 1) / 255).astype(np.float32)
"""Natural-log optical density of each 8-bit value."""

HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
EOSIN = np.array([0.07, 0.99, 0.11])


def unmixing_matrix(first: FloatArray = HAEMATOXYLIN, second: FloatArray = EOSIN) -> FloatArray:
    """(3, 3): optical density times this gives the first stain, the second and the residual."""
    stains = np.array([first, second, np.cross(first, second)])
    stains /= np.linalg.norm(stains, axis=1, keepdims=True)
    return np.linalg.inv(stains).astype(np.float32)


def deconvolve(rgb: ByteArray, unmixing: FloatArray) -> FloatArray:
    """Stain amounts, (height, width, stains), for the given columns of an unmixing matrix."""
    import cv2

    amounts = cv2.transform(cv2.LUT(rgb, OPTICAL_DENSITY), unmixing.T)
    return np.asarray(amounts, np.float32).reshape(*rgb.shape[:2], -1)
