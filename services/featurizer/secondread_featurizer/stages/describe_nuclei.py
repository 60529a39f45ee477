"""The block `nuclei`: named features of the nuclei in each square."""

from secondread.arrays import IntArray
from secondread.serving.measurements import load_measurements
from secondread.serving.workspace import Workspace
from secondread.store.descriptors import Descriptors
from secondread.v1.work_pb2 import DescribeRequest
from secondread_featurizer.descriptors import nuclei


def describe(request: DescribeRequest, places: IntArray, workspace: Workspace) -> Descriptors:
    tiles = [load_measurements(tile, workspace, sound=True) for tile in request.tiles if tile.table]
    return nuclei.describe(places, request.squares.side_um, tiles)
