"""Why a region ranks where it does: each feature's share of its score, and a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread.blocks import BLOCKS
from secondread.features import FEATURES
from secondread_classifier.bags import Bags, bag_weights

TEXTONS, APPEARANCE_TERM = "textons", "appearance"
"""What the part of a score that has no named feature is called, for regions and for patches."""
PERCENTS = np.arange(1, 100)
MAX_SHARES = 12
MAX_PHRASES = 3
NOTABLE = 70  # a feature is put in words only beyond this percentile

_WORDS = {f.name: f for f in (*FEATURES, *(f for b in BLOCKS.values() for f in b.columns))}


@dataclass(frozen=True)
class Explanation:
    """`shares` are (feature, value, signed share), largest first; positive is more severe.

    `appearance` is the part of the score, from 0 to 1, that no named feature accounts for.
    """

    text: str
    shares: list[tuple[str, float, float]]
    appearance: float


@dataclass(frozen=True)
class References:
    """The training classes. `percentiles` is (classes, columns, 99), in the features' units."""

    classes: tuple[str, ...]
    columns: tuple[str, ...]
    percentiles: FloatArray

    @classmethod
    def fit(
        cls,
        classes: Sequence[str],
        columns: tuple[str, ...],
        bags: Bags,
        labels: IntArray,
        patients: IntArray,
    ) -> Self:
        """Each class's patients count equally."""
        table = np.empty((len(classes), len(columns), len(PERCENTS)))
        weights = bag_weights(labels, patients)[bags.owners] * bags.shares
        for label, column in np.ndindex(table.shape[:2]):
            rows = labels[bags.owners] == label
            table[label, column] = np.percentile(
                bags.values[rows, column], PERCENTS, method="inverted_cdf", weights=weights[rows]
            )
        return cls(tuple(classes), columns, table)

    def quantiles(self, label: int, column: int) -> list[float]:
        """At 5, 25, 50, 75 and 95%."""
        return [float(self.percentiles[label, column, p - 1]) for p in (5, 25, 50, 75, 95)]

    def explain(
        self,
        values: FloatArray,
        contributions: FloatArray,
        label: int,
        worse: int,
        outstanding: bool,
        rest: str = TEXTONS,
    ) -> Explanation:
        """Why a region that leans to `label` is, or is not, like the class `worse`.

        `values` is (columns,), and `contributions` has one more entry, for the `rest`. A region
        that is `outstanding` on its slide is explained by what raises it, however it leans.
        """
        raised = outstanding or label > 0
        like, unlike = (worse, 0) if raised else (0, worse)
        shares = contributions / max(float(np.abs(contributions).sum()), 1e-12)
        order = [j for j in np.argsort(-np.abs(shares), kind="stable").tolist() if shares[j]]
        supporting = [j for j in order[:MAX_SHARES] if (shares[j] > 0) == raised]
        phrases: dict[str, int] = {}
        for j in supporting:
            if j < len(self.columns) and len(phrases) < MAX_PHRASES:
                words, others = _WORDS[self.columns[j]], self.percentiles[unlike, j]
                above, below = int((values[j] > others).sum()), int((values[j] < others).sum())
                if max(above, below) >= NOTABLE:
                    phrase = words.higher if above > below else words.lower
                    phrases.setdefault(phrase, max(above, below))
        own, other = self.classes[like], self.classes[unlike]
        sentences = [_compare(phrases, other)] if phrases else []
        mild = raised and not label
        if len(self.columns) in supporting[:MAX_PHRASES]:
            what = "texture" if rest == TEXTONS else rest
            than = f"{own} tissue than the rest of the slide is" if mild else f"{own} than {other}"
            sentences.append(f"Its {what} is more like {than}.")
        sentences = sentences or ["No one feature stands out."]
        if mild:
            sentences.append(f"It ranks high on this slide, but still leans {other}.")
        names, numbers = (*self.columns, rest), (*values.tolist(), 0.0)
        named, unnamed = abs(float(shares[:-1].sum())), abs(float(shares[-1]))
        return Explanation(
            " ".join(sentences),
            [(names[j], numbers[j], shares[j]) for j in order[:MAX_SHARES]],
            unnamed / max(named + unnamed, 1e-12),
        )


def _compare(phrases: dict[str, int], other: str) -> str:
    clauses = [f"{phrase} than in {percent}%" for phrase, percent in phrases.items()]
    clauses[0] += f" of {other} regions"
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return f"Nuclei are {', '.join(clauses)}."
