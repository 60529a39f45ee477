"""Screens recipes for `auto` on cached descriptors of squares: `candidates.py FOLDER ROUND`.

Each round is committed before it is scored.
"""

import json
import pickle
import sys
from dataclasses import replace
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from secondread.blocks import BLOCKS
from secondread_classifier.folds import patient_folds
from secondread_classifier.learners import auto
from secondread_classifier.patches import foci
from secondread_classifier.patches.squares import Squares
from secondread_classifier.sources import Origin
from secondread_classifier.training import Recipe, train

FOLDER = Path(sys.argv[1])
SLIDES = {}
for row in json.loads((FOLDER / "rows.json").read_text()):
    SLIDES.setdefault(row.get("slide", row["id"]), []).append(row)
ROWS = [rows[0] for rows in SLIDES.values()]
SETS = np.array([row["set"] for row in ROWS])
FOUR = ["normal", "benign", "insitu", "invasive"]
CANCER = np.array([row.get("cancer", row["label"]) == "malignant" for row in ROWS]).astype(int)
CLASS = np.array([FOUR.index(row["label"]) if row["set"] == "bach" else 0 for row in ROWS])
PATIENT = np.unique([row["patient"] for row in ROWS], return_inverse=True)[1]
LOW = np.array([row.get("split") == "train" for row in ROWS])
NAMES, NUCLEI = pickle.loads((FOLDER / "nsq.pkl").read_bytes())

ROUNDS = {
    3: [{"maps": maps} for maps in ("", "std-2", "std-1 std-2", "std-3", "std-2+flip-2")],
    5: [
        {"maps": "std-2"},
        {"maps": "std-2", "only": "FLEXIBLE"},
        {"maps": "std-2", "only": "FLEXIBLE", "level": True},
    ],
    7: [{"maps": ""}, {"maps": "std-2"}],
    8: [
        {
            "maps": "std-2",
            "only": "TEXTBOOK",
            "steadiness": 0.1,
            "away": True,
            "ridge": ridge,
            "say": say,
        }
        for ridge, say in ((0.05, 0.3), (0.15, 0.3), (0.05, 1.0))
    ],
    6: [
        {"maps": "std-2", "only": "FLEXIBLE", "bach": True} | change
        for change in (
            {},
            {"say": 0.25},
            {"say": 0.25, "steadiness": 0.001},
            {"say": 0.25, "between": 1},
        )
    ],
}


@cache
def vectors(name):
    loaded = [pickle.loads((FOLDER / f"e-{one}.pkl").read_bytes()) for one in name.split("+")]
    return {
        key: np.mean(
            [maps[key].reshape(-1, 2, 4, 384)[:, :, 1:] for maps in loaded], 0, "f"
        ).reshape(-1, 2304)
        for key in loaded[0]
    }


def bag(rows, maps):
    grids = [NUCLEI[row["id"]] for row in rows]
    places = [np.indices(grid.shape[:2]).reshape(2, -1)[::-1].T for grid in grids]
    named = np.vstack([grid.reshape(-1, len(NAMES)) for grid in grids])
    return Squares(
        np.vstack(places),
        np.repeat(np.arange(len(rows)), [len(one) for one in places]),
        np.ones(len(named)),
        dict(zip(NAMES, named.T, strict=True)),
        {"embedding": 2304 * len(maps)} if maps else {},
        lambda _: (vectors(maps[0])[row["id"]] for row in rows),
        np.full(len(named), -1),
        [Origin("", row["mpp"]) for row in rows],
    )


def measure(candidate):
    bags = [bag(rows, candidate["maps"].split()) for rows in SLIDES.values()]
    kept = np.array([one.nuclei.sum() >= 20 for one in bags])
    if only := candidate.get("only"):
        one = replace(getattr(auto, only), steadiness=candidate.get("steadiness", 0.03))
        one = replace(one, ridge=candidate.get("ridge", one.ridge))
        auto.Trainer.candidates = lambda *_: ([one], [replace(one, sizes=False)])
    BLOCKS["nuclei"] = replace(BLOCKS["nuclei"], say=candidate.get("say", 0.3))
    if candidate.get("level"):
        foci._shrunk = lambda above, _: 0 * above

    def fit(labels, own):
        chosen, own = [bags[k] for k in np.flatnonzero(own & kept)], own & kept
        trained = train(Recipe(), FOUR[: labels.max() + 1], chosen, labels[own], PATIENT[own])
        print(*(search.chosen[:3] for search in trained.searches), end=", ")
        return trained.model

    def chances(model, own):
        return np.array([model.judge(bags[k]).bag.probabilities for k in np.flatnonzero(own)])

    bach = SETS == "bach"
    if candidate.get("away"):
        ucsb, breakhis = SETS == "ucsb", SETS == "breakhis"
        for source, targets in (
            (~bach, [bach]),
            (ucsb, [bach, breakhis]),
            (breakhis, [bach, ucsb]),
        ):
            model = fit(CANCER, source)
            for target in targets:
                scores, truth = chances(model, target)[:, 1], CANCER[target]
                figures = (
                    roc_auc_score(truth, scores),
                    np.mean(scores[truth == 1] > 0.5),
                    np.mean(scores[truth == 0] <= 0.5),
                )
                print(np.round(figures, 2), end=" ")
        return print(*candidate.values(), flush=True)
    halves = [(bach & LOW, bach & ~LOW), (bach & ~LOW, bach & LOW)]
    four = [
        balanced_accuracy_score(CLASS[b], chances(fit(CLASS, a), b).argmax(1)) for a, b in halves
    ]
    two = [roc_auc_score(CANCER[b], chances(fit(CANCER, a), b)[:, 1]) for a, b in halves]
    figures = [np.mean(four), np.mean(two)]
    if candidate.get("bach"):
        return print(np.round([*four, *two, *figures], 3), *candidate.values(), flush=True)
    for name in ("ucsb", "breakhis"):
        own, scores = np.flatnonzero(name == SETS), np.zeros(len(ROWS))
        for fold in patient_folds(CANCER[own], PATIENT[own], 5, 0):
            held = np.isin(np.arange(len(ROWS)), own[fold])
            scores[held] = chances(fit(CANCER, (name == SETS) & ~held), held)[:, 1]
        figures.append(roc_auc_score(CANCER[own], scores[own]))
    sets = {name: name == SETS for name in ("bach", "ucsb", "breakhis")}
    models = {name: fit(CANCER, own) for name, own in (sets | {"starter": ~bach}).items()}
    across = []
    for source, target in [*permutations(sets, 2), ("starter", "bach")]:
        scores, truth = chances(models[source], sets[target])[:, 1], CANCER[sets[target]]
        across.append((roc_auc_score(truth, scores), balanced_accuracy_score(truth, scores > 0.5)))
    print()
    print(
        *(f"{figure:.3f}" for figure in figures),
        "|",
        *(f"{100 * auc:.0f}/{100 * accuracy:.0f}" for auc, accuracy in across),
        "| {:.3f}/{:.3f}".format(*np.mean(across[:6], axis=0)),
        *candidate.values(),
        flush=True,
    )
    return None


for one in ROUNDS[int(sys.argv[2])]:
    measure(one)
