"""From shapes as they were drawn to valid regions, with their exclusions cut out."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread.arrays import FloatArray
from secondread.client.annotations.drawing import Drawing, Shape, over_limit
from secondread.errors import SecondreadError
from secondread.limits import MAX_ID_CHARACTERS, MAX_SELF_CROSSINGS
from secondread.v1.common_pb2 import Annotations, DrawnRegion, Polygon, Ring

_LEAST_AREA_PX = 0.5


def to_annotations(drawing: Drawing) -> Annotations:
    """Regions stay in the order drawn. Those that overlap or are nested stay separate."""
    left_out, repair = drawing.left_out.copy(), _Repair()
    regions: list[tuple[Shape, BaseGeometry]] = []
    exclusions: list[tuple[Shape, BaseGeometry]] = []
    seen: dict[bytes, DrawnRegion] = {}
    for shape in drawing.shapes:
        area = repair(shape)
        if area.area < _LEAST_AREA_PX:
            left_out["zero area"] += 1
        elif shape.excludes:
            exclusions.append((shape, area))
        else:
            regions.append((shape, area))
    annotations = Annotations(mpp=drawing.mpp)
    for (shape, _), area in zip(regions, _cut(regions, exclusions), strict=True):
        if area.area < _LEAST_AREA_PX:
            left_out["excluded"] += 1
        elif twin := seen.get(outline := area.normalize().wkb):
            left_out["duplicate"] += 1
            labels = dict.fromkeys(filter(None, [twin.label, _text(shape.label)]))
            twin.label = " / ".join(labels)[:MAX_ID_CHARACTERS]  # Two classes are not one class.
        else:
            annotations.regions.append(_message(shape, area))
            seen[outline] = annotations.regions[-1]
    if not annotations.regions:
        if exclusions:
            left_out["exclusion"] = len(exclusions)
        counts = ", ".join(f"{kind}: {count}" for kind, count in sorted(left_out.items()))
        raise SecondreadError(
            f"The file has no region with an area{f' (left out: {counts})' if counts else ''}. "
            "Draw an outline around the tissue to score, or give no regions to score all of it."
        )
    annotations.left_out.update(left_out)
    return annotations


class _Repair:
    """Makes shapes valid. All that a self-crossing outline encloses is kept, even twice over."""

    def __init__(self) -> None:
        self._crossings = 0

    def __call__(self, shape: Shape) -> BaseGeometry:
        pieces = []
        for shell, *holes in shape.pieces:
            if len(shell) >= 3:
                pieces.append(shapely.Polygon(shell, [hole for hole in holes if len(hole) >= 3]))
        area = shapely.MultiPolygon(pieces)
        if area.is_valid:
            return area
        self._count_crossings([ring for piece in shape.pieces for ring in piece])
        return shapely.make_valid(area, method="structure", keep_collapsed=False)

    def _count_crossings(self, rings: list[FloatArray]) -> None:
        """Repair costs as the number of crossings, which can be the square of the vertices."""
        ends = [np.stack([ring, np.roll(ring, -1, axis=0)], axis=1) for ring in rings]
        edges = np.asarray(shapely.linestrings(np.concatenate(ends)))
        tree = shapely.STRtree(edges)
        start = 0
        while start < len(edges):
            stop = start + min(start + 1, 256)
            first, second = tree.query(edges[start:stop], predicate="crosses")
            self._crossings += int(np.count_nonzero(first + start < second))
            if self._crossings > MAX_SELF_CROSSINGS:
                raise over_limit(
                    MAX_SELF_CROSSINGS,
                    "places where an outline crosses itself",
                    "Check that its vertices are in order.",
                )
            start = stop


def _cut(
    regions: list[tuple[Shape, BaseGeometry]], exclusions: list[tuple[Shape, BaseGeometry]]
) -> list[BaseGeometry]:
    """Each region less its exclusions. An island drawn inside another region's hole is kept."""
    areas = [area for _, area in regions]
    layers = {shape.layer for shape, _ in regions}
    tree = shapely.STRtree(areas)
    holes: list[list[BaseGeometry]] = [[] for _ in regions]
    for exclusion, hole in exclusions:
        touched = [
            index
            for index in tree.query(hole, predicate="intersects").tolist()
            if exclusion.layer not in layers or regions[index][0].layer == exclusion.layer
        ]
        inside = {*tree.query(hole, predicate="covers").tolist()}
        is_hole = bool(inside) and any(
            areas[index].intersection(hole).area > hole.area / 2 for index in {*touched} - inside
        )
        for index in touched:
            if not (is_hole and index in inside):
                holes[index].append(hole)
    return [
        area.difference(shapely.union_all(cut)) if cut else area
        for area, cut in zip(areas, holes, strict=True)
    ]


def _message(shape: Shape, area: BaseGeometry) -> DrawnRegion:
    polygons = [
        Polygon(shell=_ring(piece.exterior), holes=map(_ring, piece.interiors))
        for piece in shapely.get_parts(area)
        if isinstance(piece, shapely.Polygon) and not piece.is_empty
    ]
    return DrawnRegion(name=_text(shape.name), polygons=polygons, label=_text(shape.label))


def _text(text: str) -> str:
    """JSON can hold half a surrogate pair, which protobuf cannot."""
    return text.encode(errors="replace").decode().strip()


def _ring(ring: shapely.LinearRing) -> Ring:
    x, y = shapely.get_coordinates(ring)[:-1].T.tolist()
    return Ring(x=x, y=y)
