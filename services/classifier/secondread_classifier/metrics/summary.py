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
from secondread_classifier.metrics.intervals import intervals, paired_test
from secondread_classifier.ranks import ratio

Json = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """A method's calls and, row for row, what else is known.

    `possible` is (rows, classes). `subgroups` are by column. A reader's -1 is a case not seen.
    """

    calls: Calls
    scored: BoolArray
    assessed: BoolArray
    turned_away: BoolArray
    possible: BoolArray
    subgroups: Mapping[str, np.ndarray]
    readers: Mapping[str, IntArray]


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
        draws = draws or figures(calls, self.resamples)
        table = confusion(calls.truth, calls.call, calls.classes, np.ones(len(calls)))
        return {
            "n": len(np.unique(calls.case)),
            "patients": len(np.unique(calls.patient)),
            **{name: values[0] for name, values in draws.items()},
            "intervals": intervals(calls, draws),
            "recall": dict(zip(self.classes, ratio(np.diag(table), table.sum(1)), strict=True)),
            "confusion": table.tolist(),
            "wrong": table.sum() - np.trace(table),
        }

    def _method(self, run: Run, draws: Figures) -> Json:
        calls = run.calls
        subgroups = {name: self._subgroups(run, values) for name, values in run.subgroups.items()}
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
            "turned_away": run.turned_away.sum(),
            "decisions": {
                name: self._decisions(run, label) for label, name in enumerate(self.classes)
            },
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
            "subgroups": next(iter(subgroups.values()), {}),
            "subgroups_by": subgroups,
            "readers": {name: self._reader(calls, said) for name, said in run.readers.items()},
            "reader_kappa": self._reader_agreement(run),
        }
        if result["repeats"] > 1:
            result["repeat_sd"] = {
                name: np.sqrt(mean_defined((rows - mean_defined(rows)) ** 2))[0]
                for name, rows in by_repeat(calls, self.resamples[:1]).items()
            }
        return result

    def _subgroups(self, run: Run, values: np.ndarray) -> Json:
        return {
            name: self._summary(run.calls[rows])
            | {
                "coverage": run.calls.decided[rows].mean(),
                "turned_away": run.turned_away[rows].sum(),
            }
            for name in sorted(set(values.tolist()) - {""})
            for rows in [values == name]
        }

    @staticmethod
    def _decisions(run: Run, label: int) -> Json:
        """What was said of one class's cases. Each repeat counts."""
        calls, review = run.calls, run.assessed & ~run.calls.decided
        left = run.possible.sum(axis=1)
        narrowed = review & (left > 1) & (left < calls.classes)
        counted = {
            "cases": True,
            "right": calls.decided & (calls.call == label),
            "wrong": calls.decided & (calls.call != label),
            "needs_review": review,
            "cannot_assess": ~run.assessed,
            "turned_away": run.turned_away,
            "narrowed": narrowed,
            "narrowed_wrongly": narrowed & ~run.possible[:, label],
        }
        return {name: np.sum((calls.truth == label) & rows) for name, rows in counted.items()}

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
            "accuracy_difference": paired_test(
                ours["accuracy"] - theirs["accuracy"], model, said != model.call
            ),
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
        first, second = (calls[shared] for calls, shared in zip(pair, rows, strict=True))
        if len(first) < max(map(len, pair)):
            draws = [figures(calls, self.resamples) for calls in (first, second)]
        differ = {
            "auc": (first.probabilities != second.probabilities).any(axis=1),
            "balanced_accuracy": (first.call == first.truth) != (second.call == first.truth),
        }
        return {k: paired_test(draws[0][k] - draws[1][k], first, v) for k, v in differ.items()}
