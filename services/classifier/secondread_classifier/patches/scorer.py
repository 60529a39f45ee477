"""A linear score of each square, from a model's descriptor blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from secondread.arrays import BoolArray, FloatArray
from secondread.blocks import BLOCKS
from secondread.errors import SecondreadError
from secondread.features import Feature
from secondread.square_features import CYTOLOGY, WEIGHT
from secondread_classifier.patches.foci import Foci, Scatter
from secondread_classifier.patches.squares import EMPTY_WEIGHT, FIELD, PATCH, Squares

_ARRANGED_WEIGHT = 1.0  # A square with so many nuclei shows half of how they are arranged.
_DOUBTED_SPREADS = 3.0  # In the heat map, a window so far above the level counts by half.
_DOUBT_WEIGHT = 1.5  # In the heat map, so many ordinary nuclei are added to every window.


@dataclass(frozen=True)
class Layout:
    """The dimensions that a model reads: its named `columns`, then the vectors of its `blocks`.

    `empty` is (columns,): what a square with no nuclei is taken to have. `bounds` is (2, columns):
    the range of training's tissue, beyond which a value says nothing more.
    """

    columns: tuple[str, ...]
    empty: FloatArray
    bounds: FloatArray
    blocks: tuple[str, ...]
    widths: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.columns) + sum(self.widths)

    def among(self, features: Sequence[Feature]) -> BoolArray:
        """(dimensions,): which are these features."""
        own = np.isin(self.columns, [feature.name for feature in features])
        return np.pad(own, (0, sum(self.widths)))

    def named(self, bag: Squares) -> FloatArray:
        """(n, columns). A nucleus or two have their cytology, but no arrangement to speak of."""
        if missing := set(self.columns) - set(bag.named):
            raise SecondreadError(f"The model reads {min(missing)}, which this release lacks.")
        values = np.array([bag.named[name] for name in self.columns]).reshape(-1, len(bag)).T
        doubt = np.where(self.among(CYTOLOGY)[: len(self.columns)], EMPTY_WEIGHT, _ARRANGED_WEIGHT)
        own = bag.named[WEIGHT][:, None] / (bag.named[WEIGHT][:, None] + doubt)
        return np.asarray(self.empty + own * (np.clip(values, *self.bounds) - self.empty))

    def pieces(self, bag: Squares) -> Iterator[tuple[slice, slice, FloatArray]]:
        """The bag's (squares, dimensions) matrix, as pieces with their rows and columns."""
        first = len(self.columns)
        yield slice(None), slice(first), self.named(bag)
        for name, width in zip(self.blocks, self.widths, strict=True):
            if bag.widths.get(name) != width:
                raise SecondreadError(
                    f"The model reads {width} numbers of the {BLOCKS[name].title}, and this slide "
                    f"has {bag.widths.get(name, 0)}. Describe every slide in the same way."
                )
            row = 0
            for batch in bag.vectors(name):
                values = np.sqrt(batch) if BLOCKS[name].scaling == "hellinger" else batch
                yield slice(row, row := row + len(batch)), slice(first, first + width), values
            first += width

    def project(self, bag: Squares, weights: FloatArray) -> FloatArray:
        """(n, scores) from (dimensions, scores) weights."""
        scores = np.zeros((len(bag), weights.shape[1]))
        for rows, columns, values in self.pieces(bag):
            scores[rows] += values @ weights[columns].astype(values.dtype)
        return scores


@dataclass(frozen=True)
class Scored:
    """`squares` is (n, steps). `pooled` and `alarm` are (steps,), and `foci` is (n, steps)."""

    squares: FloatArray
    pooled: FloatArray
    alarm: FloatArray
    foci: BoolArray

    @classmethod
    def of(cls, scores: FloatArray, found: Foci) -> "Scored":
        """From (n, 2 × steps) scores: the whole ones, and then those of cytology alone."""
        steps = scores.shape[1] // 2
        alarm = found.alarm.reshape(2, steps).max(axis=0)
        foci = found.squares[:, :steps] | found.squares[:, steps:]
        return cls(scores[:, :steps], found.peak[:steps], alarm, foci)


@dataclass(frozen=True)
class PatchScorer:
    """`weights` is (dimensions, 2 × steps): each step's whole score, then its cytology alone.

    The second finds atypical cells that are too few or too scattered to change the first. `mild` is
    (steps,): the whole score of usual milder tissue.
    """

    weights: FloatArray
    biases: FloatArray
    mild: FloatArray
    scatter: Scatter

    def score(self, layout: Layout, bag: Squares) -> Scored:
        scores = layout.project(bag, self.weights) + self.biases
        return Scored.of(scores, self.scatter.find(bag, scores))

    def heat(self, bag: Squares, scores: FloatArray) -> FloatArray:
        """(n, steps): the mean score of the patches that hold each square, and of their context.

        What chance could well explain is drawn back towards the bag's level.
        """
        values = np.column_stack([np.ones(len(bag)), scores - self.mild])
        sums = [bag.around(values, side) for side in (PATCH, FIELD)]
        level, whole, means = bag.level(scores), self.scatter[list(range(len(self.mild)))], []
        for weights, totals in (np.hsplit(one, [1]) for one in sums):
            above = self.mild + totals / (weights + _DOUBT_WEIGHT) - level
            chance = _DOUBTED_SPREADS * whole.tail * whole.spread_at(weights) * (above > 0)
            means.append(above**3 / (above**2 + chance**2 + 1e-12))
        return np.asarray(level + np.mean(means, axis=0))
