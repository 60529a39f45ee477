"""Simulated cohorts, at the level of region features."""

from dataclasses import dataclass

import numpy as np
import pytest

from secondread_classifier.model import COLUMNS, Regions
from secondread_classifier.novelty import APPEARANCE
from secondread_classifier.training import Recipe, train

NAMES = {2: ("benign", "malignant"), 3: ("benign", "in situ", "invasive")}
SIGNS = [
    [COLUMNS.index(name) for name in names]
    for names in (
        ("area_um2_median", "size_variation", "perimeter_um_mean", "perimeter_um_sd"),
        ("streaming", "sheet_share", "axis_ratio_mean", "axis_ratio_sd"),
    )
]
LOOKS = [COLUMNS.index(name) for name in APPEARANCE]
TEXTONS = 16
FIELD = 3


@dataclass
class Cohort:
    bags: list[Regions]
    labels: np.ndarray
    patients: np.ndarray

    def __getitem__(self, rows):
        bags = [self.bags[i] for i in np.arange(len(self.bags))[rows]]
        return Cohort(bags, self.labels[rows], self.patients[rows])

    def train(self, method="auto", **options):
        classes = NAMES[self.labels.max() + 1]
        return train(Recipe(method, **options), classes, self.bags, self.labels, self.patients)

    def judged_by(self, model):
        """Each bag's leaning, whether it was decided, and its probabilities."""
        verdicts = [model.judge(bag) for bag in self.bags]
        return (
            np.array([verdict.label for verdict in verdicts]),
            np.array([not verdict.doubts for verdict in verdicts]),
            np.array([verdict.probabilities for verdict in verdicts]),
        )


def _simulate(
    patients, regions=4, *, effect=2.0, lesions=None, signature=0.3, slides=1, classes=2, seed=0
):
    """A lesion raises its class's signs by `effect`, in the first `lesions` regions or in all.

    Each patient shifts every feature and texton by an amount of their own, the signature.
    """
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(patients), slides)
    signatures = rng.normal(0, signature, (patients, len(COLUMNS) + TEXTONS))
    bags = []
    for patient in owners:
        drawn = 10 + signatures[patient] + rng.normal(size=(regions, len(COLUMNS) + TEXTONS))
        if label := patient % classes:
            drawn[:lesions, SIGNS[label - 1]] += effect
            drawn[:lesions, -3 * label :][:, :3] += effect
        values, counts = drawn[:, : len(COLUMNS)], np.exp(drawn[:, len(COLUMNS) :] / 4)
        values[:, LOOKS] = rng.normal(
            [0.1, 0.15, 0.0, 0.2, 0.04, 0.4], 0.005, (regions, len(LOOKS))
        )
        histograms = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        bags.append(Regions(values, histograms, np.full(regions, 200.0), FIELD))
    return Cohort(bags, owners % classes, owners)


@pytest.fixture(scope="session")
def simulate():
    return _simulate
