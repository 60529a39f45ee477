"""The pictures of a slide that a report has, and where each of them lies, in micrometres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from secondread.v1.common_pb2 import Frame, Polygon
from secondread.v1.pictures_pb2 import DrawOverviewRequest, DrawTilesRequest
from secondread.v1.work_pb2 import Tile, TileTable
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen

FOLDER = "report/"
"""Beside report.html, for all that it needs."""

SHRINKS = (4, 1)
_STILL_PX = 500


class Box(NamedTuple):
    x_um: float
    y_um: float
    width_um: float
    height_um: float

    @classmethod
    def of_tile(cls, tile: Tile) -> "Box":
        return cls(*(tile.mpp * px for px in (tile.x_px, tile.y_px, tile.width_px, tile.height_px)))

    @classmethod
    def of_pixels(cls, frame: Frame, x: float, y: float, width: float, height: float) -> "Box":
        return cls(x * frame.mpp_x, y * frame.mpp_y, width * frame.mpp_x, height * frame.mpp_y)

    def square(self, least_um: float) -> "Box":
        """A square around it, with a margin."""
        x, y, width, height = self
        side = max(1.1 * width, 1.1 * height, least_um)
        return Box(x + (width - side) / 2, y + (height - side) / 2, side, side)

    def meets(self, other: "Box") -> bool:
        across = -other.width_um < other.x_um - self.x_um < self.width_um
        return across and -other.height_um < other.y_um - self.y_um < self.height_um


@dataclass(frozen=True)
class Scenery:
    """An overview of everything, and closer pictures of the `tiles` that were analysed."""

    overview: Tile
    tiles: Sequence[Tile]

    @property
    def pitch_px(self) -> int:
        """The side of a grid that the tiles lie on. Those at the slide's far edges are smaller."""
        side = max((px for tile in self.tiles for px in (tile.width_px, tile.height_px)), default=1)
        corners = math.gcd(*(px for tile in self.tiles for px in (tile.x_px, tile.y_px)))
        return corners if corners % side else side

    def still(self, view: Box) -> list[tuple[str, Box]]:
        """The fewest files that show `view` sharply on paper, the lowest layer first."""
        layers = [("overview.jpg", Box.of_tile(self.overview))]
        mpp = max(view.width_um, view.height_um) / _STILL_PX
        if mpp >= self.overview.mpp:
            return layers
        for tile in self.tiles:
            if view.meets(box := Box.of_tile(tile)):
                shrink = next((one for one in SHRINKS if one * tile.mpp <= 1.5 * mpp), 1)
                layers.append((f"{tile.x_px}-{tile.y_px}-{shrink}.jpg", box))
        return layers


def bundle_key(run: Run, specimen: Specimen, first: Tile) -> str:
    """Where the close pictures of a batch of tiles go."""
    return run.output(f"{specimen.folder}{FOLDER}{first.x_px}-{first.y_px}.bundle.zip")


def draw_tiles(run: Run, specimen: Specimen, tiles: Sequence[TileTable]) -> None:
    """The close pictures of one batch of tiles, with their nuclei."""
    output = bundle_key(run, specimen, tiles[0].tile)
    request = DrawTilesRequest(slide=specimen.ref, tiles=tiles, shrinks=SHRINKS, output=output)
    specimen.pictured.extend(run.segmenter.DrawTiles(request).tiles)


def draw_scenery(run: Run, specimen: Specimen) -> Scenery:
    """The overview, once the tiles have been drawn."""
    output = run.output(f"{specimen.folder}{FOLDER}overview.jpg")
    drawn = run.segmenter.DrawOverview(DrawOverviewRequest(slide=specimen.ref, output=output))
    tiles = sorted(specimen.pictured, key=lambda tile: (tile.y_px, tile.x_px))
    return Scenery(drawn.window, tiles)


def outline(polygons: Sequence[Polygon], frame: Frame) -> tuple[str, Box]:
    """Polygons as an SVG path, to the nearest micrometre, and the box around them."""
    path, xs, ys = [], [], []
    for ring in (ring for one in polygons for ring in (one.shell, *one.holes)):
        x, y = [round(x * frame.mpp_x) for x in ring.x], [round(y * frame.mpp_y) for y in ring.y]
        steps = (f"{c - a} {d - b}" for (a, b), (c, d) in pairwise(zip(x, y, strict=True)))
        path.append(f"M{x[0]} {y[0]}l{' '.join(steps)}z")
        xs += x
        ys += y
    left, top = min(xs, default=0), min(ys, default=0)
    return "".join(path), Box(left, top, max(xs, default=0) - left, max(ys, default=0) - top)
