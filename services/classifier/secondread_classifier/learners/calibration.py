"""Platt scaling of held-out scores, with the two sides of a step weighted equally."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.bags import moments

LEAST_SLOPE = 0.1  # log odds per standard deviation of the score


def platt(
    scores: FloatArray, labels: IntArray, patients: IntArray, weights: FloatArray
) -> tuple[float, float]:
    """The slope and offset that turn a score into the log odds of label 1.

    Targets are softened by the number of patients, so a small separable cohort does not claim
    certainty. The slope stays positive: a useless score gives even odds, never reversed ones.
    """
    counts = [len(np.unique(patients[labels == side])) for side in (0, 1)]
    doubt = 1 / (2 / (1 / counts[0] + 1 / counts[1]) + 2)
    targets = np.where(labels == 1, 1 - doubt, doubt)
    mean, spread = moments(scores, weights)
    spread = np.maximum(spread, 1e-3)
    fitted = LogisticRegression(C=1e4).fit(
        np.tile((scores - mean) / spread, 2)[:, None],
        np.repeat([1, 0], len(scores)),
        sample_weight=np.concatenate([weights * targets, weights * (1 - targets)]),
    )
    slope = max(fitted.coef_[0, 0], LEAST_SLOPE) / spread
    return float(slope), float(fitted.intercept_[0] - slope * mean)
