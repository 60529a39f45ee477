import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import KDTree

from secondread_featurizer.cytology import mode
from secondread_featurizer.nearest import nearest
from secondread_featurizer.quantiles import quantiles


@given(st.integers(0, 1000), st.integers(13, 200), st.sampled_from([0, 3]))
def test_nearest_neighbours_match_a_kd_tree(seed, count, decimals):
    points = np.random.default_rng(seed).uniform(0, 30, (count, 2)).round(decimals)
    distances = np.linalg.norm(points[nearest(points, 12)] - points[:, None], axis=2)
    np.testing.assert_allclose(distances, KDTree(points).query(points, 13)[0][:, 1:])


def test_mode_finds_the_peak_of_a_skewed_distribution():
    values = np.random.default_rng(0).gamma(3, 1, 20_000)  # Mode 2, median 2.67, mean 3.
    assert mode(values) == pytest.approx(2, abs=0.3)
    assert mode(np.full(30, 4.0)) == 4


@given(st.integers(0, 1000), st.integers(13, 200), st.sampled_from([30, 200, 5000]))
def test_ties_between_neighbours_fall_by_the_order_of_y(seed, count, side_um):
    points = np.random.default_rng(seed).integers(-8, 8, (count, 2)) * side_um / 16
    ranks = np.argsort(np.argsort(points[:, 1], kind="stable"))
    squares = np.square(points - points[:, None]).sum(axis=2) + np.diag([np.inf] * count)
    steps = ranks - ranks[:, None]
    expected = np.lexsort((steps, np.abs(steps), squares))[:, :12]
    np.testing.assert_array_equal(nearest(points, 12), expected)


@given(arrays(float, st.integers(1, 50), elements=st.floats(-1e6, 1e6)), st.floats(0, 1))
def test_quantiles_match_numpys(values, share):
    shares = 0, share, 0.5, 1
    assert quantiles(values, *shares) == pytest.approx(np.quantile(values, shares), abs=1e-6)
