"""What `features`, `suggest` and `similar` write."""

import base64
import io
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf.json_format import ParseDict

from secondread import cards, qupath
from secondread.client import outputs
from secondread.client.connection import Connection
from secondread.client.destination import Destination
from secondread.client.summaries import as_csv
from secondread.files import written_whole
from secondread.messages import to_shape
from secondread.spreadsheet import write_csv
from secondread.v1.common_pb2 import DrawnRegion
from secondread.v1.jobs_pb2 import Job
from secondread.v1.models_pb2 import Model

if TYPE_CHECKING:
    from secondread.client.cohort import CohortRow

SUGGESTIONS, SIMILAR = "suggestions.csv", "similar.html"
_LONGEST_STEM = 58  # Letters of up to 4 bytes each; a name has 255 bytes at most.

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Similar training patches · secondread</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; max-width: 80rem; margin: auto;
  padding: 1rem; overflow-wrap: anywhere }
main { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr)) }
figure { margin: 0 }
img { width: 100%; display: block }
figure:first-child img { outline: 3px solid #1b1f24 }
</style>
<h1>Training patches like region {{ region.id }} of {{ slide }}</h1>
<p><strong>This page shows other patients' tissue. Do not file it with the case.</strong></p>
<p>Model {{ model }}. Each class is that of the patch's whole slide or core. Distances are in
standard deviations of the training patches.</p>
<main>
<figure><img alt="The region" src="data:image/jpeg;base64,{{ encoded(picture) }}">
<figcaption><strong>This region</strong><br>score {{ "%.2f" | format(region.score) }}</figcaption>
</figure>
{% for patch in patches %}
<figure><img alt="Patch {{ loop.index }}" src="data:image/jpeg;base64,{{ encoded(patch.jpeg) }}">
<figcaption><strong>{{ patch.label }}</strong>, distance {{ "%.2f" | format(patch.distance) }}<br>
{{ patch.slide }}, at {{ patch.x_um | round | int }}, {{ patch.y_um | round | int }} µm</figcaption>
</figure>
{% endfor %}
</main>
</html>
"""


@dataclass(frozen=True)
class SuggestedRegion:
    """`x` and `y` are level-0 pixels. `outlines` is the GeoJSON file that holds its outline."""

    rank: int
    slide: str
    patient: str
    path: Path
    region: int
    x: int
    y: int
    score: float
    why: str
    outlines: Path


@dataclass(frozen=True)
class SimilarPatch:
    """`label` is its slide's or core's class, and `image` the content hash of its image."""

    slide: str
    label: str
    distance: float
    image: str
    x_um: float
    y_um: float
    jpeg: bytes = field(repr=False)


def write_features(connection: Connection, job: Job, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        outputs.download(connection, job, "features.parquet", path)
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    def values(column: pa.Array) -> Any:
        """Through text, a 32-bit float keeps its few digits."""
        short = column.type == pa.float32()
        return (column.cast(pa.string()).cast(pa.float64()) if short else column).to_pylist()

    with tempfile.TemporaryDirectory(prefix=".secondread-", dir=path.parent) as scratch:
        fetched = outputs.download(connection, job, "features.parquet", Path(scratch, "table"))
        with fetched.open("rb") as file, pq.ParquetFile(file) as table:
            batches = (map(values, batch.columns) for batch in table.iter_batches(1024))
            rows = (row for columns in batches for row in zip(*columns, strict=True))
            with outputs.writing_to(path), written_whole(path) as written:
                text = io.TextIOWrapper(written, "utf-8", newline="")
                write_csv(text, table.schema_arrow.names, rows)
                text.detach()


def write_suggestions(
    destination: Destination,
    folder: Path,
    found: Sequence[Mapping[str, Any]],
    rows: Sequence["CohortRow"],
) -> list[SuggestedRegion]:
    """Each image's outlines name its hash, so once they have classes `--marks` takes them."""
    suggested, collections = [], dict[Path, dict[str, Any]]()
    for rank, one in enumerate(found, 1):
        row, polygons = rows[one["image"]], ParseDict(one["outline"], DrawnRegion()).polygons
        # Images in different folders may share a name, and rows never share a number.
        file = folder / f"{one['image'] + 1}-{row.path.stem[:_LONGEST_STEM]}.geojson"
        ours = {"marks": 1, "slide_sha256": row.image.input.sha256}
        empty = {"type": "FeatureCollection", "secondread": ours, "features": []}
        outline = qupath.annotation(polygons, f"suggestion {rank}", "to mark", "#0072b2")
        collections.setdefault(file, empty)["features"].append(outline)
        middle = to_shape(polygons).representative_point()
        where = row.image.input.slide_id, one["patient"], row.path, one["region"]
        pixel, score = (round(middle.x), round(middle.y)), round(one["score"], 4)
        suggested.append(SuggestedRegion(rank, *where, *pixel, score, one["why"], file))
    destination.clear()
    for file, collection in collections.items():
        destination.save(file, json.dumps(collection))
    cells = ([str(c) if isinstance(c, Path) else c for c in astuple(one)] for one in suggested)
    header = [one.name for one in fields(SuggestedRegion)]
    destination.save(folder / SUGGESTIONS, as_csv(header, list(cells)))
    return suggested


def similar_page(
    slide: str,
    region: Mapping[str, float],
    picture: bytes,
    patches: Sequence[SimilarPatch],
    model: Model,
) -> str:
    import jinja2

    page: str = jinja2.Template(_PAGE, autoescape=True).render(
        slide=slide,
        region=region,
        picture=picture,
        patches=patches,
        model=cards.name_of(model),
        encoded=lambda jpeg: base64.b64encode(jpeg).decode(),
    )
    return page
