"""Recognising regions unlike any in training, without refusing another laboratory's H&E.

Laboratories differ in colour by more than H&E differs from some other stains, so distance from the
training colours cannot be the test. A model trained on H&E accepts whatever shows eosin. Only
other stains in the cohort, such as haematoxylin alone, are remembered by their colours.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from secondread import features
from secondread.arrays import BoolArray, FloatArray
from secondread_classifier.bags import Bags
from secondread_classifier.textures import squared_distances

HUES = ("nuclear_blueness", "nuclear_pinkness", "surround_blueness", "surround_pinkness")
APPEARANCE = (*HUES, "hue_variation", "nuclear_contrast")
MORPHOLOGY = tuple(features.names("morphology"))

# Eosin makes the ground pinker than haematoxylin or DAB could, given how blue or brown it all is.
# The floor is low because a microscope camera's green cast takes most of the pink away.
LEAST_PINK, PINK_PER_BLUE = 0.008, 0.33
MOST_HUE_VARIATION = 0.18
LEAST_CONTRAST = 0.05  # optical density
HUE_STEP, HUE_REACH = 0.04, 0.1  # other stains' hues are kept on this grid, and match this far
SLACK = 0.04  # of hue, allowed to a region once its bag as a whole has passed
UNFAMILIAR = (
    "The stain or the tissue is unlike anything that the model was trained on. Check the stain "
    "and the resolution (--mpp), or train a model on material like this."
)
STRANGE, CAP = 5.0, 10.0  # standard deviations: over all features, and the most that one counts


def shows_eosin(appearance: FloatArray, slack: float = 0.0) -> BoolArray:
    """Which rows of (regions, APPEARANCE) look like H&E."""
    nuclear, _, surround, pinkness, variation, contrast = appearance.T
    tint = np.maximum(np.abs(nuclear), np.abs(surround))
    pink = pinkness + slack >= LEAST_PINK + PINK_PER_BLUE * tint
    return np.asarray(
        pink & (variation <= MOST_HUE_VARIATION + slack) & (contrast >= LEAST_CONTRAST)
    )


@dataclass(frozen=True)
class Novelty:
    """The stains seen in training, and a ball around the `columns` of its morphology.

    `eosin` says whether any training bag was H&E. `hues` is (colours, HUES), from the others.
    """

    eosin: bool
    hues: FloatArray
    columns: tuple[str, ...]
    centre: FloatArray
    scale: FloatArray
    radius: float

    @classmethod
    def fit(cls, appearance: Bags, morphology: FloatArray, columns: tuple[str, ...]) -> Self:
        """The first has the columns of APPEARANCE, and the second `columns`."""
        eosin = appearance.sum(appearance.shares * shows_eosin(appearance.values)) > 0.5
        others = appearance.values[~eosin[appearance.owners], : len(HUES)]
        hues = np.unique(np.rint(others / HUE_STEP), axis=0) * HUE_STEP
        centre = morphology.mean(axis=0)
        scale = np.maximum(morphology.std(axis=0), np.maximum(0.1 * np.abs(centre), 0.02))
        radius = max(STRANGE, 1.5 * float(_distances(morphology, centre, scale).max()))
        return cls(bool(eosin.any()), hues, columns, centre, scale, radius)

    def unfamiliar(
        self, appearance: FloatArray, morphology: FloatArray, slack: float = 0.0
    ) -> BoolArray:
        """(regions,): whose stain or morphology is new."""
        apart = squared_distances(appearance[:, : len(HUES)], self.hues).min(axis=1, initial=np.inf)
        known = (apart <= (HUE_REACH + slack) ** 2) | (self.eosin & shows_eosin(appearance, slack))
        return np.asarray(~known | (_distances(morphology, self.centre, self.scale) > self.radius))


def _distances(morphology: FloatArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    capped = np.minimum(np.abs(morphology - centre) / scale, CAP)
    return np.asarray(np.sqrt((capped**2).mean(axis=1)))
