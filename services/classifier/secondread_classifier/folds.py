"""Splits that keep each patient's bags together, and every class on the training side."""

from collections.abc import Sequence

import numpy as np

from secondread.arrays import BoolArray, IntArray
from secondread.errors import SecondreadError

DEFAULT_FOLDS = 5


def _classes_of_patients(labels: IntArray, patients: IntArray) -> tuple[BoolArray, IntArray]:
    """(patients, classes): who has a bag of which class. Also each bag's row in that table."""
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in (patients, labels))
    table = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    table[rows, columns] = True
    return table, rows


def _rarest_first(table: BoolArray, seed: int) -> IntArray:
    rarity = np.where(table, table.sum(axis=0), len(table) + 1).min(axis=1)
    return np.lexsort((np.random.default_rng(seed).random(len(table)), rarity))


def patient_folds(labels: IntArray, patients: IntArray, count: int, seed: int) -> list[BoolArray]:
    """At most `count` masks of held-out bags, with each class spread evenly over them.

    A patient whose absence would leave a class untaught is in no mask. scikit-learn's
    `StratifiedGroupKFold` balances bags rather than patients, and makes no such promise.
    """
    table, rows = _classes_of_patients(labels, patients)
    totals = table.sum(axis=0)
    held = np.zeros((min(count, len(table)), table.shape[1]))
    sizes = np.zeros(len(held))
    fold_of = np.full(len(table), -1)
    for patient in _rarest_first(table, seed):
        exhausts = (held + table[patient] >= totals).any(axis=1)
        crowding = held @ (table[patient] / totals**2)
        fold = np.lexsort((sizes, crowding, exhausts))[0]
        if not exhausts[fold]:
            fold_of[patient] = fold
            held[fold] += table[patient]
            sizes[fold] += 1
    return [fold_of[rows] == fold for fold in np.flatnonzero(sizes)]


def patient_holdout(labels: IntArray, patients: IntArray, train: float, seed: int) -> BoolArray:
    """The held-out bags, after drawing the share `train` of each class's patients for training.

    A class keeps two patients for training where it can spare them, and at least one.
    """
    table, rows = _classes_of_patients(labels, patients)
    totals = table.sum(axis=0)
    wanted = np.maximum(np.minimum(np.maximum(np.rint(train * totals), 2), totals - 1), 1)
    held = np.ones(len(table), bool)
    for patient in _rarest_first(table, seed):
        if (wanted[table[patient]] > 0).any():
            held[patient] = False
            wanted -= table[patient]
    return held[rows]


def count_patients(labels: IntArray, patients: IntArray, classes: int) -> list[int]:
    """How many patients have a bag of each class."""
    return [len(np.unique(patients[labels == label])) for label in range(classes)]


def require_patients(
    labels: IntArray, patients: IntArray, classes: Sequence[str], least: int, task: str
) -> None:
    """Refuse a cohort with one class, or with fewer than `least` patients in any."""
    if len(classes) < 2:
        raise SecondreadError("The cohort has only one class. Add cases of another.")
    if (labels >= len(classes)).any():
        raise SecondreadError("A label is not among the classes. Give them all, mildest first.")
    for name, count in zip(classes, count_patients(labels, patients, len(classes)), strict=True):
        if count < least:
            raise SecondreadError(
                f"{task} needs at least {least} patient{'s' * (least > 1)} of each class, and "
                f"{name} has {count}. Add patients, or merge classes with --group."
            )


def outer_folds(
    labels: IntArray, patients: IntArray, count: int, train: float, seed: int
) -> list[BoolArray]:
    """One repeat's held-out masks: a random split if `train` is set, or else `count` folds."""
    if not 0 <= train < 1:
        raise SecondreadError(f"The training share is {train:g}. Give one between 0 and 1.")
    if not train and count == 1:
        raise SecondreadError("One fold leaves nothing to train on. Ask for at least 2.")
    if train:
        masks = [patient_holdout(labels, patients, train, seed)]
    else:
        masks = patient_folds(labels, patients, count or DEFAULT_FOLDS, seed)
    if not np.any(masks):
        raise SecondreadError("Training needs every patient, so none is left to test. Add more.")
    return masks


def given_split(
    marks: Sequence[str], labels: IntArray, patients: IntArray, classes: Sequence[str]
) -> BoolArray:
    """The held-out mask that a cohort's `split` column states."""
    if set(marks) != {"train", "test"}:
        raise SecondreadError(
            'The split column must say "train" or "test" on every row, and have some of each. '
            "Correct it, or remove it to get folds by patient."
        )
    held = np.array([mark == "test" for mark in marks])
    if divided := len(np.intersect1d(patients[held], patients[~held])):
        raise SecondreadError(
            f"The split column puts {divided} of the patients in both train and test, which "
            "would flatter the result. Keep all of a patient's slides on one side."
        )
    require_patients(labels[~held], patients[~held], classes, 1, "The training split")
    return held
