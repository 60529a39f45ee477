import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from secondread.errors import SecondreadError
from secondread_texton.banks import bank_named
from secondread_texton.filtering import responses_at
from secondread_texton.kmeans import kmeans
from secondread_texton.maps import three_maps
from secondread_texton.search import Tree, principal_axes, rotate


def nearest(points, centres):
    axes = principal_axes(centres)
    turned = [rotate(each.T.copy(), np.arange(len(each)), axes) for each in (centres, points)]
    return Tree.of(turned[0]).nearest(turned[1])


@pytest.fixture(scope="module")
def responses(tissue):
    points = np.random.default_rng(0).integers(0, [1350, 270], (2000, 2))
    blocks = [responses_at(bank_named("lm"), padded, points) for padded in three_maps(tissue)]
    return np.hstack(blocks).T.copy()


@given(
    size=st.sampled_from([1, 2, 15, 16, 17, 33, 100, 1030]),
    count=st.sampled_from([0, 1, 3, 63, 64, 65, 300]),
    dimensions=st.sampled_from([8, 13, 24, 48]),
    decay=st.sampled_from([0.3, 0.8, 1]),
    stray=st.sampled_from([0.01, 1, 30]),
    seed=st.integers(0, 100),
)
def test_search_finds_the_nearest(size, count, dimensions, decay, stray, seed):
    rng, spread = np.random.default_rng(seed), decay ** np.arange(dimensions)
    centres = (rng.normal(1, spread, (size, dimensions))).astype(np.float32)
    points = rng.normal(rng.choice(centres, count), stray * spread).astype(np.float32)
    labels, squares = nearest(points, centres)
    distances = cdist(points, centres)
    least = distances.min(1)
    np.testing.assert_allclose(distances[np.arange(count), labels], least, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(np.sqrt(squares), least, rtol=1e-5, atol=1e-5)


def test_a_points_texton_does_not_depend_on_its_neighbours_even_in_a_tie(responses):
    centres = np.tile(responses[::40], (3, 1))
    order = np.random.default_rng(0).permutation(len(responses))[:500]
    together, apart = nearest(responses, centres)[0], nearest(responses[order], centres)[0]
    np.testing.assert_array_equal(together[order], apart)


def test_kmeans_is_as_tight_as_scikit_learns_and_repeatable(responses):
    centres = kmeans(responses, 150, 0)
    distances = cdist(responses, centres, "sqeuclidean")
    assert distances.min(1).sum() < 1.02 * KMeans(150, random_state=0).fit(responses).inertia_
    assert len(np.unique(distances.argmin(1))) == 150
    np.testing.assert_array_equal(centres, kmeans(responses, 150, 0))


def test_kmeans_gives_each_point_a_centre_when_there_are_just_enough(responses):
    points = responses[:100]
    assert cdist(points, kmeans(points, 100, 0)).min(1).max() < 1e-5


def test_kmeans_refuses_too_few_distinct_points(responses):
    with pytest.raises(SecondreadError, match="distinct textures"):
        kmeans(np.tile(responses[:5], (100, 1)), 20, 0)
