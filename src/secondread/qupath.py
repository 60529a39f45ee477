"""Annotations as QuPath 0.4 and later read them from GeoJSON, in level-0 pixels."""

from collections.abc import Iterable, Mapping

from secondread.v1.common_pb2 import Polygon, Ring

CORE_COLOURS = {
    "ok": "#009e73",
    "missing": "#999999",
    "too_little_tissue": "#e69f00",
    "fold": "#d55e00",
    "blur": "#0072b2",
    "displaced": "#cc79a7",
    "unmapped": "#000000",
}
"""By a core's status. From Okabe and Ito's palette, which colour-blind readers can tell apart."""


def annotation(
    polygons: Iterable[Polygon],
    name: str,
    class_name: str,
    colour: str,
    measurements: Mapping[str, float] | None = None,
) -> dict[str, object]:
    """One GeoJSON feature. QuPath cannot read a class that has no `colour`, which is "#rrggbb"."""
    rings = [[_closed(ring) for ring in (one.shell, *one.holes)] for one in polygons]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings[0]}
        if len(rings) == 1
        else {"type": "MultiPolygon", "coordinates": rings},
        "properties": {
            "objectType": "annotation",
            "name": name,
            "classification": {"name": class_name, "color": list(bytes.fromhex(colour[1:]))},
            **({"measurements": measurements} if measurements else {}),
        },
    }


def _closed(ring: Ring) -> list[tuple[float, float]]:
    points = list(zip(ring.x, ring.y, strict=True))
    return points + points[:1]
