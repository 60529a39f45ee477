"""FindRegions."""

import numpy as np

from secondread.arrays import FloatArray
from secondread.cover import TissueMap
from secondread.serving.workspace import Workspace
from secondread.v1.regions_pb2 import FindRegionsRequest, FindRegionsResponse
from secondread_segmenter.regions.ducts import find_ducts_and_fields
from secondread_segmenter.stages.survey import from_region

_VERSION = 3
_COLUMNS = ("x_um", "y_um", "area_um2")


def find_regions(request: FindRegionsRequest, workspace: Workspace) -> FindRegionsResponse:
    def nuclei(key: str) -> FloatArray:
        table = workspace.table(key, _COLUMNS)
        return np.column_stack([table[name].to_numpy() for name in _COLUMNS])

    def compute() -> FindRegionsResponse:
        tiles = (nuclei(tile.table) for tile in request.tiles if tile.nuclei)
        tissue = TissueMap.of_part(workspace.part(request.tissue, "tissue map"))
        regions = find_ducts_and_fields(tissue, tiles)
        return FindRegionsResponse(regions=(from_region(*each) for each in enumerate(regions, 1)))

    key = workspace.key("regions", _VERSION, request, slide=request.slide)
    return workspace.reply(key, FindRegionsResponse, compute)
