"""The nine classifiers of Yang et al. (2009), on texton histograms.

The paper has one histogram a core. Here a bag may have several regions: each is taught with its
bag's label, and the bag's score is their mean.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread_classifier.bags import Bags, bag_weights
from secondread_classifier.learners import boosting
from secondread_classifier.learners.base import BagLearner, HeldOut, Lesson, Search
from secondread_classifier.learners.isomap import fit_isomap
from secondread_classifier.textures import (
    ChiSquared,
    Forest,
    Gaussians,
    Neighbours,
    TextureSteps,
    as_steps,
    chi2_distances,
)

DIMENSION = "Isomap dimension"
DIMENSIONS = (2, 5, 10, 20, 50, 100, 200, 500)
COSTS = (1.0, 10.0, 100.0)
PATIENCE = 3  # the search ends after this many values in a row bring no gain
MAX_REGIONS = 1500  # sampled for training; the model keeps them


def _gaussians(points: FloatArray, labels: IntArray, weights: FloatArray, seed: int) -> Gaussians:
    fitted = GaussianNB(var_smoothing=1e-4).fit(points, labels, sample_weight=weights)
    return Gaussians(fitted.theta_, np.maximum(fitted.var_, 1e-18))


def _neighbours(
    k: int, points: FloatArray, labels: IntArray, weights: FloatArray, seed: int
) -> Neighbours:
    return Neighbours(points, np.eye(labels.max() + 1)[labels], k)


Fit = Callable[[FloatArray, IntArray, FloatArray, int], Gaussians | Neighbours | Forest]
CLASSIFIERS: dict[str, Fit] = {
    "bayes": _gaussians,
    "knn3": partial(_neighbours, 3),
    "knn5": partial(_neighbours, 5),
    "tree": boosting.entropy_tree,
    "adaboost": partial(boosting.boost, boosting.discrete),
    "real-boost": partial(boosting.boost, boosting.real),
    "logit-boost": partial(boosting.boost, boosting.logit),
    "gentle-boost": partial(boosting.boost, boosting.gentle),
}


def _sample(lesson: Lesson, seed: int) -> Lesson:
    bags = lesson.bags
    rows = bags.sample(MAX_REGIONS, seed)
    sizes = np.bincount(bags.owners[rows])
    sampled = Bags(bags.values[rows], bags.histograms[rows], bags.weights[rows], sizes)
    return replace(lesson, bags=sampled)


def _targets(lesson: Lesson) -> tuple[IntArray, FloatArray]:
    """Each region's label and weight."""
    bags = lesson.bags
    weights = bag_weights(lesson.labels, lesson.patients)[bags.owners] * bags.shares
    return lesson.labels[bags.owners], weights


class TextureLearner(BagLearner):
    """Chooses one parameter by the balanced error over five folds of patients."""

    def _select(
        self,
        lesson: Lesson,
        folds: list[BoolArray],
        parameter: str,
        trials: Iterator[tuple[float, list[FloatArray]]],
    ) -> float:
        """`trials` gives each value with each fold's (held-out regions, classes) scores."""
        values: list[float] = []
        errors: list[float] = []
        for value, per_fold in trials:
            held_out = HeldOut.empty(len(lesson.bags), len(self.classes_) - 1)
            for held, scores in zip(folds, per_fold, strict=True):
                bags, steps = lesson.bags[held], as_steps(scores)
                held_out.pooled[held] = TextureSteps.pool(steps, bags)
                held_out.top[held] = bags.max(steps)
            wrong = self._worst_present(held_out.pooled) != lesson.labels
            error = round(float(bag_weights(lesson.labels, lesson.patients) @ wrong), 9)
            if error < min(errors, default=np.inf):
                self.held_out_ = held_out
            values.append(value)
            errors.append(error)
            if len(errors) - np.argmin(errors) > PATIENCE:
                break
        best = values[np.argmin(errors)]
        names = [f"{value:g}" for value in values]
        self.searches_ = [Search(parameter, "balanced error", names, errors, f"{best:g}")]
        return best


class IsomapLearner(TextureLearner):
    """One of `CLASSIFIERS` on Isomap coordinates. Each inner fold fits its own Isomap."""

    def __init__(self, classifier: str = "gentle-boost", seed: int = 0) -> None:
        self.classifier = classifier
        self.seed = seed

    def _fit(self, lesson: Lesson) -> None:
        fit, sample = CLASSIFIERS[self.classifier], _sample(lesson, self.seed)
        folds, embedded = lesson.folds(self.seed), []
        for held in folds:
            taught = sample[~held]
            isomap, points = fit_isomap(taught.bags.histograms, DIMENSIONS[-1])
            embedded.append((points, _targets(taught), isomap(lesson.bags[held].histograms)))
        most = min((points.shape[1] for points, _, _ in embedded), default=DIMENSIONS[0])
        trials = (
            (q, [fit(x[:, :q], *targets, self.seed)(new[:, :q]) for x, targets, new in embedded])
            for q in sorted({min(q, most) for q in DIMENSIONS})
        )
        dimensions = self._select(lesson, folds, DIMENSION, trials)
        isomap, points = fit_isomap(sample.bags.histograms, int(dimensions))
        self.scorer_ = TextureSteps(isomap, fit(points, *_targets(sample), self.seed))


def _machines(kernel: FloatArray, lesson: Lesson, cost: float) -> tuple[FloatArray, FloatArray]:
    """One SVM a class against the rest: (regions, classes) dual weights and (classes,) biases."""
    labels, weights = _targets(lesson)
    duals, biases = np.zeros((len(labels), labels.max() + 1)), np.zeros(labels.max() + 1)
    for signs, column in boosting.against_all(labels):
        machine = SVC(C=cost, kernel="precomputed").fit(kernel, signs, weights * len(weights))
        duals[machine.support_] += np.outer(machine.dual_coef_[0], column)
        biases += machine.intercept_[0] * column
    return duals, biases


class ChiSquaredSVM(TextureLearner):
    """On the histograms themselves, since the kernel is undefined on signed coordinates."""

    def _fit(self, lesson: Lesson) -> None:
        sample, folds = _sample(lesson, self.seed), lesson.folds(self.seed)
        rows = lesson.bags.sample(MAX_REGIONS, self.seed)
        distances = chi2_distances(lesson.bags.histograms, sample.bags.histograms)
        gamma = 1 / max(float(distances[rows].mean()), 1e-4)
        kernel = np.exp(-gamma * distances)

        def scores(held: BoolArray, cost: float) -> FloatArray:
            taught = ~held[sample.bags.owners]
            duals, biases = _machines(kernel[rows[taught]][:, taught], sample[~held], cost)
            return np.asarray(kernel[held[lesson.bags.owners]][:, taught] @ duals + biases)

        trials = ((cost, [scores(held, cost) for held in folds]) for cost in COSTS)
        duals, biases = _machines(kernel[rows], sample, self._select(lesson, folds, "C", trials))
        used = duals.any(axis=1)
        support = sample.bags.histograms[used].astype(np.float32)
        self.scorer_ = TextureSteps(None, ChiSquared(support, gamma, duals[used], biases))
