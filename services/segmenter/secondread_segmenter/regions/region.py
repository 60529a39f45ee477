"""A region with its areas, and the tiles that regions need."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from shapely.geometry.base import BaseGeometry

from secondread.arrays import BoolArray
from secondread.cover import TissueMap, count_cover
from secondread.geometry import Window
from secondread.masks import grown
from secondread.rasters import fill, window_at, window_over

Kind = Literal["DRAWN", "IMAGE", "FIELD", "DUCT", "CORE"]


@dataclass(frozen=True)
class Region:
    """`tissue_um2` is the usable tissue inside the outline, and `artefact_um2` the spoilt."""

    kind: Kind
    outline_um: BaseGeometry
    tissue_um2: float
    artefact_um2: float = 0


def lay_over(
    tissue: TissueMap, outlines_um: list[BaseGeometry], kind: Kind
) -> tuple[list[Region], BoolArray]:
    """Regions with the given outlines, and the part of the tissue map that any of them covers."""
    regions, asked = [], np.zeros(tissue.cover.shape, np.bool_)
    for outline in outlines_um:
        counts = count_cover(np.empty(0, np.uint8))
        if not outline.is_empty:
            box = window_over(outline.bounds, tissue.mpp).padded(1).clipped(tissue.window)
            inside, at = fill(outline, box), box.within(tissue.window)
            asked[at] |= inside
            counts = count_cover(tissue.cover[at][inside])
        _, usable, *spoilt = (outline.area * counts / max(counts.sum(), 1)).tolist()
        regions.append(Region(kind, outline, usable, sum(spoilt)))
    return regions, asked


def tiles_over(wanted: BoolArray, mpp: float, grid: list[Window]) -> list[Window]:
    """The tiles of `grid` within a pixel of a mask of the whole slide at `mpp`."""
    near, whole = grown(wanted, mpp, mpp), Window(0, 0, wanted.shape[1], wanted.shape[0], mpp)
    return [t for t in grid if near[window_at(t, mpp).clipped(whole).within(whole)].any()]
