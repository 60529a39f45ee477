"""Why a region scored as it did: each feature's share, and a sentence."""

from dataclasses import dataclass

import numpy as np

from secondread.arrays import FloatArray
from secondread.features import FEATURES

TEXTONS = "textons"
PERCENTS = np.arange(1, 100)
MAX_SHARES = 12
MAX_PHRASES = 3
NOTABLE = 70  # a feature is put in words only beyond this percentile

_WORDS = {feature.name: feature for feature in FEATURES}


@dataclass(frozen=True)
class Explanation:
    """`shares` are (feature, value, signed share), largest first; positive is more severe."""

    text: str
    shares: list[tuple[str, float, float]]


@dataclass(frozen=True)
class References:
    """The training classes. `percentiles` is (classes, columns, 99), in the features' units."""

    classes: tuple[str, ...]
    columns: tuple[str, ...]
    percentiles: FloatArray

    def quantiles(self, label: int, column: int) -> list[float]:
        """At 5, 25, 50, 75 and 95%."""
        return [float(self.percentiles[label, column, p - 1]) for p in (5, 25, 50, 75, 95)]

    def explain(
        self, values: FloatArray, contributions: FloatArray, label: int, rival: int
    ) -> Explanation:
        """Why a region is more like class `label` than class `rival`.

        `values` is (columns,), and `contributions` has one more entry, for texture.
        """
        shares = contributions / max(float(np.abs(contributions).sum()), 1e-12)
        order = [j for j in np.argsort(-np.abs(shares), kind="stable").tolist() if shares[j]]
        supporting = [j for j in order[:MAX_SHARES] if (shares[j] > 0) == (label > rival)]
        phrases: dict[str, int] = {}
        for j in supporting:
            if j < len(self.columns) and len(phrases) < MAX_PHRASES:
                words, others = _WORDS[self.columns[j]], self.percentiles[rival, j]
                above, below = int((values[j] > others).sum()), int((values[j] < others).sum())
                if max(above, below) >= NOTABLE:
                    phrase = words.higher if above > below else words.lower
                    phrases.setdefault(phrase, max(above, below))
        own, other = self.classes[label], self.classes[rival]
        sentences = [_compare(phrases, other)] if phrases else []
        if len(self.columns) in supporting[:MAX_PHRASES]:
            sentences.append(f"The texture is more like that of {own} than of {other} regions.")
        text = " ".join(sentences) or f"No one feature stands out; together they lean {own}."
        names, numbers = (*self.columns, TEXTONS), (*values.tolist(), 0.0)
        return Explanation(text, [(names[j], numbers[j], shares[j]) for j in order[:MAX_SHARES]])


def _compare(phrases: dict[str, int], other: str) -> str:
    clauses = [f"{phrase} than in {percent}%" for phrase, percent in phrases.items()]
    clauses[0] += f" of {other} regions"
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return f"Nuclei are {', '.join(clauses)}."
