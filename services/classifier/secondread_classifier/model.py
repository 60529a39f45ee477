"""A fitted scorer of whole regions with its guards, and its verdicts. It needs only numpy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from secondread.arrays import BoolArray, FloatArray
from secondread.errors import SecondreadError
from secondread.features import FEATURES
from secondread_classifier.bags import Bags
from secondread_classifier.explanations import Explanation, References
from secondread_classifier.linear import LinearSteps
from secondread_classifier.looks import Looks
from secondread_classifier.novelty import APPEARANCE, SLACK, UNFAMILIAR, Novelty
from secondread_classifier.sources import Evidence, Origin, Source, Verdict, find_source, rule_on
from secondread_classifier.textures import TextureSteps
from secondread_classifier.verdicts import Calibration, leaning

COLUMNS = tuple(feature.name for feature in FEATURES)
HALF_WEIGHT_NUCLEI = 100  # a region with this many nuclei counts half as much as a very rich one
_LOOK = (*APPEARANCE, "sharpness", "grey_median")


@dataclass(frozen=True)
class Regions:
    """One bag's scorable regions. `values` is (regions, COLUMNS); `kind` is how they arose."""

    values: FloatArray
    histograms: FloatArray
    nuclei: FloatArray
    kind: int
    origins: Sequence[Origin] = (Origin(),)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: BoolArray) -> "Regions":
        kept = {name: getattr(self, name)[rows] for name in ("values", "histograms", "nuclei")}
        return replace(self, **kept)

    def select(self, columns: Sequence[str]) -> FloatArray:
        return self.values[:, [COLUMNS.index(name) for name in columns]]

    @property
    def looks(self) -> Looks:
        means = np.average(self.select(_LOOK), axis=0, weights=self.nuclei + 1)
        return dict(zip(_LOOK, means[:, None], strict=True))

    def evidence(self, pooled: FloatArray, top: FloatArray) -> Evidence:
        return Evidence(pooled, top, self.origins, self.looks, self.nuclei, self.kind)


def stack(cohort: Sequence[Regions], columns: Sequence[str], textons: int) -> Bags:
    """The learners' view: the chosen columns, and the histograms unless `textons` is 0."""
    if textons and any(bag.histograms.shape[1] != textons for bag in cohort):
        raise SecondreadError(
            f"The classifier needs histograms of {textons} textons. "
            "Encode every region with the model's own codebook."
        )
    bags = Bags.of(
        [bag.select(columns) for bag in cohort], [bag.histograms[:, :textons] for bag in cohort]
    )
    nuclei = np.maximum(np.concatenate([bag.nuclei for bag in cohort]), 1)
    return replace(bags, weights=nuclei / (nuclei + HALF_WEIGHT_NUCLEI))


@dataclass(frozen=True)
class RegionVerdict:
    """`suspicion`, `refused` and `explanations` have a row a region."""

    bag: Verdict
    suspicion: FloatArray
    refused: BoolArray
    explanations: list[Explanation] = field(default_factory=list)


@dataclass(frozen=True)
class Model:
    """Everything that inference needs, and nothing about any one patient's identity."""

    method: str
    textons: int
    scorer: LinearSteps | TextureSteps
    calibration: Calibration
    rates: FloatArray
    novelty: Novelty
    references: References
    sources: tuple[Source, ...]

    @property
    def calibrations(self) -> tuple[Calibration]:
        """One for each scorer."""
        return (self.calibration,)

    def evidence(self, regions: Regions) -> list[Evidence]:
        """By each scorer."""
        bag = stack([regions], self.references.columns, self.textons)
        scores = self.scorer.regions(bag)
        return [regions.evidence(self.scorer.pool(scores, bag)[0], scores.max(axis=0))]

    def judge(self, regions: Regions, explain: bool = False) -> RegionVerdict:
        """The verdict on one bag of at least one region."""
        classes, columns = self.references.classes, self.references.columns
        match = find_source(self.sources, regions.origins, regions.looks)
        calibration = match.source.calibration if match.source else self.calibration
        bag = stack([regions], columns, self.textons)
        scores = self.scorer.regions(bag)
        looks = regions.select(APPEARANCE), regions.select(self.novelty.columns)
        assessed = bool(bag.shares @ self.novelty.unfamiliar(*looks) < 0.5)
        unfamiliar = self.novelty.unfamiliar(*looks, SLACK if assessed else 0.0)

        counted = ~unfamiliar if assessed else np.ones(len(regions), bool)
        pooled = self.scorer.pool(scores[counted], stack([regions[counted]], (), 0))

        def chances_under(source: Source | None) -> FloatArray:
            own = source.calibration if source else self.calibration
            return np.asarray(own.log_probabilities(pooled)[0])

        # A refused region can still raise the alarm: it may be strange for being malignant.
        verdict = rule_on(match, classes, chances_under, scores.max(axis=0))
        if not assessed:
            verdict = verdict.refused(UNFAMILIAR)
        elif match.source:
            doubts = match.source.rules.region_doubts(regions.kind, regions.nuclei[counted])
            verdict = verdict.doubted(doubts)

        per_region = calibration.log_probabilities(scores)
        explanations = self._explain(bag, calibration.odds(scores), per_region) if explain else []
        return RegionVerdict(verdict, -np.expm1(per_region[:, 0]), unfamiliar, explanations)

    def _explain(self, bag: Bags, odds: FloatArray, per_region: FloatArray) -> list[Explanation]:
        """A mild region that ranks high is set against the rest of its own slide."""
        if isinstance(self.scorer, LinearSteps):
            terms = np.stack([step.contributions(bag) for step in self.scorer.steps], axis=1)
        else:
            terms = odds[:, :, None]
        explanations, middle, usual = [], np.median(per_region[:, 0]), terms.mean(axis=0)
        for values, by_step, chances in zip(bag.values, terms, per_region, strict=True):
            label, step = int(leaning(chances)), int(leaning(chances[1:]))
            outstanding = bool(chances[0] < middle)
            own = by_step[step] - usual[step] * (outstanding and not label)
            explanations.append(self.references.explain(values, own, label, step + 1, outstanding))
        return explanations
