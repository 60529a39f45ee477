import numpy as np
import pytest
import shapely
from PIL import Image

from secondread.synthetic import field
from secondread.v1.texton_pb2 import EncodeRequest, FitCodebookRequest
from secondread.v1.work_pb2 import Region, SlideRegions
from secondread_texton.stages.codebook import fit_codebook
from secondread_texton.stages.encode import encode


@pytest.fixture(scope="session")
def tissue():
    """A generated malignant field, 1400 by 320 pixels at 0.5 µm: three pieces wide."""
    return field(True, 1, width_px=1400, height_px=320).rgb


@pytest.fixture
def slide_of(tmp_path, register):
    """Registers an array as a slide."""

    def save(rgb, mpp=0.5):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.png"
        Image.fromarray(rgb).save(path, compress_level=0)
        return register(path, mpp)

    return save


def _regions(outlines):
    return [Region(outline=each.wkb) for each in outlines or [shapely.box(0, 0, 700, 160)]]


@pytest.fixture
def fit(workspace):
    """The key of a codebook fitted on outlines of a slide, by default all of `tissue`."""

    def run(slide, *outlines, bank="lm", size=32, workspace=workspace, **options):
        samples = [SlideRegions(slide=slide, regions=_regions(outlines))]
        request = FitCodebookRequest(samples=samples, bank=bank, size=size, **options)
        return fit_codebook(request, workspace).part

    return run


@pytest.fixture
def histograms(workspace):
    """The histogram and the pixel count of each outline of a slide."""

    def run(slide, part, *outlines, workspace=workspace, **options):
        request = EncodeRequest(slide=slide, regions=_regions(outlines), part=part, **options)
        table = workspace.table(encode(request, workspace).table)
        return np.array(table["histogram"].to_pylist()), table["pixels"].to_numpy()

    return run
