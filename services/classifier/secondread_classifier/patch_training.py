"""Fit `auto`: its two scorers, then their calibration and guards from held-out patients."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from secondread_classifier.learners.samples import Sample
from secondread_classifier.novelty import APPEARANCE, Novelty
from secondread_classifier.patches.foci import Scatter
from secondread_classifier.patches.model import AWAY, HOME, PatchModel, fields_of, looks_of
from secondread_classifier.patches.scorer import Layout, PatchScorer, Scored
from secondread_classifier.patches.squares import Squares
from secondread_classifier.ranks import auc
from secondread_classifier.sources import Evidence

LEAST_GAIN = 0.01  # In log loss, for a later candidate to take over.
_SEPARATED = 0.998  # An AUC.
_CLEARLY_LESS = 0.9
_KEPT_NUMBERS = 40_000_000  # Of all the bags' fields together.
_KEPT_FIELDS = 16, 2000  # Of one bag.
_KEPT_PATCHES = 2000, 1_500_000  # Of all the bags together: so many, or so many numbers.


@dataclass(frozen=True)
class _Fit:
    """One candidate for one step, as fitted to each fold's complement and then to every bag.

    `scorers` are those of the model's two that it is a candidate for.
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
    layout = _layout(features, list(compress(cohort, labels == 0)))
    fields = int(np.clip(_KEPT_NUMBERS // (layout.size * len(cohort)), *_KEPT_FIELDS))
    patches = max(min(_KEPT_PATCHES[0], _KEPT_PATCHES[1] // layout.size) // len(cohort), 1)
    samples = [
        Sample.of(bag, label, layout, fields, patches, seed)
        for bag, label in zip(cohort, labels, strict=True)
    ]
    folds = patient_folds(labels, patients, INNER_FOLDS, seed)
    fits = _fit_all(Trainer(layout, samples, labels, patients, seed), cohort, folds, len(classes))

    # The only patient of a class is in no fold, and is scored by the final fit.
    fold_of = np.argmax([*folds, np.ones(len(cohort))], axis=0)
    scores = [
        layout.project(bag, np.column_stack([fit.weights[fold] for fit in fits]))
        + np.pad([fit.biases[fold] for fit in fits], (0, len(fits)))
        for bag, fold in zip(cohort, fold_of, strict=True)
    ]
    mild = labels[:, None] <= np.array([fit.step for fit in fits])
    scatter = Scatter.fit(cohort, scores, np.tile(mild, 2))
    found = [Scored.of(s, scatter.find(bag, s)) for bag, s in zip(cohort, scores, strict=True)]
    pooled = np.array([one.pooled for one in found])
    levels = np.array(
        [np.average(s, axis=0, weights=bag.weights) for bag, s in zip(cohort, scores, strict=True)]
    )[:, : len(fits)]
    usual = np.average(levels, axis=0, weights=mild * bag_weights(labels, patients)[:, None])

    noise, steps = (scatter.spread * scatter.tail)[: len(fits)], range(len(classes) - 1)
    choices = [
        [_choose(fits, (step, scorer), pooled, noise, labels, patients) for step in steps]
        for scorer in (HOME, AWAY)
    ]
    scorers, held_out, looks = [], [], [looks_of(bag) for bag in cohort]
    for own in ([index for index, _ in chosen] for chosen in choices):
        weights = np.column_stack([fits[index].weights[-1] for index in own])
        biases = np.array([fits[index].biases[-1] for index in own])
        both = [*own, *(index + len(fits) for index in own)]
        scorers.append(PatchScorer(weights, biases, usual[own], scatter[both]))
        evidence = [
            Evidence(one.pooled[own], one.alarm[own], bag.origins, look)
            for one, bag, look in zip(found, cohort, looks, strict=True)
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


def _layout(features: str, mildest: Sequence[Squares]) -> Layout:
    """A square with no nuclei is taken to be like the mildest class's nuclei on average."""
    learnt, widths = LEARNT_BLOCKS[features], mildest[0].widths
    columns, blocks = _morphology(learnt), tuple(name for name in learnt if name in widths)
    means = [bag.means([WEIGHT, *columns], 0 * bag.images)[0, 1:] for bag in mildest]
    return Layout(columns, np.mean(means, axis=0), blocks, tuple(widths[name] for name in blocks))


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
            weights, biases = zip(*(trainer.fit(candidate, step, s) for s in subsets), strict=True)
            fits.append(_Fit(candidate, step, scorers, np.array(weights), np.array(biases)))
    return fits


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
