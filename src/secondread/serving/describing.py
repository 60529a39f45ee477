"""Answering `Describe`, which is the same in every service but for the values."""

from collections.abc import Callable

import numpy as np

from secondread.arrays import IntArray
from secondread.blocks import BLOCKS
from secondread.serving.workspace import Workspace
from secondread.store.descriptors import Descriptors, to_table
from secondread.v1.work_pb2 import DescribeRequest, DescribeResponse

Describer = Callable[[DescribeRequest, IntArray, Workspace], Descriptors]
"""Is also given the (squares, 2) column and row of each square."""


def answer(
    request: DescribeRequest, workspace: Workspace, describer: Describer
) -> DescribeResponse:
    block = BLOCKS[request.block]
    columns = ",".join(feature.name for feature in block.columns)
    key = workspace.key(f"block-{block.name}", block.version, columns, request, slide=request.slide)

    def compute() -> DescribeResponse:
        places = np.array([request.squares.columns, request.squares.rows], np.intp).T
        table = to_table(describer(request, places, workspace))
        return DescribeResponse(table=workspace.put_table(f"{key}-table", table))

    return workspace.reply(key, DescribeResponse, compute)
