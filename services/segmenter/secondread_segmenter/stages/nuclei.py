"""FitSegmenter."""

import numpy as np
import pyarrow as pa

from secondread import messages
from secondread.arrays import ByteArray
from secondread.errors import Code, SecondreadError
from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1 import nuclei_pb2, work_pb2
from secondread_segmenter.nuclei import segmenters
from secondread_segmenter.nuclei.sampling import sample_region

_VERSION = 1
_MAX_SAMPLED_REGIONS = 400


def fit_segmenter(
    request: nuclei_pb2.FitSegmenterRequest, workspace: Workspace
) -> nuclei_pb2.FitSegmenterResponse:
    name = request.name or segmenters.DEFAULT
    fitted = segmenters.fit(name, lambda: _training_pixels(request, workspace), request.seed)
    return nuclei_pb2.FitSegmenterResponse(part=workspace.put_part(Part(*fitted)), name=name)


def _training_pixels(request: nuclei_pb2.FitSegmenterRequest, workspace: Workspace) -> ByteArray:
    """(n, 3): pixels of every readable region, or of 400 chosen at random if there are more."""
    regions = [(sample.slide, region) for sample in request.samples for region in sample.regions]
    chosen = np.random.default_rng(request.seed).permutation(len(regions))[:_MAX_SAMPLED_REGIONS]
    pixels = [np.empty((0, 3), np.uint8)]
    for index in sorted(chosen):
        ref, region = regions[index]
        try:
            pixels.append(_region_pixels(ref, region, request.seed, workspace))
        except SecondreadError as error:
            if error.code != Code.BAD_INPUT:  # SegmentTiles reports what cannot be read.
                raise
    return np.concatenate(pixels)


def _region_pixels(
    ref: work_pb2.SlideRef, region: work_pb2.Region, seed: int, workspace: Workspace
) -> ByteArray:
    """Kept in the store, because every fold of an evaluation asks for most of them again."""
    key = workspace.key("colours", _VERSION, region.outline, seed, slide=ref)
    if not workspace.store.exists(key):
        with workspace.slide(ref) as slide:
            pixels = sample_region(slide.read, messages.outline_um(region), seed)
        workspace.put_table(key, pa.table(list(pixels.T), names=["red", "green", "blue"]))
    return np.column_stack([column.to_numpy() for column in workspace.table(key).columns])
