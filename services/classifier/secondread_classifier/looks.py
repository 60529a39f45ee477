"""The look of a source: the colours, contrast and sharpness that its images have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.outliers import ordinary

Looks = Mapping[str, FloatArray]
"""Named measures of a bag's images, each (images,)."""

KEPT = 0.95  # The share of a source's own new patients that are recognised.
_LEAST_LIMIT = 3.5
_SHRINKAGE = 10  # With this many patients, correlations are believed by half.
_ODD = 3  # An image within so many times the median distance is never odd.
_FOLDS = 20

# For each measure, a difference that is too small to matter, and what a larger one is called.
_MEASURES = {
    "nuclear_blueness": (0.012, "the hue of nuclei"),
    "nuclear_pinkness": (0.012, "the hue of nuclei"),
    "surround_blueness": (0.012, "the hue of the stroma"),
    "surround_pinkness": (0.012, "the hue of the stroma"),
    "hue_variation": (0.008, "the variety of hues"),
    "nuclear_contrast": (0.03, "contrast"),
    "sharpness": (0.015, "sharpness"),
    "darkness": (0.04, "the strength of the stain"),
    "grey_median": (4.0, "the strength of the stain"),
    "lamp": (0.015, "brightness"),
    "ruler": (0.05, "the size of the smallest nuclei"),
}


@dataclass(frozen=True)
class Look:
    """A normal distribution over `columns`. `limit` is the furthest that its own images lie."""

    columns: tuple[str, ...]
    centre: FloatArray
    whitening: FloatArray
    limit: float = 1.0

    @classmethod
    def fit(cls, bags: Sequence[Looks], patients: IntArray) -> Self:
        """The limit comes from patients who were left out of the fit. Odd images do not count."""
        columns = tuple(bags[0])
        rows = np.vstack([np.column_stack([bag[name] for name in columns]) for bag in bags])
        owners = np.repeat(patients, [len(bag[columns[0]]) for bag in bags])
        distances = cls._held_out(columns, rows, owners)
        usual = ordinary(distances) | (distances <= _ODD * np.median(distances))
        if not usual.all():
            rows, owners = rows[usual], owners[usual]
            distances = cls._held_out(columns, rows, owners)
        weights = _patient_weights(owners)
        limit = np.quantile(distances, KEPT, method="inverted_cdf", weights=weights)
        return replace(cls._normal(columns, rows, owners), limit=max(float(limit), _LEAST_LIMIT))

    @classmethod
    def _held_out(cls, columns: tuple[str, ...], rows: FloatArray, owners: IntArray) -> FloatArray:
        folds = np.unique(owners, return_inverse=True)[1] % _FOLDS
        distances = np.zeros(len(rows))
        for fold in np.unique(folds) if folds.any() else ():
            held = folds == fold
            others = cls._normal(columns, rows[~held], owners[~held])
            distances[held] = np.linalg.norm(others._whitened(rows[held]), axis=1)
        return distances

    @classmethod
    def _normal(cls, columns: tuple[str, ...], rows: FloatArray, owners: IntArray) -> Self:
        weights = _patient_weights(owners)
        covariance = np.cov(rows.T, aweights=weights, bias=True)
        doubt = _SHRINKAGE / (_SHRINKAGE + weights.sum())
        own = doubt * np.diag(covariance) + np.square([_MEASURES[name][0] for name in columns])
        whitening = np.linalg.inv(np.linalg.cholesky((1 - doubt) * covariance + np.diag(own)))
        return cls(columns, np.average(rows, axis=0, weights=weights), whitening)

    def _whitened(self, rows: FloatArray) -> FloatArray:
        return np.asarray((rows - self.centre) @ self.whitening.T)

    def distance(self, looks: Looks) -> tuple[float, str]:
        """How far a bag's images are, with the limit at 1, and what differs most, in words."""
        rows = np.column_stack([looks[name] for name in self.columns])
        whitened = self._whitened(rows)
        blame = ((rows - self.centre) * (whitened @ self.whitening)).mean(axis=0)
        distance = np.median(np.linalg.norm(whitened, axis=1)) / self.limit
        return float(distance), _MEASURES[self.columns[int(blame.argmax())]][1]


def _patient_weights(owners: IntArray) -> FloatArray:
    """Each patient's images sum to 1."""
    _, own, counts = np.unique(owners, return_inverse=True, return_counts=True)
    return np.asarray(1 / counts[own])
