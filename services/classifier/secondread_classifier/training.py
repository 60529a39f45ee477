"""Fit a method, then its calibration and guards from the scores of held-out patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from sklearn import config_context

from secondread import features
from secondread.arrays import FloatArray, IntArray
from secondread.errors import SecondreadError
from secondread.methods import FALSE_ALARM_RATE, METHODS, MISS_RATE
from secondread_classifier.bags import Bags
from secondread_classifier.calibrating import Scores, new_sources, shortages, sources_of
from secondread_classifier.explanations import References
from secondread_classifier.folds import require_patients
from secondread_classifier.learners.base import BagLearner, Search
from secondread_classifier.learners.rvm import RVM, MilRVM
from secondread_classifier.learners.svm import AndOrSVM, LinearSVM, MilSVM
from secondread_classifier.learners.textons import CLASSIFIERS, ChiSquaredSVM, IsomapLearner
from secondread_classifier.model import Model, Regions, stack
from secondread_classifier.novelty import APPEARANCE, MORPHOLOGY, Novelty
from secondread_classifier.patch_training import train_patches
from secondread_classifier.patches.model import PatchModel
from secondread_classifier.patches.squares import Squares

LEARNERS: dict[str, Callable[..., BagLearner]] = {
    "mil-svm": MilSVM,
    "linear-svm": LinearSVM,
    "rvm": RVM,
    "mil-rvm": MilRVM,
    "and-or-svm": AndOrSVM,
    "chi2-svm": ChiSquaredSVM,
    **{name: partial(IsomapLearner, name) for name in CLASSIFIERS},
}
"""The methods that score whole regions. `auto` scores patches."""
_COLUMNS = {"paper": tuple(features.names("paper")), "nuclear": MORPHOLOGY, "textons": ()}


@dataclass(frozen=True)
class Recipe:
    """What to train, as the gateway has checked it. An empty `features` is the method's default."""

    method: str = "auto"
    features: str = ""
    miss_rate: float = MISS_RATE
    false_alarm_rate: float = FALSE_ALARM_RATE
    seed: int = 0

    @property
    def feature_set(self) -> str:
        return self.features or METHODS[self.method][0]

    def rates(self, classes: int) -> FloatArray:
        return np.array([self.false_alarm_rate] + [self.miss_rate] * (classes - 1))


@dataclass(frozen=True)
class Trained:
    """`figures` were measured on patients that the scorer had not seen."""

    model: Model | PatchModel
    notes: list[str]
    figures: dict[str, float]
    searches: Sequence[Search] = ()


def train(
    recipe: Recipe,
    classes: Sequence[str],
    cohort: Sequence[Regions] | Sequence[Squares],
    labels: IntArray,
    patients: IntArray,
) -> Trained:
    """`classes` are mildest first; `labels` and `patients` have a number for each bag."""
    require_patients(labels, patients, classes, 1, "Training")
    model: Model | PatchModel
    with config_context(assume_finite=True, skip_parameter_validation=True):  # Dearer than a fit.
        if recipe.method in LEARNERS:
            regions = cast("Sequence[Regions]", cohort)
            model, scores, searches = _train_regions(recipe, classes, regions, labels, patients)
        else:
            settings = recipe.feature_set, recipe.rates(len(classes)), recipe.seed
            squares = cast("Sequence[Squares]", cohort)
            model, scores, searches = train_patches(*settings, classes, squares, labels, patients)
    notes = [f"{recipe.method} chose {s.parameter}: {s.chosen}." for s in searches]
    notes += shortages(model.sources, classes, name_them=len(model.sources) > 1)
    return Trained(model, notes, scores.figures(model.calibrations[0]), searches)


def calibrate(
    model: Model | PatchModel,
    cohort: Sequence[Regions] | Sequence[Squares],
    labels: IntArray,
    patients: IntArray,
) -> Trained:
    """Add the sources of labelled bags that the model has never seen. Its scorers stay."""
    if not len(cohort):
        raise SecondreadError("No case has anything to score. Check the images and --mpp.")
    evidence = [model.evidence(bag) for bag in cohort]  # type: ignore[arg-type]
    by_scorer = [Scores(one, labels, patients) for one in zip(*evidence, strict=True)]
    added = new_sources(model, by_scorer)
    notes = shortages(added, model.references.classes, name_them=True)
    return Trained(replace(model, sources=(*model.sources, *added)), notes, {})


def _train_regions(
    recipe: Recipe,
    classes: Sequence[str],
    cohort: Sequence[Regions],
    labels: IntArray,
    patients: IntArray,
) -> tuple[Model, Scores, list[Search]]:
    textons = cohort[0].histograms.shape[1] if recipe.feature_set == "textons" else 0
    if recipe.feature_set == "textons" and not textons:
        raise SecondreadError(f"{recipe.method} needs texton histograms. Encode the regions first.")
    columns, rates = _COLUMNS[recipe.feature_set], recipe.rates(len(classes))
    bags = stack(cohort, columns, textons)
    learner = LEARNERS[recipe.method](seed=recipe.seed).fit(bags, labels, patients)
    unseen = zip(cohort, *_unseen_scores(learner, bags), strict=True)
    scores = Scores([bag.evidence(pooled, top) for bag, pooled, top in unseen], labels, patients)
    calibration = scores.calibration()
    morphology = stack(cohort, MORPHOLOGY, 0).values
    model = Model(
        recipe.method,
        textons,
        learner.scorer_,
        calibration,
        rates,
        Novelty.fit(stack(cohort, APPEARANCE, 0), morphology, MORPHOLOGY),
        References.fit(classes, columns, bags, labels, patients),
        sources_of(scores, calibration, rates, patches=False),
    )
    return model, scores, learner.searches_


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
