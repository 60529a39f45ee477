"""Recognising regions unlike any in training, without refusing another laboratory's H&E."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from secondread import features
from secondread.arrays import BoolArray, FloatArray

APPEARANCE = tuple(features.names("appearance"))
MORPHOLOGY = tuple(features.names("morphology"))

# How far below and above the training range each appearance feature may lie, in its own unit.
# One laboratory's spread says little about the next one's, so these are not learnt from it.
TOLERANCES = {
    "nuclear_contrast": (1.0, 1.0),
    "nuclear_blueness": (0.2, 0.2),
    "nuclear_pinkness": (0.2, 0.2),
    "surround_blueness": (0.2, 0.2),
    "surround_pinkness": (0.2, 0.2),
    "hue_variation": (1.0, 0.1),
    "sharpness": (0.2, 10.0),
}
STRAY = 0.01  # the share of training regions at each end that does not widen the range
STRANGE = 6.0  # root-mean-square standard deviations, over all morphology features


@dataclass(frozen=True)
class Novelty:
    """A box around training's appearance, and a ball around its morphology."""

    low: FloatArray
    high: FloatArray
    centre: FloatArray
    scale: FloatArray
    radius: float

    @classmethod
    def fit(cls, appearance: FloatArray, morphology: FloatArray) -> Self:
        """Both are (regions, columns), with the columns of APPEARANCE and MORPHOLOGY."""
        below, above = np.array([TOLERANCES[name] for name in APPEARANCE]).T
        low, high = np.quantile(appearance, [STRAY, 1 - STRAY], axis=0)
        centre = morphology.mean(axis=0)
        scale = np.maximum(morphology.std(axis=0), np.maximum(0.1 * np.abs(centre), 0.02))
        radius = max(STRANGE, 1.5 * _distances(morphology, centre, scale).max())
        return cls(low - below, high + above, centre, scale, float(radius))

    def unfamiliar(self, appearance: FloatArray, morphology: FloatArray) -> BoolArray:
        outside = ((appearance < self.low) | (appearance > self.high)).any(axis=1)
        return np.asarray(outside | (_distances(morphology, self.centre, self.scale) > self.radius))

    def blurred(self, appearance: FloatArray) -> BoolArray:
        """The unfamiliar regions that are so for want of sharpness."""
        column = APPEARANCE.index("sharpness")
        return np.asarray(appearance[:, column] < self.low[column])


def _distances(morphology: FloatArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt((((morphology - centre) / scale) ** 2).mean(axis=1)))
