"""Describe: a texton histogram for each square of a batch."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread.serving.describing import answer
from secondread.serving.workspace import Workspace
from secondread.v1.work_pb2 import DescribeRequest, DescribeResponse
from secondread_texton.histograms import count_textons_by_group
from secondread_texton.sampling import read_points, sample_squares
from secondread_texton.stages.codebook import load_codebook
from secondread_texton.stages.slides import open_source
from secondread_texton.tasks import run_tasks

_SAMPLES_A_SQUARE = 128
_PIECE_SQUARES = 8  # The side of what is read and filtered at once.


def describe(request: DescribeRequest, workspace: Workspace) -> DescribeResponse:
    return answer(request, workspace, _histograms)


def _histograms(request: DescribeRequest, places: IntArray, workspace: Workspace) -> FloatArray:
    """Each row sums to 1, or is all 0 where the square has no tissue."""
    codebook = load_codebook(workspace, request.part)
    counts = np.zeros((len(places), len(codebook)), np.int64)
    pieces = places // _PIECE_SQUARES @ [1, 1 << 24]
    with open_source(workspace, request.slide) as source:

        def tasks() -> Iterator[tuple[IntArray, Callable[[], IntArray]]]:
            for number in np.unique(pieces):
                rows = np.flatnonzero(pieces == number)
                points = sample_squares(
                    places[rows], request.squares.side_um, source.whole, _SAMPLES_A_SQUARE
                )
                piece = read_points(source.read, source.whole, points)
                yield (
                    rows,
                    partial(count_textons_by_group, codebook, source.stain, piece, len(rows)),
                )

        for rows, counted in run_tasks(workspace.ray_address, tasks()):
            counts[rows] = counted
    return np.asarray(counts / np.maximum(counts.sum(1, keepdims=True), 1))
