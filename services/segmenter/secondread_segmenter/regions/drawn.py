"""Drawn regions, fitted to the slide that they are used on."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread.arrays import BoolArray
from secondread.errors import SecondreadError
from secondread.geometry import Frame
from secondread.slides import Scene

_SAME_RESOLUTION = 0.05
_CLIPPED = 0.99  # With less than this share left, the user is told.


def fit_drawn(
    outlines_px: list[BaseGeometry], frame: Frame, cores: bool
) -> tuple[list[BaseGeometry], list[str]]:
    """The outlines in µm, clipped to the slide, and notes for the user. Some may be empty.

    A region that misses the slide is refused, since the rest then cannot be trusted either. An
    array's cores are placed by its grid, and may lie anywhere.
    """
    slide = shapely.box(0, 0, frame.width_px, frame.height_px)
    fitted = [_polygons(outline.intersection(slide)) for outline in outlines_px]
    before, after = shapely.area(np.array([outlines_px, fitted], object))
    scale = np.array([frame.mpp_x, frame.mpp_y])
    outlines_um = [shapely.transform(outline, lambda xy: xy * scale) for outline in fitted]
    if cores:
        return outlines_um, []
    if (outside := (before > 0) & (after == 0)).any():
        raise SecondreadError(
            f"{_listed(outside)} outside the image, which is {frame.width_px:,} x "
            f"{frame.height_px:,} pixels. Check that the regions were drawn on this slide, and "
            "exported in full-resolution pixels."
        )
    if not after.any():
        raise SecondreadError(
            "No drawn region encloses any area. Draw polygons, rectangles or ellipses, or give no "
            "regions to have them found."
        )
    notes = {
        "partly outside the image, and clipped to it.": after < _CLIPPED * before,
        "without area, and left out.": before == 0,
    }
    return outlines_um, [f"{_listed(which)} {note}" for note, which in notes.items() if which.any()]


def fit_a_later_scene(outlines_px: list[BaseGeometry], scenes: Sequence[Scene]) -> bool:
    """Viewers count from each scene's own corner, so such regions may have been drawn on it."""
    *_, right, bottom = shapely.total_bounds(outlines_px)
    return any(
        right * scene.scale_x <= scene.width_px and bottom * scene.scale_y <= scene.height_px
        for scene in scenes[1:]
    )


def check_resolution(drawn_mpp: float, frame: Frame, overridden: bool) -> list[str]:
    """Refuse regions from a slide of another resolution. Returns notes for the user.

    Where the user gave the resolution, the regions may just repeat the file's wrong one.
    """
    if not drawn_mpp or abs(drawn_mpp / frame.mpp_x - 1) <= _SAME_RESOLUTION:
        return []
    mismatch = (
        f"The regions were drawn at {drawn_mpp:.4g} µm per pixel, and this image has "
        f"{frame.mpp_x:.4g}. Check that they were drawn on this slide."
    )
    if overridden:
        return [mismatch]
    raise SecondreadError(f"{mismatch} If they were, give the true resolution with --mpp.")


def _polygons(shape: BaseGeometry) -> BaseGeometry:
    """Without the lines and points that are left where a region just touches the slide's edge."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if part.area > 0])


def _listed(which: BoolArray) -> str:
    numbers = np.flatnonzero(which) + 1
    if len(numbers) == 1:
        return f"Region {numbers[0]} is"
    more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
    return f"Regions {', '.join(map(str, numbers[:5]))}{more} are"
