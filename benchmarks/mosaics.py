"""Pyramidal slides put together from real fields, with no two tiles alike."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from secondread.arrays import ByteArray
from secondread.geometry import Window
from secondread.slides import open_path
from secondread.synthetic.pyramids import write_pyramid

CELL_UM = 240
Row = Mapping[str, str]


def write_mosaic(path: Path, cells: int, mpp: float, pick: Callable[[int, int], Row]) -> None:
    """`cells` squares a side, all tissue. `pick(column, row)` gives each one's cohort row.

    Each square is its own crop of its field, turned or flipped, and lit a little differently.
    """
    side = round(CELL_UM / mpp)

    @lru_cache(64)
    def field(image: str, native_mpp: str) -> ByteArray:
        with open_path(image, float(native_mpp)) as slide:
            return slide.read(slide.frame.whole(mpp))

    @lru_cache(2 * cells + 2)
    def cell(column: int, row: int) -> ByteArray:
        chosen, rng = pick(column, row), np.random.default_rng([column, row])
        pixels = field(chosen["path"], chosen["mpp"])
        y, x = rng.integers(np.array(pixels.shape[:2]) - side + 1)
        crop = pixels[y : y + side, x : x + side]
        crop = cv2.flipND(cv2.transpose(crop), 0) if rng.random() < 0.5 else crop
        crop = cv2.flip(crop, int(rng.integers(-1, 2)))
        return cv2.convertScaleAbs(crop, alpha=rng.uniform(0.97, 1.0))

    def paint(window: Window) -> ByteArray:
        pixels = np.empty((window.height_px, window.width_px, 3), np.uint8)
        for row in range(window.y_px // side, (window.y_px + window.height_px - 1) // side + 1):
            right = (window.x_px + window.width_px - 1) // side
            for column in range(window.x_px // side, right + 1):
                square = Window(column * side, row * side, side, side, mpp)
                part = square.clipped(window)
                pixels[part.within(window)] = cell(column, row)[part.within(square)]
        return pixels

    write_pyramid(path, Window(0, 0, cells * side, cells * side, mpp), paint)
