"""An image on its way through a job. One that fails keeps its error, and is passed over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

import shapely

from secondread.errors import Code, SecondreadError
from secondread.messages import to_error
from secondread.serving.logs import as_error
from secondread.v1.arrays_pb2 import Core
from secondread.v1.classifier_pb2 import RegionTables, SquareTables
from secondread.v1.common_pb2 import MapEntry, SlideInput
from secondread.v1.featurizer_pb2 import RegionState
from secondread.v1.regions_pb2 import SurveyResponse
from secondread.v1.work_pb2 import Region, SlideRef, SlideRegions, Tile, TileTable
from secondread_gateway.pipeline.patch_grid import Grid
from secondread_gateway.pipeline.patch_heat import HeatMap
from secondread_gateway.pipeline.run import PASSING, Run

Unit = TypeVar("Unit")
Done = TypeVar("Done")

_NOT_THE_IMAGE = (*PASSING, Code.CANCELLED, Code.NOT_FOUND)


@dataclass
class Batch:
    """Regions that are described together, with their tables' keys and a state for each."""

    regions: list[Region]
    tables: RegionTables = field(default_factory=RegionTables)
    states: Sequence[RegionState] = ()


@dataclass
class Ground:
    """The tissue of one image or core. `seen` is an encoded `TissueMap` of what was seen of it."""

    seen: bytes
    tissue_um2: float
    grid: Grid | None = None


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
    sight: list[bytes] = field(default_factory=list)
    """An encoded `TissueMap` for each tile that was read."""
    masses: list[bytes] = field(default_factory=list)
    """The same, for each tile where a solid mass of cells shows in unread tissue."""
    grounds: dict[int, Ground] = field(default_factory=dict)
    """By the id of each core's region, or else one, at 0."""
    squares: dict[tuple[int, int], SquareTables] | None = None
    """Under a patch model: each batch, by the corner of its first tile."""
    heat: HeatMap | None = None
    """Under a patch model, once it has a result with any score."""
    pictured: list[Tile] = field(default_factory=list)
    """The tiles that its report has pictures of, in any order."""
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


def tile_um(tile: Tile) -> shapely.Polygon:
    right, bottom = tile.x_px + tile.width_px, tile.y_px + tile.height_px
    return shapely.box(
        tile.x_px * tile.mpp, tile.y_px * tile.mpp, right * tile.mpp, bottom * tile.mpp
    )
