"""Taking images through the workers a step at a time: tissue, nuclei, regions and textons.

A step's units are spread over every image, so one large slide and many small ones both keep all
replicas busy.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import shapely

from secondread.cover import TissueMap
from secondread.errors import SecondreadError
from secondread.messages import outline_um, to_window
from secondread.v1 import common_pb2
from secondread.v1.common_pb2 import Annotations, DrawnRegion
from secondread.v1.featurizer_pb2 import SummariseRegionsRequest
from secondread.v1.nuclei_pb2 import SegmentTilesRequest
from secondread.v1.regions_pb2 import FindRegionsRequest, SurveyRequest
from secondread.v1.texton_pb2 import EncodeRequest
from secondread.v1.work_pb2 import Region, Tile, TileTable
from secondread_gateway.pipeline.cores import find_cores
from secondread_gateway.pipeline.coverage import inside, seen_map
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Batch, Ground, Specimen, each, spread, tile_um
from secondread_gateway.reports.scenery import SHRINKS, bundle_key

WithTiles = Callable[[Run, Specimen, Sequence[Tile]], None]

_TILES_A_CALL = 4
_FEW_TILES = 32  # These go one to a call, to keep all replicas busy.
_BATCH_UM2 = 4e6
_BATCH_REGIONS = 128


def find_tissue(run: Run, specimens: Sequence[Specimen]) -> None:
    def survey(specimen: Specimen) -> None:
        request = SurveyRequest(slide=specimen.ref, cores=specimen.is_array)
        if specimen.is_array:
            find_cores(run, specimen)
            usable = [p for p in specimen.places if p.core.status == "ok" and not p.entry.control]
            if not usable:
                raise SecondreadError("Every core is missing, damaged or a control.")
            for region_id, place in enumerate(usable, 1):
                place.region_id = region_id
            drawn = [DrawnRegion(polygons=place.core.polygons) for place in usable]
            request.annotations.CopyFrom(Annotations(regions=drawn))
        elif specimen.input.HasField("annotations"):
            request.annotations.CopyFrom(specimen.input.annotations)
        specimen.survey = run.segmenter.Survey(request)
        specimen.batches = _batches(specimen.survey.regions)

    each(run, "tissue", specimens, survey)


def asked_map(run: Run, specimen: Specimen) -> TissueMap:
    return TissueMap.of_part(run.workspace.part(specimen.survey.tissue, "tissue map"))


def tile_runs(specimen: Specimen) -> list[list[Tile]]:
    """The tiles in reading order, as short runs that lie side by side."""
    size = _TILES_A_CALL if len(specimen.survey.tiles) > _FEW_TILES else 1
    runs: list[list[Tile]] = []
    follows = None
    for tile in specimen.survey.tiles:
        if (tile.x_px, tile.y_px) != follows or len(runs[-1]) == size:
            runs.append([])
        runs[-1].append(tile)
        follows = tile.x_px + tile.width_px, tile.y_px
    return runs


def find_nuclei(
    run: Run,
    specimens: Sequence[Specimen],
    segmenter: str,
    draw: bool = False,
    then: WithTiles | None = None,
) -> None:
    """Outline, measure and perhaps `draw` each run of tiles, `then` do more while it is decoded."""

    def batches(specimen: Specimen) -> list[list[Tile]]:
        specimen.nuclei, specimen.measured, specimen.unreadable = [], [], []
        specimen.sight, specimen.masses = [], []
        return tile_runs(specimen)

    def work(specimen: Specimen, tiles: Sequence[Tile]) -> list[tuple[TileTable, TileTable]]:
        request = SegmentTilesRequest(slide=specimen.ref, tiles=tiles, part=segmenter)
        if draw:
            request.pictures, request.shrinks[:] = bundle_key(run, specimen, tiles[0]), SHRINKS
        found = run.segmenter.SegmentTiles(request)
        specimen.pictured.extend(found.pictured)
        if then and any(tile.table for tile in found.tiles):
            then(run, specimen, tiles)
        return list(zip(found.tiles, found.measured, strict=True))

    for specimen, pairs in spread(run, "nuclei", specimens, batches, work):
        for nuclei, measured in pairs:
            if measured.table:
                specimen.sight.append(measured.cover)
                specimen.masses += [measured.masses] if measured.masses else []
                measured.cover = measured.masses = b""  # Later requests need not carry them.
                specimen.nuclei.append(nuclei)
                specimen.measured.append(measured)
            else:
                specimen.unreadable.append(measured)


def describe_regions(run: Run, specimens: Sequence[Specimen]) -> None:
    def find_ducts(specimen: Specimen) -> None:
        request = FindRegionsRequest(
            slide=specimen.ref, tissue=specimen.survey.tissue, tiles=specimen.nuclei
        )
        specimen.batches = _batches(run.segmenter.FindRegions(request).regions)

    def with_tiles(specimen: Specimen) -> list[tuple[Batch, list[TileTable]]]:
        tiles = specimen.measured
        tree = shapely.STRtree([tile_um(table.tile) for table in tiles])
        touched = (tree.query([outline_um(r) for r in b.regions])[1] for b in specimen.batches)
        return [
            (batch, [tiles[index] for index in np.unique(indices)])
            for batch, indices in zip(specimen.batches, touched, strict=True)
        ]

    def summarise(specimen: Specimen, unit: tuple[Batch, list[TileTable]]) -> None:
        batch, tiles = unit
        request = SummariseRegionsRequest(slide=specimen.ref, regions=batch.regions, tiles=tiles)
        response = run.featurizer.SummariseRegions(request)
        batch.tables.features, batch.states = response.table, response.regions

    each(run, "ducts", [one for one in specimens if one.survey.find_ducts], find_ducts)
    spread(run, "regions", specimens, with_tiles, summarise)
    each(run, "coverage", specimens, lambda specimen: _lay_grounds(run, specimen))


def _lay_grounds(run: Run, specimen: Specimen) -> None:
    failed = [to_window(table.tile) for table in specimen.unreadable]
    seen = seen_map(asked_map(run, specimen), map(TissueMap.decode, specimen.sight), failed)
    if not specimen.is_array:
        specimen.grounds = {0: Ground(seen.encode(), specimen.survey.tissue_um2)}
        return
    for core in specimen.regions:
        part, mask = inside(seen, outline_um(core))
        own = replace(part, cover=part.cover * mask)
        specimen.grounds[core.id] = Ground(own.encode(), core.tissue_um2 + core.artefact_um2)


def count_textons(run: Run, specimens: Sequence[Specimen], settings: EncodeRequest) -> None:
    """`settings` holds the codebook and the sample size."""

    def encode(specimen: Specimen, batch: Batch) -> None:
        request = EncodeRequest(slide=specimen.ref, regions=batch.regions)
        request.MergeFrom(settings)
        batch.tables.histograms = run.texton.Encode(request).table

    spread(run, "textons", specimens, lambda specimen: specimen.batches, encode)


def _batches(regions: Sequence[Region]) -> list[Batch]:
    """Runs of regions of a bounded area. A core is a batch of its own, since it is a bag."""
    batches: list[Batch] = []
    area_um2 = math.inf
    for region in regions:
        full = area_um2 >= _BATCH_UM2 or len(batches[-1].regions) == _BATCH_REGIONS
        if full or region.kind == common_pb2.CORE:
            batches.append(Batch([]))
            area_um2 = 0
        batches[-1].regions.append(region)
        area_um2 += region.area_um2
    return batches
