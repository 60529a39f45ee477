"""Trees and four kinds of boosting, each exported as a `Forest`.

scikit-learn has discrete AdaBoost. Real, Logit and Gentle boosting (Friedman, Hastie and
Tibshirani 2000) are written here on its regression trees, which split and average by weight.
"""

import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import config_context
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.textures import Forest

ROUNDS = 40
LEAVES = 8

Voter = tuple[Any, FloatArray]  # a fitted tree's structure, and what each of its nodes adds
Booster = Callable[[FloatArray, FloatArray, FloatArray, int], Iterator[Voter]]


_own = threading.local()


@lru_cache(8)
def _seeded_state(seed: int) -> Any:
    return np.random.RandomState(seed).get_state()


def _generator(seed: int) -> np.random.RandomState:
    """As if new. Making one takes longer than growing a small tree, and holds the interpreter."""
    generator: np.random.RandomState = getattr(_own, "generator", None) or np.random.RandomState()
    generator.set_state(_seeded_state(seed))
    _own.generator = generator
    return generator


def _weak(
    points: FloatArray, targets: FloatArray, weights: FloatArray, seed: int
) -> tuple[Any, FloatArray, IntArray]:
    """A least-squares tree, its nodes' weighted means, and each point's leaf."""
    tree = DecisionTreeRegressor(max_leaf_nodes=LEAVES, random_state=_generator(seed))
    nodes = tree.fit(points, targets, weights / weights.sum(), check_input=False).tree_
    return nodes, nodes.value[:, 0, 0], nodes.apply(points)


def _exponential(signs: FloatArray, total: FloatArray) -> FloatArray:
    margins = signs * total
    return np.asarray(np.exp(margins.min() - margins))


def discrete(
    points: FloatArray, signs: FloatArray, prior: FloatArray, seed: int
) -> Iterator[Voter]:
    """Each tree votes ±1, with a say that grows with its accuracy."""
    weak = DecisionTreeClassifier(max_leaf_nodes=LEAVES)
    boosted = AdaBoostClassifier(weak, n_estimators=ROUNDS, random_state=seed)
    try:
        boosted.fit(points, signs, sample_weight=prior)
    except ValueError:  # its first tree is no better than chance: there is nothing to learn
        nodes, means, _ = _weak(points, signs, prior, seed)
        yield nodes, np.zeros_like(means)
        return
    for tree, say in zip(boosted.estimators_, boosted.estimator_weights_, strict=False):
        yield tree.tree_, say / 2 * tree.classes_[tree.tree_.value[:, 0].argmax(axis=1)]


def real(points: FloatArray, signs: FloatArray, prior: FloatArray, seed: int) -> Iterator[Voter]:
    """Each leaf adds half its weighted log odds. On ±1 targets, least squares splits as Gini."""
    total = np.zeros(len(points))
    for _ in range(ROUNDS):
        nodes, means, leaves = _weak(points, signs, prior * _exponential(signs, total), seed)
        values = np.arctanh(np.clip(means, -0.99, 0.99))
        total += values[leaves]
        yield nodes, values


def gentle(points: FloatArray, signs: FloatArray, prior: FloatArray, seed: int) -> Iterator[Voter]:
    """Each leaf adds its weighted mean label: a Newton step on the exponential loss."""
    total = np.zeros(len(points))
    for _ in range(ROUNDS):
        nodes, means, leaves = _weak(points, signs, prior * _exponential(signs, total), seed)
        total += means[leaves]
        yield nodes, means


def logit(points: FloatArray, signs: FloatArray, prior: FloatArray, seed: int) -> Iterator[Voter]:
    """Each tree is a Newton step on the logistic loss, with working responses capped at 4."""
    total = np.zeros(len(points))
    for _ in range(ROUNDS):
        right = expit(2 * signs * total)
        weights = prior * np.maximum(right * (1 - right), 1e-12)
        nodes, means, leaves = _weak(points, signs / np.maximum(right, 0.25), weights, seed)
        total += means[leaves] / 2
        yield nodes, means / 2


def _forest(voters: list[Voter]) -> Forest:
    trees = [tree for tree, _ in voters]
    sizes = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(sizes) - sizes
    local = np.concatenate([np.column_stack([t.children_left, t.children_right]) for t in trees])
    own = np.arange(len(local))[:, None]
    return Forest(
        roots,
        np.maximum(np.concatenate([tree.feature for tree in trees]), 0),
        np.concatenate([tree.threshold for tree in trees]),
        np.where(local < 0, own, local + np.repeat(roots, sizes)[:, None]),
        np.concatenate([values for _, values in voters]),
    )


def against_all(labels: IntArray) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Each class's ±1 targets and its one-hot column. Two classes need only the second."""
    columns = np.eye(labels.max() + 1)
    for label in [1] if len(columns) == 2 else range(len(columns)):
        yield np.where(labels == label, 1.0, -1.0), columns[label]


def boost(
    booster: Booster, points: FloatArray, labels: IntArray, weights: FloatArray, seed: int
) -> Forest:
    """Boost each class against all the others."""
    single = np.ascontiguousarray(points, np.float32)
    # A tree grows without the interpreter lock, but the checks around each one hold it.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        voters = [
            (tree, np.outer(values, column))
            for signs, column in against_all(labels)
            for tree, values in booster(single, signs, weights, seed)
        ]
    return _forest(voters)


def entropy_tree(points: FloatArray, labels: IntArray, weights: FloatArray, seed: int) -> Forest:
    """One tree split by information gain and pruned by cost and complexity."""
    tree = DecisionTreeClassifier(
        criterion="entropy", min_samples_leaf=2, ccp_alpha=0.01, random_state=seed
    ).fit(points, labels, weights)
    return _forest([(tree.tree_, tree.tree_.value[:, 0])])
