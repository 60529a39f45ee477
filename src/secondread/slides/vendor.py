"""Formats whose tiles overlap or are padded in a vendor's own way, read through OpenSlide."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from typing import Self, TypeVar

import numpy as np
import openslide

from secondread.arrays import BoolArray
from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.slides.local_copy import LocalCopy
from secondread.slides.pyramid import Level, Pyramid, Samples, SharedFile, damage_reported
from secondread.slides.seen import Gaps

Answer = TypeVar("Answer")
_TILE_PX, _PIECE_PX = 512, 32


class VendorSlide:
    """`files` are by the names that OpenSlide expects, and `opened` is the one to give it.

    As in QuPath, the slide is the box around what was scanned.
    """

    def __init__(self, vendor: str, files: Mapping[str, SharedFile], opened: str) -> None:
        self._vendor, self._opened = vendor, opened
        self._handle: openslide.OpenSlide | None = None
        self._opening = threading.Lock()
        self._copy = LocalCopy(files, self._drop_handle)

    def __enter__(self) -> Self:
        try:
            self._call(self._describe)
        except BaseException as error:
            self._copy.close()
            if not isinstance(error, openslide.OpenSlideError):
                raise
            raise SecondreadError(
                f"The {self._vendor} slide is damaged, or of a kind that OpenSlide cannot read. "
                "Copy it again, or export it from the scanner's software as DICOM or OME-TIFF."
            ) from None
        return self

    def __exit__(self, *_: object) -> None:
        self._copy.close()

    def pyramid(
        self, usable: Sequence[bool], gaps: Gaps | None, overlap_px: float | None = None
    ) -> Pyramid:
        """`usable` says which reduced levels to keep, and `gaps` are those at full resolution.

        `overlap_px` is given where OpenSlide fails on an absent tile, which reaches so far past
        its cell. Reads then go around it.
        """
        numbers = [number for number, keep in enumerate(usable, 1) if keep]
        x, y = (float(self.properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        levels = [self._level(0, gaps, overlap_px), *map(self._level, numbers)]
        return Pyramid(levels, (x, y) if x and y else None, "rgb")

    def _describe(self, handle: openslide.OpenSlide) -> None:
        self.properties = dict(handle.properties)
        self.downsamples = handle.level_downsamples
        whole = dict(zip(("x", "y", "width", "height"), (0, 0, *handle.dimensions), strict=True))
        self.left_px, self.top_px, self.width_px, self.height_px = (
            int(self.properties.get(f"openslide.bounds-{name}", value))
            for name, value in whole.items()
        )

    def _level(
        self, number: int, gaps: Gaps | None = None, overlap_px: float | None = None
    ) -> Level:
        downsample = self.downsamples[number]

        def read(left: int, top: int, *size: int) -> Samples:
            corner = self.left_px + round(left * downsample), self.top_px + round(top * downsample)
            with damage_reported(f"the tile at x {left}, y {top}"):
                return self._call(partial(_read_region, corner, number, size))

        def blocked(left: int, top: int, width: int, height: int) -> bool:
            if gaps is None or overlap_px is None:
                return False
            x, y = max(left - overlap_px, 0), max(top - overlap_px, 0)
            return bool(gaps.within(x, y, left + width - x, top + height - y).any())

        def tile(index: int) -> Samples | None:
            box = level.box(index)
            if gaps and gaps.within(*box).all():
                return None
            if not blocked(*box):
                rgba = read(*box)
            else:
                whole, rgba = Window(*box, 0), np.zeros((box[3], box[2], 4), np.uint8)
                for piece in whole.tiles(_PIECE_PX):
                    if not blocked(*astuple(piece)[:4]):
                        rgba[piece.within(whole)] = read(*astuple(piece)[:4])
            return rgba if rgba[..., 3].any() else None

        def decode(indices: Sequence[int]) -> list[Samples | None]:
            return [tile(index) for index in indices]

        width, height = (max(int(n / downsample), 1) for n in (self.width_px, self.height_px))
        level = Level(width, height, _TILE_PX, _TILE_PX, decode, gaps, (downsample, downsample))
        return level

    def _call(self, use: Callable[[openslide.OpenSlide], Answer]) -> Answer:
        with self._copy.folder() as folder:
            with self._opening:
                shared = self._handle = self._handle or openslide.OpenSlide(folder / self._opened)
            try:
                return use(shared)
            except openslide.OpenSlideError:
                # One bad tile fails a handle for good, in every thread, so this may not be ours.
                self._drop_handle()
            with openslide.OpenSlide(folder / self._opened) as own:
                return use(own)

    def _drop_handle(self) -> None:
        self._handle = None  # It closes when its last reader has finished with it.


def _read_region(
    corner: tuple[int, int], level: int, size: Sequence[int], handle: openslide.OpenSlide
) -> Samples:
    return np.asarray(handle.read_region(corner, level, (size[0], size[1])))


def holds_all(reduced: BoolArray, full: BoolArray, downsample: float) -> bool:
    """Whether a reduced level stores a tile over each one that full resolution stores."""
    rows, columns = (indices // round(downsample) for indices in np.nonzero(full))
    inside = (rows < reduced.shape[0]) & (columns < reduced.shape[1])
    return bool(reduced[rows[inside], columns[inside]].all())
