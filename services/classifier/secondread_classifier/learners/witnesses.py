"""A first guess at the region that makes each positive bag positive."""

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.learners.base import Lesson
from secondread_classifier.textures import squared_distances

LANDMARKS = 1000
SHRINKAGE = 0.1
ROUNDS = 8
SHARPNESS = 3.0  # per standard deviation of the score
OWN_MEAN_REGIONS = 10  # a bag of this many regions has half of its own mean taken off


def find_witnesses(scaled: FloatArray, lesson: Lesson, seed: int) -> IntArray:
    """One row of `scaled` (regions, features) a bag; only the positive bags' rows mean anything.

    One lesion among hundreds of regions hardly moves a bag's mean. So the search starts from the
    regions least like any negative one, and then moves to those most like the other patients'
    witnesses. Leaving a patient's own out stops a wrong first guess from confirming itself.
    """
    bags, positive = lesson.bags, lesson.labels == 1
    negative = np.flatnonzero(~positive[bags.owners])
    # What all regions of a large bag share belongs to the patient or the stain, not to the lesion.
    centred = scaled - scaled[negative].mean(axis=0)
    centred -= (bags.sum(centred) / (bags.sizes[:, None] + OWN_MEAN_REGIONS))[bags.owners]
    variances, axes = np.linalg.eigh(centred[negative].T @ centred[negative] / len(negative))
    white = centred @ (axes / np.sqrt(variances + SHRINKAGE))

    landmarks = white[np.random.default_rng(seed).permutation(negative)[:LANDMARKS]]
    blocks = np.array_split(white, len(white) // 2000 + 1)
    scores = np.concatenate([squared_distances(block, landmarks).min(axis=1) for block in blocks])
    others = positive & (lesson.patients[:, None] != lesson.patients)
    for _ in range(ROUNDS if others[positive].any() else 0):
        sharpness = SHARPNESS / max(float(scores[positive[bags.owners]].std()), 1e-9)
        belief = np.exp(sharpness * (scores - bags.max(scores)[bags.owners]))
        witnesses = bags.sum(belief[:, None] * white) / bags.sum(belief)[:, None]
        scores = np.einsum("ij,ij->i", white, (others @ witnesses)[bags.owners])
    return bags.argmax(scores)
