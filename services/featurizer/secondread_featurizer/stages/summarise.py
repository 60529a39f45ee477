"""SummariseRegions."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import shapely

from secondread import messages
from secondread.features import FEATURES
from secondread.geometry import Window
from secondread.measured import Measurements
from secondread.rasters import bounds_um
from secondread.serving.measurements import load_measurements
from secondread.serving.workspace import Workspace
from secondread.v1.featurizer_pb2 import (
    RegionState,
    SummariseRegionsRequest,
    SummariseRegionsResponse,
)
from secondread.v1.result_pb2 import ReasonCode
from secondread.v1.work_pb2 import Region
from secondread_featurizer.summary import Summary, summarise

_VERSION = 2
_TILES_HELD = 64
_LEAST_READ = 0.9  # Of a region's tissue. Any less lay in a tile that failed.


def summarise_regions(
    request: SummariseRegionsRequest, workspace: Workspace
) -> SummariseRegionsResponse:
    key = workspace.key("features", _VERSION, request, slide=request.slide)

    def compute() -> SummariseRegionsResponse:
        summaries = _summaries(request, workspace)
        states = [
            RegionState(nuclei=summary.nuclei, unscored=_unscored(region, summary))
            for region, summary in zip(request.regions, summaries, strict=True)
        ]
        columns = {
            **{
                feature.name: np.array([s.features.get(feature.name, np.nan) for s in summaries])
                for feature in FEATURES
            },
            "nuclei": np.array([state.nuclei for state in states], np.int64),
            "area_um2": np.array([region.area_um2 for region in request.regions]),
            "scorable": np.array([not state.unscored for state in states], np.bool_),
        }
        table = workspace.put_table(f"{key}-table", pa.table(columns))
        return SummariseRegionsResponse(table=table, regions=states)

    return workspace.reply(key, SummariseRegionsResponse, compute)


def _summaries(request: SummariseRegionsRequest, workspace: Workspace) -> list[Summary]:
    tiles = [tile for tile in request.tiles if tile.table]
    index = shapely.STRtree([shapely.box(*bounds_um(messages.to_window(t.tile))) for t in tiles])

    @lru_cache(_TILES_HELD)
    def load(number: int) -> Measurements:
        return load_measurements(tiles[number], workspace)

    def describe(region: Region) -> Summary:
        outline_um = messages.outline_um(region)
        touched = index.query(outline_um, "intersects")

        def tiles_under(block: Window) -> list[Measurements]:
            near = index.query(shapely.box(*bounds_um(block)))
            return [load(number) for number in np.intersect1d(touched, near).tolist()]

        return summarise(outline_um, tiles_under)

    return [describe(region) for region in request.regions]


def _unscored(region: Region, summary: Summary) -> ReasonCode.ValueType:
    """Few nuclei come last: that is a finding only where nothing else explains it."""
    causes = (
        (region.artefact_um2 > region.tissue_um2 / 2, ReasonCode.ARTEFACT),
        (region.tissue_um2 == 0, ReasonCode.NO_TISSUE),
        (summary.read_um2 < _LEAST_READ * region.tissue_um2, ReasonCode.UNREADABLE),
        (summary.out_of_focus, ReasonCode.OUT_OF_FOCUS),
        (not summary.features, ReasonCode.TOO_FEW_NUCLEI),
    )
    return next((code for holds, code in causes if holds), ReasonCode.REASON_CODE_UNSPECIFIED)
