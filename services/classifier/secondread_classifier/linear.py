"""Fitted linear models, and the ways in which their regions' scores become a bag's.

Every model scores *steps*. With classes ordered by severity, step k asks whether class k + 1 is
present rather than only milder ones, given that nothing worse is. Two classes have one step.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from secondread.arrays import FloatArray
from secondread_classifier.bags import Bags

TEXTURE_REACH = 1.5


class Pooling(StrEnum):
    MAX = "max"
    NOISY_OR = "noisy-or"
    SOFT = "soft"


def soft_maximum(scores: FloatArray, bags: Bags, temperature: float, spread: float) -> FloatArray:
    """T log mean exp(score / T) of each bag, less what chance adds to it at the bag's size.

    It is exponential, so one outstanding region among hundreds carries it. It is a mean, so unlike
    the maximum it has a limit as a bag of ordinary regions grows: spread² / 2T above their mean,
    if they are normal with that `spread`. The approach to that limit is close to a power law.
    """
    top = bags.max(scores)
    terms = bags.shares * np.exp((scores - top[bags.owners]) / temperature)
    rate = 1 / (1 + (spread / temperature) ** 2 / 4)
    chance = spread**2 / (2 * temperature) * (1 - bags.sum(bags.shares**2) ** rate)
    return np.asarray(top + temperature * np.log(bags.sum(terms)) - chance)


def noisy_or(scores: FloatArray, bags: Bags) -> FloatArray:
    """The log odds that any region of a bag is positive, from independent regions' log odds."""
    surprise = np.maximum(bags.sum(np.logaddexp(0, scores)), np.finfo(float).tiny)
    return np.asarray(surprise + np.log(-np.expm1(-surprise)))


@dataclass(frozen=True)
class Scaling:
    """Puts a region's features, then the square roots of its histogram, on one scale.

    Beyond `knee` units from the centre, values grow only logarithmically, so that no single
    measurement can outvote the rest. A knee of 0 leaves them linear. Another scanner moves all
    textons at once, so they are also shrunk, together, to a root mean square of TEXTURE_REACH.
    """

    centre: FloatArray
    scale: FloatArray
    knee: float = 0.0

    def __call__(self, bags: Bags) -> FloatArray:
        scaled = (np.hstack([bags.values, np.sqrt(bags.histograms)]) - self.centre) / self.scale
        if self.knee:
            scaled = self.knee * np.arcsinh(scaled / self.knee)
        if (texture := scaled[:, bags.values.shape[1] :]).size:
            size = np.sqrt(np.mean(texture**2, axis=1, keepdims=True))
            texture /= np.maximum(size / TEXTURE_REACH, 1)
        return np.asarray(scaled)


@dataclass(frozen=True)
class Linear:
    """One step. `reference` is a borderline region, scaled, which explanations start from."""

    scaling: Scaling
    weights: FloatArray
    bias: float
    reference: FloatArray
    pooling: Pooling
    temperature: float = 1.0
    spread: float = 0.0

    def regions(self, bags: Bags) -> FloatArray:
        """(regions,) scores; higher is more severe."""
        return self.scaling(bags) @ self.weights + self.bias

    def pool(self, scores: FloatArray, bags: Bags) -> FloatArray:
        """(regions,) scores to (bags,)."""
        if self.pooling is Pooling.MAX:
            return bags.max(scores)
        if self.pooling is Pooling.NOISY_OR:
            return noisy_or(scores, bags)
        return soft_maximum(scores, bags, self.temperature, self.spread)

    def contributions(self, bags: Bags) -> FloatArray:
        """(regions, features + 1): what each feature, then texture, adds to a reference's score."""
        terms = (self.scaling(bags) - self.reference) * self.weights
        features = bags.values.shape[1]
        return np.column_stack([terms[:, :features], terms[:, features:].sum(axis=1)])


@dataclass(frozen=True)
class LinearSteps:
    """A linear model for each step."""

    steps: tuple[Linear, ...]

    def regions(self, bags: Bags) -> FloatArray:
        """(regions, steps)."""
        return np.column_stack([step.regions(bags) for step in self.steps])

    def pool(self, scores: FloatArray, bags: Bags) -> FloatArray:
        """(regions, steps) to (bags, steps)."""
        return np.column_stack([s.pool(c, bags) for s, c in zip(self.steps, scores.T, strict=True)])
