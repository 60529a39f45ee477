"""Figures of merit for a sample and all its bootstrap resamples at once.

A resample is a weight on each patient, so each figure is a few matrix products and the cases are
sorted once.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread_classifier.ranks import auc, ratio

RESAMPLES = 1000
BINS = 10

Figures = dict[str, FloatArray]


@dataclass(frozen=True)
class Calls:
    """One method's answers, a row for each case in each repeat.

    `probabilities` is (rows, classes). `patient` numbers the columns of the resamples.
    """

    case: IntArray
    patient: IntArray
    repeat: IntArray
    truth: IntArray
    call: IntArray
    probabilities: FloatArray
    decided: BoolArray

    def __len__(self) -> int:
        return len(self.case)

    def __getitem__(self, rows: BoolArray | IntArray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def classes(self) -> int:
        return int(self.probabilities.shape[1])

    @property
    def targets(self) -> range:
        """The classes that get a ROC curve: with two, the second says it all."""
        return range(self.classes == 2, self.classes)

    def balance(self) -> FloatArray:
        """Row weights that make the classes equally common, as the probabilities assume."""
        return np.asarray(1 / np.bincount(self.truth)[self.truth])


def resample(patients: int, seed: int) -> FloatArray:
    """(1 + RESAMPLES, patients) counts. Row 0 is the sample itself."""
    chances = np.full(patients, 1 / patients)
    draws = np.random.default_rng(seed).multinomial(patients, chances, RESAMPLES)
    return np.vstack([np.ones(patients), draws])


def mean_defined(values: FloatArray, axis: int = 0) -> FloatArray:
    """The mean of what is not NaN, or NaN if nothing is."""
    return ratio(np.nansum(values, axis=axis), np.isfinite(values).sum(axis=axis))


def confusion(first: IntArray, second: IntArray, classes: int, weights: FloatArray) -> FloatArray:
    """(..., classes, classes) tables from (..., rows) weights."""
    cells = weights @ np.eye(classes**2)[first * classes + second]
    return np.asarray(cells.reshape(*weights.shape[:-1], classes, classes))


def kappa(tables: FloatArray) -> FloatArray:
    """Cohen's kappa of (..., classes, classes) tables."""
    total = tables.sum(axis=(-2, -1))
    chance = (tables.sum(axis=-1) * tables.sum(axis=-2)).sum(axis=-1)
    return ratio(total * np.trace(tables, axis1=-2, axis2=-1) - chance, total**2 - chance)


def suspicion_bins(calls: Calls) -> tuple[FloatArray, FloatArray]:
    """The probability of any class but the mildest, and its (rows, BINS) one-hot bin."""
    suspicion = 1 - calls.probabilities[:, 0]
    return suspicion, np.eye(BINS)[np.clip((suspicion * BINS).astype(int), 0, BINS - 1)]


def _one_repeat(calls: Calls, weights: FloatArray) -> Figures:
    """Each figure for (resamples, rows) weights. Positive means any class but the mildest."""
    tables = confusion(calls.truth, calls.call, calls.classes, weights)
    right, present = np.diagonal(tables, axis1=1, axis2=2), tables.sum(axis=2)
    caught, cleared = tables[:, 1:, 1:].sum(axis=(1, 2)), tables[:, 0, 0]
    # A class that the sample has and a resample lacks leaves that resample's figure undefined.
    seen = np.flatnonzero(present[0])
    recalls = ratio(right, present)[:, seen]
    areas = [
        auc(calls.probabilities[:, k], calls.truth == k, weights)
        for k in calls.targets
        if k in seen
    ]
    undefined = np.full(len(weights), np.nan)
    even = ratio(weights, present[:, calls.truth]) / max(len(seen), 1)
    squares = ((calls.probabilities - np.eye(calls.classes)[calls.truth]) ** 2).sum(axis=1) / 2
    suspicion, bins = suspicion_bins(calls)
    gaps = even @ (bins * (suspicion - (calls.truth > 0))[:, None])
    return {
        "auc": np.mean(areas, axis=0) if areas else undefined,
        "accuracy": ratio(right.sum(axis=1), present.sum(axis=1)),
        "balanced_accuracy": recalls.mean(axis=1) if len(seen) > 1 else undefined,
        "sensitivity": ratio(caught, present[:, 1:].sum(axis=1)),
        "specificity": ratio(cleared, present[:, 0]),
        "ppv": ratio(caught, tables[:, :, 1:].sum(axis=(1, 2))),
        "npv": ratio(cleared, tables[:, :, 0].sum(axis=1)),
        "kappa": kappa(tables),
        "brier": even @ squares if len(seen) else undefined,
        "calibration_error": np.abs(gaps).sum(axis=1) if len(seen) > 1 else undefined,
    }


def by_repeat(calls: Calls, resamples: FloatArray) -> Figures:
    """Each figure as (repeats, resamples). A patient has one weight in all repeats."""
    if not len(calls):
        one = np.zeros(1, int)
        nobody = Calls(one, one, one, one, one, np.ones((1, calls.classes)), one > 0)
        return {name: row[None] for name, row in _one_repeat(nobody, resamples[:, :1] * 0).items()}
    parts = [calls[calls.repeat == repeat] for repeat in np.unique(calls.repeat)]
    results = [_one_repeat(part, resamples[:, part.patient]) for part in parts]
    return {name: np.array([result[name] for result in results]) for name in results[0]}


def figures(calls: Calls, resamples: FloatArray) -> Figures:
    """Each figure as (resamples,), averaged over repeats."""
    return {name: mean_defined(rows) for name, rows in by_repeat(calls, resamples).items()}
