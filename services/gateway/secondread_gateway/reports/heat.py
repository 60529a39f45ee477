"""The heat map: its colours, a picture with a pixel for each square, and the top ranks' places."""

import io

import numpy as np
import shapely
from PIL import Image

from secondread.messages import to_shape
from secondread.v1.result_pb2 import Result
from secondread_gateway.pipeline.patch_heat import HeatMap
from secondread_gateway.reports.scenery import Box

RAMP = (
    (68, 1, 84, 0.18),
    (59, 82, 139, 0.36),
    (33, 145, 140, 0.55),
    (94, 201, 98, 0.55),
    (253, 231, 37, 0.55),
)
"""Viridis, from a score of 0 to 1, with an opacity. It gets steadily lighter, so it reads the same
without colour, and its low end is a veil that leaves the tissue to be seen."""

HEAT_FILE = "answer-heat.png"
_STEPS = 255  # A palette's last entry is for squares with no score.
_PINNED_REGIONS = 5


def draw_heat(heat: HeatMap | None) -> tuple[bytes, Box] | None:
    """A PNG and where it lies, or None if no square was scored, as by a model of whole regions."""
    if heat is None or not len(heat.scores):
        return None
    left, top = int(heat.columns.min()), int(heat.rows.min())
    width, height = int(heat.columns.max()) + 1 - left, int(heat.rows.max()) + 1 - top
    steps = np.full((height, width), _STEPS, np.uint8)
    steps[heat.rows - top, heat.columns - left] = np.round(heat.scores * (_STEPS - 1))
    along, stops = np.linspace(0, len(RAMP) - 1, _STEPS), np.multiply(RAMP, (1, 1, 1, 255))
    palette = np.column_stack([np.interp(along, range(len(RAMP)), one) for one in stops.T])
    picture, file = Image.fromarray(steps), io.BytesIO()
    picture.putpalette(palette.round().astype(np.uint8).tobytes() + bytes(4), "RGBA")
    picture.save(file, "PNG")
    return file.getvalue(), Box(*(heat.side_um * one for one in (left, top, width, height)))


def pins(result: Result, heat: HeatMap | None) -> list[tuple[float, float]]:
    """Where to number each top region, in micrometres. A lone region needs no number.

    That is its most suspicious square, or else a point well inside it.
    """
    top = result.regions[:_PINNED_REGIONS] if result.region_count > 1 else []
    mpp, points = (result.frame.mpp_x, result.frame.mpp_y), []
    for region in (region for region in top if region.rank):
        shape = shapely.transform(to_shape(region.polygons), lambda px: px * mpp)
        x, y = shapely.maximum_inscribed_circle([shape])[0].coords[0]
        if heat is not None:
            xs, ys = ((places + 0.5) * heat.side_um for places in (heat.columns, heat.rows))
            if len(inside := np.flatnonzero(shapely.contains_xy(shape, xs, ys))):
                hottest = inside[heat.scores[inside].argmax()]
                x, y = float(xs[hottest]), float(ys[hottest])
        points.append((x, y))
    return points
