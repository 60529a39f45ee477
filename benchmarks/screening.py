"""Screens recipes for `auto` on cached descriptors of squares: `screening.py FOLDER ROUND`.

Each round is committed before it is scored.
"""

import json
import pickle
import sys
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from secondread.square_features import ARRANGEMENT, CYTOLOGY, SIZES
from secondread_classifier.learners.atypia import expected_weights
from secondread_classifier.verdicts import Calibration

FOLDER = Path(sys.argv[1])
ROWS = json.loads((FOLDER / "rows.json").read_text())
SETS = np.array([row["set"] for row in ROWS])
FOUR = ["normal", "benign", "insitu", "invasive"]
CANCER = np.array([row.get("cancer", row["label"]) == "malignant" for row in ROWS]).astype(int)
CLASS = np.array([FOUR.index(row["label"]) if row["set"] == "bach" else 0 for row in ROWS])
PATIENT = np.array([row["patient"] for row in ROWS])
SLIDE = np.array([row.get("slide", row["id"]) for row in ROWS])
LOW = np.array([row.get("split") == "train" for row in ROWS])
NAMES, NUCLEI = pickle.loads((FOLDER / "nsq.pkl").read_bytes())

BASE = {"blocks": "std-2:mw u*0.3", "weight": "cells"}
ROUNDS = {
    4: [
        BASE | change
        for change in (
            {},
            {"steps": True},
            {"weight": "even"},
            {"weight": "root"},
            {"sphere": True},
            {"ridge": 0.0005},
            {"prior": 0.3},
            {"blocks": "std-2:mwb u*0.3"},
            {"blocks": "std-2:w u*0.3"},
            {"blocks": "std-2:mw:23 u*0.3"},
            {"blocks": "std-2+flip-2:mw u*0.3"},
            {"blocks": "std-2+grey-2:mw u*0.3"},
            {"blocks": "std-1:mw*0.5 std-2:mw u*0.3"},
            {"blocks": "std-3:mw u*0.3"},
            {"blocks": "std-1:mw*0.5 std-3:mw u*0.3"},
            {"blocks": "std-2:mw std-4:mw*0.5 u*0.3"},
        )
    ],
}
CRITERIA = {name: 23 * w for name, w in zip(NAMES, expected_weights(NAMES), strict=True)}
COLUMNS = {"u": [f.name for f in (*CYTOLOGY, *ARRANGEMENT) if f not in SIZES]}


@cache
def maps(name):
    if "+" in name:
        first, second = map(maps, name.split("+"))
        return {key: first[key] / 2 + second[key] / 2 for key in first}
    return pickle.loads((FOLDER / f"e-{name}.pkl").read_bytes())


@cache
def block(name, weight):
    vectors = []
    for row in ROWS:
        nuclei = NUCLEI[row["id"]].reshape(-1, len(NAMES))
        count = nuclei[:, 1]
        w = {"even": np.ones(len(count)), "cells": count + 1, "root": np.sqrt(count + 0.3)}[weight]
        if name in COLUMNS:
            w = count * w / (count + 1) + 1e-6 if weight != "even" else np.minimum(count, 2) + 1e-6
            vectors.append(w / w.sum() @ nuclei[:, [NAMES.index(c) for c in COLUMNS[name]]])
            continue
        source, kind, *layers = name.split(":")
        tokens = maps(source)[row["id"]].reshape(len(w), 2, 4, -1).astype(np.float32)
        tokens = tokens[:, :, [int(k) for k in (layers or ["123"])[0]]].reshape(len(w), 2, -1)
        w = (w / w.sum()).astype(np.float32)
        mean = w @ tokens[:, 0]
        parts = {
            "m": mean,
            "s": np.sqrt(np.maximum(w @ (tokens**2).sum(axis=1) - mean**2, 0)),
            "b": np.sqrt(np.maximum(w @ tokens[:, 0] ** 2 - mean**2, 0)),
            "w": w @ tokens[:, 1],
        }
        vectors.append(np.concatenate([parts[k] for k in kind]))
    return np.array(vectors, np.float64)


