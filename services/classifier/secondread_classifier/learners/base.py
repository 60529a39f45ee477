"""What all learners share: the estimator's interface, and scores on held-out patients."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread_classifier.bags import Bags
from secondread_classifier.folds import patient_folds
from secondread_classifier.linear import Linear, LinearSteps, Scaling
from secondread_classifier.textures import TextureSteps

INNER_FOLDS = 5


@dataclass(frozen=True)
class Lesson:
    """Bags with their class numbers (higher is more severe) and patient numbers."""

    bags: Bags
    labels: IntArray
    patients: IntArray

    def __getitem__(self, chosen: BoolArray) -> "Lesson":
        return Lesson(self.bags[chosen], self.labels[chosen], self.patients[chosen])

    def folds(self, seed: int, count: int = INNER_FOLDS) -> list[BoolArray]:
        return patient_folds(self.labels, self.patients, count, seed)


@dataclass(frozen=True)
class Search:
    """What model selection tried for one parameter, how each did, and which it chose."""

    parameter: str
    measure: str
    tried: list[str]
    results: list[float]
    chosen: str


@dataclass(frozen=True)
class HeldOut:
    """Each bag's score and its highest region's, by models that never saw its patient.

    Both are (bags,) or (bags, steps). The only patient of a class cannot be held out: NaN.
    """

    pooled: FloatArray
    top: FloatArray

    @classmethod
    def empty(cls, *shape: int) -> Self:
        return cls(np.full(shape, np.nan), np.full(shape, np.nan))

    @classmethod
    def pooled_by(cls, model: Linear, scores: FloatArray, bags: Bags) -> Self:
        """From held-out (regions,) scores."""
        top = bags.max(scores)
        return cls(np.where(np.isnan(top), np.nan, model.pool(np.nan_to_num(scores), bags)), top)


@dataclass(frozen=True)
class FittedStep:
    model: Linear
    held_out: HeldOut
    searches: list[Search] = field(default_factory=list)


def cross_fit(fit: Callable[[Lesson], Linear], lesson: Lesson, seed: int) -> FloatArray:
    """(regions,) scores, each fold of patients by a model fitted on the others, or else NaN."""
    scores = np.full(len(lesson.bags.owners), np.nan)
    for held in lesson.folds(seed):
        scores[held[lesson.bags.owners]] = fit(lesson[~held]).regions(lesson.bags[held])
    return scores


def borderline(scaled: FloatArray, scores: FloatArray, lesson: Lesson) -> FloatArray:
    """Where the score is 0, between the mean negative region and positive bags' mean top one."""
    mild = lesson.labels[lesson.bags.owners] == 0
    tops = lesson.bags.argmax(scores)[lesson.labels == 1]
    low, high = scores[mild].mean(), scores[tops].mean()
    along = np.clip(low / (low - high), 0, 1) if high > low else 0.5
    return np.asarray((1 - along) * scaled[mild].mean(axis=0) + along * scaled[tops].mean(axis=0))


def unit_range(bags: Bags) -> Scaling:
    """The scaling of Dundar et al. (2011): each feature's training range becomes [-1, 1]."""
    low, high = bags.values.min(axis=0), bags.values.max(axis=0)
    return Scaling((low + high) / 2, np.where(high > low, (high - low) / 2, 1.0))


class BagLearner(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns from one label a bag. Labels must sort from least to most severe.

    `fit` selects its own parameters on held-out patients. It leaves `scorer_`, which needs only
    numpy, `held_out_`, from which the scorer is calibrated, and `searches_`.
    """

    scorer_: LinearSteps | TextureSteps
    held_out_: HeldOut
    searches_: list[Search]

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, bags: Bags, labels: ArrayLike, patients: ArrayLike | None = None) -> Self:
        """Without `patients`, each bag is its own."""
        self.classes_, classes = np.unique(labels, return_inverse=True)
        owners = np.arange(len(bags)) if patients is None else patients
        self._fit(Lesson(bags, classes, np.unique(owners, return_inverse=True)[1]))
        return self

    def _fit(self, lesson: Lesson) -> None:
        raise NotImplementedError

    def decision_function(self, bags: Bags) -> FloatArray:
        """Uncalibrated scores: (bags,) for two classes, and (bags, steps) for more."""
        scores = self.scorer_.pool(self.scorer_.regions(bags), bags)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, bags: Bags) -> np.ndarray:
        """The most severe class whose score is not negative."""
        steps = self.decision_function(bags).reshape(len(bags), -1)
        return np.asarray(self.classes_[self._worst_present(steps)])

    @staticmethod
    def _worst_present(steps: FloatArray) -> IntArray:
        return np.asarray(((steps >= 0) * np.arange(1, steps.shape[1] + 1)).max(axis=1))


class StepLearner(BagLearner):
    """Learns each class against the milder ones: a bag takes the class of its worst region."""

    def _fit_step(self, lesson: Lesson) -> FittedStep:
        """Fit two classes, labelled 0 and 1."""
        raise NotImplementedError

    def _fit(self, lesson: Lesson) -> None:
        self.held_out_ = HeldOut.empty(len(lesson.bags), len(self.classes_) - 1)
        self.searches_, models = [], []
        for step in range(len(self.classes_) - 1):
            taught = lesson.labels <= step + 1
            binary = Lesson(lesson.bags, (lesson.labels > step).astype(int), lesson.patients)
            fitted = self._fit_step(binary[taught])
            self.held_out_.pooled[taught, step] = fitted.held_out.pooled
            self.held_out_.top[taught, step] = fitted.held_out.top
            self.searches_ += fitted.searches
            models.append(fitted.model)
        self.scorer_ = LinearSteps(tuple(models))
