"""The XML of ImageScope, of HALO (which differs from it only in its words) and of ASAP."""

import io
from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml.ElementTree import iterparse

from secondread import limits
from secondread.arrays import FloatArray
from secondread.client.annotations.drawing import (
    Drawing,
    Shape,
    as_ring,
    is_exclusion_class,
    over_limit,
    too_deep,
)
from secondread.errors import SecondreadError

_IMAGESCOPE_TYPES = {"0": "polygon", "1": "rectangle", "2": "ellipse", "3": "arrow", "4": "ruler"}
_NO_AREA = {
    "arrow": "line",
    "line": "line",
    "ruler": "ruler",
    "measurement": "ruler",
    **dict.fromkeys(("dot", "pin", "point", "pointset"), "dot"),
}
_ELLIPSE_VERTICES = 128
_SPLINE_STEPS = 8
_MAX_ELEMENTS = limits.MAX_VERTICES + 20 * limits.MAX_REGIONS


def read_xml(text: str, drawing: Drawing) -> None:
    root = _parse(text)
    if root.tag == "ASAP_Annotations":
        _read_asap(root, drawing)
    elif root.tag == "Annotations":
        _read_layers(root, drawing)
    else:
        raise SecondreadError(
            "The XML is not from ImageScope, ASAP or HALO. Export the regions from one of those, "
            "or as GeoJSON from QuPath."
        )


def _parse(text: str) -> Element:
    depth = count = 0
    element: Element
    try:
        for event, element in iterparse(io.StringIO(text), events=("start", "end")):
            depth += 1 if event == "start" else -1
            count += event == "start"
            element.tag = element.tag.rpartition("}")[2]
            if depth > limits.MAX_NESTING:
                raise too_deep()
            if count > _MAX_ELEMENTS:
                raise over_limit(limits.MAX_VERTICES, "vertices", "Simplify the outlines.")
    except (ParseError, ValueError) as error:
        cause = error if isinstance(error, ParseError) else "it declares entities"
        raise SecondreadError(
            f"The XML is damaged or cut short ({cause}). Export the regions again."
        ) from None
    return element


def _read_layers(root: Element, drawing: Drawing) -> None:
    mpp = _number(root.get("MicronsPerPixel"))
    drawing.mpp = mpp if limits.MIN_MPP <= mpp <= limits.MAX_MPP else 0.0
    for number, layer in enumerate(root.iter("Annotation")):
        layer_name = layer.get("Name", "")
        for region in layer.iter("Region"):
            kind = region.get("Type", "0").strip().lower()
            kind = _IMAGESCOPE_TYPES.get(kind, "dot" if kind.isdigit() else kind)
            if kind in _NO_AREA:
                drawing.left_out[_NO_AREA[kind]] += 1
                continue
            ring = _outline(kind, _ring(e for e in region.iter() if e.tag in ("Vertex", "V")))
            negative = region.get("NegativeROA", "").strip().lower() in ("1", "true")
            excludes = negative or is_exclusion_class(layer_name)
            name = region.get("Text") or layer_name
            drawing.add(Shape(name, [[ring]], excludes, number, layer_name))


def _read_asap(root: Element, drawing: Drawing) -> None:
    parents = {group.get("Name", ""): group.get("PartOfGroup", "") for group in root.iter("Group")}
    for annotation in root.iter("Annotation"):
        kind = annotation.get("Type", "polygon").strip().lower()
        if kind in _NO_AREA:
            drawing.left_out[_NO_AREA[kind]] += 1
            continue
        vertices = sorted(annotation.iter("Coordinate"), key=lambda e: _number(e.get("Order", "0")))
        groups = _lineage(annotation.get("PartOfGroup", ""), parents)
        pieces, excludes = [[_outline(kind, _ring(vertices))]], any(map(is_exclusion_class, groups))
        drawing.add(Shape(annotation.get("Name", ""), pieces, excludes, label="".join(groups[:1])))


def _lineage(group: str, parents: Mapping[str, str]) -> list[str]:
    """An ASAP group, and those that it is part of, innermost first."""
    groups: list[str] = []
    while group not in ("", "None", *groups):
        if len(groups) == limits.MAX_NESTING:
            raise too_deep()
        groups.append(group)
        group = parents.get(group, "")
    return groups


def _number(text: str | None) -> float:
    """NaN if it is none. Both viewers write a decimal comma where Windows is set to one."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return np.nan


def _ring(vertices: Iterable[Element]) -> FloatArray:
    return as_ring([(_number(vertex.get("X")), _number(vertex.get("Y"))) for vertex in vertices])


def _outline(kind: str, points: FloatArray) -> FloatArray:
    """Ellipses are stored as their bounding box, and some rectangles as two opposite corners."""
    if len(points) < 2:
        return points
    (left, top), (right, bottom) = low, high = points.min(axis=0), points.max(axis=0)
    if kind == "rectangle" and len(points) == 2:
        return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    if kind == "ellipse" and len(points) <= 5:
        turn = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
        circle = np.column_stack([np.cos(turn), np.sin(turn)])
        return np.asarray((low + high + (high - low) * circle) / 2)
    return _catmull_rom(points) if kind == "spline" and len(points) > 2 else points


def _catmull_rom(points: FloatArray) -> FloatArray:
    """The smooth closed curve through an ASAP spline's control points."""
    powers = np.vander(np.arange(_SPLINE_STEPS) / _SPLINE_STEPS, 4)
    basis = np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2
    neighbours = np.stack([np.roll(points, shift, axis=0) for shift in (1, 0, -1, -2)], axis=1)
    return np.asarray(powers @ basis @ neighbours).reshape(-1, 2)
