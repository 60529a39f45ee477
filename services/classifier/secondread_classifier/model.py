"""A fitted classifier with its guards, and the verdicts that it gives. It needs only numpy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from secondread.arrays import BoolArray, FloatArray
from secondread.errors import SecondreadError
from secondread.features import FEATURES
from secondread_classifier.bags import Bags
from secondread_classifier.explanations import Explanation, References
from secondread_classifier.linear import LinearSteps
from secondread_classifier.novelty import APPEARANCE, MORPHOLOGY, SLACK, Novelty
from secondread_classifier.textures import TextureSteps
from secondread_classifier.verdicts import Calibration, Cause, Doubt, Rules, leaning

COLUMNS = tuple(feature.name for feature in FEATURES)
HALF_WEIGHT_NUCLEI = 100  # a region with this many nuclei counts half as much as a very rich one
UNFAMILIAR = (
    "The stain or the tissue is unlike anything that the model was trained on. Check the stain "
    "and the resolution (--mpp), or train a model on material like this."
)


@dataclass(frozen=True)
class Regions:
    """One bag's scorable regions. `values` is (regions, COLUMNS); `kind` is how they arose."""

    values: FloatArray
    histograms: FloatArray
    nuclei: FloatArray
    kind: int

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: BoolArray) -> "Regions":
        return Regions(self.values[rows], self.histograms[rows], self.nuclei[rows], self.kind)

    def select(self, columns: Sequence[str]) -> FloatArray:
        return self.values[:, [COLUMNS.index(name) for name in columns]]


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
class Verdict:
    """A bag is decided if it has no `doubts`. `suspicion` and `refused` have a row a region."""

    assessed: bool
    label: int
    probabilities: FloatArray
    doubts: list[Doubt]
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
    rules: Rules
    novelty: Novelty
    references: References

    def judge(self, regions: Regions, explain: bool = False) -> Verdict:
        """The verdict on one bag of at least one region."""
        classes, columns = self.references.classes, self.references.columns
        bag = stack([regions], columns, self.textons)
        scores = self.scorer.regions(bag)
        looks = regions.select(APPEARANCE), regions.select(MORPHOLOGY)
        assessed = bool(bag.shares @ self.novelty.unfamiliar(*looks) < 0.5)
        unfamiliar = self.novelty.unfamiliar(*looks, SLACK if assessed else 0.0)

        counted = ~unfamiliar if assessed else np.ones(len(regions), bool)
        pooled = self.scorer.pool(scores[counted], stack([regions[counted]], (), 0))
        log_probabilities = self.calibration.log_probabilities(pooled)[0]
        if assessed:
            # A refused region can still raise the alarm: it may be strange for being malignant.
            doubts = self.rules.doubts(classes, log_probabilities, scores.max(axis=0))
            doubts += self.rules.region_doubts(regions.kind, regions.nuclei[counted])
        else:
            doubts = [(Cause.UNFAMILIAR, UNFAMILIAR)]

        per_region = self.calibration.log_probabilities(scores)
        return Verdict(
            assessed,
            leaning(log_probabilities),
            np.exp(log_probabilities),
            doubts,
            -np.expm1(per_region[:, 0]),
            unfamiliar,
            self._explain(bag, scores, per_region) if explain else [],
        )

    def _explain(self, bag: Bags, scores: FloatArray, per_region: FloatArray) -> list[Explanation]:
        """A worse class is set against the mildest, and the mildest against its nearest rival."""
        if isinstance(self.scorer, LinearSteps):
            terms = np.stack([step.contributions(bag) for step in self.scorer.steps], axis=1)
        else:
            terms = self.calibration.odds(scores)[:, :, None]
        explanations = []
        for values, by_step, chances in zip(bag.values, terms, per_region, strict=True):
            label, worse = leaning(chances), 1 + leaning(chances[1:])
            rival = 0 if label else worse
            explanations.append(self.references.explain(values, by_step[worse - 1], label, rival))
        return explanations
