"""What is unread bars a benign decision, even by a classifier that calls all it sees benign."""

from functools import partial
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread import synthetic
from secondread.slides import open_path
from secondread.synthetic import Focus, spoiling
from secondread.synthetic.spoiling import disc
from secondread.v1 import result_pb2 as pb
from secondread.v1.classifier_pb2 import BagVerdict, PredictResponse
from secondread_gateway.pipeline import patches
from secondread_gateway.pipeline.bags import Bag
from secondread_gateway.pipeline.results import slide_result
from tests.end_to_end.tissue_files import save, with_cyst
from tests.gateway.report_cases import CLASSES, measured, running

SIDE_PX = 1200


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The result of an image or a file, under a patch model or one that scores whole regions."""
    folder, numbers = tmp_path_factory.mktemp("unread"), count()

    def result(image, on_squares=True):
        if isinstance(image, np.ndarray):
            image = save(folder / f"{next(numbers)}.tiff", image)
        specimen = measured(run, image)
        if on_squares:
            patches.choose_squares(run, [specimen], 64)
            patches.describe_squares(run, [specimen], 64, {})
        bag = Bag([specimen])
        answer = BagVerdict(status=pb.DECIDED, probabilities=[0.9, 0.1])
        for grid in bag.grids:
            answer.square_scores.extend(np.where(grid.tissue > 0, 0.1, np.nan))
            answer.square_labels.extend([0] * len(grid.tissue))
            answer.square_alarms.extend([False] * len(grid.tissue))
        for state in (state for batch in bag.batches for state in batch.states):
            answer.regions.add(score=None if state.unscored and not on_squares else 0.1)
        answers = PredictResponse(verdicts=[answer])
        return slide_result(specimen, [bag], answers, CLASSES, False, {})[0]

    with running(folder / "store") as run:
        yield result


def field(seed=1, **options):
    return synthetic.field(False, seed, width_px=SIDE_PX, height_px=SIDE_PX, **options).rgb


def names_a_gap(result, *causes):
    gap = result.coverage.gaps[0]
    said = any(f"{gap.width_um:.0f} µm across" in reason.message for reason in result.reasons)
    barred = result.status != pb.DECIDED and list(result.possible) == CLASSES
    return said and barred and gap.cause in causes


WAYS = st.one_of(
    st.floats(2, 25).map(lambda sigma_um: partial(spoiling.blurred, sigma_um=sigma_um)),
    st.just(spoiling.under_bubble),
    st.sampled_from(list(spoiling.INKS)).map(lambda ink: partial(spoiling.inked, colour=ink)),
    st.sampled_from([ink for ink in spoiling.INKS if ink != "pink"]).map(
        lambda ink: partial(spoiling.inked, colour=ink, clear=True)
    ),
)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(200, 400), st.floats(200, 400), st.floats(240, 380), WAYS)
def test_a_spoilt_lesion_is_a_gap_of_its_size(read, seed, x_um, y_um, diameter_um, spoil):
    rgb = field(seed, patient=seed, foci=[Focus(x_um, y_um, diameter_um)])
    result = read(spoil(rgb, disc(rgb, x_um, y_um, diameter_um)))
    gap = result.coverage.gaps[0]

    assert names_a_gap(result, "blur", "pen", "fold")
    assert result.coverage.largest_gap_um == pytest.approx(diameter_um, abs=40)
    assert (gap.x / 2, gap.y / 2) == pytest.approx((x_um, y_um), abs=32)
    left_out_um2 = sum(result.coverage.left_out_um2.values())
    assert result.coverage.scored_um2 + left_out_um2 == pytest.approx(result.coverage.tissue_um2)


@pytest.mark.parametrize("colour", ["blue", "green", "orange", "yellow", "brown"])
def test_thin_paint_is_unread(read, colour):
    rgb = field()
    assert names_a_gap(read(spoiling.inked(rgb, disc(rgb, 300, 300, 300), colour, 0.5)), "pen")


@pytest.mark.parametrize(
    "spoil", [spoiling.blurred, partial(spoiling.inked, colour="blue", clear=True)]
)
@pytest.mark.parametrize("diameter_um", [100, 150])
def test_a_small_gap_bars_benign_only_if_a_mass_of_cells_shows_in_it(read, spoil, diameter_um):
    sound, lesion = field(), field(foci=[Focus(300, 300, diameter_um)])
    mask = disc(sound, 300, 300, diameter_um + 10)

    assert read(spoil(sound, mask)).status == pb.DECIDED
    result = read(spoil(lesion, mask))
    assert names_a_gap(result, "blur", "pen") and result.coverage.gaps[0].suspicious


def test_sharp_fat_is_scored_and_blurred_fat_is_not(read):
    rgb = field(fat=1)
    sharp = read(rgb)
    assert sharp.status == pb.DECIDED
    assert sharp.coverage.scored_um2 == pytest.approx(600**2, rel=0.03)
    assert names_a_gap(read(spoiling.blurred(rgb, disc(rgb, 300, 300, 300))), "blur")


@pytest.mark.parametrize("contents", [(232, 170, 205), (215, 210, 235), (244, 244, 244)])
def test_a_cyst_is_seen(read, contents):
    result = read(with_cyst(field(), 300, 300, 400, contents))
    assert result.status == pb.DECIDED
    assert result.coverage.scored_um2 == pytest.approx(600**2, rel=0.02)


def test_a_blurred_nodule_in_a_cyst_is_unread(read):
    rgb, nodule = with_cyst(field(), 300, 300, 560), field(foci=[Focus(300, 300, 220)])
    mask = disc(rgb, 300, 300, 220)
    rgb[mask] = nodule[mask]
    assert names_a_gap(read(spoiling.blurred(rgb, disc(rgb, 300, 300, 240))), "blur")


def test_a_region_with_no_score_is_not_scored(read, tmp_path):
    sparse, size = Focus(600, 600, 800, spacing_um=88), {"width_px": 2400, "height_px": 2400}
    synthetic.write_slide(tmp_path / "sparse.tiff", extent=1.3, foci=[sparse], **size)
    result = read(tmp_path / "sparse.tiff", on_squares=False)

    assert names_a_gap(result, "too_few_nuclei")
    assert result.coverage.left_out_um2["too_few_nuclei"] > 200_000


@pytest.mark.parametrize("diameter_um", [60, 70])
def test_a_detached_fragment_is_a_region_with_a_score_or_a_doubt(read, tmp_path, diameter_um):
    fragment, size = Focus(1130, 600, diameter_um), {"width_px": 2400, "height_px": 2400}
    synthetic.write_slide(tmp_path / "fragment.tiff", extent=0.6, foci=[fragment], **size)
    result = read(tmp_path / "fragment.tiff", on_squares=False)
    (own,) = (one for one in result.regions if max(max(p.shell.x) for p in one.polygons) > 2200)

    assert own.area_um2 < 1.5 * diameter_um**2
    assert own.rank or (
        names_a_gap(result, "too_few_nuclei") and result.coverage.gaps[0].suspicious
    )


def test_the_marking_ink_on_a_real_slide_is_unread(read, shared):
    coverage = read(shared / "data/slides/CMU-1-Small-Region.svs").coverage
    assert 0.01 < coverage.left_out_um2["pen"] / coverage.tissue_um2 < 0.03
    assert coverage.scored_um2 > 0.97 * coverage.tissue_um2
    assert all(gap.x > 1600 for gap in coverage.gaps)


@pytest.mark.parametrize(
    "spoil", [spoiling.blurred, partial(spoiling.inked, colour="blue", clear=True)]
)
def test_real_tissue_is_unread_only_where_it_is_spoilt(read, shared, spoil):
    for path in sorted((shared / "data/ucsb/images").iterdir())[::20]:
        with open_path(path, 0.33) as slide:
            rgb = slide.read(slide.frame.whole(0.5))
        assert not read(rgb).coverage.left_out_um2
        rgb = np.pad(rgb, ((0, 400), (0, 400), (0, 0)), "reflect")
        assert names_a_gap(read(spoil(rgb, disc(rgb, 240, 220, 300))), "blur", "pen")
