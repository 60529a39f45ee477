"""A slide's result.json and regions.csv."""

import json
import math
from collections.abc import Iterator

import numpy as np
import shapely
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from secondread.arrays import FloatArray
from secondread.features import FEATURES
from secondread.messages import outline_um
from secondread.spreadsheet import write_csv
from secondread.v1.common_pb2 import RegionKind
from secondread.v1.result_pb2 import ReasonCode, Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen


def region_features(run: Run, specimen: Specimen) -> dict[int, FloatArray]:
    """Each region's values of `FEATURES`, by its id."""
    found: dict[int, FloatArray] = {}
    for batch in specimen.batches:
        table = run.workspace.table(batch.tables.features)
        rows = np.column_stack([table[feature.name].to_numpy() for feature in FEATURES])
        found.update(zip((region.id for region in batch.regions), rows, strict=True))
    return found


def write_result_json(run: Run, specimen: Specimen, result: Result) -> None:
    """The regions are written one at a time and one to a line: a slide has many thousands."""
    head = Result(**{f.name: value for f, value in result.ListFields() if f.name != "regions"})
    fields = _plain(head)
    del fields["regions"]
    with run.writing_text(specimen.folder + "result.json") as file:
        file.write(json.dumps(fields, indent=1, ensure_ascii=False).removesuffix("\n}"))
        file.write(',\n "regions": [')
        for index, region in enumerate(result.regions):
            file.write(f"{',' * bool(index)}\n  {json.dumps(_plain(region), ensure_ascii=False)}")
        file.write("\n ]\n}\n")


def write_regions_csv(
    run: Run, specimen: Specimen, result: Result, features: dict[int, FloatArray]
) -> None:
    frame, outlines = result.frame, {region.id: region for region in specimen.regions}

    def rows() -> Iterator[list[str | float | None]]:
        for region in result.regions:
            centre = shapely.centroid(outline_um(outlines[region.id]))
            yield [
                region.id,
                region.name,
                RegionKind.Name(region.kind).lower(),
                region.rank or None,
                round(region.score, 6) if region.rank else None,
                ReasonCode.Name(region.unscored) if region.unscored else "",
                round(centre.x / frame.mpp_x, 1),
                round(centre.y / frame.mpp_y, 1),
                round(region.area_um2, 1),
                region.nuclei,
                *(None if math.isnan(v) else float(f"{v:.6g}") for v in features[region.id]),
            ]

    header = ["id", "name", "kind", "rank", "score", "unscored", "x", "y", "area_um2", "nuclei"]
    with run.writing_text(specimen.folder + "regions.csv") as file:
        write_csv(file, header + [feature.name for feature in FEATURES], rows())


def write_squares_csv(run: Run, specimen: Specimen, result: Result) -> None:
    """The heat map: each scored square's top left corner and size, in level-0 pixels."""
    if not (heat := specimen.heat):
        return
    width, height = heat.side_um / result.frame.mpp_x, heat.side_um / result.frame.mpp_y
    columns = heat.columns, heat.rows, heat.tissue, heat.scores, heat.labels
    rows = (
        [
            *(round(px, 1) for px in (column * width, row * height, width, height)),
            *(round(tissue, 2), round(score, 4), result.classes[label]),
        ]
        for column, row, tissue, score, label in zip(*(c.tolist() for c in columns), strict=True)
    )
    with run.writing_text(specimen.folder + "squares.csv") as file:
        write_csv(file, ["x", "y", "width", "height", "tissue", "score", "label"], rows)


def _plain(message: Message) -> dict[str, object]:
    fields = MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    order = message.DESCRIPTOR.fields_by_name
    return {
        name: dict(sorted(value.items())) if name in ("probabilities", "class_area_um2") else value
        for name, value in sorted(fields.items(), key=lambda item: order[item[0]].number)
    }
