"""A fitted scorer of patches with its guards, and the verdicts that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread.square_features import LOOK
from secondread_classifier.explanations import APPEARANCE_TERM, Explanation, References
from secondread_classifier.novelty import APPEARANCE, SLACK, UNFAMILIAR, Novelty
from secondread_classifier.patches.scorer import Layout, PatchScorer, Scored
from secondread_classifier.patches.squares import FIELD, PATCH, Squares
from secondread_classifier.sources import Evidence, Source, Verdict, find_source, rule_on
from secondread_classifier.verdicts import Calibration, Cause, Doubt, leaning

HOME, AWAY = 0, 1
LEAST_NUCLEI = 20
"""The fewest from which a bag is judged, or the look of an image or of a field."""
_MORE_SQUARES = 8  # Times the largest calibration slide's. Beyond that, chance is extrapolated,
_CLEAR_FOCUS = 2  # so a focus must be this many times beyond it for a decision.


@dataclass(frozen=True)
class PatchVerdict:
    """`suspicion`, `labels` and `alarms` have a row a square; one that is refused has NaN.

    `regions` has the suspicion and the explanation of each region's worst patch, if it has one.
    """

    bag: Verdict
    suspicion: FloatArray
    labels: IntArray
    alarms: BoolArray
    regions: list[tuple[float, Explanation | None] | None]


def looks_of(bag: Squares) -> dict[str, FloatArray]:
    """The look of each image that has nuclei enough, or else of them all together."""
    names = [feature.name for feature in LOOK]
    rich = np.bincount(bag.images, bag.nuclei) >= LEAST_NUCLEI
    means = bag.means(names, bag.images)[rich] if rich.any() else bag.means(names, 0 * bag.images)
    return dict(zip(names, means.T, strict=True))


def evidence_of(bag: Squares, pooled: FloatArray, alarm: FloatArray) -> Evidence:
    return Evidence(pooled, alarm, bag.origins, looks_of(bag), bag.nuclei)


def fields_of(bag: Squares) -> tuple[IntArray, BoolArray]:
    """Each square's field, and which fields have nuclei enough. If none has, the bag is one."""
    fields = bag.blocks(FIELD)
    rich = np.bincount(fields, bag.nuclei) >= LEAST_NUCLEI
    return (fields, rich) if rich.any() else (0 * fields, np.ones(1, bool))


