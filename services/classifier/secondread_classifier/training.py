"""Fit a method, then its calibration and guards from the scores of held-out patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn import config_context

from secondread import features
from secondread.arrays import FloatArray, IntArray
from secondread.errors import SecondreadError
from secondread.methods import METHODS
from secondread_classifier.bags import Bags, bag_weights
from secondread_classifier.explanations import PERCENTS, References
from secondread_classifier.folds import count_patients, require_patients
from secondread_classifier.learners.auto import Auto
from secondread_classifier.learners.base import BagLearner, Search
from secondread_classifier.learners.calibration import platt
from secondread_classifier.learners.conformal import cutoff
from secondread_classifier.learners.rvm import RVM, MilRVM
from secondread_classifier.learners.svm import AndOrSVM, LinearSVM, MilSVM
from secondread_classifier.learners.textons import CLASSIFIERS, ChiSquaredSVM, IsomapLearner
from secondread_classifier.model import Model, Regions, stack
from secondread_classifier.novelty import APPEARANCE, MORPHOLOGY, Novelty
from secondread_classifier.verdicts import Calibration, Rules

MISS_RATE, FALSE_ALARM_RATE = 0.05, 0.20
QUIET = 0.9  # the share of milder bags in which no region raises the alarm

LEARNERS: dict[str, Callable[..., BagLearner]] = {
    "auto": Auto,
    "mil-svm": MilSVM,
    "linear-svm": LinearSVM,
    "rvm": RVM,
    "mil-rvm": MilRVM,
    "and-or-svm": AndOrSVM,
    "chi2-svm": ChiSquaredSVM,
    **{name: partial(IsomapLearner, name) for name in CLASSIFIERS},
}
_COLUMNS = {
    "paper": tuple(features.names("paper")),
    "nuclear": MORPHOLOGY,
    "textons": (),
    "all": MORPHOLOGY,
}


@dataclass(frozen=True)
class Recipe:
    """What to train. An empty `features` is the method's default."""

    method: str = "auto"
    features: str = ""
    miss_rate: float = MISS_RATE
    false_alarm_rate: float = FALSE_ALARM_RATE
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise SecondreadError(
                f'There is no method "{self.method}". Choose from {", ".join(METHODS)}.'
            )
        if self.feature_set not in METHODS[self.method]:
            raise SecondreadError(
                f'{self.method} cannot use the features "{self.features}". '
                f"Give --features {' or '.join(METHODS[self.method])}."
            )
        if not (0 < self.miss_rate < 0.5 and 0 < self.false_alarm_rate < 0.5):
            raise SecondreadError("An error rate is out of range. Give one between 0 and 0.5.")

    @property
    def feature_set(self) -> str:
        return self.features or METHODS[self.method][0]

    @property
    def needs_textons(self) -> bool:
        return self.feature_set in ("textons", "all")


@dataclass(frozen=True)
class Trained:
    model: Model
    notes: list[str]
    searches: list[Search]


def train(
    recipe: Recipe,
    classes: Sequence[str],
    cohort: Sequence[Regions],
    labels: IntArray,
    patients: IntArray,
) -> Trained:
    """`classes` are mildest first; `labels` and `patients` have a number for each bag."""
    require_patients(labels, patients, classes, 1, "Training")
    if not all(map(len, cohort)):
        raise SecondreadError("A training slide has no region that can be scored. Leave it out.")
    textons = cohort[0].histograms.shape[1] if recipe.needs_textons else 0
    if recipe.needs_textons and not textons:
        raise SecondreadError(f"{recipe.method} needs texton histograms. Encode the regions first.")
    columns = _COLUMNS[recipe.feature_set]
    bags = stack(cohort, columns, textons)
    learner = LEARNERS[recipe.method](seed=recipe.seed)
    if isinstance(learner, Auto):
        learner.columns = columns
    with config_context(assume_finite=True, skip_parameter_validation=True):  # Dearer than a fit.
        learner.fit(bags, labels, patients)

    pooled, top = _unseen_scores(learner, bags)
    weights = bag_weights(labels, patients)
    calibration = _calibrate(pooled, labels, patients, weights)
    own = calibration.log_probabilities(pooled)[np.arange(len(labels)), labels]
    rates = [recipe.false_alarm_rate] + [recipe.miss_rate] * (len(classes) - 1)
    usual = [np.quantile(top[labels <= step, step], QUIET) for step in range(len(classes) - 1)]
    rules = Rules(
        cutoffs=np.array(
            [cutoff(own[labels == k], patients[labels == k], rate) for k, rate in enumerate(rates)]
        ),
        patients=np.array(count_patients(labels, patients, len(classes))),
        rates=np.array(rates),
        alarms=np.maximum(usual, -calibration.offsets / calibration.slopes),
        kinds=np.unique([bag.kind for bag in cohort]),
        fewest=int(bags.sizes.min()),
        most=int(bags.sizes.max()),
        richest=int(max(bag.nuclei.max() for bag in cohort)),
    )
    novelty = Novelty.fit(stack(cohort, APPEARANCE, 0), stack(cohort, MORPHOLOGY, 0).values)
    references = References(tuple(classes), columns, _percentiles(bags, labels, weights))
    model = Model(recipe.method, textons, learner.scorer_, calibration, rules, novelty, references)

    notes = [f"{recipe.method} chose {s.parameter}: {s.chosen}." for s in learner.searches_]
    notes += [rules.shortage(k, name) for k, name in enumerate(classes) if not rules.excludable[k]]
    return Trained(model, notes, learner.searches_)


def _unseen_scores(learner: BagLearner, bags: Bags) -> tuple[FloatArray, FloatArray]:
    """The held-out scores, with the final model's where there are none.

    That is a bag worse than a step's classes, which the step never saw, or the only patient of a
    class, too few ever to rule it out.
    """
    scores, held_out = learner.scorer_.regions(bags), learner.held_out_
    return (
        np.where(np.isnan(held_out.pooled), learner.scorer_.pool(scores, bags), held_out.pooled),
        np.where(np.isnan(held_out.top), bags.max(scores), held_out.top),
    )


def _calibrate(
    pooled: FloatArray, labels: IntArray, patients: IntArray, weights: FloatArray
) -> Calibration:
    fits = []
    for step, scores in enumerate(pooled.T):
        rows = labels <= step + 1
        worse = (labels[rows] > step).astype(int)
        fits.append(platt(scores[rows], worse, patients[rows], weights[rows]))
    return Calibration(*np.array(fits).T)


def _percentiles(bags: Bags, labels: IntArray, weights: FloatArray) -> FloatArray:
    """(classes, columns, 99), with each class's patients counting equally."""
    table = np.empty((labels.max() + 1, bags.values.shape[1], len(PERCENTS)))
    for label, column in np.ndindex(table.shape[:2]):
        rows = labels[bags.owners] == label
        shares = (weights[bags.owners] * bags.shares)[rows]
        table[label, column] = np.percentile(
            bags.values[rows, column], PERCENTS, method="inverted_cdf", weights=shares
        )
    return table
