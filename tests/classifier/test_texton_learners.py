import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.manifold import Isomap
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from secondread_classifier.bags import Bags
from secondread_classifier.learners import boosting
from secondread_classifier.learners.isomap import NEIGHBOURS, fit_isomap
from secondread_classifier.learners.textons import CLASSIFIERS, IsomapLearner
from secondread_classifier.textures import chi2_distances


def rings(seed, count=300, classes=2):
    """Classes that no line separates, with some overlap."""
    rng = np.random.default_rng(seed)
    labels, angles = np.arange(count) % classes, rng.uniform(0, 7, count)
    radii = 1 + labels + rng.normal(0, 0.25, count)
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), labels


def fitted(name, points, labels):
    return CLASSIFIERS[name](points, labels, np.full(len(labels), 1 / len(labels)), 0)


def test_isomap_and_its_transform_match_scikit_learn():
    old, new = np.split(np.random.default_rng(0).dirichlet(np.arange(1, 7), 120), [90])
    isomap, embedded = fit_isomap(old, 3)
    stock = Isomap(n_neighbors=NEIGHBOURS, n_components=3).fit(old)
    signs = np.sign((embedded * stock.embedding_).sum(axis=0))
    np.testing.assert_allclose(embedded * signs, stock.embedding_, atol=1e-5)
    np.testing.assert_allclose(isomap(new) * signs, stock.transform(new), atol=1e-5)


def test_isomap_takes_separate_clusters_duplicates_and_too_many_dimensions():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(0, 0.01, (15, 4)), np.ones((15, 4))])
    isomap, embedded = fit_isomap(points, 500)
    assert embedded.shape[1] < 30
    np.testing.assert_allclose(isomap(points)[:, 0], embedded[:, 0], atol=1e-4)
    assert abs(embedded[0, 0] - embedded[-1, 0]) == pytest.approx(2, abs=0.1)


def test_chi_squared_distance_matches_scikit_learn_with_empty_bins():
    rng = np.random.default_rng(0)
    histograms = rng.dirichlet(np.ones(5000), 30) * (rng.random((30, 5000)) < 0.5)
    expected = -additive_chi2_kernel(histograms[:4], histograms)
    np.testing.assert_allclose(chi2_distances(histograms[:4], histograms), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "stock"),
    [
        ("bayes", GaussianNB(var_smoothing=1e-4)),
        ("knn3", KNeighborsClassifier(3)),
        ("knn5", KNeighborsClassifier(5)),
        (
            "tree",
            DecisionTreeClassifier(
                criterion="entropy", min_samples_leaf=2, ccp_alpha=0.01, random_state=0
            ),
        ),
        (
            "adaboost",
            AdaBoostClassifier(
                DecisionTreeClassifier(max_leaf_nodes=8), n_estimators=40, random_state=0
            ),
        ),
    ],
)
def test_the_exported_classifier_answers_as_scikit_learn_does(name, stock):
    (points, labels), (new, _) = rings(0), rings(1)
    expected = stock.fit(points, labels, **({} if "knn" in name else {"sample_weight": 1 / 300}))
    assert (fitted(name, points, labels)(new).argmax(axis=1) == expected.predict(new)).all()


@pytest.mark.parametrize("name", ["adaboost", "real-boost", "logit-boost", "gentle-boost"])
def test_boosting_separates_three_rings_with_forty_small_trees_a_class(name):
    forest, (new, truth) = fitted(name, *rings(0, classes=3)), rings(1, classes=3)
    assert (forest(new).argmax(axis=1) == truth).mean() > 0.8
    assert len(forest.roots) == 3 * 40
    assert np.diff(forest.roots).max() == 2 * 8 - 1


@pytest.mark.parametrize(
    ("booster", "first"),
    [(boosting.real, np.log(3) / 2), (boosting.gentle, 0.5), (boosting.logit, 0.5)],
)
def test_each_boosting_takes_its_own_first_step_towards_half_the_log_odds(booster, first):
    points, signs = np.zeros((4, 1), np.float32), np.array([1.0, 1, 1, -1])
    steps = [values[0] for _, values in booster(points, signs, np.ones(4), 0)]
    assert steps[0] == pytest.approx(first)
    assert sum(steps) == pytest.approx(np.log(3) / 2, abs=1e-3)


def test_the_dimension_is_the_lowest_point_of_its_curve():
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    histograms = 0.5 + rng.normal(size=(120, 1, 4)) * [0.05, 0.05, 0.05, 0.003]
    histograms[:, 0, 3] += 0.06 * labels
    learner = IsomapLearner("bayes").fit(
        Bags.of([np.empty((1, 0))] * 120, list(histograms)), labels
    )
    (search,) = learner.searches_
    assert search.chosen == search.tried[np.argmin(search.results)] != "2"
    assert learner.scorer_.isomap.projection.shape == (120, int(search.chosen))
