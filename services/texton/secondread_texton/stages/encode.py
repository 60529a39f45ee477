"""Encode: a texton histogram for each region of a batch."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from secondread.arrays import IntArray
from secondread.messages import outline_um
from secondread.serving.workspace import Workspace
from secondread.v1.texton_pb2 import EncodeRequest, EncodeResponse
from secondread_texton.codebook import Codebook
from secondread_texton.histograms import count_textons
from secondread_texton.maps import MAPS, MPP
from secondread_texton.sampling import read_points, read_window, sample_points, windows_of
from secondread_texton.stages.codebook import load_codebook
from secondread_texton.stages.slides import VERSION, Source, open_source, recall, remember
from secondread_texton.tasks import run_tasks

_AREA_PER_SAMPLE_PX = 128  # Closer pixels have much the same response.
_FEWEST_SAMPLES = 64


def encode(request: EncodeRequest, workspace: Workspace) -> EncodeResponse:
    key = workspace.key("texton-encode", VERSION, request, slide=request.slide)

    def compute() -> EncodeResponse:
        codebook = load_codebook(workspace, request.part)
        if request.bank:
            codebook.require_bank(request.bank)
        counts = np.zeros((len(request.regions), len(codebook)), np.int64)
        with open_source(workspace, request.slide, strict=not request.skip_damage) as source:
            if request.sample_px:
                tasks = _sampled(request, codebook, source)
            else:
                tasks = _unfinished(request, codebook, source, workspace, counts)
            for (row, checkpoint), counted in run_tasks(workspace.ray_address, tasks):
                counts[row] += counted
                if checkpoint:
                    remember(workspace, checkpoint, counted.astype(np.uint32))
        return EncodeResponse(table=workspace.put_table(f"{key}.parquet", _table(counts)))

    return workspace.reply(key, EncodeResponse, compute)


def _sampled(
    request: EncodeRequest, codebook: Codebook, source: Source
) -> Iterator[tuple[tuple[int, str], Callable[[], IntArray]]]:
    """These take milliseconds each, so the batch is their only checkpoint."""
    for row, outline in enumerate(map(outline_um, request.regions)):
        useful = max(int(outline.area / MPP**2) // _AREA_PER_SAMPLE_PX, _FEWEST_SAMPLES)
        for batch in sample_points(outline, source.whole, min(request.sample_px, useful)):
            pieces = [read_points(source.read, source.whole, points) for points in batch]
            yield (row, ""), partial(count_textons, codebook, source.stain, pieces)


def _unfinished(
    request: EncodeRequest,
    codebook: Codebook,
    source: Source,
    workspace: Workspace,
    counts: IntArray,
) -> Iterator[tuple[tuple[int, str], Callable[[], IntArray]]]:
    """A task for each piece with no checkpoint. The others are added to `counts`."""
    for row, region in enumerate(request.regions):
        outline = outline_um(region)
        inputs = VERSION, request.part, request.skip_damage, hashlib.sha256(region.outline).digest()
        for window in windows_of(outline, source.whole):
            key = workspace.key("texton-piece", *inputs, repr(window), slide=request.slide)
            if (counted := recall(workspace, key)) is not None:
                counts[row] += counted
            else:
                piece = read_window(source.read, source.whole, window, outline)
                yield (row, key), partial(count_textons, codebook, source.stain, [piece])


def _table(counts: IntArray) -> pa.Table:
    totals = counts.sum(1, keepdims=True)
    shares = (counts / np.maximum(totals, 1)).astype(np.float32)
    histograms = pa.FixedSizeListArray.from_arrays(pa.array(shares.ravel()), counts.shape[1])
    return pa.table({"histogram": histograms, "pixels": totals[:, 0] // MAPS})
