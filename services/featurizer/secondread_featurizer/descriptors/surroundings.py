"""What lies around each nucleus: its nearest neighbours, and smooth averages over wider ground."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from secondread.arrays import FloatArray, IntArray
from secondread.geometry import Window
from secondread_featurizer.nearest import nearest

RASTER_MPP = 8.0
NEIGHBOURS = 8
_FAR_UM = 60.0


@dataclass(frozen=True)
class Raster:
    """Gaussian averages around each nucleus. `cells` is each one's flat index in `shape`."""

    shape: tuple[int, int]
    cells: IntArray

    @classmethod
    def of(cls, window: Window, points_um: FloatArray) -> Self:
        """`window` is at `RASTER_MPP`, and holds all the (n, 2) points."""
        column, row = ((points_um // window.mpp).astype(int) - [window.x_px, window.y_px]).T
        return cls((window.height_px, window.width_px), row * window.width_px + column)

    def sums(self, values: FloatArray) -> FloatArray:
        """(n,) values to a picture of their sums."""
        size = self.shape[0] * self.shape[1]
        return np.bincount(self.cells, values, size).reshape(self.shape).astype(np.float32)

    def at(self, picture: NDArray[np.generic], sigma_um: float = 0) -> FloatArray:
        """A picture's value at each nucleus, after blurring it."""
        values = blurred(picture, sigma_um) if sigma_um else picture
        return np.asarray(values.ravel()[self.cells], np.float64)

    def mean(self, values: FloatArray, weights: FloatArray, sigma_um: float) -> FloatArray:
        """The mean of the nuclei around each, itself included. `weights` are positive."""
        total = self.at(self.sums(values * weights), sigma_um)
        return total / self.at(self.sums(weights), sigma_um)


def blurred(picture: NDArray[np.generic], sigma_um: float) -> FloatArray:
    """A Gaussian blur that reaches 2.5 σ, with zeros beyond the picture."""
    sigma_px = sigma_um / RASTER_MPP
    size = (2 * int(2.5 * sigma_px) + 1,) * 2
    floats = picture.astype(np.float32)
    return np.asarray(cv2.GaussianBlur(floats, size, sigma_px, borderType=cv2.BORDER_CONSTANT))


def neighbours(points_um: FloatArray) -> tuple[IntArray, NDArray[np.complex128]]:
    """(n, NEIGHBOURS): the nearest nuclei, and the steps to them as complex µm.

    In place of one that is over 60 µm away, or missing, stands the nucleus itself, 60 µm away.
    """
    count = len(points_um)
    padded = np.vstack([points_um, np.arange(1, NEIGHBOURS + 2)[:, None] * [-1e7, -1e7]])
    near = nearest(padded, NEIGHBOURS)[:count]
    offsets = padded[near] - points_um[:, None]
    steps = offsets[..., 0] + 1j * offsets[..., 1]
    lengths = np.abs(steps)
    apart = _FAR_UM * np.exp(2j * np.pi * np.arange(NEIGHBOURS) / NEIGHBOURS)
    steps = np.where(lengths > _FAR_UM, apart, np.where(lengths < 1, 1, steps))
    return np.where(lengths > _FAR_UM, np.arange(count)[:, None], near), steps
