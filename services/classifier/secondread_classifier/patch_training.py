"""Fit `auto`: its two scorers, then their calibration and guards from held-out patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread.blocks import BLOCKS, LEARNT_BLOCKS
from secondread.square_features import WEIGHT
from secondread_classifier.bags import Bags, bag_weights
from secondread_classifier.calibrating import Scores, by_source, sources_of
from secondread_classifier.explanations import References
from secondread_classifier.folds import patient_folds
from secondread_classifier.learners.auto import SHARP, Candidate, Trainer
from secondread_classifier.learners.base import INNER_FOLDS, Search
from secondread_classifier.learners.calibration import platt
from secondread_classifier.learners.least_focus import least_focus
from secondread_classifier.learners.samples import Sample
from secondread_classifier.novelty import APPEARANCE, Novelty
from secondread_classifier.patches.foci import Scatter
from secondread_classifier.patches.model import AWAY, HOME, PatchModel, evidence_of, fields_of
from secondread_classifier.patches.scorer import Layout, PatchScorer, Scored
from secondread_classifier.patches.squares import Squares
from secondread_classifier.ranks import auc

LEAST_GAIN = 0.01  # In log loss, for a later candidate to take over.
_SEPARATED = 0.998  # An AUC.
_CELLULAR = 5  # The weight of a square whose features are more than those of a nucleus or two.
_CLEARLY_LESS = 0.9
_KEPT_NUMBERS = 40_000_000  # Of all the bags' fields together.
_KEPT_FIELDS = 16, 2000  # Of one bag.
_KEPT_PATCHES = 2000, 1_500_000  # Of all the bags together: so many, or so many numbers.


@dataclass(frozen=True)
class _Fit:
    """One candidate for one step, as fitted to each fold's complement and then to every bag.

    `weights` is (folds + 1, 2, dimensions): of the whole score, and of cytology alone. `scorers`
    are those of the model's two that it is a candidate for.
    """

    candidate: Candidate
    step: int
    scorers: list[int]
    weights: FloatArray
    biases: FloatArray


def train_patches(
    features: str,
    rates: FloatArray,
    seed: int,
    classes: Sequence[str],
    cohort: Sequence[Squares],
    labels: IntArray,
    patients: IntArray,
) -> tuple[PatchModel, Scores, list[Search]]:
    """The model, its held-out scores, and what it chose."""
    layout = _layout(features, cohort, labels)
    fields = int(np.clip(_KEPT_NUMBERS // (layout.size * len(cohort)), *_KEPT_FIELDS))
    patches = max(min(_KEPT_PATCHES[0], _KEPT_PATCHES[1] // layout.size) // len(cohort), 1)
    samples = [
        Sample.of(bag, label, layout, fields, patches, seed)
        for bag, label in zip(cohort, labels, strict=True)
    ]
    folds = patient_folds(labels, patients, INNER_FOLDS, seed)
    fits = _fit_all(Trainer(layout, samples, labels, patients, seed), cohort, folds, len(classes))

    scores = _held_out_scores(layout, fits, cohort, folds)
    levels = np.array([bag.level(own) for bag, own in zip(cohort, scores, strict=True)])
    step_of = np.tile([fit.step for fit in fits], 2)
    past = labels[:, None] - step_of
    equally = bag_weights(labels, patients)[:, None]
    usual, worse = (np.average(levels, 0, own * equally) for own in (past <= 0, past == 1))
    least = least_focus(cohort, scores, labels, step_of, usual, worse)
    scatter = Scatter.fit(cohort, scores, past <= 0, least)
    found = [Scored.of(s, scatter.find(bag, s)) for bag, s in zip(cohort, scores, strict=True)]
    pooled = np.array([one.pooled for one in found])

    noise, steps = (scatter.spread * scatter.tail)[: len(fits)], range(len(classes) - 1)
    choices = [
        [_choose(fits, (step, scorer), pooled, noise, labels, patients) for step in steps]
        for scorer in (HOME, AWAY)
    ]
    scorers, held_out = [], []
    for own in ([index for index, _ in chosen] for chosen in choices):
        both = [*own, *(index + len(fits) for index in own)]
        weights, biases = (one[..., both] for one in _stacked(fits, -1))
        scorers.append(PatchScorer(weights, biases, usual[own], scatter[both]))
        evidence = [
            evidence_of(bag, one.pooled[own], one.alarm[own])
            for one, bag in zip(found, cohort, strict=True)
        ]
        held_out.append(Scores(evidence, labels, patients))
    calibrations = tuple(one.calibration() for one in held_out)
    sampled = Bags.of([sample.patches[:, : len(layout.columns)] for sample in samples])
    model = PatchModel(
        layout,
        tuple(scorers),
        calibrations,
        rates,
        _novelty(cohort),
        References.fit(classes, layout.columns, sampled, labels, patients),
        sources_of(held_out[HOME], calibrations[HOME], rates, patches=True),
    )
    return model, held_out[HOME], [search for _, search in choices[HOME]]


def _morphology(blocks: Sequence[str]) -> tuple[str, ...]:
    columns = (feature for name in blocks for feature in BLOCKS[name].columns)
    return tuple(feature.name for feature in columns if feature.group == "morphology")


def _layout(features: str, cohort: Sequence[Squares], labels: IntArray) -> Layout:
    """A square with no nuclei is taken to be like the mildest class's nuclei on average."""
    learnt, widths = LEARNT_BLOCKS[features], cohort[0].widths
    columns, blocks = _morphology(learnt), tuple(name for name in learnt if name in widths)
    names, ranges = [WEIGHT, *columns], list[FloatArray]()
    means = [bag.means(names, 0 * bag.images)[0, 1:] for bag in compress(cohort, labels == 0)]
    for bag in cohort:
        cellular = bag.named[WEIGHT] >= min(_CELLULAR, bag.named[WEIGHT].max())
        values = np.column_stack([bag.named[name][cellular] for name in names])[:, 1:]
        ranges.extend((values.min(axis=0), values.max(axis=0)))
    bounds = np.array([np.min(ranges, axis=0), np.max(ranges, axis=0)])
    return Layout(
        columns, np.mean(means, axis=0), bounds, blocks, tuple(widths[name] for name in blocks)
    )


