"""Taking images through the workers a step at a time: tissue, nuclei, regions, textons.

A step's units are spread over every image, so one large slide and many small ones both keep all
replicas busy. An image that fails keeps its error and is passed over from then on.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

import numpy as np
import shapely

from secondread.errors import Code, SecondreadError
from secondread.messages import outline_um, to_error
from secondread.serving.logs import as_error
from secondread.v1 import common_pb2
from secondread.v1.arrays_pb2 import Core, DearrayRequest, DrawArrayRequest
from secondread.v1.classifier_pb2 import RegionTables
from secondread.v1.common_pb2 import Annotations, DrawnRegion, MapEntry, SlideInput
from secondread.v1.featurizer_pb2 import MeasureTilesRequest, RegionState, SummariseRegionsRequest
from secondread.v1.nuclei_pb2 import SegmentTilesRequest
from secondread.v1.regions_pb2 import FindRegionsRequest, SurveyRequest, SurveyResponse
from secondread.v1.texton_pb2 import EncodeRequest
from secondread.v1.work_pb2 import Region, SlideRef, SlideRegions, Tile, TileTable
from secondread_gateway.pipeline.run import PASSING, Run

Unit = TypeVar("Unit")
Done = TypeVar("Done")

_TILES_A_CALL = 4
_BATCH_UM2 = 4e6
_BATCH_REGIONS = 128
_NOT_THE_IMAGE = (*PASSING, Code.CANCELLED, Code.NOT_FOUND)


@dataclass
class Batch:
    """Regions that are described together, with their tables' keys and a state for each."""

    regions: list[Region]
    tables: RegionTables = field(default_factory=RegionTables)
    states: Sequence[RegionState] = ()


@dataclass
class Place:
    """A core, its entry in the map, and the id of its region (0 if it is left out)."""

    core: Core
    entry: MapEntry
    region_id: int = 0

    @property
    def name(self) -> str:
        return f"block {self.core.block}, row {self.core.row}, column {self.core.column}"


@dataclass
class Specimen:
    """One image, and what is known of it so far. `nuclei` and `measured` hold the tiles read."""

    input: SlideInput
    folder: str = ""
    """What its artefacts' names start with."""
    error: SecondreadError | None = None
    places: list[Place] = field(default_factory=list)
    survey: SurveyResponse = field(default_factory=SurveyResponse)
    nuclei: list[TileTable] = field(default_factory=list)
    measured: list[TileTable] = field(default_factory=list)
    unreadable: list[TileTable] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    described_with: tuple[str, str, int] = ("", "", 0)
    """The segmenter, codebook and texton sample that its tables came from."""

    @property
    def ref(self) -> SlideRef:
        return SlideRef(sha256=self.input.sha256, mpp=self.input.mpp)

    @property
    def is_array(self) -> bool:
        return self.input.HasField("array")

    @property
    def regions(self) -> list[Region]:
        return [region for batch in self.batches for region in batch.regions]

    @property
    def sample(self) -> SlideRegions:
        return SlideRegions(slide=self.ref, regions=self.survey.regions)

    def require_whole(self) -> None:
        if self.error or self.unreadable:
            raise self.error or to_error(self.unreadable[0].error)


def guarded(specimen: Specimen, work: Callable[..., Done], *arguments: object) -> Done | None:
    """The result of `work`, or None with the specimen's error set, so that it fails alone."""
    try:
        return None if specimen.error else work(*arguments)
    except Exception as raised:
        error = as_error(raised)
        if error.code in _NOT_THE_IMAGE:
            raise
        specimen.error = specimen.error or error
        return None


def spread(
    run: Run,
    step: str,
    specimens: Sequence[Specimen],
    units: Callable[[Specimen], Sequence[Unit]],
    work: Callable[[Specimen, Unit], Done],
) -> list[tuple[Specimen, Done]]:
    """`work` on each unit of each sound specimen. Gives the results of those still sound after."""

    items = [(one, unit) for one in specimens if not one.error for unit in units(one)]
    results = run.map(step, lambda item: guarded(item[0], work, *item), items)
    pairs = zip(items, results, strict=True)
    return [(one, cast("Done", done)) for (one, _), done in pairs if not one.error]


def each(
    run: Run, step: str, specimens: Sequence[Specimen], work: Callable[[Specimen], object]
) -> None:
    spread(run, step, specimens, lambda _: [None], lambda specimen, _: work(specimen))


def find_cores(run: Run, specimen: Specimen) -> None:
    """If the numbering is in doubt, this leaves an overview to settle it by, and refuses."""
    given = specimen.input
    edited = given.annotations if given.HasField("annotations") else None
    found = run.segmenter.Dearray(
        DearrayRequest(slide=specimen.ref, array=given.array, annotations=edited)
    )
    if found.problem:
        overview = run.output(specimen.folder + "overview.png")
        run.segmenter.DrawArray(
            DrawArrayRequest(slide=specimen.ref, cores=found.cores, output=overview)
        )
        raise SecondreadError(found.problem)
    entries = {(entry.block, entry.row, entry.column): entry for entry in given.array.map.entries}
    specimen.places = [
        Place(core, entries.get((core.block, core.row, core.column), MapEntry()))
        for core in found.cores
    ]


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


def find_nuclei(run: Run, specimens: Sequence[Specimen], segmenter: str) -> None:
    """Outline and measure each batch of tiles back to back, while its pixels are still decoded."""
    total = sum(len(specimen.survey.tiles) for specimen in specimens)
    size = min(math.ceil(total / (4 * run.width)), _TILES_A_CALL) or 1

    def batches(specimen: Specimen) -> list[Sequence[Tile]]:
        specimen.nuclei, specimen.measured, specimen.unreadable = [], [], []
        tiles = specimen.survey.tiles
        return [tiles[start : start + size] for start in range(0, len(tiles), size)]

    def work(specimen: Specimen, tiles: Sequence[Tile]) -> list[tuple[TileTable, TileTable]]:
        request = SegmentTilesRequest(slide=specimen.ref, tiles=tiles, part=segmenter)
        found = run.segmenter.SegmentTiles(request).tiles
        read = [tile for tile in found if tile.table]
        asked = MeasureTilesRequest(slide=specimen.ref, tiles=read)
        measured = iter(run.featurizer.MeasureTiles(asked).tiles)
        return [(tile, next(measured) if tile.table else tile) for tile in found]

    for specimen, pairs in spread(run, "nuclei", specimens, batches, work):
        for nuclei, measured in pairs:
            if measured.table:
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


def count_textons(run: Run, specimens: Sequence[Specimen], settings: EncodeRequest) -> None:
    """`settings` holds the codebook and the sample size."""

    def encode(specimen: Specimen, batch: Batch) -> None:
        request = EncodeRequest(slide=specimen.ref, regions=batch.regions)
        request.MergeFrom(settings)
        batch.tables.histograms = run.texton.Encode(request).table

    spread(run, "textons", specimens, lambda specimen: specimen.batches, encode)


def tile_um(tile: Tile) -> shapely.Polygon:
    right, bottom = tile.x_px + tile.width_px, tile.y_px + tile.height_px
    return shapely.box(
        tile.x_px * tile.mpp, tile.y_px * tile.mpp, right * tile.mpp, bottom * tile.mpp
    )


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
