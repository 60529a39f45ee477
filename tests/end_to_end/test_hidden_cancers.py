"""Cancers that are hard to see are never decided benign, and sound slides are still decided."""

from functools import partial

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread import synthetic
from secondread.synthetic import Focus, spoiling
from secondread.synthetic.spoiling import disc
from secondread.v1 import result_pb2 as pb
from tests.end_to_end.tissue_files import save, save_without

PATIENT = 7101
BENIGN, MALIGNANT = (pb.DECIDED, "benign"), (pb.DECIDED, "malignant")


@pytest.fixture(scope="module")
def analyse(session, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hidden")

    def result(image, **options):
        path = save(folder / "slide.tiff", image) if isinstance(image, np.ndarray) else image
        (outcome,) = session.analyze(path, folder / "out", model=model, **options)
        assert not outcome.error
        return outcome.result

    return result


def tissue(side_px, seed=1, malignant=False, **options):
    size = {"width_px": side_px, "height_px": side_px}
    return synthetic.field(malignant, seed, patient=PATIENT, **size, **options).rgb


def answer(result):
    return result.status, result.label


def said(result):
    return " ".join(reason.message for reason in result.reasons)


@pytest.fixture(scope="module")
def lesion():
    """A slide of 1.7 mm², and the mask of its lesion, which is under a tenth of it."""
    rgb = tissue(2600, foci=[Focus(700, 600, 384)])
    return rgb, disc(rgb, 700, 600, 392)


def test_the_lesion_is_decided_where_it_can_be_seen(analyse, lesion):
    result = analyse(lesion[0])
    assert answer(result) == MALIGNANT
    assert result.coverage.largest_gap_um == 0


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (spoiling.blurred, "blurred"),
        (spoiling.under_bubble, "bubble"),
        (spoiling.folded, "folded"),
        (spoiling.inked, "under ink"),
        (None, "absent from the file"),
    ],
)
def test_a_spoilt_lesion_bars_benign_and_its_cause_is_named(
    analyse, lesion, tmp_path, spoil, cause
):
    image = spoil(*lesion) if spoil else save_without(tmp_path / "holed.tiff", *lesion)
    result = analyse(image)

    assert result.coverage.largest_gap_um > 300
    assert "malignant" in result.possible
    assert result.label == "malignant" or cause in said(result)


def test_an_inked_rim_and_ten_blemishes_leave_a_benign_slide_decided(analyse):
    rgb = tissue(3600)
    rgb[:, :150] = synthetic.tissue.GLASS
    rim = np.zeros(rgb.shape[:2], bool)
    rim[:, 150:350] = True
    rgb = spoiling.inked(rgb, rim, "green")
    for number in range(10):
        spoil = (spoiling.blurred, spoiling.inked)[number % 2]
        rgb = spoil(rgb, disc(rgb, 420 + 290 * (number % 5), 500 + 730 * (number // 5), 100))
    result = analyse(rgb)

    assert answer(result) == BENIGN
    assert 0.9 < result.coverage.scored_um2 / result.coverage.tissue_um2 < 0.93
    assert 90 < result.coverage.largest_gap_um < 130


@pytest.mark.parametrize(
    ("focus_um", "spoil", "blemish_um"),
    [(80, spoiling.blurred, 70), (80, spoiling.inked, 50), (110, spoiling.inked, 90)],
)
def test_a_focus_that_shows_around_a_blemish_bars_benign(analyse, focus_um, spoil, blemish_um):
    rgb = tissue(768, foci=[Focus(200, 180, focus_um)])
    assert answer(analyse(spoil(rgb, disc(rgb, 200, 180, blemish_um)))) != BENIGN


WAYS = st.one_of(
    st.builds(partial, st.just(spoiling.blurred), sigma_um=st.floats(0.5, 6)),
    st.builds(partial, st.just(spoiling.folded), layers=st.integers(2, 3)),
    st.just(spoiling.under_bubble),
    st.builds(
        partial,
        st.just(spoiling.inked),
        colour=st.sampled_from(list(spoiling.INKS)),
        opacity=st.floats(0.2, 1),
        clear=st.booleans(),
    ),
)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(150, 700), st.floats(150, 700), st.floats(220, 290), WAYS)
def test_a_lesion_spoilt_in_any_way_is_not_decided_benign(
    analyse, seed, x_um, y_um, size_um, spoil
):
    rgb = tissue(1700, seed, foci=[Focus(x_um, y_um, size_um)])
    assert answer(analyse(spoil(rgb, disc(rgb, x_um, y_um, size_um)))) != BENIGN


def test_sparse_malignant_cells_are_not_decided_benign(analyse):
    assert answer(analyse(tissue(2600, foci=[Focus(650, 650, 1130, spacing_um=88)]))) != BENIGN


def test_a_detached_fragment_is_not_decided_benign(analyse, tmp_path):
    size = {"width_px": 2400, "height_px": 2400, "extent": 0.6, "patient": PATIENT}
    synthetic.write_slide(tmp_path / "without.tiff", **size)
    synthetic.write_slide(tmp_path / "with.tiff", foci=[Focus(1130, 600, 70)], **size)
    result = analyse(tmp_path / "with.tiff")

    assert answer(analyse(tmp_path / "without.tiff")) == BENIGN
    assert answer(result) != BENIGN
    assert min(result.regions[0].polygons[0].shell.x) > 2150


@pytest.mark.parametrize("mpp", [0.33, 0.41, 0.47])
def test_a_cancer_at_a_wrong_resolution_is_not_decided(analyse, mpp):
    result = analyse(tissue(768, malignant=True), mpp=mpp)
    assert result.status != pb.DECIDED
    assert pb.DOUBTFUL_RESOLUTION in [reason.code for reason in result.reasons]


@pytest.mark.parametrize("second", [False, True])
def test_a_second_scene_is_scored_under_the_same_verdict(analyse, tmp_path, second):
    scale = {"axes": "YXS", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(tmp_path / "two.ome.tiff", ome=True) as tiff:
        for rgb in tissue(1024), tissue(512, 2, malignant=second):
            tiff.write(rgb, photometric="rgb", tile=(256, 256), metadata=scale)
    result = analyse(tmp_path / "two.ome.tiff")

    assert answer(result) == (MALIGNANT if second else BENIGN)
    assert len(result.scenes) == 2
    assert result.coverage.scored_um2 == pytest.approx(512**2 + 256**2, rel=0.05)
    drawn = analyse(tmp_path / "two.ome.tiff", regions=[shapely.box(20, 20, 500, 500)])
    assert drawn.status == pb.NEEDS_REVIEW and "several scenes" in said(drawn)
