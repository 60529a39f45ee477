"""FitSegmenter and SegmentTiles."""

import numpy as np
import pyarrow as pa

from secondread import messages
from secondread.arrays import ByteArray
from secondread.errors import Code, SecondreadError
from secondread.geometry import Window
from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1 import nuclei_pb2, work_pb2
from secondread_segmenter.nuclei import segmenters
from secondread_segmenter.nuclei.sampling import sample_region
from secondread_segmenter.nuclei.tiles import MPP, tile_nuclei

_VERSION = 1
_MAX_SAMPLED_REGIONS = 400


def fit_segmenter(
    request: nuclei_pb2.FitSegmenterRequest, workspace: Workspace
) -> nuclei_pb2.FitSegmenterResponse:
    name = request.name or segmenters.DEFAULT
    fitted = segmenters.fit(name, lambda: _training_pixels(request, workspace), request.seed)
    return nuclei_pb2.FitSegmenterResponse(part=workspace.put_part(Part(*fitted)), name=name)


def segment_tiles(
    request: nuclei_pb2.SegmentTilesRequest, workspace: Workspace
) -> nuclei_pb2.SegmentTilesResponse:
    part = workspace.part(request.part)
    segmenter = segmenters.restore(part.settings, part.arrays)
    with workspace.slide(request.slide) as slide:
        frame = slide.frame

        def segment(tile: work_pb2.Tile) -> work_pb2.TileTable:
            window = _on_slide(tile, frame.whole(MPP))
            key = workspace.key("nuclei", _VERSION, request.part, tile, slide=request.slide)

            def compute() -> work_pb2.TileTable:
                nuclei = tile_nuclei(slide.read, frame, window, segmenter)
                table = workspace.put_table(f"{key}.parquet", nuclei.to_table())
                return work_pb2.TileTable(tile=tile, table=table, nuclei=len(nuclei))

            try:
                return workspace.reply(key, work_pb2.TileTable, compute)
            except SecondreadError as error:
                if error.code != Code.BAD_INPUT:
                    raise
                return work_pb2.TileTable(tile=tile, error=messages.from_error(error))

        return nuclei_pb2.SegmentTilesResponse(tiles=[segment(tile) for tile in request.tiles])


def _on_slide(tile: work_pb2.Tile, whole: Window) -> Window:
    window = messages.to_window(tile)
    inside = window.clipped(whole)
    if window.mpp != MPP or not inside.width_px * inside.height_px:
        raise SecondreadError(f"A tile must lie on the slide, at {MPP} µm per pixel.")
    return window


def _training_pixels(request: nuclei_pb2.FitSegmenterRequest, workspace: Workspace) -> ByteArray:
    """(n, 3): pixels of every readable region, or of 400 chosen at random if there are more."""
    regions = [(sample.slide, region) for sample in request.samples for region in sample.regions]
    chosen = np.random.default_rng(request.seed).permutation(len(regions))[:_MAX_SAMPLED_REGIONS]
    pixels = [np.empty((0, 3), np.uint8)]
    for index in sorted(chosen):
        ref, region = regions[index]
        try:
            pixels.append(_region_pixels(ref, region, request.seed, workspace))
        except SecondreadError as error:
            if error.code != Code.BAD_INPUT:  # SegmentTiles reports what cannot be read.
                raise
    return np.concatenate(pixels)


def _region_pixels(
    ref: work_pb2.SlideRef, region: work_pb2.Region, seed: int, workspace: Workspace
) -> ByteArray:
    """Kept in the store, because every fold of an evaluation asks for most of them again."""
    key = workspace.key("colours", _VERSION, region.outline, seed, slide=ref)
    if not workspace.store.exists(key):
        with workspace.slide(ref) as slide:
            pixels = sample_region(slide.read, messages.outline_um(region), seed)
        workspace.put_table(key, pa.table(list(pixels.T), names=["red", "green", "blue"]))
    return np.column_stack([column.to_numpy() for column in workspace.table(key).columns])
