"""An open slide, read by window and physical resolution."""

from collections.abc import Callable
from typing import Self

import numpy as np

from secondread import limits
from secondread.arrays import ByteArray
from secondread.errors import Code, SecondreadError
from secondread.geometry import Frame, Window
from secondread.slides.axes import Axis
from secondread.slides.brightfield import require_brightfield
from secondread.slides.layout import canvas_size, lay_out
from secondread.slides.pyramid import Scan
from secondread.slides.resolution import check_given_mpp, check_stated_mpp, plausible
from secondread.slides.scene import SceneReader
from secondread.slides.seen import Reading, Seen
from secondread.v1.common_pb2 import Origin


class Slide:
    """One canvas that holds all of a file's `scenes`.

    It is safe to read from many threads. A pixel is the same in whichever window it is read.
    """

    def __init__(self, scan: Scan, mpp: float | None, close: Callable[[], None]) -> None:
        self.scenes, self._stated_mpp = lay_out(scan.scenes)
        self.width_px, self.height_px = canvas_size(self.scenes)
        self._readers = [SceneReader(pyramid) for pyramid in scan.scenes]
        self._scanner = scan.scanner
        self._given_mpp = mpp
        self._close = close
        self._brightfield = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for reader in self._readers:
            reader.close()
        self._close()

    @property
    def frame(self) -> Frame:
        """Size and resolution. Raises if the resolution is missing or implausible."""
        if self._given_mpp is None:
            return Frame(self.width_px, self.height_px, *check_stated_mpp(self._stated_mpp))
        mpp = check_given_mpp(self._given_mpp)
        return Frame(self.width_px, self.height_px, mpp, mpp)

    @property
    def origin(self) -> Origin:
        """The scanner, the resolution as read, and the file's own. Raises as `frame` does."""
        frame, stated = self.frame, self._stated_mpp
        return Origin(
            scanner=self._scanner,
            mpp=(frame.mpp_x + frame.mpp_y) / 2,
            stated_mpp=sum(stated) / 2 if stated and plausible(stated) else 0,
        )

    def require_brightfield(self) -> None:
        """Raises for fluorescence and for grey images, whose stains cannot be measured."""
        if not self._brightfield:
            for reader in self._readers:
                require_brightfield(reader.pyramid, reader.converter)
            self._brightfield = True

    def read(self, window: Window, strict: bool = True) -> ByteArray:
        """(height, width, 3) sRGB, white beyond the edges and where nothing was scanned.

        A damaged tile is an error or, if this is not `strict`, white too.
        """
        return self.read_seen(window, strict).pixels

    def read_seen(self, window: Window, strict: bool = False) -> Reading:
        """The pixels of `read`, and for each whether it was seen.

        `ABSENT` is judged at full resolution, whichever level gives the pixels, so a coarse read
        can show tissue that is absent. Black and damage show only in the tiles that are decoded.
        """
        frame = self.frame
        steps = window.mpp / frame.mpp_x, window.mpp / frame.mpp_y
        return self._read(window, *steps, strict)

    def overview(self, longest_px: int, strict: bool = False) -> ByteArray:
        """The whole slide, (height, width, 3), reduced to `longest_px` but never enlarged.

        It needs no resolution, and keeps the proportions of level-0 pixels. Unless it is `strict`,
        a damaged tile is white, and is left for the read that meets it.
        """
        scale = min(longest_px / max(self.width_px, self.height_px), 1)
        width, height = (max(round(side * scale), 1) for side in (self.width_px, self.height_px))
        whole = Window(0, 0, width, height, mpp=0)
        return self._read(whole, self.width_px / width, self.height_px / height, strict).pixels

    def _read(self, window: Window, step_x: float, step_y: float, strict: bool) -> Reading:
        """A window whose pixels each span so many level-0 pixels."""
        _check_size(window.width_px, window.height_px)
        parts = []
        for scene, reader in zip(self.scenes, self._readers, strict=True):
            left, width = _extent(scene.x_px, scene.width_px, step_x)
            top, height = _extent(scene.y_px, scene.height_px, step_y)
            part = window.clipped(Window(left, top, width, height, window.mpp))
            if part.width_px and part.height_px:
                x, y = scene.scale_x, scene.scale_y
                across = Axis(part.x_px, part.width_px, step_x / x, scene.x_px / x)
                down = Axis(part.y_px, part.height_px, step_y / y, scene.y_px / y)
                reading = reader.read(across, down, strict)
                if part == window:
                    return reading
                parts.append((part.within(window), reading))
        shape = window.height_px, window.width_px
        pixels, seen = np.full((*shape, 3), 255, np.uint8), np.full(shape, Seen.OUTSIDE, np.uint8)
        for place, reading in parts:
            pixels[place], seen[place] = reading
        return Reading(pixels, seen)


def _extent(start_px: int, length_px: int, step: float) -> tuple[int, int]:
    """The first output pixel of a scene along one axis, and how many it has."""
    first = round(start_px / step)
    return first, max(round((start_px + length_px) / step) - first, 1)


def _check_size(width_px: int, height_px: int) -> None:
    if width_px * height_px > limits.MAX_WINDOW_PIXELS:
        raise SecondreadError(
            f"{width_px:,} x {height_px:,} pixels were asked for at once, and the limit is "
            f"{limits.MAX_WINDOW_PIXELS:,}. Use a smaller part of the image.",
            Code.TOO_LARGE,
        )
