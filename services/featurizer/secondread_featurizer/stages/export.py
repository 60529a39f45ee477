"""ExportNuclei."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import shapely

from secondread import messages
from secondread.measured import COLUMNS
from secondread.serving.measurements import load_measurements
from secondread.serving.workspace import Workspace
from secondread.v1.featurizer_pb2 import ExportNucleiRequest, ExportNucleiResponse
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
    occupied = [tile for tile in request.tiles if tile.nuclei]
    first = 1
    for start in range(0, len(occupied), _TILES_AT_ONCE):
        some = occupied[start : start + _TILES_AT_ONCE]
        tiles = [load_measurements(tile, workspace).nuclei for tile in some]
        owners = [smallest_containing(outlines_um, tile["x_um"], tile["y_um"]) for tile in tiles]
        every = {name: np.concatenate([tile[name] for tile in tiles]) for name in tiles[0]}
        x_um, y_um = every.pop("x_um"), every.pop("y_um")
        columns = {
            "id": np.arange(first, first + len(x_um)),
            "x": x_um / frame.mpp_x,
            "y": y_um / frame.mpp_y,
            "region": region_ids[np.concatenate(owners)],
        }
        first += len(x_um)
        yield pa.table(columns | every, schema=_SCHEMA)
