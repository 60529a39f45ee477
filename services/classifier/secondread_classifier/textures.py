"""Fitted models of texton histograms (Yang et al. 2009), in numpy alone.

Each classifier gives one score a class, against all others; `TextureSteps` turns those into steps.
"""

from dataclasses import dataclass

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.bags import Bags


def squared_distances(points: FloatArray, others: FloatArray) -> FloatArray:
    """(points, others) squared Euclidean distances."""
    points, others = np.asarray(points, np.float64), np.asarray(others, np.float64)
    lengths = np.einsum("ij,ij->i", points, points)[:, None] + np.einsum("ij,ij->i", others, others)
    return np.asarray(np.maximum(lengths - 2 * points @ others.T, 0))


def chi2_distances(histograms: FloatArray, others: FloatArray) -> FloatArray:
    """(histograms, others) sums of (x - y)² / (x + y).

    That term is x + y - 4 / (1/x + 1/y), which takes two operations a bin once the reciprocals
    are known, and an empty bin needs no special case.
    """
    with np.errstate(divide="ignore"):
        left, right = 1 / histograms.astype(np.float32), 1 / others.astype(np.float32)
    shared = np.empty((len(left), len(right)))
    block = max(1, 100_000 // right.shape[1])  # stays in the processor's cache
    for start in range(0, len(right), block):
        for row, inverse in enumerate(left):
            sums = inverse + right[start : start + block]
            shared[row, start : start + block] = np.reciprocal(sums, out=sums).sum(axis=1)
    totals = histograms.sum(axis=1)[:, None] + others.sum(axis=1)
    return np.asarray(np.maximum(totals - 4 * shared, 0))


@dataclass(frozen=True)
class Isomap:
    """The out-of-sample transform of an Isomap (Tenenbaum et al. 2000).

    `geodesics` is (points, points) and `projection` is (points, dimensions).
    """

    points: FloatArray
    geodesics: FloatArray
    neighbours: int
    projection: FloatArray

    def __call__(self, histograms: FloatArray) -> FloatArray:
        distances = np.sqrt(squared_distances(histograms, self.points))
        rows = np.arange(len(distances))
        paths = np.full(distances.shape, np.inf)
        for entry in np.argsort(distances, axis=1, kind="stable")[:, : self.neighbours].T:
            np.minimum(paths, distances[rows, entry, None] + self.geodesics[entry], out=paths)
        # The projection's columns sum to zero, so the kernel needs only its columns centred.
        centred = np.mean(self.geodesics**2, axis=0, dtype=np.float64) - paths**2
        return np.asarray(0.5 * centred @ self.projection)


@dataclass(frozen=True)
class Gaussians:
    """The log density of each class. Both arrays are (classes, dimensions)."""

    means: FloatArray
    variances: FloatArray

    def __call__(self, points: FloatArray) -> FloatArray:
        terms = (points[:, None] - self.means) ** 2 / self.variances + np.log(self.variances)
        density = -0.5 * terms.sum(axis=2)
        # Naive Bayes is wildly sure far from the data; this keeps the order and tames the size.
        return np.asarray(np.arcsinh(density - density.max(axis=1, keepdims=True)))


@dataclass(frozen=True)
class Neighbours:
    """The share of votes among the `k` nearest points. `votes` is (points, classes), one-hot."""

    points: FloatArray
    votes: FloatArray
    k: int

    def __call__(self, points: FloatArray) -> FloatArray:
        order = np.argsort(squared_distances(points, self.points), axis=1, kind="stable")
        return np.asarray(self.votes[order[:, : self.k]].mean(axis=1))


@dataclass(frozen=True)
class Forest:
    """The sum of trees whose nodes share one numbering. A leaf is both of its own children.

    `children` is (nodes, 2), for at most and above the threshold; `values` is (nodes, classes).
    """

    roots: IntArray
    features: IntArray
    thresholds: FloatArray
    children: IntArray
    values: FloatArray

    def __call__(self, points: FloatArray) -> FloatArray:
        points = points.astype(np.float32)  # as the trees saw them
        rows = np.arange(len(points))[:, None]
        nodes = np.tile(self.roots, (len(points), 1))
        for _ in self.features:
            above = points[rows, self.features[nodes]] > self.thresholds[nodes]
            nodes, before = self.children[nodes, above.astype(int)], nodes
            if np.array_equal(nodes, before):
                break
        return np.asarray(self.values[nodes].sum(axis=1))


@dataclass(frozen=True)
class ChiSquared:
    """Support vector machines with the kernel exp(-gamma χ²). `weights` is (support, classes)."""

    support: FloatArray
    gamma: float
    weights: FloatArray
    biases: FloatArray

    def __call__(self, histograms: FloatArray) -> FloatArray:
        kernel = np.exp(-self.gamma * chi2_distances(histograms, self.support))
        return np.asarray(kernel @ self.weights + self.biases)


def as_steps(scores: FloatArray) -> FloatArray:
    """(n, classes) scores to (n, steps): each class's lead over the best of the milder ones."""
    return np.asarray(scores[:, 1:] - np.maximum.accumulate(scores, axis=1)[:, :-1])


@dataclass(frozen=True)
class TextureSteps:
    """A classifier of histograms, behind an Isomap if it has one. A bag is its regions' mean."""

    isomap: Isomap | None
    classifier: Gaussians | Neighbours | Forest | ChiSquared

    def regions(self, bags: Bags) -> FloatArray:
        """(regions, steps)."""
        blocks = np.array_split(bags.histograms, len(bags.histograms) // 1000 + 1)
        points = map(self.isomap, blocks) if self.isomap else blocks
        return as_steps(np.concatenate([self.classifier(block) for block in points]))

    @staticmethod
    def pool(scores: FloatArray, bags: Bags) -> FloatArray:
        """(regions, steps) to (bags, steps)."""
        return bags.sum(scores * bags.shares[:, None])
