"""An open slide, read by window and physical resolution."""

from collections.abc import Callable
from typing import Self

import numpy as np

from secondread import limits
from secondread.arrays import ByteArray
from secondread.errors import Code, SecondreadError
from secondread.geometry import Frame, Window
from secondread.slides.brightfield import require_brightfield
from secondread.slides.cache import Tile, TileCache
from secondread.slides.colour import ColourConverter
from secondread.slides.pyramid import DamageError, Level, Pyramid
from secondread.slides.resolution import check_given_mpp, check_stated_mpp

_CACHE = TileCache(limits.TILE_CACHE_BYTES)
_BATCH_PIXELS = 4_000_000


class Slide:
    """Safe to read from many threads. A pixel is the same in whichever window it is read."""

    def __init__(self, pyramid: Pyramid, mpp: float | None, close: Callable[[], None]) -> None:
        self.width_px = pyramid.levels[0].width_px
        self.height_px = pyramid.levels[0].height_px
        self._pyramid = pyramid
        self._given_mpp = mpp
        self._close = close
        self._converter = ColourConverter(pyramid)
        self._brightfield = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        _CACHE.forget(self._pyramid.levels)
        self._close()

    @property
    def frame(self) -> Frame:
        """Size and resolution. Raises if the resolution is missing or implausible."""
        if self._given_mpp is None:
            return Frame(self.width_px, self.height_px, *check_stated_mpp(self._pyramid.mpp))
        mpp = check_given_mpp(self._given_mpp)
        return Frame(self.width_px, self.height_px, mpp, mpp)

    def require_brightfield(self) -> None:
        """Raises for fluorescence and for grey images, whose stains cannot be measured."""
        if not self._brightfield:
            require_brightfield(self._pyramid, self._converter)
            self._brightfield = True

    def read(self, window: Window, strict: bool = True) -> ByteArray:
        """(height, width, 3) sRGB, white beyond the edges and where nothing was scanned.

        A damaged tile is an error or, if this is not `strict`, white too.
        """
        _check_size(window.width_px, window.height_px)
        frame = self.frame
        inside = window.clipped(frame.whole(window.mpp))
        steps = window.mpp / frame.mpp_x, window.mpp / frame.mpp_y
        if inside == window and window.width_px and window.height_px:
            return self._resample(window, *steps, strict)
        pixels = np.full((window.height_px, window.width_px, 3), 255, np.uint8)
        if inside.width_px and inside.height_px:
            pixels[inside.within(window)] = self._resample(inside, *steps, strict)
        return pixels

    def overview(self, longest_px: int, strict: bool = False) -> ByteArray:
        """The whole slide, (height, width, 3), reduced to `longest_px` but never enlarged.

        It needs no resolution, and keeps the proportions of level-0 pixels. Unless it is `strict`,
        a damaged tile is white, and is left for the read that meets it.
        """
        scale = min(longest_px / max(self.width_px, self.height_px), 1)
        width, height = (max(round(side * scale), 1) for side in (self.width_px, self.height_px))
        _check_size(width, height)
        whole = Window(0, 0, width, height, mpp=0)
        return self._resample(whole, self.width_px / width, self.height_px / height, strict)

    def _resample(
        self, window: Window, step_x: float, step_y: float, strict: bool = True
    ) -> ByteArray:
        """A window inside the slide, whose pixels each span so many level-0 pixels."""
        # Imported here so that opening a slide for its size does not load numba.
        from secondread.slides.resampling import SAME_SCALE, Canvas, Taps

        level, *coarser = self._pyramid.levels
        for candidate in coarser:
            shrink_x, shrink_y = self._shrink(candidate)
            if min(step_x / shrink_x, step_y / shrink_y) >= 1 - SAME_SCALE:
                level = candidate
        shrink_x, shrink_y = self._shrink(level)
        across = Taps.along(window.x_px, window.width_px, step_x / shrink_x, level.width_px)
        down = Taps.along(window.y_px, window.height_px, step_y / shrink_y, level.height_px)
        columns, rows = across.tiles(level.tile_width_px), down.tiles(level.tile_height_px)
        indices = np.add.outer(np.array(rows) * level.columns, columns).ravel()
        canvas = Canvas(across, down)
        batch_size = max(_BATCH_PIXELS // level.tile_pixels, 1)
        for start in range(0, len(indices), batch_size):
            batch = indices[start : start + batch_size].tolist()
            for index, tile in zip(batch, self._tiles(level, batch, strict), strict=True):
                if tile is not None:
                    canvas.add(tile, *level.box(index)[:2])
        return canvas.finish()

    def _tiles(self, level: Level, indices: list[int], strict: bool) -> list[Tile]:
        try:
            return _CACHE.get(level, indices, self._load)
        except DamageError:
            if strict:
                raise
        if len(indices) == 1:
            return [None]
        return [tile for index in indices for tile in self._tiles(level, [index], strict)]

    def _shrink(self, level: Level) -> tuple[float, float]:
        """Level-0 pixels to one of `level`: a whole number, if rounding explains its size."""
        factor = round(max(self.width_px, self.height_px) / max(level.width_px, level.height_px))
        off_x = abs(self.width_px / factor - level.width_px)
        off_y = abs(self.height_px / factor - level.height_px)
        if max(off_x, off_y) < 1:
            return factor, factor
        return self.width_px / level.width_px, self.height_px / level.height_px

    def _load(self, level: Level, indices: list[int]) -> list[Tile]:
        tiles: list[Tile] = []
        for index, stored in zip(indices, level.decode(indices), strict=True):
            _, _, width, height = level.box(index)
            tiles.append(
                None if stored is None else self._converter.to_srgb(stored[:height, :width])
            )
        return tiles


def _check_size(width_px: int, height_px: int) -> None:
    if width_px * height_px > limits.MAX_WINDOW_PIXELS:
        raise SecondreadError(
            f"{width_px:,} x {height_px:,} pixels were asked for at once, and the limit is "
            f"{limits.MAX_WINDOW_PIXELS:,}. Use a smaller part of the image.",
            Code.TOO_LARGE,
        )