@dataclass(frozen=True)
class PatchModel:
    """Everything that inference needs, and nothing about any one patient.

    There are two `scorers`, each with its calibration. `HOME` fits the training cases best. `AWAY`
    keeps close to the grading criteria and ignores absolute size, for slides from elsewhere.
    """

    layout: Layout
    scorers: tuple[PatchScorer, ...]
    calibrations: tuple[Calibration, ...]
    rates: FloatArray
    novelty: Novelty
    references: References
    sources: tuple[Source, ...]

    def evidence(self, bag: Squares) -> list[Evidence]:
        """By each scorer."""
        scored = (scorer.score(self.layout, bag) for scorer in self.scorers)
        return [evidence_of(bag, one.pooled, one.alarm) for one in scored]

    def judge(
        self, bag: Squares, regions: Sequence[IntArray] = (), explain: bool = False
    ) -> PatchVerdict:
        """`regions` are indices of squares."""
        match = find_source(self.sources, bag.origins, looks_of(bag))
        scored_by = cache(lambda index: self.scorers[index].score(self.layout, bag))

        def reader(source: Source | None) -> tuple[int, Calibration]:
            return (
                (source.scorer, source.calibration) if source else (AWAY, self.calibrations[AWAY])
            )

        def chances_under(source: Source | None) -> FloatArray:
            index, own = reader(source)
            return np.asarray(own.log_probabilities(scored_by(index).pooled[None])[0])

        index, calibration = reader(match.source)
        scorer, scored = self.scorers[index], scored_by(index)
        verdict = rule_on(match, self.references.classes, chances_under, scored.alarm)
        heat = calibration.log_probabilities(scorer.heat(bag, scored.squares))
        labels, (assessed, unfamiliar) = leaning(heat), self._familiarity(bag)
        alarms = (labels > verdict.label) | scored.foci[:, verdict.label :].any(axis=1)
        # What is strange may be so for being malignant, so then it keeps its score.
        refused = unfamiliar & ~alarms & ((labels == 0) | (not assessed))
        if not assessed:
            verdict = verdict.refused(UNFAMILIAR)
        elif match.source:
            strange = unfamiliar & ~refused
            verdict = verdict.doubted(self._unproven(bag, match.source, scored, strange, verdict))
        mildness = np.where(refused, np.nan, heat[:, 0])
        kept = (members[~refused[members]] for members in regions)
        worst = [int(own[mildness[own].argmin()]) if len(own) else None for own in kept]
        chosen = sorted({square for square in worst if square is not None})
        texts = self._explain(bag, scorer, scored.squares, heat, chosen) if explain else {}
        suspicion = -np.expm1(mildness)
        found = [None if s is None else (float(suspicion[s]), texts.get(s)) for s in worst]
        return PatchVerdict(verdict, suspicion, np.where(refused, 0, labels), alarms, found)

    def _unproven(
        self, bag: Squares, source: Source, scored: Scored, strange: BoolArray, verdict: Verdict
    ) -> list[Doubt]:
        """Whether a verdict rests on something that the source's slides never tested."""

        def upholds(scores: FloatArray) -> bool:
            return bool(
                leaning(source.calibration.log_probabilities(scores[None])) == verdict.label
            )

        if strange.any():
            rest = replace(bag, tissue=np.where(strange, 1e-9, bag.tissue))
            worst = verdict.label == len(self.rates) - 1
            if not (worst and upholds(self.scorers[source.scorer].score(self.layout, rest).pooled)):
                message = "A suspicious part of it is unlike the training data. Read that part."
                return [(Cause.UNFAMILIAR, message)]
        vast = len(bag) > _MORE_SQUARES * source.rules.most
        if vast and not upholds(bag.level(scored.squares)) and scored.alarm.max() < _CLEAR_FOCUS:
            message = (
                "The leaning rests on one focus, in far more tissue than any slide that the model "
                "was calibrated on. Read the top-ranked regions, or calibrate on slides this large."
            )
            return [(Cause.OTHER_REGIONS, message)]
        return []

    def _familiarity(self, bag: Squares) -> tuple[bool, BoolArray]:
        """Whether most of the bag is like the training data, and which squares are not."""
        fields, rich = fields_of(bag)
        looks = bag.means(APPEARANCE, fields), bag.means(self.novelty.columns, fields)
        weights = np.bincount(fields, bag.weights) * rich
        assessed = bool(np.average(self.novelty.unfamiliar(*looks), weights=weights) < 0.5)
        if not assessed:
            return False, np.ones(len(bag), bool)
        return True, (self.novelty.unfamiliar(*looks, SLACK) & rich)[fields]

    def _explain(
        self,
        bag: Squares,
        scorer: PatchScorer,
        scores: FloatArray,
        heat: FloatArray,
        chosen: list[int],
    ) -> dict[int, Explanation]:
        """For the patch around each chosen square."""
        layout, references = self.layout, self.references
        named = layout.named(bag)
        table = np.column_stack([np.ones(len(bag)), scores, named])
        sums = np.hstack([bag.around(column[:, None], PATCH)[chosen] for column in table.T])
        patches, level = sums / sums[:, :1], bag.level(table)
        steps, middle = scores.shape[1], np.median(heat[chosen, 0]) if chosen else 0

        explanations = {}
        for square, patch in zip(chosen, patches, strict=True):
            label, step = int(leaning(heat[square])), int(leaning(heat[square, 1:]))
            outstanding = heat[square, 0] < middle and patch[1 + step] > level[1 + step]
            values, weights = patch[1 + steps :], scorer.weights[: len(layout.columns), step]
            if outstanding and not label:
                start, start_score = level[1 + steps :], level[1 + step]
            elif label:
                start, start_score = layout.empty, scorer.mild[step]
            else:
                start, start_score = references.percentiles[step + 1, :, 49], -scorer.mild[step]
            terms = (values - start) * weights
            rest = patch[1 + step] - start_score - terms.sum() if layout.blocks else 0
            explanations[square] = references.explain(
                values, np.append(terms, rest), label, step + 1, outstanding, APPEARANCE_TERM
            )
        return explanations
