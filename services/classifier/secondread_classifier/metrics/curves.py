"""The ROC, calibration and error-against-coverage curves, with repeats pooled."""

import numpy as np

from secondread.arrays import FloatArray
from secondread_classifier.metrics.figures import Calls, suspicion_bins
from secondread_classifier.ranks import tallies

MAX_POINTS = 200


def _thin(**axes: FloatArray) -> dict[str, list[float]]:
    length = len(next(iter(axes.values())))
    kept = np.linspace(0, length - 1, min(length, MAX_POINTS)).round().astype(int)
    return {name: values[kept].tolist() for name, values in axes.items()}


def roc(calls: Calls, label: int) -> dict[str, list[float]] | None:
    """One class against the rest, from (0, 0) to (1, 1). None if either side is empty."""
    _, *sides = tallies(calls.probabilities[:, label], calls.truth == label, np.ones(len(calls)))
    if not all(side.any() for side in sides):
        return None
    true, false = (np.append(0, np.cumsum(side[::-1]) / side.sum()) for side in sides)
    return _thin(false_positive_rate=false, true_positive_rate=true)


def calibration(calls: Calls) -> list[dict[str, float]]:
    """How often cases given each probability were worse than the mildest class."""
    (suspicion, bins), weights = suspicion_bins(calls), calls.balance()
    return [
        {
            "predicted": np.average(suspicion[rows], weights=weights[rows]),
            "observed": np.average(calls.truth[rows] > 0, weights=weights[rows]),
            "n": len(np.unique(calls.case[rows])),
        }
        for rows in bins.T > 0
        if rows.any()
    ]


def error_coverage(calls: Calls) -> dict[str, list[float]]:
    """The error among the most confident cases, as more of them are taken."""
    confidence = calls.probabilities[np.arange(len(calls)), calls.call]
    _, wrong, right = tallies(-confidence, calls.call != calls.truth, np.ones(len(calls)))
    taken = np.cumsum(wrong + right)
    return _thin(coverage=taken / len(calls), error=np.cumsum(wrong) / taken)
