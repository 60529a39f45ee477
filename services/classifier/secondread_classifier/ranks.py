"""The area under the ROC curve, for one sample or for many reweightings of it at once."""

import numpy as np

from secondread.arrays import BoolArray, FloatArray


def ratio(top: FloatArray, bottom: FloatArray) -> FloatArray:
    """top / bottom, and NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def tallies(
    scores: FloatArray, positive: BoolArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The distinct scores, ascending, and the weight of positives and of negatives at each."""
    order = np.argsort(scores, kind="stable")
    levels, starts = np.unique(scores[order], return_index=True)
    weights = weights[..., order]
    positives = np.add.reduceat(weights * positive[order], starts, axis=-1)
    return levels, positives, np.add.reduceat(weights, starts, axis=-1) - positives


def auc(scores: FloatArray, positive: BoolArray, weights: FloatArray | None = None) -> FloatArray:
    """The chance that a positive outscores a negative, ties counting half; NaN with one class.

    `weights` is (..., cases). The cases are sorted once, however many rows it has.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    _, positives, negatives = tallies(scores, positive, weights)
    wins = (positives * (np.cumsum(negatives, axis=-1) - negatives / 2)).sum(axis=-1)
    return ratio(wins, positives.sum(axis=-1) * negatives.sum(axis=-1))
