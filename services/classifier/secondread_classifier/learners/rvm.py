"""Linear relevance vector machines: logistic regression that prunes its own features.

Each weight has a Gaussian prior whose precision is set by maximising the evidence, under the
Laplace approximation. In the multiple-instance form a bag is negative only if every region is.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from secondread.arrays import BoolArray, FloatArray
from secondread_classifier.bags import Bags
from secondread_classifier.learners.base import (
    FittedStep,
    HeldOut,
    Lesson,
    StepLearner,
    borderline,
    cross_fit,
    unit_range,
)
from secondread_classifier.linear import Linear, Pooling, noisy_or

PRUNED = 1e4  # a weight whose prior precision passes this is dropped
VAGUE = 1e-2  # the bias's precision, and the least of any weight's
MAX_ROUNDS = 40


def _slopes(scores: FloatArray, bags: Bags) -> tuple[FloatArray, FloatArray]:
    """Each bag's log odds, and its derivative by each region's score."""
    odds = noisy_or(scores, bags)
    return odds, np.exp(np.logaddexp(0, -odds)[bags.owners] - np.logaddexp(0, -scores))


def _energy(
    u: FloatArray, design: FloatArray, bags: Bags, positive: BoolArray, precision: FloatArray
) -> tuple[float, FloatArray]:
    """The negative log posterior and its gradient."""
    odds, slopes = _slopes(design @ u, bags)
    energy = np.logaddexp(0, np.where(positive, -odds, odds)).sum() + precision @ u**2 / 2
    return float(energy), ((expit(odds) - positive)[bags.owners] * slopes) @ design + precision * u


def relevance_weights(scaled: FloatArray, bags: Bags, positive: BoolArray) -> FloatArray:
    """The weights, then the bias, of a noisy-or logistic model. Most weights are exactly 0."""
    design = np.column_stack([scaled, np.ones(len(scaled))])
    u, precision = np.zeros(design.shape[1]), np.ones(design.shape[1])
    u[-1], precision[-1] = -np.log(bags.sizes.mean()), VAGUE
    for _ in range(MAX_ROUNDS):
        kept = precision < PRUNED
        columns, prior = design[:, kept], precision[kept]
        u[~kept] = 0
        u[kept] = minimize(
            _energy, u[kept], (columns, bags, positive, prior), "L-BFGS-B", jac=True, tol=1e-7
        ).x
        odds, slopes = _slopes(columns @ u[kept], bags)
        jacobian = bags.sum(slopes[:, None] * columns)
        information = (jacobian.T * (expit(odds) * expit(-odds))) @ jacobian
        determined = 1 - prior * np.diag(np.linalg.inv(information + np.diag(prior)))
        updated = np.maximum((determined + 1e-12) / (u[kept] ** 2 + 1e-18), VAGUE)
        updated[-1] = VAGUE
        precision[kept] = updated
        if np.abs(np.log(updated / prior)).max() < 0.02:
            break
    return u


class MilRVM(StepLearner):
    """The noisy-or model. It has no parameter to select."""

    pooling = Pooling.NOISY_OR

    def _weights(self, scaled: FloatArray, lesson: Lesson) -> FloatArray:
        return relevance_weights(scaled, lesson.bags, lesson.labels == 1)

    def _model(self, lesson: Lesson) -> Linear:
        scaling = unit_range(lesson.bags)
        scaled = scaling(lesson.bags)
        u = self._weights(scaled, lesson)
        reference = borderline(scaled, scaled @ u[:-1] + u[-1], lesson)
        return Linear(scaling, u[:-1], float(u[-1]), reference, self.pooling)

    def _fit_step(self, lesson: Lesson) -> FittedStep:
        model, scores = self._model(lesson), cross_fit(self._model, lesson, self.seed)
        return FittedStep(model, HeldOut.pooled_by(model, scores, lesson.bags))


class RVM(MilRVM):
    """Every region has its bag's label. A bag is positive if any region is."""

    pooling = Pooling.MAX

    def _weights(self, scaled: FloatArray, lesson: Lesson) -> FloatArray:
        bags = lesson.bags
        singles = Bags(bags.values, bags.histograms, bags.weights, np.ones_like(bags.owners))
        return relevance_weights(scaled, singles, lesson.labels[bags.owners] == 1)
