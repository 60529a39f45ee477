"""Describe: each of the featurizer's blocks is `describe` in the module `describe_NAME`."""

import importlib

from secondread.blocks import BLOCKS
from secondread.serving.describing import answer
from secondread.serving.workspace import Workspace
from secondread.v1.work_pb2 import DescribeRequest, DescribeResponse


def describe(request: DescribeRequest, workspace: Workspace) -> DescribeResponse:
    module = importlib.import_module(f"{__name__}_{BLOCKS[request.block].name}")
    return answer(request, workspace, module.describe)
