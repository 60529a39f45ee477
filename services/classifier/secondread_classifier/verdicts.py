"""From scores to probabilities, and from probabilities to a decision or a doubt."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray

SURE = 0.6  # the least probability of a decided class
SURE_IF_ATYPICAL = 0.8  # the same, for a bag that is also unlike most of that class
MORE_REGIONS, FEWER_REGIONS = 2, 4  # how far past the training range a bag's size may go
MORE_NUCLEI = 4  # the same, for one region's


class Cause(StrEnum):
    """Each value is the name of a reason code."""

    UNFAMILIAR = "UNLIKE_TRAINING_DATA"
    UNCERTAIN = "UNCERTAIN"
    FEW_PATIENTS = "TOO_FEW_TRAINING_PATIENTS"
    OTHER_REGIONS = "REGIONS_UNLIKE_TRAINING"
    SOURCE = "UNCALIBRATED_SOURCE"
    RESOLUTION = "DOUBTFUL_RESOLUTION"


Doubt = tuple[Cause, str]


def patients_needed(rate: float) -> int:
    """The fewest patients of a class from which it can be ruled out at that rate of error."""
    return math.ceil(1 / rate - 1e-9) - 1


@dataclass(frozen=True)
class Calibration:
    """Each step's score to log odds. Both arrays are (steps,)."""

    slopes: FloatArray
    offsets: FloatArray

    def odds(self, scores: FloatArray) -> FloatArray:
        return scores * self.slopes + self.offsets

    def log_probabilities(self, scores: FloatArray) -> FloatArray:
        """(n, steps) to (n, classes): a class is its own step's yes and every later step's no."""
        odds = self.odds(scores)
        yes, no = -np.logaddexp(0, -odds), -np.logaddexp(0, odds)
        nothing_worse = np.cumsum(no[:, ::-1], axis=1)[:, ::-1]
        return np.asarray(np.pad(yes, ((0, 0), (1, 0))) + np.pad(nothing_worse, ((0, 0), (0, 1))))


@dataclass(frozen=True)
class Rules:
    """When a leaning is a decision, for one source.

    A class is ruled out when its log probability is under its `cutoffs` entry, provided that it
    had enough `patients` for its entry in `rates`; all three are (classes,). A part whose score
    passes `alarms` (steps,) bars the classes below that step. `kinds` are the kinds of region
    trained on, and `fewest` and `most` the smallest and largest training bags. `richest` is the
    most nuclei in a training region, or 0 if the model does not say.
    """

    cutoffs: FloatArray
    patients: IntArray
    rates: FloatArray
    alarms: FloatArray
    kinds: IntArray
    fewest: int
    most: int
    richest: int = 0

    @property
    def excludable(self) -> BoolArray:
        return self.patients >= [patients_needed(rate) for rate in self.rates]

    def shortage(self, label: int, name: str) -> str:
        return (
            f"The model never rules out {name}: at an error rate of {100 * self.rates[label]:g}% "
            f"that takes {patients_needed(self.rates[label])} {name} patients, and it was "
            f"calibrated on {self.patients[label]}."
        )

    def weigh(
        self, classes: tuple[str, ...], log_probabilities: FloatArray, top: FloatArray
    ) -> tuple[list[Doubt], list[int]]:
        """Why a bag's most probable class is not decided, and the classes that are not ruled out.

        `top` is the score of its worst part, at each step.
        """
        label, excludable = int(leaning(log_probabilities)), self.excludable
        out = excludable & (log_probabilities < self.cutoffs)
        rivals = [k for k in range(len(classes)) if k != label and not out[k]]
        doubts = [
            (Cause.FEW_PATIENTS, self.shortage(k, classes[k]))
            if not excludable[k]
            else (Cause.UNCERTAIN, f"It leans {classes[label]}, but {classes[k]} is not ruled out.")
            for k in rivals
        ]
        # A wrong decision needs the true class ruled out, so deciding where every class is ruled
        # out costs no guarantee. It takes a clear probability, since the bag is like no class.
        needed = SURE_IF_ATYPICAL if out[label] else SURE
        if not doubts and np.exp(log_probabilities[label]) < needed:
            doubts.append((Cause.UNCERTAIN, f"It leans {classes[label]}, but only weakly."))
            rivals = list(range(len(classes)))
        if len(alarmed := np.flatnonzero(top[label:] > self.alarms[label:])):
            worse = classes[label + alarmed[-1] + 1]
            message = f"It leans {classes[label]} as a whole, but a part of it looks {worse}."
            doubts.append((Cause.UNCERTAIN, message))
            rivals += range(label, len(classes))  # A focus is too small to be graded.
        return doubts, sorted({label, *rivals})

    def region_doubts(self, kind: int, nuclei: FloatArray) -> list[Doubt]:
        """Why the error rates may not hold for regions of that kind, with (regions,) nuclei."""
        doubts, regions = [], len(nuclei)
        if kind not in self.kinds:
            doubts.append(
                "Its regions were not chosen as the model's were in training (drawn, found "
                "automatically, whole images or cores). Choose them the same way, or train a "
                "model on regions like these."
            )
        if not self.fewest / FEWER_REGIONS <= regions <= MORE_REGIONS * (self.most + 1):
            seen = f"{self.fewest} to {self.most}" if self.most > self.fewest else self.most
            doubts.append(
                f"It has {regions} scored region{'s' * (regions > 1)}, and the training slides "
                f"had {seen}. Read the top-ranked regions, or train on slides of this size."
            )
        if 0 < MORE_NUCLEI * self.richest < nuclei.max():
            doubts.append(
                f"A region has {nuclei.max():,.0f} nuclei, and none in training had more than "
                f"{self.richest:,}, so a small lesion in it would be averaged away. Draw smaller "
                "regions, or train on regions of this size."
            )
        return [(Cause.OTHER_REGIONS, message) for message in doubts]


def leaning(log_probabilities: FloatArray) -> IntArray:
    """The most probable class, along the last axis. A tie goes to the more severe."""
    return np.asarray(
        log_probabilities.shape[-1] - 1 - log_probabilities[..., ::-1].argmax(axis=-1)
    )
