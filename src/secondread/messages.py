"""Between messages and the plain types that algorithms take."""

from collections.abc import Iterable

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread.errors import Code, SecondreadError
from secondread.geometry import Frame, Window
from secondread.v1 import common_pb2, work_pb2


def to_window(tile: work_pb2.Tile) -> Window:
    return Window(tile.x_px, tile.y_px, tile.width_px, tile.height_px, tile.mpp)


def from_window(window: Window) -> work_pb2.Tile:
    return work_pb2.Tile(**vars(window))


def from_frame(frame: Frame) -> common_pb2.Frame:
    return common_pb2.Frame(**vars(frame))


def to_error(error: common_pb2.Error) -> SecondreadError:
    return SecondreadError(error.message, Code(error.code))


def from_error(error: SecondreadError) -> common_pb2.Error:
    return common_pb2.Error(code=error.code.value, message=error.message)


def outline_um(region: work_pb2.Region) -> BaseGeometry:
    return shapely.from_wkb(region.outline)


def to_shape(polygons: Iterable[common_pb2.Polygon]) -> BaseGeometry:
    """The area that a caller's polygons cover, in their own unit. Crossings are repaired."""

    def ring(message: common_pb2.Ring) -> BaseGeometry:
        if len(message.x) != len(message.y) or not np.isfinite([message.x, message.y]).all():
            raise SecondreadError("An outline needs a finite x and y for each vertex.")
        points = np.column_stack([message.x, message.y])
        shape = shapely.Polygon(points if len(points) > 2 else None)
        return shapely.make_valid(shape, method="structure", keep_collapsed=False)

    pieces = [
        ring(polygon.shell).difference(shapely.union_all([ring(hole) for hole in polygon.holes]))
        for polygon in polygons
    ]
    return shapely.union_all(pieces)


def from_shape(shape: BaseGeometry) -> list[common_pb2.Polygon]:
    """The polygons of a shape, in its own unit. Lines and points are left out."""

    def ring(edge: shapely.LinearRing) -> common_pb2.Ring:
        x, y = shapely.get_coordinates(edge)[:-1].T.tolist()
        return common_pb2.Ring(x=x, y=y)

    return [
        common_pb2.Polygon(shell=ring(part.exterior), holes=map(ring, part.interiors))
        for part in shapely.get_parts(shapely.get_parts(shape))
        if isinstance(part, shapely.Polygon) and not part.is_empty
    ]
