"""Probabilities, cutoffs and sources, from the scores of labelled bags that a scorer never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread_classifier.bags import bag_weights
from secondread_classifier.explanations import PERCENTS
from secondread_classifier.folds import count_patients
from secondread_classifier.learners.calibration import platt
from secondread_classifier.learners.conformal import cutoff
from secondread_classifier.looks import Look
from secondread_classifier.model import Model
from secondread_classifier.outliers import ordinary
from secondread_classifier.patches.model import PatchModel
from secondread_classifier.ranks import auc
from secondread_classifier.sources import SAME_RESOLUTION, Evidence, Origin, Source, scanner_name
from secondread_classifier.verdicts import Calibration, Rules, leaning

QUIET = 0.9  # The share of milder bags in which nothing raises the alarm.
_LEAST_TO_REFIT = 4  # Patients on each side of a step, for a source to get its own probabilities.


@dataclass(frozen=True)
class Scores:
    """The evidence of some bags, with their class numbers and their patients' numbers."""

    bags: Sequence[Evidence]
    labels: IntArray
    patients: IntArray

    def __getitem__(self, chosen: BoolArray) -> "Scores":
        bags = [self.bags[index] for index in np.flatnonzero(chosen).tolist()]
        return Scores(bags, self.labels[chosen], self.patients[chosen])

    @property
    def pooled(self) -> FloatArray:
        return np.array([bag.pooled for bag in self.bags])

    def own(self, calibration: Calibration) -> FloatArray:
        """The log probability that each bag is given of its own class."""
        chances = calibration.log_probabilities(self.pooled)
        return np.asarray(chances[np.arange(len(self.bags)), self.labels])

    def calibration(self, otherwise: Calibration | None = None) -> Calibration:
        """Platt scaling of each step. One with too few patients keeps `otherwise`, if given."""
        weights, fits = bag_weights(self.labels, self.patients), []
        for step, scores in enumerate(self.pooled.T):
            rows = self.labels <= step + 1
            worse, patients = (self.labels[rows] > step).astype(int), self.patients[rows]
            if otherwise and min(count_patients(worse, patients, 2)) < _LEAST_TO_REFIT:
                fits.append((otherwise.slopes[step], otherwise.offsets[step]))
            else:
                fits.append(platt(scores[rows], worse, patients, weights[rows]))
        return Calibration(*np.array(fits).T)

    def figures(self, calibration: Calibration) -> dict[str, float]:
        """The AUC of each class against the rest, averaged, and the balanced accuracy."""
        chances, present = calibration.log_probabilities(self.pooled), np.unique(self.labels)
        if len(present) < 2:
            return {}
        areas = [auc(chances[:, k], self.labels == k) for k in present]
        recalls = [np.mean(leaning(chances[self.labels == k]) == k) for k in present]
        return {"auc": float(np.mean(areas)), "balanced_accuracy": float(np.mean(recalls))}


def by_source(origins: Sequence[Origin]) -> list[BoolArray]:
    """Masks of the bags that share a scanner, a resolution and a correction to it."""
    firsts: list[Origin] = []
    groups = np.zeros(len(origins), int)
    for index in np.argsort([origin.mpp for origin in origins], kind="stable"):
        origin = origins[index]
        alike = (
            first.scanner == origin.scanner
            and origin.mpp <= (1 + SAME_RESOLUTION) * first.mpp
            and origin.corrected_as(first)
            and first.corrected_as(origin)
            for first in firsts
        )
        groups[index] = next((k for k, same in enumerate(alike) if same), len(firsts))
        firsts += [origin] * int(groups[index] == len(firsts))
    return [groups == group for group in range(len(firsts))]


def fit_source(
    scores: Scores, calibration: Calibration, rates: FloatArray, patches: bool, scorer: int = 0
) -> Source:
    """One source, from its own bags. `patches` says which kind of `top` their evidence has."""
    bags, labels, patients = scores.bags, scores.labels, scores.patients
    own, top = scores.own(calibration), np.array([bag.top for bag in bags])
    least = np.ones(top.shape[1]) if patches else -calibration.offsets / calibration.slopes
    usual = [
        _usual_top(top[labels <= step, step]) if (labels <= step).any() else floor
        for step, floor in enumerate(least)
    ]
    cutoffs = [
        cutoff(own[labels == k], patients[labels == k], rate) if (labels == k).any() else 0.0
        for k, rate in enumerate(rates)
    ]
    rules = Rules(
        cutoffs=np.array(cutoffs),
        patients=np.array(count_patients(labels, patients, len(rates))),
        rates=rates,
        alarms=np.maximum(usual, least),
        kinds=np.unique([bag.kind for bag in bags]),
        fewest=min(len(bag.nuclei) for bag in bags),
        most=max(len(bag.nuclei) for bag in bags),
        richest=int(max(bag.nuclei.max() for bag in bags)),
    )
    origins = sorted((bag.origins[0] for bag in bags), key=lambda origin: origin.mpp)
    stated = next((origin for origin in origins if origin.stated_mpp), origins[0])
    origin = replace(origins[0], stated_mpp=origins[0].mpp / stated.correction)
    return Source(
        origin if stated.stated_mpp else origins[0],
        origins[-1].mpp,
        Look.fit([bag.looks for bag in bags], patients),
        scorer,
        calibration,
        rules,
        np.percentile(calibration.log_probabilities(scores.pooled)[:, 0], PERCENTS),
    )


def _usual_top(tops: FloatArray) -> float:
    return float(np.quantile(tops[ordinary(tops)], QUIET))


def sources_of(
    scores: Scores, calibration: Calibration, rates: FloatArray, patches: bool
) -> tuple[Source, ...]:
    """The sources of a training cohort, which share its probabilities."""
    groups = by_source([bag.origins[0] for bag in scores.bags])
    return tuple(fit_source(scores[own], calibration, rates, patches) for own in groups)


def new_sources(model: Model | PatchModel, by_scorer: Sequence[Scores]) -> list[Source]:
    """The sources of a cohort that the model never saw. Each takes the scorer that suits it."""
    sources = []
    for own in by_source([bag.origins[0] for bag in by_scorer[0].bags]):
        options = [scores[own] for scores in by_scorer]
        fits = [one.calibration(c) for one, c in zip(options, model.calibrations, strict=True)]
        weights = bag_weights(options[0].labels, options[0].patients)
        best = int(np.argmax([weights @ o.own(fit) for o, fit in zip(options, fits, strict=True)]))
        patches = isinstance(model, PatchModel)
        sources.append(fit_source(options[best], fits[best], model.rates, patches, best))
    return sources


def shortages(sources: Sequence[Source], classes: Sequence[str], name_them: bool) -> list[str]:
    """For each source, the classes that it has too few patients to rule out."""
    notes = []
    for source in sources:
        where = f"For {scanner_name(source.origin)} at {source.origin.mpp:.3g} µm per pixel: "
        for label in np.flatnonzero(~source.rules.excludable).tolist():
            notes.append(where * name_them + source.rules.shortage(label, classes[label]))
    return notes
