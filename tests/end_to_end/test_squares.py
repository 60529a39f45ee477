"""The squares of a patch model, with the classifier's answers picked by each test."""

import numpy as np
import pytest
import shapely

from secondread import synthetic
from secondread.cover import Cover, TissueMap
from secondread.messages import from_shape
from secondread.v1 import result_pb2 as pb
from secondread.v1.classifier_pb2 import BagVerdict, PredictResponse
from secondread.v1.common_pb2 import Annotations, DrawnRegion
from secondread_gateway.pipeline import patches
from secondread_gateway.pipeline.bags import Bag
from secondread_gateway.pipeline.patch_grid import tally
from secondread_gateway.pipeline.results import slide_result
from tests.gateway.report_cases import CLASSES, measured, running


@pytest.fixture(scope="module")
def gridded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squares")
    synthetic.write_slide(folder / "slide.tiff", width_px=2300, height_px=1800)
    with running(folder / "store") as run:

        def make(**given):
            specimen = measured(run, folder / "slide.tiff", **given)
            patches.choose_squares(run, [specimen], 64)
            patches.describe_squares(run, [specimen], 64, {})
            assert not specimen.error
            return specimen

        yield make


def squares_of(message):
    """Columns, rows and shares of tissue."""
    parts = [(one.squares.columns, one.squares.rows, one.tissue) for one in message.squares]
    return map(np.concatenate, zip(*parts, strict=True))


def result_of(specimen, score):
    """`score(columns, rows)` gives the squares' scores. The bag is decided benign."""
    bag = Bag([specimen])
    message = bag.message()
    columns, rows, tissue = squares_of(message)
    scores = np.where(tissue > 0, score(columns, rows), np.nan)
    answer = BagVerdict(
        status=pb.DECIDED,
        probabilities=[0.9, 0.1],
        square_scores=scores,
        square_labels=(scores > 0.5).astype(int),
        square_alarms=(scores > 0.5).tolist(),
    )
    for region in message.regions:
        answer.regions.add(score=np.nan_to_num(scores[list(region.indices)]).max())
    return slide_result(specimen, [bag], PredictResponse(verdicts=[answer]), CLASSES, False, {})[0]


def test_squares_cover_the_tissue_once_and_each_is_in_a_region(gridded):
    specimen = gridded()
    message = Bag([specimen]).message()
    columns, rows, tissue = squares_of(message)

    assert len(set(zip(columns, rows, strict=True))) == len(tissue)
    assert tissue.sum() * 64**2 == pytest.approx(specimen.survey.tissue_um2, rel=0.005)
    assert len(message.regions) == len(specimen.regions) > 1
    shown = {index for region in message.regions for index in region.indices}
    assert shown == set(np.flatnonzero(tissue))
    assert not message.tables and message.origins[0].mpp == 0.5


def test_only_drawn_tissue_is_scored_and_two_images_keep_their_own_squares(gridded):
    drawn = DrawnRegion(polygons=from_shape(shapely.box(960, 768, 1280, 1024)))
    first, second = gridded(), gridded(annotations=Annotations(regions=[drawn]))
    message = Bag([first, second]).message()
    columns, rows, tissue = squares_of(message)
    images = np.concatenate([[one.image] * len(one.tissue) for one in message.squares])

    own = list(message.regions[-1].indices)
    assert set(own) == set(np.flatnonzero((images == 1) & (tissue > 0)))
    assert set(columns[own]) >= {7, 8, 9} and set(rows[own]) >= {6, 7}
    assert tissue[own].sum() * 64**2 == pytest.approx(160 * 128, rel=0.15)


def test_the_result_gives_the_area_and_the_extent_of_the_worse_class(gridded):
    specimen = gridded()
    result = result_of(specimen, lambda x, y: 0.9 * ((abs(x - 7.5) < 2) & (abs(y - 6.0) < 2)))

    assert result.class_area_um2["malignant"] == 12 * 64**2
    assert sum(result.class_area_um2.values()) == pytest.approx(result.coverage.scored_um2)
    assert (result.extent.label, result.extent.length_um) == ("malignant", 5 * 64)
    assert specimen.heat.scores.max() == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("side", "alarm", "decided"), [(2, False, True), (2, True, False), (4, False, False)]
)
def test_squares_with_no_score_are_a_gap(gridded, side, alarm, decided):
    def score(columns, rows):
        lost = (columns >= 6) & (columns < 6 + side) & (rows >= 5) & (rows < 5 + side)
        return np.where(lost, np.nan, 0.6 * alarm * ((columns == 5) & (rows == 5)))

    result = result_of(gridded(), score)
    gap = result.coverage.gaps[0]

    assert (result.status == pb.DECIDED) == decided
    assert (gap.cause, gap.suspicious) == ("unlike_training_data", alarm)
    assert result.coverage.largest_gap_um == pytest.approx(64 * side, abs=8)
    assert (gap.x, gap.y) == pytest.approx((128 * (6 + side / 2), 128 * (5 + side / 2)), abs=16)


@pytest.mark.parametrize("mpp", [8, 11, 20])
def test_each_pixel_of_a_map_is_counted_in_the_square_at_its_centre(mpp):
    mask = np.random.default_rng(mpp).random((37, 53)) < 0.2
    rows, columns, counts = tally(TissueMap(mask * np.uint8(Cover.TISSUE), mpp, 5, 9), mask, 64)
    squares = np.add(np.argwhere(mask), [9.5, 5.5]) * mpp // 64
    places, expected = np.unique(squares, return_counts=True, axis=0)
    assert np.column_stack([rows, columns]).tolist() == places.tolist()
    assert counts.tolist() == expected.tolist()
