"""Files for what Python users hand over in memory, and for results that they give no folder."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

import numpy as np

from secondread.errors import SecondreadError


class Scratch:
    """A private folder, made when first used, and removed once nothing refers to this object."""

    @cached_property
    def folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="secondread-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def image(self, pixels: object, name: str) -> Path:
        """A TIFF that holds the pixels exactly, and states no resolution."""
        import tifffile

        path = Path(tempfile.mkdtemp(dir=self.folder), f"{name}.tif")
        tifffile.imwrite(path, _as_rgb(np.asarray(pixels)), photometric="rgb", tile=(512, 512))
        return path


def is_pixels(value: object) -> bool:
    """Whether it is a numpy array of numbers or a Pillow image."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return hasattr(value, "getbands")


def _as_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or not pixels.size:
        channels_first = pixels.ndim == 3 and len(pixels) in (3, 4)
        raise SecondreadError(
            f"The array's shape is {pixels.shape}. Give RGB pixels as (height, width, 3)"
            + (": array.transpose(1, 2, 0)." if channels_first else ".")
        )
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind == "b" or not 0 <= low <= high <= 65_535:
        raise SecondreadError(
            f"The array's values run from {low} to {high}. Give RGB from 0 to 255, or from 0 to 1, "
            "as it was before any normalising."
        )
    if pixels.dtype.kind == "f":
        return pixels.astype(np.float32, copy=False)
    return pixels.astype(np.uint8 if high <= 255 else np.uint16, copy=False)
