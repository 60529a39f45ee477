"""The default method: a ridge regression on the descriptor blocks of patches, for each step.

A lesion may fill its slide or be one field among hundreds, and the cases may be few or many. A few
fixed candidates cover that, and held-out patients choose among them. A small cohort cannot tell
close candidates apart, so the first stands unless another is clearly better.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import Ridge

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread.blocks import BLOCKS
from secondread.square_features import CYTOLOGY, SIZES
from secondread_classifier.bags import Bags, bag_weights, moments
from secondread_classifier.learners.atypia import expected_weights
from secondread_classifier.learners.base import Lesson
from secondread_classifier.learners.samples import Sample
from secondread_classifier.learners.witnesses import find_witnesses
from secondread_classifier.patches.scorer import Layout

FOCAL_ROUNDS = 3
_WITNESS_DIMENSIONS = 64
_LEAST_SPREAD = 0.1  # Of its block's mean spread. A flatter dimension is not magnified further.
_LEAST_BETWEEN = 0.4  # Of the spread of fields. The means of whole slides hardly differ at all.
_MANY_PATIENTS = 40  # Fewer cannot show that leaving the textbook would help elsewhere too.
_MOST_MARKED = 1.0  # The weight of all marked fields together, beside that of all bags.
_MISMEASURED = 0.05  # A source's stated resolution varies by about this much.


@dataclass(frozen=True)
class Candidate:
    """`ridge` pulls the weights towards `prior` times the grading criteria. `steadiness` is what it
    costs that a milder bag's patches differ, beside a bag's own error. `sizes` reads absolute size,
    and `cytology` reads only what can be told of single nuclei.
    """

    name: str
    ridge: float
    prior: float
    steadiness: float
    sizes: bool = True
    focal: bool = False
    cytology: bool = False


TEXTBOOK = Candidate("textbook", ridge=0.05, prior=1, steadiness=0.1)
FLEXIBLE = Candidate("flexible", ridge=0.003, prior=0.2, steadiness=0.01)
SHARP = Candidate("sharp", ridge=0.001, prior=0, steadiness=5)
FOCAL = Candidate("focal", ridge=0.005, prior=0, steadiness=0.3, focal=True)


class Trainer:
    """Fits one step, on any subset of a cohort's bags. Classes are numbered from the mildest."""

    def __init__(
        self,
        layout: Layout,
        samples: Sequence[Sample],
        labels: IntArray,
        patients: IntArray,
        seed: int,
    ) -> None:
        self._layout, self._labels, self._patients, self._seed = layout, labels, patients, seed
        fields = Bags.of([sample.fields for sample in samples], dtype=np.float32)
        weights = bag_weights(labels, patients)[fields.owners] * fields.shares
        self._centre, spread = moments(fields.values, weights)
        means = np.array([sample.mean for sample in samples])
        between = np.maximum(
            moments(means, bag_weights(labels, patients))[1], _LEAST_BETWEEN * spread
        )
        self._gain, self._prior = _scaling(layout, self._centre, between)
        self._fields = Bags(self._scaled(fields.values), fields.histograms, weights, fields.sizes)
        self._standard = (fields.values - self._centre)[:, :_WITNESS_DIMENSIONS] / np.maximum(
            spread[:_WITNESS_DIMENSIONS], 1e-9
        )
        self._means = self._scaled(means)
        self._strays = np.array([(s.patches - s.mean) * self._gain for s in samples], np.float32)
        self._marked = self._scaled(np.vstack([sample.marked for sample in samples]))
        self._marks = np.concatenate([sample.marks for sample in samples])
        self._mark_owners = np.repeat(np.arange(len(samples)), [len(s.marks) for s in samples])
        self._sized, self._cytology = layout.among(SIZES), layout.among(CYTOLOGY)

    def candidates(self, step: int, sizes: bool) -> tuple[list[Candidate], list[Candidate]]:
        """Those worth trying for slides like the cohort's, and for slides from elsewhere.

        Someone who marked regions wants them learnt, and not outvoted by the textbook.
        """
        home = [TEXTBOOK] * (not len(self._marks)) + [FLEXIBLE, SHARP]
        home += [FOCAL] * bool(np.median(self._fields.sizes[self._labels == step + 1]) >= 4)
        many = len(np.unique(self._patients)) >= _MANY_PATIENTS
        away = [replace(one, sizes=False) for one in [TEXTBOOK] + [FLEXIBLE] * many]
        return [replace(one, sizes=sizes) for one in home], away

    def fit(self, candidate: Candidate, step: int, bags: BoolArray) -> tuple[FloatArray, float]:
        """Weights on the layout's dimensions, and a bias: class `step` + 1 against milder."""
        marks = bags[self._mark_owners] & (self._marks <= step + 1)
        bags = bags & (self._labels <= step + 1)
        worse = self._labels[bags] > step
        weights = bag_weights(self._labels[bags], self._patients[bags])
        weights /= 2 * np.bincount(worse, weights)[worse.astype(int)]
        means, targets = self._means[bags], worse - 0.5
        if not candidate.focal:
            return self._unscaled(
                *self._solve(candidate, step, bags, marks, means, targets, weights)
            )

        # A worse bag is its one most telling field. The field that misleads most in each milder
        # bag counts too, so that rare benign look-alikes are learnt.
        fields = self._fields[bags]
        plain = Bags.of(np.split(self._standard[bags[self._fields.owners]], fields.starts[1:]))
        lesson = Lesson(plain, worse.astype(int), self._patients[bags])
        tops = find_witnesses(plain.values, lesson, self._seed)
        targets, weights = np.tile(targets, 2), np.tile(weights / 2, 2)
        for _ in range(FOCAL_ROUNDS):
            top = fields.values[tops]
            rows = np.vstack([top, np.where(worse[:, None], top, means)])
            slopes, bias = self._solve(candidate, step, bags, marks, rows, targets, weights)
            tops = fields.argmax(fields.values @ slopes)
        return self._unscaled(slopes, bias)

    def _solve(
        self,
        candidate: Candidate,
        step: int,
        bags: BoolArray,
        marks: BoolArray,
        rows: FloatArray,
        targets: FloatArray,
        weights: FloatArray,
    ) -> tuple[FloatArray, float]:
        """The labelled rows and marks should score their targets. What should not matter, which is
        the patches of a milder bag differing and a slight error of scale, should score nothing.
        """
        each = min(2 / bags.sum(), _MOST_MARKED / max(marks.sum(), 1))
        rows = np.vstack([rows, self._marked[marks]])
        targets = np.append(targets, (self._marks[marks] > step) - 0.5)
        weights = np.append(weights, np.full(marks.sum(), each * (1 + candidate.steadiness)))
        centre, middle = (np.average(one, axis=0, weights=weights) for one in (rows, targets))

        strays = np.concatenate(self._strays[bags & (self._labels <= step)])
        error = 0 if candidate.cytology else 2 * _MISMEASURED  # That is only compared within a bag.
        rescaled = self._sized * self._centre * self._gain * error
        read = (~self._sized | candidate.sizes) & (self._cytology | (not candidate.cytology))
        design = np.vstack([rows - centre, strays, rescaled], dtype=np.float32)[:, read]
        wanted = np.pad(targets - middle, (0, len(strays) + 1))
        weights = np.concatenate(
            [weights, np.full(len(strays), candidate.steadiness / len(strays)), [1]]
        )
        slopes = candidate.prior * self._prior * read
        ridge = Ridge(candidate.ridge, fit_intercept=False, solver="cholesky")
        if read.any():
            slopes[read] += ridge.fit(design, wanted - design @ slopes[read], weights).coef_
        return slopes, float(middle - centre @ slopes)

    def _scaled(self, values: FloatArray) -> FloatArray:
        return np.asarray((values - self._centre) * self._gain, np.float32)

    def _unscaled(self, slopes: FloatArray, bias: float) -> tuple[FloatArray, float]:
        weights = slopes * self._gain
        return weights, bias - float(weights @ self._centre)


def _scaling(layout: Layout, centre: FloatArray, spread: FloatArray) -> tuple[FloatArray, ...]:
    """The gain that gives each block its share of a total variance of 1, and the prior weights."""
    named = len(layout.columns)
    sizes = [named, *layout.widths]
    named_say = sum(block.say for block in BLOCKS.values() if block.columns and named)
    says = np.array([named_say, *(BLOCKS[name].say for name in layout.blocks)])
    shares = np.sqrt(np.repeat(says / says.sum() / np.maximum(sizes, 1), sizes))
    own, *blocks = np.split(spread, np.cumsum(sizes)[:-1])
    floors = [
        0.01 * np.abs(centre[:named]),
        *(np.full(len(b), _LEAST_SPREAD * b.mean()) for b in blocks),
    ]
    spread = np.maximum(np.concatenate([own, *blocks]), np.concatenate(floors) + 1e-4)
    prior = np.pad(expected_weights(layout.columns), (0, layout.size - named))
    return shares / spread, prior / shares
