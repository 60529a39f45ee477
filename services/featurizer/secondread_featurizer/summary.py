"""One region's features, from the measurements of the tiles that it touches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from shapely.geometry.base import BaseGeometry

from secondread.arrays import FloatArray
from secondread.features import FEATURES
from secondread.focus import judge_focus
from secondread.geometry import Window
from secondread.measured import FOCUS_MPP, GREY_MPP, Maps, Measurements
from secondread.rasters import fill, window_at, window_over
from secondread_featurizer.cytology import describe_as_paper, describe_colour, describe_cytology
from secondread_featurizer.lumens import describe_lumens
from secondread_featurizer.membership import contains
from secondread_featurizer.neighbours import describe_neighbourhoods

LEAST_NUCLEI = 20
BLOCK_PX = 192
"""A region wider than this at `FOCUS_MPP`, about 3 mm, is described a block at a time."""

_LEAST_DARKNESS = 0.05  # Optical density. It keeps ratios finite for a false, colourless nucleus.
_CLEAR = 0.15  # Of the way from the palest places to a typical nucleus.


@dataclass(frozen=True)
class Summary:
    """`features` is empty if fewer than `LEAST_NUCLEI` of the `nuclei` are in focus.

    `read_um2` is the area that tiles covered. Of that, the stained part is sharp or blurred.
    """

    nuclei: int = 0
    read_um2: float = 0
    sharp_um2: float = 0
    blurred_um2: float = 0
    features: dict[str, float] = field(default_factory=dict)

    @property
    def out_of_focus(self) -> bool:
        """A third of what is stained is blurred, and that is more than a speck of dust."""
        return self.blurred_um2 > max(self.sharp_um2 / 2, self.read_um2 / 20)


def summarise(
    outline_um: BaseGeometry, tiles_under: Callable[[Window], Sequence[Measurements]]
) -> Summary:
    """Describe a region. `tiles_under` gives the measured tiles that touch a window.

    Nuclei belong to the region by their centroid. The features of a region of several blocks are
    the blocks' means, weighted by their nuclei, which keeps memory flat.
    """
    if outline_um.is_empty:
        return Summary()
    blocks = window_over(outline_um.bounds, FOCUS_MPP).tiles(BLOCK_PX)
    parts = [_summarise_block(outline_um, block, tiles_under(block)) for block in blocks]
    described = [part for part in parts if part.features]
    weights = np.array([part.nuclei for part in described])
    rows = np.array([[part.features[feature.name] for feature in FEATURES] for part in described])
    means = (weights / weights.sum() @ rows).tolist() if described else []
    return Summary(
        sum(part.nuclei for part in parts),
        sum(part.read_um2 for part in parts),
        sum(part.sharp_um2 for part in parts),
        sum(part.blurred_um2 for part in parts),
        {feature.name: mean for feature, mean in zip(FEATURES, means, strict=False)},
    )


def _summarise_block(
    outline_um: BaseGeometry, block: Window, tiles: Sequence[Measurements]
) -> Summary:
    maps, window = Maps.assemble(block, (tile.maps for tile in tiles)), window_at(block, GREY_MPP)
    inside = fill(outline_um, window) & (maps.grey > 0)
    if not inside.any():
        return Summary()
    focus = judge_focus(maps, inside)
    masks = inside, focus.sharp, focus.blurred
    read_um2, sharp_um2, blurred_um2 = (int(np.count_nonzero(mask)) * GREY_MPP**2 for mask in masks)

    def column(name: str) -> FloatArray:
        return np.concatenate([tile.nuclei[name] for tile in tiles])

    x_um, y_um = column("x_um"), column("y_um")
    places = (np.column_stack([y_um, x_um]) // GREY_MPP).astype(int) - [window.y_px, window.x_px]
    chosen = np.flatnonzero(((places >= 0) & (places < inside.shape)).all(axis=1))
    chosen = chosen[contains(outline_um, x_um[chosen], y_um[chosen])]
    count = len(chosen)
    chosen = chosen[~focus.blurred[*places[chosen].T]]
    if len(chosen) < LEAST_NUCLEI:
        return Summary(count, read_um2, sharp_um2, blurred_um2)

    # In an order that the tiles do not affect, so that ties between neighbours fall the same way.
    chosen = chosen[np.lexsort((x_um[chosen], y_um[chosen]))]
    nuclei = {name: column(name)[chosen].astype(np.float64) for name in tiles[0].nuclei}
    palest = np.percentile(maps.grey[inside], 99.8)
    darkness = np.maximum(nuclei["interior_od"] + np.log(palest / 255), _LEAST_DARKNESS)
    clear = maps.grey > palest * np.exp(-_CLEAR * np.median(darkness))
    features = {
        **describe_as_paper(nuclei),
        **describe_cytology(nuclei, darkness),
        **describe_neighbourhoods(nuclei, darkness),
        **describe_lumens(clear, inside, places[chosen], nuclei["area_um2"]),
        **describe_colour(nuclei),
        "sharpness": focus.sharpness,
    }
    return Summary(count, read_um2, sharp_um2, blurred_um2, features)
