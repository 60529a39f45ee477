"""ExportNuclei."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import shapely

from secondread import messages
from secondread.serving.workspace import Workspace
from secondread.v1.featurizer_pb2 import ExportNucleiRequest, ExportNucleiResponse
from secondread_featurizer.measurements import COLUMNS
from secondread_featurizer.membership import smallest_containing

_TILES_AT_ONCE = 32
_SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "x": pa.float64(),
        "y": pa.float64(),
        "region": pa.int64(),
        **dict.fromkeys(COLUMNS, pa.float32()),
    }
)


def export_nuclei(request: ExportNucleiRequest, workspace: Workspace) -> ExportNucleiResponse:
    """Tiles stream through, a few at a time. With no nuclei, the file has its columns alone."""
    with workspace.store.writing(request.output) as file:
        if request.csv:
            options = pyarrow.csv.WriteOptions(quoting_header="none")
            writer = pyarrow.csv.CSVWriter(file, _SCHEMA, write_options=options)
        else:
            writer = pyarrow.parquet.ParquetWriter(file, _SCHEMA, use_dictionary=["region"])
        with writer:
            for table in _tables(request, workspace):
                writer.write_table(table)
    return ExportNucleiResponse()


def _tables(request: ExportNucleiRequest, workspace: Workspace) -> Iterator[pa.Table]:
    with workspace.slide(request.slide) as slide:
        frame = slide.frame
    outlines_um = shapely.STRtree([messages.outline_um(region) for region in request.regions])
    region_ids = np.array([*(region.id for region in request.regions), 0])  # -1 gives 0.
    keys = [tile.table for tile in request.tiles if tile.nuclei]
    first = 1
    for start in range(0, len(keys), _TILES_AT_ONCE):
        tables = [workspace.table(key) for key in keys[start : start + _TILES_AT_ONCE]]
        owners = [
            smallest_containing(outlines_um, table["x_um"].to_numpy(), table["y_um"].to_numpy())
            for table in tables
        ]
        table = pa.concat_tables(tables)
        columns = {
            "id": np.arange(first, first + len(table)),
            "x": table["x_um"].to_numpy() / frame.mpp_x,
            "y": table["y_um"].to_numpy() / frame.mpp_y,
            "region": region_ids[np.concatenate(owners)],
        }
        first += len(table)
        yield pa.table(columns | {name: table[name] for name in COLUMNS}, schema=_SCHEMA)
