"""A first guess at the region that makes each positive bag positive."""

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.learners.base import Lesson
from secondread_classifier.textures import squared_distances

LANDMARKS = 1000
SHRINKAGE = 0.1
ROUNDS = 5


def find_witnesses(scaled: FloatArray, lesson: Lesson, seed: int) -> IntArray:
    """One row of `scaled` (regions, features) a bag; only the positive bags' rows mean anything.

    One lesion among hundreds of regions hardly moves a bag's mean. So the search starts from the
    region least like any negative one, and then moves to the region most like the other patients'
    witnesses. Leaving a patient's own out stops a wrong first guess from confirming itself.
    """
    bags, positive = lesson.bags, lesson.labels == 1
    negative = np.flatnonzero(~positive[bags.owners])
    centred = scaled - scaled[negative].mean(axis=0)
    covariance = centred[negative].T @ centred[negative] / len(negative)
    variances, axes = np.linalg.eigh(covariance)
    white = centred @ (axes / np.sqrt(variances + SHRINKAGE))

    landmarks = white[np.random.default_rng(seed).permutation(negative)[:LANDMARKS]]
    blocks = np.array_split(white, len(white) // 2000 + 1)
    strangeness = np.concatenate([squared_distances(b, landmarks).min(axis=1) for b in blocks])
    witnesses = bags.argmax(strangeness)
    others = positive & (lesson.patients[:, None] != lesson.patients)
    if others[positive].any():
        for _ in range(ROUNDS):
            directions = others @ white[witnesses]
            witnesses = bags.argmax(np.einsum("ij,ij->i", white, directions[bags.owners]))
    return witnesses
