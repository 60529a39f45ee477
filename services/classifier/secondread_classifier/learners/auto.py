"""The default method: ridge logistic regression on nuclear features and textons.

A lesion may fill its slide or be one region among hundreds, and texture may or may not help. Five
fixed candidates cover those cases, and held-out patients choose among them. A small cohort cannot
tell close candidates apart, so the first stands unless another is clearly better.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.bags import bag_weights, moments
from secondread_classifier.learners.atypia import expected_weights
from secondread_classifier.learners.base import (
    FittedStep,
    HeldOut,
    Lesson,
    Search,
    StepLearner,
    borderline,
    cross_fit,
)
from secondread_classifier.learners.calibration import platt
from secondread_classifier.learners.rescaling import rescaled
from secondread_classifier.learners.witnesses import find_witnesses
from secondread_classifier.linear import Linear, Pooling, Scaling

MAX_REGIONS = 6000  # sampled for one fit
KNEE = 3.0  # standard deviations
FOCAL_ROUNDS = 3
SCALES = (1, 0.87, 1.15)  # Scanners' stated resolutions, and tissue shrinkage, differ this much.
LEAST_GAIN = 0.01  # in log loss, for a later candidate to take over


@dataclass(frozen=True)
class Candidate:
    """`freedom` is the prior's standard deviation of the log odds. `texture` is the textons'
    prior variance, all together, relative to the nuclear features'. Textons depend on the
    scanner and the stain, so they start with the smaller say.
    """

    name: str
    freedom: float
    texture: float
    focal: bool = False


@dataclass(frozen=True)
class _Prior:
    """The mean and standard deviation of each weight."""

    mean: FloatArray
    spread: FloatArray


CANDIDATES = (
    Candidate("textbook", freedom=0.7, texture=0.15),
    Candidate("diffuse", freedom=2.0, texture=0.15),
    Candidate("diffuse, flexible", freedom=6.0, texture=0.15),
    Candidate("diffuse, more texture", freedom=6.0, texture=1.0),
    Candidate("focal", freedom=6.0, texture=0.15, focal=True),
)


def _standardise(lesson: Lesson, weights: FloatArray) -> Scaling:
    centre, scale = moments(lesson.bags.values, weights)
    scale = np.where(scale > 1e-9 * (1 + np.abs(centre)), scale, 1.0)
    if lesson.bags.histograms.shape[1]:
        root, spread = moments(np.sqrt(lesson.bags.histograms), weights)
        # A rare texton must not be magnified to the size of a common one.
        centre = np.append(centre, root)
        scale = np.append(scale, np.maximum(spread, max(float(spread.mean()), 1e-6)))
    return Scaling(centre, scale, KNEE)


def _ridge(
    views: FloatArray, labels: IntArray, weights: FloatArray, prior: _Prior, bags: int
) -> tuple[FloatArray, float]:
    """The most probable weights and bias, with the evidence counted in bags, not regions.

    `views` is (views, regions, features): each region as several resolutions would show it.
    scikit-learn's logistic regression takes no prior mean, so this gives the loss to L-BFGS.
    """
    used = weights > 0
    evidence = (weights / np.bincount(labels, weights)[labels])[used] * bags / 2
    evidence, signs = (
        np.tile(evidence / len(views), len(views)),
        np.tile(1 - 2 * labels[used], len(views)),
    )
    scaled = np.concatenate(views[:, used])
    design, offsets = (
        np.column_stack([scaled * prior.spread, np.ones(len(signs))]),
        scaled @ prior.mean,
    )

    def loss(steps: FloatArray) -> tuple[float, FloatArray]:
        wrongness, pull = signs * (design @ steps + offsets), np.append(steps[:-1], 0)
        slope = design.T @ (evidence * signs * expit(wrongness)) + pull
        return evidence @ np.logaddexp(0, wrongness) + pull @ pull / 2, slope

    steps = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
    return prior.mean + prior.spread * steps[:-1], float(steps[-1])


def fit_candidate(
    candidate: Candidate, columns: Sequence[str], seed: int, lesson: Lesson
) -> Linear:
    """One candidate's scorer of regions, for two classes."""
    bags, labels = lesson.bags, lesson.labels[lesson.bags.owners]
    per_bag = bag_weights(lesson.labels, lesson.patients)
    scaling = _standardise(lesson, per_bag[bags.owners] * bags.shares)
    views = np.stack([scaling(rescaled(bags, columns, factor)) for factor in SCALES])
    scaled = views[0]
    features, textons = bags.values.shape[1], bags.histograms.shape[1]
    variances = [1 / max(features, 1), candidate.texture / max(textons, 1)]
    mean = np.pad(expected_weights(columns), (0, features + textons - len(columns)))
    prior = _Prior(mean, candidate.freedom * np.sqrt(np.repeat(variances, [features, textons])))

    sampled, rows = np.zeros(len(scaled)), bags.sample(MAX_REGIONS, seed)
    sampled[rows] = bags.weights[rows]
    weights = sampled * (per_bag / bags.sum(sampled))[bags.owners]
    if candidate.focal:
        # A positive bag is its one most telling region. The regions that mislead most in the
        # negative bags gain weight each round, so rare benign look-alikes are learnt too.
        tops, hard = (
            find_witnesses(scaled[:, : features or None], lesson, seed),
            weights * (labels == 0),
        )
        for _ in range(FOCAL_ROUNDS):
            weights = hard.copy()
            weights[tops] += per_bag * lesson.labels
            w, bias = _ridge(views, labels, weights, prior, len(bags))
            tops = bags.argmax(scaled @ w)
            hard[tops] += per_bag * (1 - lesson.labels) / 2
    else:
        w, bias = _ridge(views, labels, weights, prior, len(bags))
    return Linear(scaling, w, bias, borderline(scaled, scaled @ w + bias, lesson), Pooling.SOFT)


