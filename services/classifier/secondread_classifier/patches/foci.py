"""Finding a focus: a window that scores further above its own slide than chance explains.

Windows of every size are tried, so a focus is never averaged away. What chance explains grows with
the slide, so a large benign slide raises no more alarms than a small one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from secondread.arrays import BoolArray, FloatArray
from secondread_classifier.outliers import ordinary
from secondread_classifier.patches.squares import FIELD, PATCH, WIDEST, Squares

SIDES = (1, PATCH, FIELD, WIDEST)
QUIET = 0.95  # The share of milder bags that have no focus.
_NORMAL_MEDIAN = 0.6745  # Of the absolute value of a standard normal variable.
_TELLING = 20  # The least weight of a window that moves a verdict, in epithelial nuclei.
_WHOLE = 0.6  # A square with less tissue is cut, and must stand out up to twice as far.
_FEW = 10  # By cytology, a lighter window must stand out further: two odd nuclei are no focus.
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
    with the power `decay` of its weight. Real scores stray `tail` times as far as normal ones
    would. A focus is at least `least` above the level, however even milder tissue is. All are
    (scores,).
    """

    weight: FloatArray
    spread: FloatArray
    decay: FloatArray
    tail: FloatArray
    least: FloatArray

    @classmethod
    def fit(
        cls,
        bags: Sequence[Squares],
        scores: Sequence[FloatArray],
        mild: BoolArray,
        least: FloatArray,
    ) -> "Scatter":
        """From each bag's (n, scores) held-out scores. `mild` is (bags, scores): which count."""
        pairs = list(zip(bags, scores, strict=True))
        sums = np.array([[_moments(*pair, side) for side in SIDES[:3]] for pair in pairs])

        def alarms_under(counted: BoolArray) -> tuple["Scatter", FloatArray]:
            normal = cls._normal(np.einsum("bsmc,bc->msc", sums, counted), least)
            alarms = np.array([normal.find(*pair).alarm for pair in pairs])
            return normal, np.where(counted, alarms, np.nan)

        normal, alarms = alarms_under(mild)
        # A milder bag with a clear focus holds a missed lesion, or a look-alike: leave it out.
        if (mild != (usual := ordinary(alarms) | (alarms <= 1))).any():
            normal, alarms = alarms_under(usual)
        return replace(normal, tail=np.maximum(np.nanquantile(alarms, QUIET, axis=0), _LEAST_TAIL))

    @classmethod
    def _normal(cls, moments: FloatArray, least: FloatArray) -> "Scatter":
        """From the sums of `_moments` over bags, (4, sides, scores)."""
        total, weight, freedom, squares = moments
        weight, variance = weight / total, squares / np.maximum(freedom, 1e-9) + 1e-12
        wide = np.where(freedom[2] > 0.4 * total[2], 2, 1), np.arange(len(least))
        growth = np.log(np.maximum(weight[wide] / weight[0], 1.1))
        decay = np.clip(np.log(variance[0] / variance[wide]) / growth, *_DECAY)
        return cls(weight[0], np.sqrt(variance[0]), decay, np.ones(len(least)), least)

    def __getitem__(self, scores: Sequence[int]) -> "Scatter":
        return Scatter(*(values[scores] for values in astuple(self)))

    def find(self, bag: Squares, scores: FloatArray) -> Foci:
        """`scores` is (n, scores): whole scores, and then as many of cytology alone."""
        few = np.repeat([1, _FEW], scores.shape[1] // 2)
        level = bag.level(scores)
        excess, alarm = np.zeros(len(level)), np.zeros(len(level))
        squares, restless = np.zeros(scores.shape, bool), self._restlessness(bag, scores)
        for side, weights, above in _windows(bag, scores, SIDES):
            tries = 8 + np.minimum(bag.weights, 1).sum() / side
            chance = self.tail * self.spread_at(weights) * np.sqrt(2 * np.log(tries))
            tissue = bag.window_sums((bag.tissue * bag.weights)[:, None], side)
            whole = np.clip(tissue / np.maximum(weights, 1e-9) / _WHOLE, 0.5, 1)
            least = self.least / np.clip(weights / few, 1e-9, whole)
            if side >= FIELD:  # A smaller focus is enough for doubt, but not for a diagnosis.
                sure = _shrunk(above, np.maximum(chance * restless, least))
                excess = np.maximum(excess, (sure * (weights >= _TELLING)).max(axis=(0, 1)))
            chance = np.maximum(chance, least)
            alarm = np.maximum(alarm, (above / chance).max(axis=(0, 1)))
            if side <= PATCH and (above > chance).any():
                squares |= bag.over_windows((above > chance).astype(float), side) > 0
        return Foci(level, level + excess, alarm, squares)

    def spread_at(self, weights: FloatArray) -> FloatArray:
        """The standard deviations of windows with these (..., 1) weights."""
        lightness = self.weight / np.maximum(weights, 1e-9)
        return np.asarray(self.spread * np.sqrt(np.maximum(lightness, lightness**self.decay)))

    def _restlessness(self, bag: Squares, scores: FloatArray) -> FloatArray:
        """How much more a bag's ordinary squares scatter than milder tissue's did; at least 1.

        Its worst window then says less. A lesion in under half of it hardly changes this.
        """
        median = partial(np.quantile, q=0.5, axis=0, method="inverted_cdf", weights=bag.weights)
        strays = np.abs(scores - median(scores)) / self.spread_at(bag.weights[:, None])
        return np.asarray(np.maximum(median(strays) / _NORMAL_MEDIAN, 1))


def _shrunk(above: FloatArray, chance: FloatArray) -> FloatArray:
    """0 up to what chance explains, and nearly all of what is far beyond it."""
    return above - chance**2 / np.maximum(above, chance)


def _windows(
    bag: Squares, scores: FloatArray, sides: Sequence[int]
) -> Iterator[tuple[int, FloatArray, FloatArray]]:
    """Each side, with its windows' weights and how far their means are above the bag's."""
    above = scores - bag.level(scores)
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
