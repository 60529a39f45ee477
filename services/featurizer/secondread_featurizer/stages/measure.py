"""MeasureTiles, and how a tile's measurements are stored."""

import pyarrow as pa

from secondread import messages
from secondread.errors import Code, SecondreadError
from secondread.outlines import Nuclei
from secondread.rasters import window_at
from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1.featurizer_pb2 import MeasureTilesRequest, MeasureTilesResponse
from secondread.v1.work_pb2 import SlideRef, TileTable
from secondread_featurizer.maps import FOCUS_MPP, Maps
from secondread_featurizer.measurements import Measurements, measure_tile

_VERSION = 1
_MAPS = "-maps"  # After a table's key, this gives the key of the tile's maps.


def measure_tiles(request: MeasureTilesRequest, workspace: Workspace) -> MeasureTilesResponse:
    """Each tile is cached on its own, and one whose pixels cannot be read fails alone."""
    response = MeasureTilesResponse()
    for tile in request.tiles:
        measured = response.tiles.add(tile=tile.tile)
        try:
            measured.table = _measure(request.slide, tile, workspace)
            measured.nuclei = tile.nuclei
        except SecondreadError as error:
            if error.code != Code.BAD_INPUT:
                raise
            measured.error.CopyFrom(messages.from_error(error))
    return response


def load_measurements(tile: TileTable, workspace: Workspace) -> Measurements:
    table = workspace.table(tile.table)
    arrays = workspace.part(tile.table + _MAPS, "tile map").arrays
    window = window_at(messages.to_window(tile.tile), FOCUS_MPP)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    return Measurements(columns, Maps(window, arrays["grey"], arrays["detail"]))


def _measure(ref: SlideRef, tile: TileTable, workspace: Workspace) -> str:
    key = workspace.key("measurements", _VERSION, tile.tile, tile.table, slide=ref)
    if workspace.store.exists(key) and workspace.store.exists(key + _MAPS):
        return key
    nuclei = Nuclei.from_table(workspace.table(tile.table))
    with workspace.slide(ref) as slide:
        window = window_at(messages.to_window(tile.tile), nuclei.mpp)
        measured = measure_tile(slide.read, slide.frame.whole(nuclei.mpp), window, nuclei)
    maps = Part({}, {"grey": measured.maps.grey, "detail": measured.maps.detail})
    workspace.store.put(key + _MAPS, maps.encode())
    return workspace.put_table(key, pa.table(measured.nuclei))
