"""Find, number and draw the cores of a tissue array."""

import io
import re
from typing import TYPE_CHECKING

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread import limits
from secondread.arrays import ByteArray
from secondread.errors import SecondreadError
from secondread.messages import from_shape, to_shape
from secondread.serving.workspace import Workspace
from secondread.v1 import arrays_pb2, common_pb2
from secondread_segmenter.cores.artefacts import Status
from secondread_segmenter.cores.matching import CORNERS, Place
from secondread_segmenter.cores.numbering import Core, number_cores
from secondread_segmenter.cores.picture import draw_cores

if TYPE_CHECKING:
    from secondread.slides import Slide

_VERSION = 2
_OVERVIEW_PX = 3072
_OUTLINE_MARGIN = 1.08
_ORIGINS = dict(enumerate((None, *CORNERS)))


def dearray(request: arrays_pb2.DearrayRequest, workspace: Workspace) -> arrays_pb2.DearrayResponse:
    places = _places(request.array.map)
    if request.array.origin not in _ORIGINS:
        raise SecondreadError(f"--origin is one of {', '.join(CORNERS)}.")
    origin, transpose = _ORIGINS[request.array.origin], request.array.transpose

    def compute() -> arrays_pb2.DearrayResponse:
        with workspace.slide(request.slide) as slide:
            rgb, step = _overview(slide)
            bounds = shapely.box(0, 0, slide.width_px, slide.height_px)
        shapes, drawn = [], None
        if request.HasField("annotations"):
            shapes = _drawn_cores(request.annotations, bounds)
            circles = [(*s.centroid.coords[0], np.sqrt(s.area / np.pi)) for s in shapes]
            drawn = np.array(circles).reshape(-1, 3) / step
        numbering = number_cores(rgb, places, origin, transpose, drawn)
        cores = [
            arrays_pb2.Core(
                block=core.block,
                row=core.row,
                column=core.column,
                x=core.x_px * step,
                y=core.y_px * step,
                radius=core.radius_px * step,
                status=core.status.value,
                polygons=[] if core.status == Status.MISSING else from_shape(outline),
            )
            for core, outline in zip(
                numbering.cores, _outlines(numbering.cores, shapes, step, bounds), strict=True
            )
        ]
        return arrays_pb2.DearrayResponse(cores=cores, problem=numbering.problem)

    # The map's places decide the result, but its patients stay out of the key.
    inputs = repr(places), repr(origin), transpose, request.HasField("annotations")
    key = workspace.key("dearray", _VERSION, *inputs, request.annotations, slide=request.slide)
    return workspace.reply(key, arrays_pb2.DearrayResponse, compute)


def draw_array(
    request: arrays_pb2.DrawArrayRequest, workspace: Workspace
) -> arrays_pb2.DrawArrayResponse:
    if not request.cores or len(request.colours) not in (0, len(request.cores)):
        raise SecondreadError("Give the cores to draw, and either no colours or one for each.")
    if not all(re.fullmatch("#[0-9a-fA-F]{6}", c) for c in (*request.colours, *request.legend)):
        raise SecondreadError("Write each colour as #rrggbb.")
    with workspace.slide(request.slide) as slide:
        rgb, step = _overview(slide)
    cores = [
        Core(c.block, c.row, c.column, c.x / step, c.y / step, c.radius / step, Status(c.status))
        for c in request.cores
    ]
    legend = dict(sorted(request.legend.items(), key=lambda item: item[1]))
    png = io.BytesIO()
    draw_cores(rgb, cores, list(request.colours), legend).save(png, "PNG", compress_level=2)
    workspace.store.put(request.output, png.getvalue())
    return arrays_pb2.DrawArrayResponse()


def _overview(slide: "Slide") -> tuple[ByteArray, float]:
    """The overview, and the level-0 pixels that one of its pixels spans."""
    rgb = slide.overview(_OVERVIEW_PX, strict=True)
    return rgb, max(slide.width_px, slide.height_px) / max(rgb.shape[:2])


def _places(array_map: common_pb2.ArrayMap) -> list[Place]:
    places = sorted((entry.block, entry.row, entry.column) for entry in array_map.entries)
    for (block, row, column), before in zip(places, [None, *places], strict=False):
        where = f"block {block}, row {row}, column {column}"
        if min(block, row, column) < 1 or max(row, column) > limits.MAX_ARRAY_SIDE:
            raise SecondreadError(
                f"The map has {where}. Count each from 1, and to {limits.MAX_ARRAY_SIDE} at most."
            )
        if (block, row, column) == before:
            raise SecondreadError(f"The map lists {where} twice. Keep one entry.")
    return places


def _drawn_cores(annotations: common_pb2.Annotations, bounds: BaseGeometry) -> list[BaseGeometry]:
    shapes = [to_shape(region.polygons) for region in annotations.regions]
    for number, shape in enumerate(shapes, start=1):
        if not 0 < shape.area < bounds.area or not bounds.contains(shape.centroid):
            raise SecondreadError(
                f"Region {number} is empty or lies outside the slide. "
                "Check that these cores were drawn on this slide."
            )
    return shapes


def _outlines(
    cores: list[Core], drawn: list[BaseGeometry], step: float, bounds: BaseGeometry
) -> list[BaseGeometry]:
    """What to score: the drawn shape, or a circle that stops halfway to any neighbour's tissue."""
    centres = np.array([complex(core.x_px, core.y_px) for core in cores]) * step
    radii = np.array([core.radius_px * (core.status != Status.MISSING) for core in cores]) * step
    outlines = []
    for core, centre, radius in zip(cores, centres, radii, strict=True):
        if core.drawn is not None:
            outlines.append(drawn[core.drawn].intersection(bounds))
            continue
        middle = shapely.Point(centre.real, centre.imag)
        outline: BaseGeometry = middle.buffer(_OUTLINE_MARGIN * radius, 12)
        apart = np.abs(centres - centre)
        near = (apart > 0) & (radii > 0) & (apart < _OUTLINE_MARGIN * (radii + radius))
        for other, other_radius in zip(centres[near], radii[near], strict=True):
            offset = other - centre
            corners = radius / (radius + other_radius) + np.array([-3j, 3j, 3 + 3j, 3 - 3j])
            theirs = centre + offset * corners
            outline = outline.difference(
                shapely.Polygon(np.column_stack([theirs.real, theirs.imag]))
            )
        outlines.append(outline.intersection(bounds))
    return outlines
