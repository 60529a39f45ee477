"""Finding a focus: a window that scores further above its own slide than chance explains.

Windows of every size are tried, so a focus is never averaged away. What chance explains grows with
the slide, so a large benign slide raises no more alarms than a small one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from secondread.arrays import BoolArray, FloatArray
from secondread_classifier.patches.squares import FIELD, PATCH, WIDEST, Squares

SIDES = (1, PATCH, FIELD, WIDEST)
QUIET = 0.95  # The share of milder bags that have no focus.
_LEAST_TAIL = 1.15
_DECAY = 0.3, 0.7  # Independent squares would give 1, and squares that all vary together 0.


@dataclass(frozen=True)
class Foci:
    """`level` is a bag's mean score, `peak` that of its worst window, less chance, and `alarm` is
    over 1 if there is a focus; all are (scores,). `squares` is (n, scores): which lie in one.
    """

    level: FloatArray
    peak: FloatArray
    alarm: FloatArray
    squares: BoolArray


@dataclass(frozen=True)
class Scatter:
    """How the windows of milder tissue scatter about their own bag's level, for several scores.

    A window of `weight` has the standard deviation `spread`. The variance of a heavier one falls
    with the power `decay` of its weight. All are (scores,).
    """

    weight: FloatArray
    spread: FloatArray
    decay: FloatArray

    @classmethod
    def fit(cls, bags: Sequence[Squares], scores: Sequence[FloatArray], mild: BoolArray) -> Self:
        """From each bag's (n, scores) held-out scores. `mild` is (bags, scores): which count."""
        pairs = list(zip(bags, scores, strict=True))
        sums = np.array([[_moments(*pair, side) for side in SIDES[:3]] for pair in pairs])
        total, weight, freedom, squares = np.einsum("bsmc,bc->msc", sums, mild)
        weight, variance = weight / total, squares / np.maximum(freedom, 1e-9) + 1e-12
        wide = np.where(freedom[2] > 0.4 * total[2], 2, 1), np.arange(mild.shape[1])
        growth = np.log(np.maximum(weight[wide] / weight[0], 1.1))
        decay = np.clip(np.log(variance[0] / variance[wide]) / growth, *_DECAY)
        normal = cls(weight[0], np.sqrt(variance[0]), decay)
        # Real scores have heavier tails than a normal distribution's.
        alarms = np.array([normal.find(*pair).alarm for pair in pairs])
        tails = np.nanquantile(np.where(mild, alarms, np.nan), QUIET, axis=0)
        return replace(normal, spread=normal.spread * np.maximum(tails, _LEAST_TAIL))

    def __getitem__(self, scores: Sequence[int]) -> "Scatter":
        return Scatter(self.weight[scores], self.spread[scores], self.decay[scores])

    def find(self, bag: Squares, scores: FloatArray) -> Foci:
        """`scores` is (n, scores)."""
        level = np.average(scores, axis=0, weights=bag.weights)
        excess, alarm = np.zeros(len(level)), np.zeros(len(level))
        squares = np.zeros(scores.shape, bool)
        for side, weights, above in _windows(bag, scores, SIDES):
            lightness = self.weight / np.maximum(weights, 1e-9)
            spread = self.spread * np.sqrt(np.maximum(lightness, lightness**self.decay))
            tries = 8 + np.minimum(bag.weights, 1).sum() / side
            chance = spread * np.sqrt(2 * np.log(tries))
            if side >= FIELD:  # A smaller focus is enough for doubt, but not for a diagnosis.
                excess = np.maximum(excess, _shrunk(above, chance).max(axis=(0, 1)))
            alarm = np.maximum(alarm, (above / chance).max(axis=(0, 1)))
            if side <= PATCH and (above > chance).any():
                squares |= bag.over_windows((above > chance).astype(float), side) > 0
        return Foci(level, level + excess, alarm, squares)


def _shrunk(above: FloatArray, chance: FloatArray) -> FloatArray:
    """0 up to what chance explains, and nearly all of what is far beyond it."""
    return above - chance**2 / np.maximum(above, chance)


def _windows(
    bag: Squares, scores: FloatArray, sides: Sequence[int]
) -> Iterator[tuple[int, FloatArray, FloatArray]]:
    """Each side, with its windows' weights and how far their means are above the bag's."""
    above = scores - np.average(scores, axis=0, weights=bag.weights)
    values = np.column_stack([np.ones(len(bag)), above]) * bag.weights[:, None]
    for side in sides:
        sums = bag.window_sums(values, side)
        yield side, sums[..., :1], sums[..., 1:] / np.maximum(sums[..., :1], 1e-9)


def _moments(bag: Squares, scores: FloatArray, side: int) -> FloatArray:
    """(4, scores): the windows' weight, its square, what is free to vary, and how they do."""
    ((_, weights, above),) = _windows(bag, scores, [side])
    share = weights / weights.sum()  # So that each bag counts once.
    terms = share, share * weights, share * (1 - weights / bag.weights.sum()), share * above**2
    return np.array(np.broadcast_arrays(*(term.sum(axis=(0, 1)) for term in terms)))
