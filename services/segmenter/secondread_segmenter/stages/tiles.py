"""SegmentTiles: all that needs a tile's pixels at full detail, so that they are read once."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from secondread import archives, messages
from secondread.arrays import ByteArray
from secondread.errors import Code, SecondreadError
from secondread.geometry import Window
from secondread.outlines import Nuclei
from secondread.serving.measurements import put_measurements
from secondread.serving.workspace import Workspace
from secondread.slides import Slide
from secondread.slides.seen import Reading
from secondread.v1.nuclei_pb2 import SegmentTilesRequest, SegmentTilesResponse
from secondread.v1.work_pb2 import Tile, TileTable
from secondread_segmenter.measuring.measurements import measure_tile, needed
from secondread_segmenter.measuring.sight import map_sight
from secondread_segmenter.nuclei import segmenters
from secondread_segmenter.nuclei.tiles import MPP, tile_nuclei
from secondread_segmenter.pictures import views

_VERSION = 1
_MARGIN_PX = 64  # What outlining and measuring read around a tile, with the default segmenter.


def segment_tiles(request: SegmentTilesRequest, workspace: Workspace) -> SegmentTilesResponse:
    """Each tile is cached on its own, and one whose pixels cannot be read fails alone."""
    part = workspace.part(request.part)
    segmenter = segmenters.restore(part.settings, part.arrays)
    response, files = SegmentTilesResponse(), dict[str, bytes]()
    with workspace.slide(request.slide) as slide:
        for tile in request.tiles:
            work = _TileWork(slide, tile, workspace)
            key = workspace.key("tiles", _VERSION, request.part, tile, slide=request.slide)
            try:
                compute = partial(work.compute, segmenter, key)
                found = workspace.reply(key, SegmentTilesResponse, compute)
            except SecondreadError as error:
                if error.code != Code.BAD_INPUT:
                    raise
                failed = [TileTable(tile=tile, error=messages.from_error(error))]
                response.MergeFrom(SegmentTilesResponse(tiles=failed, measured=failed))
                continue
            response.MergeFrom(found)
            if request.pictures and (drawn := work.draw(found.tiles[0].table, request.shrinks)):
                files |= drawn
                response.pictured.append(tile)
    if files:
        workspace.store.put(request.pictures, archives.pack(files))
    return response


class _TileWork:
    """One tile, whose pixels are read when first needed."""

    def __init__(self, slide: Slide, tile: Tile, workspace: Workspace) -> None:
        self._slide, self._tile, self._workspace = slide, tile, workspace
        self._window, self._whole = messages.to_window(tile), slide.frame.whole(MPP)
        inside = self._window.clipped(self._whole)
        if tile.mpp != MPP or not inside.width_px * inside.height_px:
            raise SecondreadError(f"A tile must lie on the slide, at {MPP} µm per pixel.")
        self._held_window = self._window.padded(_MARGIN_PX).clipped(self._whole)
        self._held: Reading | None = None
        self._nuclei: Nuclei | None = None

    def compute(self, segmenter: segmenters.Segmenter, key: str) -> SegmentTilesResponse:
        window, whole, workspace = self._window, self._whole, self._workspace
        nuclei = self._nuclei = tile_nuclei(self._read, self._slide.frame, window, segmenter)
        around = needed(window, nuclei).clipped(whole)
        rgb, seen = self._read_seen(around)
        measured = measure_tile(lambda _: rgb, whole, window, nuclei)
        own = window.clipped(whole).within(around)
        sight = map_sight(rgb[own], seen[own], MPP, measured)
        response, rows = SegmentTilesResponse(), len(nuclei)
        table = workspace.put_table(f"{key}-nuclei", nuclei.to_table())
        response.tiles.add(tile=self._tile, table=table, nuclei=rows)
        response.measured.add(
            tile=self._tile,
            table=put_measurements(f"{key}-measured", measured, sight.sound, workspace),
            nuclei=rows,
            cover=sight.cover.encode(),
            masses=sight.masses.encode() if sight.masses.cover.any() else b"",
        )
        return response

    def draw(self, table: str, shrinks: Iterable[int]) -> dict[str, bytes]:
        """Nothing, if a cached tile's pixels can no longer be read."""
        if (rgb := views.read_if_sound(self._read, self._window)) is None:
            return {}
        nuclei = self._nuclei or Nuclei.from_table(self._workspace.table(table))
        return views.tile_files(np.ascontiguousarray(rgb), nuclei, self._window, shrinks)

    def _read_seen(self, window: Window) -> Reading:
        if window.clipped(self._held_window) != window:
            return self._slide.read_seen(window, strict=True)
        self._held = self._held or self._slide.read_seen(self._held_window, strict=True)
        part = window.within(self._held_window)
        return Reading(self._held.pixels[part], self._held.seen[part])

    def _read(self, window: Window) -> ByteArray:
        return self._read_seen(window).pixels
