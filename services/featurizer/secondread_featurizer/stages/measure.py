"""MeasureTiles, and how a tile's measurements are stored."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from secondread import messages
from secondread.errors import Code, SecondreadError
from secondread.outlines import Nuclei
from secondread.rasters import window_at
from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1.featurizer_pb2 import MeasureTilesRequest, MeasureTilesResponse
from secondread.v1.work_pb2 import SlideRef, TileTable
from secondread_featurizer.maps import FOCUS_MPP, Maps
from secondread_featurizer.measurements import Columns, Measurements, measure_tile, needed
from secondread_featurizer.sight import map_sight

_VERSION = 10
_MAPS = "-maps"  # After a table's key, this gives the key of the tile's maps.


def measure_tiles(request: MeasureTilesRequest, workspace: Workspace) -> MeasureTilesResponse:
    """Each tile is cached on its own, and one whose pixels cannot be read fails alone."""
    response = MeasureTilesResponse()
    for tile in request.tiles:
        try:
            response.tiles.append(_measure(request.slide, tile, workspace))
        except SecondreadError as error:
            if error.code != Code.BAD_INPUT:
                raise
            response.tiles.add(tile=tile.tile, error=messages.from_error(error))
    return response


def load_measurements(tile: TileTable, workspace: Workspace, sound: bool = False) -> Measurements:
    """With `sound`, only the nuclei that are whole, and clear of ink, folds and blur."""

    def decode() -> tuple[Columns, Mapping[str, NDArray[Any]]]:
        table = workspace.table(tile.table)
        columns = {name: table[name].to_numpy() for name in table.column_names}
        return columns, workspace.part(tile.table + _MAPS, "tile map").arrays

    every, arrays = workspace.decoded(tile.table, decode)
    window = window_at(messages.to_window(tile.tile), FOCUS_MPP)
    kept = arrays["sound"] if sound else slice(None)
    columns = {name: values[kept] for name, values in every.items()}
    return Measurements(columns, Maps(window, arrays["grey"], arrays["detail"]))


def _measure(ref: SlideRef, tile: TileTable, workspace: Workspace) -> TileTable:
    key = workspace.key("measurements", _VERSION, tile.tile, tile.table, slide=ref)
    table = f"{key}-table"

    def compute() -> TileTable:
        nuclei = Nuclei.from_table(workspace.table(tile.table))
        window = window_at(messages.to_window(tile.tile), nuclei.mpp)
        with workspace.slide(ref) as slide:
            whole = slide.frame.whole(nuclei.mpp)
            around = needed(window, nuclei).clipped(whole)
            rgb, seen = slide.read_seen(around, strict=True)
        measured = measure_tile(lambda _: rgb, whole, window, nuclei)
        own = window.clipped(whole).within(around)
        sight = map_sight(rgb[own], seen[own], nuclei.mpp, measured)
        maps = Part(
            {}, {"grey": measured.maps.grey, "detail": measured.maps.detail, "sound": sight.sound}
        )
        workspace.store.put(table + _MAPS, maps.encode())
        workspace.put_table(table, pa.table(measured.nuclei))
        return TileTable(
            tile=tile.tile,
            table=table,
            nuclei=tile.nuclei,
            cover=sight.cover.encode(),
            masses=sight.masses.encode() if sight.masses.cover.any() else b"",
        )

    reply = workspace.reply(key, TileTable, compute)
    return reply if workspace.store.exists(table + _MAPS) else compute()
