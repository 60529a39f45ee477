"""One level of metrics.json: every method's figures, subgroups, readers and paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread_classifier.metrics import curves
from secondread_classifier.metrics.figures import (
    Calls,
    Figures,
    by_repeat,
    confusion,
    figures,
    kappa,
    mean_defined,
)
from secondread_classifier.ranks import ratio

TAIL = 0.025

Json = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """A method's calls and, row for row, what else is known. A reader's -1 is a case not seen."""

    calls: Calls
    scored: BoolArray
    assessed: BoolArray
    subgroups: Sequence[str]
    readers: Mapping[str, IntArray]


def _interval(draws: FloatArray, ceiling: float = np.inf) -> list[float] | None:
    """The central 95% of the resamples, starting no higher than `ceiling`."""
    defined = draws[1:][np.isfinite(draws[1:])]
    if not np.isfinite(draws[0]) or not len(defined):
        return None
    low, high = np.quantile(defined, [TAIL, 1 - TAIL])
    return [min(low, ceiling), high]


def _ceilings(calls: Calls) -> dict[str, float]:
    """The most that so few patients can show: Clopper and Pearson's bound with no error.

    Every resample of a faultless sample is faultless, so the bootstrap alone would claim [1, 1].
    """

    def bound(rows: BoolArray) -> float:
        return float(TAIL ** (1 / max(len(np.unique(calls.patient[rows])), 1)))

    sensitivity, specificity = bound(calls.truth > 0), bound(calls.truth == 0)
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": bound(calls.call > 0),
        "npv": bound(calls.call == 0),
        "accuracy": bound(calls.truth >= 0),
        **dict.fromkeys(("auc", "balanced_accuracy"), (1 + min(sensitivity, specificity)) / 2),
    }


def _test(differences: FloatArray) -> Json:
    """A two-sided bootstrap test that a paired difference is zero."""
    interval = _interval(differences)
    draws = differences[1:][np.isfinite(differences[1:])].round(12)
    tail = (1 + min((draws <= 0).sum(), (draws >= 0).sum())) / (1 + len(draws))
    p = min(1.0, 2 * tail) if interval else None
    return {"difference": differences[0], "interval": interval, "p": p}


class Level:
    """Scores the methods of one level against the same resamples of its patients."""

    def __init__(self, classes: Sequence[str], resamples: FloatArray) -> None:
        self.classes, self.resamples = list(classes), resamples

    def score(self, runs: Mapping[str, Run]) -> dict[str, Json]:
        draws = {name: figures(run.calls, self.resamples) for name, run in runs.items()}
        results = {name: self._method(run, draws[name]) for name, run in runs.items()}
        for name, run in runs.items():
            results[name]["paired"] = {
                other: self._paired((run.calls, runs[other].calls), (draws[name], draws[other]))
                for other in runs
                if other != name
            }
        return results

    def _summary(self, calls: Calls, draws: Figures | None = None) -> Json:
        draws, ceilings = draws or figures(calls, self.resamples), _ceilings(calls)
        table = confusion(calls.truth, calls.call, calls.classes, np.ones(len(calls)))
        return {
            "n": len(np.unique(calls.case)),
            "patients": len(np.unique(calls.patient)),
            **{name: values[0] for name, values in draws.items()},
            "intervals": {k: _interval(v, ceilings.get(k, np.inf)) for k, v in draws.items()},
            "recall": dict(zip(self.classes, ratio(np.diag(table), table.sum(1)), strict=True)),
            "confusion": table.tolist(),
            "wrong": table.sum() - np.trace(table),
        }

    def _method(self, run: Run, draws: Figures) -> Json:
        calls, groups = run.calls, np.array(run.subgroups)
        result: Json = self._summary(calls, draws) | {
            "classes": self.classes,
            "repeats": len(np.unique(calls.repeat)),
            "unscored": len(np.unique(calls.case[~run.scored])),
            "coverage": calls.decided.mean(),
            "statuses": {
                "decided": calls.decided.sum(),
                "needs_review": (run.assessed & ~calls.decided).sum(),
                "cannot_assess": (~run.assessed).sum(),
            },
            "decided": self._summary(calls[calls.decided]),
            "patient_errors": {
                name: self._patient_errors(calls[calls.truth == label])
                for label, name in enumerate(self.classes)
            },
            "roc": {
                self.classes[label]: curve
                for label in calls.targets
                if (curve := curves.roc(calls, label))
            },
            "calibration": curves.calibration(calls),
            "error_coverage": curves.error_coverage(calls),
            "subgroups": {
                name: self._summary(calls[groups == name])
                | {"coverage": calls.decided[groups == name].mean()}
                for name in sorted(set(run.subgroups) - {""})
            },
            "readers": {name: self._reader(calls, said) for name, said in run.readers.items()},
            "reader_kappa": self._reader_agreement(run),
        }
        if result["repeats"] > 1:
            result["repeat_sd"] = {
                name: np.sqrt(mean_defined((rows - mean_defined(rows)) ** 2))[0]
                for name, rows in by_repeat(calls, self.resamples[:1]).items()
            }
        return result

    @staticmethod
    def _patient_errors(calls: Calls) -> Json:
        """Of one class's patients, those with a case decided as another. Each repeat counts."""
        pairs = np.column_stack([calls.patient, calls.repeat])
        patients = len(np.unique(pairs, axis=0))
        wrong = len(np.unique(pairs[calls.decided & (calls.call != calls.truth)], axis=0))
        return {
            "patients": patients,
            "wrong": wrong,
            "rate": wrong / patients if patients else None,
        }

    def _reader(self, calls: Calls, said: IntArray) -> Json:
        model, said = calls[said >= 0], said[said >= 0]
        reader = replace(model, call=said, probabilities=np.eye(model.classes)[said])
        ours, theirs = figures(model, self.resamples), figures(reader, self.resamples)
        for name in ("auc", "brier", "calibration_error"):  # a reader gives no probabilities
            theirs[name] = theirs[name] * np.nan
        return {
            "n": len(np.unique(model.case)),
            "kappa": kappa(confusion(said, model.call, model.classes, np.ones(len(model)))),
            "reader": self._summary(reader, theirs),
            "model": self._summary(model, ours),
            "accuracy_difference": _test(ours["accuracy"] - theirs["accuracy"]),
        }

    def _reader_agreement(self, run: Run) -> FloatArray:
        once = np.unique(run.calls.case, return_index=True)[1]
        kappas = []
        for first, second in combinations([said[once] for said in run.readers.values()], 2):
            both = (first >= 0) & (second >= 0)
            table = confusion(first[both], second[both], len(self.classes), np.ones(both.sum()))
            kappas.append(kappa(table))
        return mean_defined(np.array(kappas))

    def _paired(self, pair: tuple[Calls, Calls], draws: Sequence[Figures]) -> Json:
        """The first minus the second, on the cases that both answered."""
        keys = [calls.repeat * 2**32 + calls.case for calls in pair]
        _, *rows = np.intersect1d(keys[0], keys[1], return_indices=True)
        if len(rows[0]) < max(map(len, pair)):
            draws = [figures(c[r], self.resamples) for c, r in zip(pair, rows, strict=True)]
        return {key: _test(draws[0][key] - draws[1][key]) for key in ("auc", "balanced_accuracy")}
