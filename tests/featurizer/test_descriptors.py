import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from secondread.geometry import Frame, Window
from secondread.outlines import Nuclei
from secondread.square_features import COLUMNS
from secondread.synthetic import field
from secondread_featurizer.descriptors import embedding, nuclei
from secondread_segmenter.measuring.measurements import measure_tile

WHOLE = Window(0, 0, 768, 768, 0.5)
PLACES = np.indices((6, 6)).reshape(2, -1).T


def measured(malignant, change=lambda rgb: rgb, labels=lambda labels: labels):
    drawn = field(malignant, 3, width_px=768, height_px=768)
    rgb, found = change(drawn.rgb), Nuclei.from_labels(labels(drawn.labels), WHOLE)
    return [measure_tile(lambda window: rgb[window.within(WHOLE)], WHOLE, WHOLE, found)]


@pytest.fixture(scope="module")
def benign():
    return measured(False)


def mean(columns, name):
    return np.average(columns[name], weights=columns["epithelial"])


def test_each_nucleus_is_counted_in_one_square_and_malignant_ones_are_larger(benign):
    mild, worse = (nuclei.describe(PLACES, 64, tiles) for tiles in (benign, measured(True)))
    assert mild["nuclei"].sum() == len(benign[0].nuclei["x_um"])
    assert set(mild) == {"nuclei", "epithelial", *(feature.name for feature in COLUMNS)}
    for name in ("patch_area_um2", "patch_pleomorphism", "patch_in_sheets"):
        assert mean(worse, name) > 1.2 * mean(mild, name)


@given(st.sets(st.integers(0, 35), min_size=1, max_size=4))
def test_a_square_is_the_same_in_any_batch(benign, chosen):
    rows = sorted(chosen)
    whole, part = (nuclei.describe(places, 64, benign) for places in (PLACES, PLACES[rows]))
    for name, values in part.items():
        np.testing.assert_allclose(values, whole[name][rows], rtol=0.01, atol=0.003, err_msg=name)


def test_a_dimmer_lamp_changes_the_look_and_not_the_morphology(benign):
    dim = measured(False, lambda rgb: (0.8 * rgb).round().astype(np.uint8))
    before, after = (nuclei.describe(PLACES, 64, tiles) for tiles in (benign, dim))
    assert mean(after, "lamp") - mean(before, "lamp") == pytest.approx(-np.log(0.8), abs=0.01)
    for name in (feature.name for feature in COLUMNS if feature.group == "morphology"):
        assert mean(after, name) == pytest.approx(mean(before, name), abs=0.02), name


@pytest.mark.parametrize("count", [0, 1, 5])
def test_squares_with_hardly_any_nuclei_are_finite(count):
    columns = nuclei.describe(PLACES, 64, measured(False, labels=lambda one: one * (one <= count)))
    assert columns["nuclei"].sum() == count
    assert np.isfinite(list(columns.values())).all()


class Pixels:
    """An encoder whose one map is its input."""

    def __init__(self, side_px, mpp):
        self.side_px, self.mpp = side_px, mpp

    def maps(self, rgb):
        assert rgb.shape == (1, self.side_px, self.side_px, 3)
        return [rgb.transpose(0, 3, 1, 2).astype(np.float32)]


@given(st.integers(20, 150), st.integers(20, 150), st.sampled_from([24, 56, 64, 224]))
def test_a_squares_embedding_is_the_mean_and_spread_of_the_maps_over_it(width, height, side_px):
    rgb = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    frame = Frame(width, height, 2.0, 2.0)
    places = np.indices((-(-width // 32), -(-height // 32))).reshape(2, -1).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedding, "standardised", lambda pixels: pixels)
        found = embedding.describe(
            lambda window: rgb[window.within(frame.whole(2))], frame, places, 64, Pixels(side_px, 2)
        )
    for (column, row), vector in zip(places * 32, found, strict=True):
        pixels = rgb[row : row + 32, column : column + 32].reshape(-1, 3)
        np.testing.assert_allclose(vector, [*pixels.mean(axis=0), *pixels.std(axis=0)], atol=0.3)


def test_standardising_takes_out_a_cast_and_ignores_how_much_glass_there_is():
    rgb = cv2.resize(field(True, 1).rgb, (112, 112), interpolation=cv2.INTER_AREA)
    usual = embedding.standardised(rgb).astype(int)
    cast = embedding.standardised((rgb * [0.8, 0.9, 0.7] + 10).astype(np.uint8))
    assert np.abs(cast - usual).mean() < 2
    near, far = (
        embedding.standardised(np.pad(rgb, [(0, n), (0, 0), (0, 0)], constant_values=244))[:112]
        for n in (112, 1000)
    )
    assert np.abs(near.astype(int) - far).mean() < 1
