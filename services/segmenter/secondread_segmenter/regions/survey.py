"""What to read of a slide and what to score, decided before any tile is read."""

from dataclasses import dataclass

import shapely
from shapely.geometry.base import BaseGeometry

from secondread.geometry import Frame, Window
from secondread_segmenter.regions.fields import cut
from secondread_segmenter.regions.region import Kind, Region, count_cover, lay_over, tiles_over
from secondread_segmenter.tissue.detection import SMALL_IMAGE_UM2, Cover, TissueMap


@dataclass(frozen=True)
class Survey:
    """`tissue_um2` is all the tissue asked for, and `left_out_um2` the spoilt part, by cause."""

    tiles: list[Window]
    regions: list[Region]
    tissue_um2: float
    left_out_um2: dict[str, float]


def survey_slide(tissue: TissueMap, frame: Frame, grid: list[Window]) -> Survey:
    """With nothing drawn, a small image is one region and a slide is cut into fields."""
    image = shapely.box(0, 0, frame.width_px * frame.mpp_x, frame.height_px * frame.mpp_y)
    if image.area <= SMALL_IMAGE_UM2 and tissue.cover.any():
        whole = survey_outlines(tissue, [image], "IMAGE", grid)
        return Survey(grid, whole.regions, whole.tissue_um2, whole.left_out_um2)
    usable = tissue.cover == Cover.TISSUE
    areas_um2 = count_cover(tissue.cover) * tissue.mpp**2
    fields = list(cut(usable, tissue.window, "FIELD"))
    return _survey(tiles_over(usable, tissue.mpp, grid), fields, areas_um2.tolist())


def survey_outlines(
    tissue: TissueMap, outlines_um: list[BaseGeometry], kind: Kind, grid: list[Window]
) -> Survey:
    """Given outlines are kept as they are, nested and overlapping ones too. Overlaps count once."""
    regions, asked = lay_over(tissue, outlines_um, kind)
    counts = count_cover(tissue.cover[asked])
    areas_um2 = shapely.union_all(outlines_um).area * counts / max(counts.sum(), 1)
    tiles = tiles_over(asked & (tissue.cover != Cover.GLASS), tissue.mpp, grid)
    return _survey(tiles, regions, areas_um2.tolist())


def _survey(tiles: list[Window], regions: list[Region], areas_um2: list[float]) -> Survey:
    spoilt = [kind for kind in Cover if kind > Cover.TISSUE and areas_um2[kind]]
    left_out_um2 = {kind.name.lower(): areas_um2[kind] for kind in spoilt}
    return Survey(tiles, regions, sum(areas_um2[Cover.TISSUE :]), left_out_um2)
