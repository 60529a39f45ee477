"""Simulated cohorts, at the level of the features of regions and of squares."""

from dataclasses import dataclass

import numpy as np
import pytest

from secondread import square_features
from secondread_classifier.model import COLUMNS, Regions
from secondread_classifier.novelty import APPEARANCE
from secondread_classifier.patches.squares import Squares
from secondread_classifier.sources import Origin
from secondread_classifier.training import Recipe, calibrate, train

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
    bags: list[Regions] | list[Squares]
    labels: np.ndarray
    patients: np.ndarray

    def __getitem__(self, rows):
        bags = [self.bags[i] for i in np.arange(len(self.bags))[rows]]
        return Cohort(bags, self.labels[rows], self.patients[rows])

    def train(self, method=None, **options):
        method = method or ("linear-svm" if isinstance(self.bags[0], Regions) else "auto")
        classes = NAMES[self.labels.max() + 1]
        return train(Recipe(method, **options), classes, self.bags, self.labels, self.patients)

    def calibrate(self, model):
        return calibrate(model, self.bags, self.labels, self.patients)

    def judged_by(self, model):
        """Each bag's leaning, whether it was decided, and its probabilities."""
        verdicts = [model.judge(bag).bag for bag in self.bags]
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
        values[:, COLUMNS.index("sharpness")] = 0.3
        histograms = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        bags.append(Regions(values, histograms, np.full(regions, 200.0), FIELD))
    return Cohort(bags, owners % classes, owners)


@pytest.fixture(scope="session")
def simulate():
    return _simulate


NAMED = [feature.name for feature in square_features.COLUMNS]
SQUARE_SIGNS = [
    [NAMED.index(f"patch_{name}") for name in names]
    for names in (
        ("area_um2", "pleomorphism", "nucleolus", "gap"),
        ("streaming", "in_sheets", "irregularity", "elongation"),
    )
]
H_AND_E = [0.4, 0.1, 0.15, 0.0, 0.2, 0.04, 0.3, 0.7, 0.05, 3.0]
EMBEDDING = 24


def _simulate_squares(
    patients,
    side=6,
    *,
    effect=2.0,
    focus=None,
    ground=0,
    signature=0.15,
    slides=1,
    classes=2,
    fat=0.0,
    look=0.0,
    origin=Origin("", 0.5),  # noqa: B008
    embedded=False,
    seed=0,
):
    """Grids of `side` squares. A lesion fills one, or its top left `focus` by `focus` squares.

    It lies in tissue of the class `ground`. `look` is added to every measure of the look.
    """
    rng = np.random.default_rng(seed)
    owners, looks = np.repeat(np.arange(patients), slides), len(H_AND_E)
    signatures = rng.normal(0, signature, (patients, len(NAMED) + EMBEDDING))
    places = np.indices((side, side)).reshape(2, -1).T
    lesion = (places < (focus or side)).all(axis=1)
    bags = []
    for patient in owners:
        counts = rng.poisson(np.where(lesion | (rng.random(side**2) >= fat), 20, 0.4)) * 1.0
        noise = rng.normal(size=(side**2, len(NAMED) + EMBEDDING))
        drawn = 10 + signatures[patient] + noise * np.sqrt(20 / np.maximum(counts, 1))[:, None]
        for rows, label in ((lesion, patient % classes), (~lesion, ground)):
            if label:
                drawn[np.ix_(rows, [*SQUARE_SIGNS[label - 1], -label])] += effect
        values, vectors = np.hsplit(drawn.astype(np.float32), [len(NAMED)])
        values[:, -looks:] = look + rng.normal(H_AND_E, 0.01)
        named = dict(zip(NAMED, values.T * (counts > 0), strict=True))
        bags.append(
            Squares(
                places,
                np.zeros(len(places), int),
                np.ones(len(places)),
                named | {"nuclei": counts, "epithelial": 0.7 * counts},
                {"embedding": EMBEDDING} if embedded else {},
                lambda _, vectors=vectors: iter(np.array_split(vectors, 3)),
                np.full(len(places), -1),
                [origin],
            )
        )
    return Cohort(bags, owners % classes, owners)


@pytest.fixture(scope="session")
def simulate_squares():
    return _simulate_squares
