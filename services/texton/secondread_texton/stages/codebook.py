"""FitCodebook: filter a bounded sample of the training regions, and cluster it."""

import hashlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
from shapely.geometry.base import BaseGeometry

from secondread.arrays import FloatArray
from secondread.errors import SecondreadError
from secondread.messages import outline_um
from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1.texton_pb2 import FitCodebookRequest, FitCodebookResponse
from secondread.v1.work_pb2 import SlideRef
from secondread_texton.banks import Bank, bank_named
from secondread_texton.codebook import Codebook, check_size
from secondread_texton.histograms import collect_responses
from secondread_texton.kmeans import kmeans
from secondread_texton.maps import MAPS
from secondread_texton.sampling import evenly, read_points, sample_points
from secondread_texton.stages.slides import VERSION, open_source, recall, remember
from secondread_texton.tasks import run_tasks

_PIXELS_PER_TEXTON = 16
_FEWEST_PIXELS = 16_000
_FEWEST_PER_REGION = 64


def fit_codebook(request: FitCodebookRequest, workspace: Workspace) -> FitCodebookResponse:
    bank = bank_named(request.bank)
    check_size(request.size)

    def compute() -> FitCodebookResponse:
        samples = _sample(request, bank, workspace)
        if len(samples) // MAPS < request.size:
            raise SecondreadError(
                f"The training images gave {len(samples) // MAPS:,} tissue pixels, fewer than the "
                f"{request.size:,} textons asked for. Add images with tissue, or lower --size."
            )
        task = partial(kmeans, samples, request.size, request.seed)
        [(_, centres)] = run_tasks(workspace.ray_address, [(None, task)])
        codebook = Codebook.of(bank, request.normalise, centres)
        return FitCodebookResponse(part=workspace.put_part(Part(*codebook.stored())))

    key = workspace.key("texton-codebook", VERSION, request)
    return workspace.reply(key, FitCodebookResponse, compute)


def load_codebook(workspace: Workspace, key: str) -> Codebook:
    return _decode(workspace.store.get(key))


@lru_cache(maxsize=4)
def _decode(data: bytes) -> Codebook:
    part = Part.decode(data, "codebook")
    return Codebook.from_stored(part.settings, part.arrays)


def _sample(request: FitCodebookRequest, bank: Bank, workspace: Workspace) -> FloatArray:
    """(n, dimensions) responses, in an order that does not depend on what was checkpointed."""
    blocks: list[FloatArray] = [np.empty((0, bank.dimensions), np.float32)]

    def unfinished() -> Iterator[tuple[tuple[int, str], Callable[[], FloatArray]]]:
        for ref, outline, count in _shares(request):
            with open_source(workspace, ref) as source:
                inputs = VERSION, bank.name, request.normalise, request.seed, count
                shape = hashlib.sha256(outline.wkb).digest()
                groups = sample_points(outline, source.whole, count, request.seed)
                for number, batch in enumerate(groups):
                    key = workspace.key("texton-sample", *inputs, shape, number, slide=ref)
                    stored = recall(workspace, key)
                    blocks.append(blocks[0] if stored is None else stored)
                    if stored is None:
                        pieces = [read_points(source.read, source.whole, each) for each in batch]
                        arguments = bank, request.normalise, source.stain, pieces
                        yield (len(blocks) - 1, key), partial(collect_responses, *arguments)

    for (place, key), responses in run_tasks(workspace.ray_address, unfinished()):
        remember(workspace, key, responses)
        blocks[place] = responses
    return np.concatenate(blocks)


def _shares(request: FitCodebookRequest) -> Iterator[tuple[SlideRef, BaseGeometry, int]]:
    """Outlines, and the pixels to take from each: slides share equally, then their regions."""
    budget = max(_PIXELS_PER_TEXTON * request.size, _FEWEST_PIXELS)
    usable = [sample for sample in request.samples if sample.regions]
    slides = evenly(usable, budget // _FEWEST_PER_REGION)
    for sample in slides:
        share = budget // len(slides)
        regions = evenly(sample.regions, share // _FEWEST_PER_REGION)
        for region in regions:
            yield sample.slide, outline_um(region), share // len(regions)
