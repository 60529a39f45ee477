"""Conformal cutoffs, per class and by patient."""

import numpy as np
from scipy.stats import binom

from secondread.arrays import FloatArray, IntArray

CONFIDENCE = 0.8


def rank(patients: int, rate: float) -> int:
    """Which held-out patient, counted from the least convincing, sets a class's cutoff.

    Rank ⌊rate (n + 1)⌋ keeps the rate on average over training cohorts, so about half of all
    models would exceed it. This is the highest rank at which 80% of them keep it, or else 1.
    """
    ranks = np.arange(1, int(rate * (patients + 1) + 1e-9) + 1)
    return max(1, int((binom.sf(ranks - 1, patients, rate) >= CONFIDENCE).sum()))


def cutoff(log_probabilities: FloatArray, patients: IntArray, rate: float) -> float:
    """From the log probability of their own class that one class's held-out bags were given.

    A patient counts once, by the least convincing bag, so the rate covers all of a patient's bags.
    """
    worst = sorted(log_probabilities[patients == p].min() for p in np.unique(patients))
    return float(worst[rank(len(worst), rate) - 1]) - 1e-9  # a tie is not ruled out