def _fit_all(
    trainer: Trainer, cohort: Sequence[Squares], folds: Sequence[BoolArray], classes: int
) -> list[_Fit]:
    """Between sources, absolute size says more of the source than of the lesion."""
    sizes = len(by_source([bag.origins[0] for bag in cohort])) == 1
    subsets, fits = [*(~held for held in folds), np.ones(len(cohort), bool)], []
    for step in range(classes - 1):
        home, away = trainer.candidates(step, sizes)
        for candidate in dict.fromkeys(home + away):
            scorers = [HOME] * (candidate in home) + [AWAY] * (candidate in away)
            twins = candidate, replace(candidate, cytology=True)
            found = [trainer.fit(one, step, subset) for subset in subsets for one in twins]
            weights, biases = (np.array(part) for part in zip(*found, strict=True))
            shape = len(subsets), len(twins)
            fits.append(
                _Fit(candidate, step, scorers, weights.reshape(*shape, -1), biases.reshape(shape))
            )
    return fits


def _stacked(fits: Sequence[_Fit], fold: int) -> tuple[FloatArray, FloatArray]:
    """One fold's weights and biases: every fit's whole score, and then every fit's cytology."""
    pairs = [(fit.weights[fold, twin], fit.biases[fold, twin]) for twin in (0, 1) for fit in fits]
    return np.column_stack([one for one, _ in pairs]), np.array([one for _, one in pairs])


def _held_out_scores(
    layout: Layout, fits: Sequence[_Fit], cohort: Sequence[Squares], folds: Sequence[BoolArray]
) -> list[FloatArray]:
    """The only patient of a class is in no fold, and is scored by the final fit."""
    by_fold = [_stacked(fits, fold) for fold in range(len(folds) + 1)]
    fold_of = np.argmax([*folds, np.ones(len(cohort))], axis=0)
    pairs = zip(cohort, (by_fold[fold] for fold in fold_of), strict=True)
    return [layout.project(bag, weights) + biases for bag, (weights, biases) in pairs]


def _choose(
    fits: Sequence[_Fit],
    task: tuple[int, int],
    pooled: FloatArray,
    noise: FloatArray,
    labels: IntArray,
    patients: IntArray,
) -> tuple[int, Search]:
    """A later candidate takes over only if it gains more than a standard error over patients.

    Whole bags are told apart even by a blunt scorer, which would then miss a small focus. So of
    those that separate the bags, it takes one whose squares' `noise` is clearly less, in log odds.
    """
    step, scorer = task
    tried = [k for k, fit in enumerate(fits) if fit.step == step and scorer in fit.scorers]
    rows = labels <= step + 1
    worse, owners = (labels[rows] > step).astype(int), patients[rows]
    weights, losses, blur = bag_weights(worse, owners), {}, {}
    for index in tried:
        slope, offset = platt(pooled[rows, index], worse, owners, weights)
        blur[index] = slope * noise[index]
        loss = np.logaddexp(0, (1 - 2 * worse) * (slope * pooled[rows, index] + offset))
        losses[index] = np.bincount(np.unique(owners, return_inverse=True)[1], weights * loss)
    best = tried[0]
    for index in (index for index in tried if fits[index].candidate.name != SHARP.name):
        gain = losses[best] - losses[index]
        if gain.sum() > max(gain.std() * np.sqrt(len(gain)), LEAST_GAIN):
            best = index
    clean = [index for index in tried if auc(pooled[rows, index], worse == 1) >= _SEPARATED]
    sharpest = min(clean, key=blur.__getitem__, default=best)
    if blur[sharpest] < _CLEARLY_LESS * blur[best]:
        best = sharpest
    names, totals = [fits[k].candidate.name for k in tried], [float(losses[k].sum()) for k in tried]
    return best, Search("the candidate", "log loss", names, totals, fits[best].candidate.name)


def _novelty(cohort: Sequence[Squares]) -> Novelty:
    columns = _morphology(list(BLOCKS))
    means = []
    for bag in cohort:
        fields, rich = fields_of(bag)
        means.append(bag.means([*APPEARANCE, *columns], fields)[rich])
    appearance = Bags.of([one[:, : len(APPEARANCE)] for one in means])
    return Novelty.fit(appearance, np.vstack(means)[:, len(APPEARANCE) :], columns)
