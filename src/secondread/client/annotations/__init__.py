"""Regions drawn in QuPath, ImageScope, ASAP or HALO."""

from pathlib import Path

from secondread.client.annotations.drawing import Drawing
from secondread.client.annotations.geojson import read_geojson
from secondread.client.annotations.regions import to_annotations
from secondread.client.annotations.viewer_xml import read_xml
from secondread.client.files import decode_text, naming, read_bytes
from secondread.errors import SecondreadError
from secondread.limits import MAX_ANNOTATION_BYTES
from secondread.v1.common_pb2 import Annotations

__all__ = ["read_regions"]


def read_regions(path: str | Path) -> Annotations:
    """The file's regions in level-0 pixels: valid polygons, with exclusions cut out.

    The format is told from the content. A file with no region is refused, since scoring the whole
    slide in its place is not what was asked for.
    """
    with naming(path):
        remedy = "Export only the annotations, without detections."
        text = decode_text(read_bytes(Path(path), MAX_ANNOTATION_BYTES, remedy)).strip()
        drawing = Drawing()
        if text.startswith("<"):
            read_xml(text, drawing)
        elif text.startswith(("{", "[")):
            read_geojson(text, drawing)
        else:
            raise SecondreadError(
                "The file is not QuPath GeoJSON, nor XML from ImageScope, ASAP or HALO. "
                "In QuPath, use File > Export objects as GeoJSON."
            )
        return to_annotations(drawing)
