"""Where a slide's scenes lie on its one canvas."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, sqrt

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides.pyramid import Pyramid
from secondread.slides.resolution import plausible

_GAP_UM, _LEAST_GAP_PX = 500, 1024  # Wider than any patch, so that none spans two scenes.


@dataclass(frozen=True)
class Scene:
    """A scanned area's box on the canvas, in level-0 pixels.

    Pixel (x, y) of the scene in its file is at (x_px + x * scale_x, y_px + y * scale_y).
    """

    x_px: int
    y_px: int
    width_px: int
    height_px: int
    scale_x: float = 1
    scale_y: float = 1


def lay_out(pyramids: Sequence[Pyramid]) -> tuple[list[Scene], tuple[float, float] | None]:
    """The scenes in rows, in the file's order, and the canvas's resolution: that of the finest."""
    stated = [pyramid.mpp for pyramid in pyramids]
    mpp, scales = stated[0], [(1.0, 1.0)] * len(stated)
    if len(set(stated)) > 1:
        known = [pair for pair in stated if pair and plausible(pair)]
        if len(known) < len(stated):
            raise SecondreadError(
                "Some of the image's scenes state no plausible resolution, so they cannot be "
                "scored with the others. Export each scene as a file of its own."
            )
        mpp = min(known)
        scales = [(x / mpp[0], y / mpp[1]) for x, y in known]
    gap = max(_LEAST_GAP_PX, ceil(_GAP_UM / min(mpp)) if mpp and plausible(mpp) else 0)
    sizes = [
        (ceil(pyramid.levels[0].width_px * x), ceil(pyramid.levels[0].height_px * y))
        for pyramid, (x, y) in zip(pyramids, scales, strict=True)
    ]
    row_px = 1.5 * sqrt(sum((width + gap) * (height + gap) for width, height in sizes))
    scenes, left, top, bottom = [], 0, 0, 0
    for (width, height), scale in zip(sizes, scales, strict=True):
        if left and left + width > row_px:
            left, top = 0, bottom + gap
        scenes.append(Scene(left, top, width, height, *scale))
        left, bottom = left + width + gap, max(bottom, top + height)
    _check_size(*canvas_size(scenes))
    return scenes, mpp


def canvas_size(scenes: Sequence[Scene]) -> tuple[int, int]:
    return (
        max(scene.x_px + scene.width_px for scene in scenes),
        max(scene.y_px + scene.height_px for scene in scenes),
    )


def _check_size(width_px: int, height_px: int) -> None:
    if (
        width_px * height_px > limits.MAX_SLIDE_PIXELS
        or max(width_px, height_px) > limits.MAX_SLIDE_SIDE_PX
    ):
        raise SecondreadError(
            f"Side by side, the image's scenes are {width_px:,} x {height_px:,} pixels. The limits "
            f"are {limits.MAX_SLIDE_PIXELS:,} pixels and {limits.MAX_SLIDE_SIDE_PX:,} on a side. "
            "Export each scene as a file of its own.",
            Code.TOO_LARGE,
        )
