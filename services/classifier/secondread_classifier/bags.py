"""Bags of regions: the input of every learner. A bag is a slide or an array core."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from secondread.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Bags:
    """The regions of several bags, stacked bag after bag.

    `values` is (regions, features) and `histograms` is (regions, textons); either may have no
    columns. `weights` (regions,) says how much each region counts, and `sizes` (bags,) how many
    regions each bag has, at least one. Indexing selects bags, so scikit-learn can split them.
    """

    values: FloatArray
    histograms: FloatArray
    weights: FloatArray
    sizes: IntArray

    @classmethod
    def of(
        cls,
        values: Sequence[FloatArray],
        histograms: Sequence[FloatArray] | None = None,
        dtype: type[np.floating[Any]] = np.float64,
    ) -> Self:
        """Stack one (regions, columns) array a bag, with all regions counting equally."""
        stacked = np.concatenate(values, dtype=dtype)
        textures = np.concatenate(histograms) if histograms else np.empty((len(stacked), 0))
        return cls(stacked, textures, np.ones(len(stacked)), np.array([len(v) for v in values]))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> Self:
        chosen = np.arange(len(self))[index]
        rows, sizes = self.rows(chosen), self.sizes[chosen]
        return type(self)(self.values[rows], self.histograms[rows], self.weights[rows], sizes)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @cached_property
    def starts(self) -> IntArray:
        """The first row of each bag."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> IntArray:
        """The bag of each row."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def shares(self) -> FloatArray:
        """Each region's weight as a share of its bag's."""
        return self.weights / self.sum(self.weights)[self.owners]

    def rows(self, chosen: IntArray) -> IntArray:
        """The rows of the chosen bags, in that order."""
        sizes = self.sizes[chosen]
        shift = self.starts[chosen] - (np.cumsum(sizes) - sizes)
        return np.asarray(np.arange(sizes.sum()) + np.repeat(shift, sizes))

    def sum(self, per_region: FloatArray) -> FloatArray:
        """(regions, ...) to (bags, ...)."""
        return np.add.reduceat(per_region, self.starts)

    def max(self, per_region: FloatArray) -> FloatArray:
        """(regions, ...) to (bags, ...)."""
        return np.maximum.reduceat(per_region, self.starts)

    def argmax(self, per_region: FloatArray) -> IntArray:
        """The row of each bag's highest value."""
        return np.lexsort((-per_region, self.owners))[self.starts]

    def sample(self, limit: int, seed: int) -> IntArray:
        """About `limit` rows, ascending, spread evenly over the bags and at least one of each."""
        shuffled = np.lexsort((np.random.default_rng(seed).random(len(self.owners)), self.owners))
        turn = np.arange(len(shuffled)) - self.starts[self.owners]
        return np.sort(shuffled[np.argsort(turn, kind="stable")[: max(limit, len(self))]])


def bag_weights(labels: IntArray, patients: IntArray) -> FloatArray:
    """Weights that sum to 1 and make classes equal, and patients equal inside a class."""
    weights = np.zeros(len(labels))
    for label in np.unique(labels):
        own = labels == label
        _, patient, bags = np.unique(patients[own], return_inverse=True, return_counts=True)
        weights[own] = 1 / (bags[patient] * len(bags))
    return np.asarray(weights / weights.sum())


def moments(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The weighted mean and standard deviation down the first axis."""
    mean = np.average(values, axis=0, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
