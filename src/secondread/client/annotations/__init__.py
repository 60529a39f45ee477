"""Regions drawn in QuPath, ImageScope, ASAP or HALO."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from secondread.client.annotations.drawing import Drawing
from secondread.client.annotations.geojson import read_geojson
from secondread.client.annotations.regions import to_annotations
from secondread.client.annotations.viewer_xml import read_xml
from secondread.client.files import decode_text, is_path, naming, read_bytes
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_ANNOTATION_BYTES
from secondread.v1.common_pb2 import Annotations

__all__ = ["RegionSource", "read_marks", "read_regions"]

RegionSource = str | Path | Mapping[str, Any]

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_SHORTEN = "Export only the annotations, without detections."


def read_regions(source: RegionSource) -> Annotations:
    """A file's regions in level-0 pixels: valid polygons, with exclusions cut out.

    The format is told from the content. A file with no region is refused, since scoring the whole
    slide in its place is not what was asked for. From Python, GeoJSON may be an object.
    """
    return read_marks(source)[0]


def read_marks(source: RegionSource) -> tuple[Annotations, str | None]:
    """The same and, if a report saved the file, the hash of the slide that it marks."""
    with naming(source if is_path(source) else "regions"):
        text, drawing = _text(source), Drawing()
        if text.startswith("<"):
            read_xml(text, drawing)
        elif text.startswith(("{", "[")):
            read_geojson(text, drawing)
        else:
            raise SecondreadError(
                "The file is not QuPath GeoJSON, nor XML from ImageScope, ASAP or HALO. "
                "In QuPath, use File > Export objects as GeoJSON."
            )
        return to_annotations(drawing), drawing.marked_slide


def _text(source: RegionSource) -> str:
    if isinstance(source, str | Path):
        content = read_bytes(Path(source), MAX_ANNOTATION_BYTES, _SHORTEN)
        packed = content.startswith((_GZIP, _ZIP))
        return decode_text(_unpacked(content) if packed else content).strip()
    try:
        return json.dumps(source, default=lambda shape: shape.__geo_interface__)
    except (AttributeError, TypeError, ValueError):
        raise SecondreadError("Give an annotation file, GeoJSON, or shapely polygons.") from None


def _unpacked(content: bytes) -> bytes:
    """QuPath exports GeoJSON in a gzip or a zip file, if asked to."""
    try:
        if content.startswith(_GZIP):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_ANNOTATION_BYTES + 1)
        else:
            archive = zipfile.ZipFile(io.BytesIO(content))
            files = [part for part in archive.infolist() if not part.is_dir()]
            files = [part for part in files if not Path(part.filename).name.startswith(".")]
            if len(files) != 1:
                raise SecondreadError(
                    f"The zip file holds {len(files)} files. Unpack it, and name the slide's own."
                )
            content = archive.open(files[0]).read(MAX_ANNOTATION_BYTES + 1)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile):
        raise SecondreadError(
            "The packed file is damaged, cut short or has a password. Export the regions again."
        ) from None
    if len(content) > MAX_ANNOTATION_BYTES:
        raise SecondreadError(
            f"The file unpacks to over the limit of {MAX_ANNOTATION_BYTES >> 20} MiB. {_SHORTEN}",
            Code.TOO_LARGE,
        )
    return content
