"""What to read of a slide and what to score, decided before any tile is read."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread.cover import Cover, TissueMap
from secondread.geometry import Window
from secondread_segmenter.regions.fields import cut
from secondread_segmenter.regions.region import Kind, Region, lay_over, tiles_over
from secondread_segmenter.tissue.detection import SMALL_IMAGE_UM2


@dataclass(frozen=True)
class Survey:
    """`asked` maps the tissue asked for, and `tissue_um2` is its area, artefacts included."""

    tiles: list[Window]
    regions: list[Region]
    asked: TissueMap
    tissue_um2: float


def survey_slide(tissue: TissueMap, scenes_um: list[BaseGeometry], grid: list[Window]) -> Survey:
    """With nothing drawn, small images are one region each and a slide is cut into fields."""
    if all(scene.area <= SMALL_IMAGE_UM2 for scene in scenes_um) and tissue.cover.any():
        images = survey_outlines(tissue, scenes_um, "IMAGE", grid)
        return replace(images, tiles=grid) if len(scenes_um) == 1 else images
    usable = tissue.cover == Cover.TISSUE
    tissue_um2 = np.count_nonzero(tissue.cover) * tissue.mpp**2
    fields = list(cut(usable, tissue.window, "FIELD"))
    return Survey(tiles_over(usable, tissue.mpp, grid), fields, tissue, tissue_um2)


def survey_outlines(
    tissue: TissueMap, outlines_um: list[BaseGeometry], kind: Kind, grid: list[Window]
) -> Survey:
    """Given outlines are kept as they are, nested and overlapping ones too. Overlaps count once."""
    regions, asked = lay_over(tissue, outlines_um, kind)
    wanted = replace(tissue, cover=tissue.cover * asked)
    share = np.count_nonzero(wanted.cover) / max(int(np.count_nonzero(asked)), 1)
    tiles = tiles_over(wanted.cover > 0, tissue.mpp, grid)
    return Survey(tiles, regions, wanted, shapely.union_all(outlines_um).area * share)
