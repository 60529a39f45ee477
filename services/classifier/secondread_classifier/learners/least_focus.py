"""How far above its slide a focus must lie, however evenly milder tissue scores."""

from collections.abc import Sequence

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.patches.squares import Squares

_SHARE = 0.4  # Of the way to the worse class.
_PAST_MARKS = 1.25
_MARKED_SHARES = 0.15, 0.5  # Of the way to a lesion's own squares. No mark may hide a lesion.
_CELLULAR = 5  # Epithelial nuclei. A lighter square is too noisy to be a yardstick.


def least_focus(
    cohort: Sequence[Squares],
    scores: Sequence[FloatArray],
    labels: IntArray,
    steps: IntArray,
    usual: FloatArray,
    worse: FloatArray,
) -> FloatArray:
    """(scores,), from each bag's (n, scores) held-out scores.

    `steps` says which step each score is of. `usual` and `worse` are the mean levels of the bags on
    each side of it. What was marked as milder is no focus, so it raises the bar.
    """
    least = _SHARE * np.maximum(worse - usual, 1e-6)
    for column, step in enumerate(steps):
        marked, lesions = [], []
        for bag, own, label in zip(cohort, scores, labels, strict=True):
            above = own[:, column] - usual[column]
            cellular = bag.weights >= min(_CELLULAR, bag.weights.max())
            milder = cellular & (bag.marks >= 0) & (bag.marks <= step)
            marked += [above[milder].max()] if milder.any() else []
            lesions += [above[cellular].max()] if label == step + 1 else []
        if marked:
            low, high = np.multiply(_MARKED_SHARES, np.median(lesions))
            past = np.clip(_PAST_MARKS * np.quantile(marked, 0.9), low, high)
            least[column] = max(least[column], past)
    return np.asarray(least)