def balanced(labels, patients):
    weights = np.zeros(len(labels))
    for label in set(labels):
        _, own, counts = np.unique(patients[labels == label], False, True, True)
        weights[labels == label] = 1 / counts[own] / len(counts)
    return weights / weights.sum()


def predict(candidate, labels, train, test):
    w = balanced(labels[train], PATIENT[train])
    scaled, expected = [], np.zeros(len(ROWS))
    for name in candidate["blocks"].split():
        name, _, say = name.partition("*")
        x = block(name, candidate["weight"])
        x = x - w @ x[train]
        x = 3 * np.arcsinh(x / np.sqrt(w @ x[train] ** 2 + 1e-12) / 3)
        if name in COLUMNS and "prior" in candidate:
            expected = x @ [CRITERIA.get(column, 0) for column in COLUMNS[name]]
            expected = (expected - w @ expected[train]) * 0.04 * candidate["prior"]
        scaled.append(x * np.sqrt(float(say or (0.3 if name in COLUMNS else 1)) / x.shape[1]))
    x = np.hstack(scaled)
    x /= np.sqrt(w @ (x[train] ** 2).sum(axis=1))
    if candidate.get("sphere"):
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    x -= w @ x[train]
    targets = np.eye(labels.max() + 1)[labels[train]]
    gram = x[train] @ x[train].T + np.diag(candidate.get("ridge", 0.003) / w)
    prior = np.outer(expected, np.linspace(-1, 1, targets.shape[1]) * 2 / targets.shape[1])
    fitted = np.linalg.solve(gram, targets - w @ targets - prior[train])
    return x[test] @ (x[train].T @ fitted) + prior[test]


def four_classes(candidate, train, test):
    if not candidate.get("steps"):
        return predict(candidate, CLASS, train, test)
    odds = [
        8 * predict(candidate, (k < CLASS).astype(int), train & (k + 1 >= CLASS), test)[:, 1]
        for k in range(3)
    ]
    calibration = Calibration(np.ones(3), np.zeros(3))
    return calibration.log_probabilities(np.column_stack(odds))


def by_slide(scores, test):
    _, first, slide = np.unique(SLIDE[test], True, True)
    scores = np.bincount(slide, scores[:, 1]) / np.bincount(slide)
    truth = CANCER[test][first]
    return roc_auc_score(truth, scores), balanced_accuracy_score(truth, scores > 0)


def measure(candidate):
    bach = SETS == "bach"
    halves = [(bach & LOW, bach & ~LOW), (bach & ~LOW, bach & LOW)]
    four = [
        balanced_accuracy_score(CLASS[b], four_classes(candidate, a, b).argmax(axis=1))
        for a, b in halves
    ]
    two = [by_slide(predict(candidate, CANCER, a, b), b)[0] for a, b in halves]
    figures = [np.mean(four), np.mean(two)]
    for name in ("ucsb", "breakhis"):
        own, scores = name == SETS, np.zeros((len(ROWS), 2))
        for patient in set(PATIENT[own]):
            held = own & (patient == PATIENT)
            scores[held] = predict(candidate, CANCER, own & ~held, held)
        figures.append(by_slide(scores[own], own)[0])
    sides = [(a == SETS, b == SETS) for a, b in permutations(("bach", "ucsb", "breakhis"), 2)]
    across = [by_slide(predict(candidate, CANCER, a, b), b) for a, b in [*sides, (~bach, bach)]]
    print(
        *(f"{figure:.3f}" for figure in figures),
        "|",
        *(f"{100 * auc:.0f}/{100 * accuracy:.0f}" for auc, accuracy in across),
        "| {:.3f}/{:.3f}".format(*np.mean(across[:6], axis=0)),
        *candidate.values(),
        flush=True,
    )


for one in ROUNDS[int(sys.argv[2])]:
    measure(one)
