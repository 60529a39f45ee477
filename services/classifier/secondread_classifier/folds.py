"""Splits that keep each patient's bags together, and every class on the training side."""

import numpy as np

from secondread.arrays import BoolArray, IntArray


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