def _mild_spreads(scores: FloatArray, lesson: Lesson) -> tuple[float, float]:
    """The standard deviation of the negative regions' scores: over all, and within a bag.

    Bags of one region say nothing of the second, so it starts from half the variance.
    """
    mild = lesson.labels == 0
    scores, negatives = scores[mild[lesson.bags.owners]], lesson[mild]
    bags = negatives.bags
    weights = bag_weights(negatives.labels, negatives.patients)[bags.owners] * bags.shares
    total = max(float(moments(scores, weights)[1]), 0.05)
    squares = np.sum((scores - (bags.sum(scores) / bags.sizes)[bags.owners]) ** 2) + total**2
    return total, min(float(np.sqrt(squares / (len(scores) - len(bags) + 2))), total)


def _try(
    candidate: Candidate, columns: Sequence[str], lesson: Lesson, seed: int
) -> tuple[FittedStep, FloatArray]:
    """The fit, and its regions' held-out scores. Pooling is scaled by those, since a model's own
    training regions scatter too little.
    """
    fit = partial(fit_candidate, candidate, columns, seed)
    model, scores = fit(lesson), cross_fit(fit, lesson, seed)
    filled = np.where(np.isnan(scores), model.regions(lesson.bags), scores)
    total, within = _mild_spreads(filled, lesson)
    model = replace(model, temperature=total / 2 if candidate.focal else total, spread=within)
    return FittedStep(model, HeldOut.pooled_by(model, scores, lesson.bags)), scores


def _patient_losses(scores: FloatArray, lesson: Lesson, by_region: bool = False) -> FloatArray:
    """Each patient's part of the calibrated log loss, of bags or of regions with their labels."""
    rows = lesson.bags.owners if by_region else slice(None)
    labels, patients = lesson.labels[rows], lesson.patients[rows]
    weights = bag_weights(lesson.labels, lesson.patients)[rows]
    weights = weights * lesson.bags.shares if by_region else weights
    slope, offset = platt(scores, labels, patients, weights)
    losses = np.logaddexp(0, (1 - 2 * labels) * (slope * scores + offset))
    return np.asarray(np.bincount(np.unique(patients, return_inverse=True)[1], weights * losses))


class Auto(StepLearner):
    """A later candidate takes over only if it gains more than a standard error over patients.

    `columns` names the bags' features. Without it, nothing is expected of any.
    """

    def __init__(self, seed: int = 0, columns: Sequence[str] = ()) -> None:
        super().__init__(seed)
        self.columns = columns

    def _fit_step(self, lesson: Lesson) -> FittedStep:
        several = lesson.bags.sizes[lesson.labels == 1].max() > 1
        candidates = [candidate for candidate in CANDIDATES if several or not candidate.focal]
        fits = [_try(candidate, self.columns, lesson, self.seed) for candidate in candidates]
        tried, scores = [step for step, _ in fits], [regions for _, regions in fits]
        held = np.isfinite(tried[0].held_out.pooled)
        if len(np.unique(lesson.labels[held])) < 2:
            return tried[0]
        known, regions = lesson[held], held[lesson.bags.owners]
        losses = [_patient_losses(step.held_out.pooled[held], known) for step in tried]
        # Large bags are told apart even by a blunt scorer, which would then miss a small lesion.
        region_losses = [_patient_losses(one[regions], known, by_region=True) for one in scores]
        best = 0
        for index, loss in enumerate(losses):
            gain = losses[best] - loss
            if not candidates[index].focal:
                gain = (gain + region_losses[best] - region_losses[index]) / 2
            if gain.sum() > max(gain.std() * np.sqrt(len(gain)), LEAST_GAIN):
                best = index
        names, totals = [c.name for c in candidates], [float(loss.sum()) for loss in losses]
        search = Search("the candidate", "log loss", names, totals, names[best])
        return replace(tried[best], searches=[search])
