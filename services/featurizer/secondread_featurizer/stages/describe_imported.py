"""The block `imported`: embeddings from a file that came with the slide. `part` is its hash."""

from secondread.arrays import IntArray
from secondread.serving.workspace import Workspace
from secondread.store import sources
from secondread.store.descriptors import Descriptors
from secondread.v1.work_pb2 import DescribeRequest
from secondread_featurizer.embedding_files import pool_into_squares


def describe(request: DescribeRequest, places: IntArray, workspace: Workspace) -> Descriptors:
    record = sources.registered(workspace.store, request.part)
    opener = sources.openers(record, workspace.store, workspace.buckets)[0]
    with workspace.slide(request.slide) as slide, opener() as file:
        return pool_into_squares(file, slide.frame, places, request.squares.side_um)
