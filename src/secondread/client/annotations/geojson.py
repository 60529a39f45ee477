"""GeoJSON as QuPath writes it, from version 0.2 on."""

import json
from collections.abc import Iterator
from typing import Any

from secondread.arrays import FloatArray
from secondread.client.annotations.drawing import (
    Drawing,
    Shape,
    as_ring,
    is_exclusion_class,
    too_deep,
)
from secondread.errors import SecondreadError
from secondread.limits import MAX_NESTING

_DETECTIONS = (
    "detection",
    "cell",
    "tile",
    "PathDetectionObject",
    "PathCellObject",
    "PathTileObject",
)
_NO_AREA = {"Point": "dot", "MultiPoint": "dot", "LineString": "line", "MultiLineString": "line"}


def read_geojson(text: str, drawing: Drawing) -> None:
    """Add a FeatureCollection, a list of features, one feature or one geometry to `drawing`."""
    try:
        document = json.loads(text)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise SecondreadError(
            f"The GeoJSON is damaged or cut short ({error}). Export the regions again."
        ) from None
    ours = document.get("secondread") if isinstance(document, dict) else None
    if isinstance(ours, dict) and ours.get("marks"):
        drawing.marked_slide = str(ours.get("slide_sha256", ""))
    _add(document, drawing, depth=0)


def _add(item: Any, drawing: Drawing, depth: int) -> None:
    if depth > MAX_NESTING:
        raise too_deep()
    if isinstance(item, list):
        children = item
    elif _object(item).get("type") == "FeatureCollection":
        children = _list(item.get("features"))
    else:
        feature = item if "geometry" in item else {"geometry": item}
        properties = _object(feature.get("properties") or {})
        _add_feature(feature, properties, drawing)
        children = _list(properties.get("childObjects") or [])
    for child in children:
        _add(child, drawing, depth + 1)


def _add_feature(feature: dict[str, Any], properties: dict[str, Any], drawing: Drawing) -> None:
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    if kind in ("root", "PathRootObject"):
        return
    if kind in _DETECTIONS or "nucleusGeometry" in feature:
        drawing.left_out["detection"] += 1
    elif properties.get("isMissing") is True:
        drawing.left_out["missing core"] += 1
    elif feature["geometry"] is None:
        drawing.left_out["zero area"] += 1
    elif pieces := list(_pieces(feature["geometry"], drawing, depth=0)):
        class_name = _class_name(properties.get("classification"))
        name = properties.get("name")
        name = str(name) if isinstance(name, str | int) and name != "" else class_name
        drawing.add(Shape(name, pieces, is_exclusion_class(class_name), label=class_name))


def _class_name(classification: Any) -> str:
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    names = classification if isinstance(classification, list) else [classification]
    return ": ".join(name for name in names if isinstance(name, str))


def _pieces(geometry: Any, drawing: Drawing, depth: int) -> Iterator[list[FloatArray]]:
    if depth > MAX_NESTING:
        raise too_deep()
    kind = _object(geometry).get("type")
    if kind == "GeometryCollection":
        for part in _list(geometry.get("geometries")):
            yield from _pieces(part, drawing, depth + 1)
    elif kind in ("Polygon", "MultiPolygon"):
        coordinates = _list(geometry.get("coordinates"))
        for rings in ([coordinates] if kind == "Polygon" else coordinates) or [[]]:
            yield [as_ring(_list(ring)) for ring in _list(rings) or [[]]]
    elif isinstance(kind, str) and kind in _NO_AREA:
        drawing.left_out[_NO_AREA[kind]] += 1
    else:
        raise _not_geojson()


def _object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _not_geojson()
    return value


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise _not_geojson()
    return value


def _not_geojson() -> SecondreadError:
    return SecondreadError(
        "The file is JSON, but not GeoJSON features with their geometry. "
        "In QuPath, use File > Export objects as GeoJSON."
    )
