"""95% intervals and paired tests that stay honest with few patients.

A bootstrap cannot show an error that the sample lacks: with one patient of a class, or with no
mistake, every resample agrees. So each interval is widened to what that many patients allow.
"""

from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from secondread.arrays import BoolArray, FloatArray
from secondread_classifier.metrics.figures import Calls, Figures
from secondread_classifier.ranks import auc

TAIL = 0.025
LEAST_PATIENTS = 5
"""Of each class, for an interval or a test that rests on the bootstrap alone."""

Interval = list[float]

_AREAS = np.linspace(0, 1, 2001)


def intervals(calls: Calls, draws: Figures) -> dict[str, Interval | None]:
    """By figure. `draws` are each (resamples,), with the sample's own figure first."""
    truth, call = calls.truth, calls.call
    shares = {
        "accuracy": truth >= 0,
        "sensitivity": truth > 0,
        "specificity": truth == 0,
        "ppv": call > 0,
        "npv": call == 0,
    }

    def interval(name: str, values: FloatArray) -> Interval | None:
        if not np.isfinite(values[0]):
            return None
        if name in shares:
            low, high = _clopper_pearson(values[0], _patients(calls, shares[name]))
        elif name in ("auc", "balanced_accuracy"):
            below, above = (_auc_margins if name == "auc" else _recall_margins)(calls)
            low, high = max(values[0] - below, 0), min(values[0] + above, 1)
        else:
            return _bootstrap(values) if _enough(calls) else None
        ends = _bootstrap(values) or [low, high]
        return [min(low, ends[0]), max(high, ends[1])]

    return {name: interval(name, values) for name, values in draws.items()}


def paired_test(differences: FloatArray, calls: Calls, differ: BoolArray) -> dict[str, Any]:
    """A two-sided bootstrap test that a difference is zero. `differ` has the rows that cause it.

    No p value is below that of a sign test in which all the patients who differ go one way.
    """
    interval, p = None, None
    if np.isfinite(differences[0]) and _enough(calls):
        draws = differences[1:][np.isfinite(differences[1:])].round(12)
        tail = (1 + min((draws <= 0).sum(), (draws >= 0).sum())) / (1 + len(draws))
        p = min(1.0, max(2 * tail, 2.0 ** (1 - _patients(calls, differ))))
        if (interval := _bootstrap(differences)) and p > 2 * TAIL:
            interval = [min(interval[0], 0), max(interval[1], 0)]
    return {"difference": differences[0], "interval": interval, "p": p}


def _bootstrap(draws: FloatArray) -> Interval | None:
    """The central 95% of the resamples, or None if they all but agree."""
    defined = draws[1:][np.isfinite(draws[1:])]
    if not len(defined):
        return None
    low, high = np.quantile(defined, [TAIL, 1 - TAIL]).tolist()
    return None if np.isclose(low, high) else [low, high]


def _patients(calls: Calls, rows: BoolArray) -> int:
    return len(np.unique(calls.patient[rows]))


def _enough(calls: Calls) -> bool:
    counts = (_patients(calls, calls.truth == label) for label in np.unique(calls.truth))
    return min(counts, default=0) >= LEAST_PATIENTS


def _clopper_pearson(share: float, patients: int) -> tuple[float, float]:
    """Each patient counts once, however many cases they have."""
    right, wrong = share * patients, (1 - share) * patients
    return (
        float(betaincinv(right, wrong + 1, TAIL)) if right > 1e-9 else 0,
        float(betaincinv(right + 1, wrong, 1 - TAIL)) if wrong > 1e-9 else 1,
    )


def _recall_margins(calls: Calls) -> FloatArray:
    """How far the mean recall may lie below and above: each class's margins, in quadrature."""
    margins = []
    for label in np.unique(calls.truth):
        recall = float((calls.call[rows := calls.truth == label] == label).mean())
        margins.append(np.subtract(_clopper_pearson(recall, _patients(calls, rows)), recall))
    return np.asarray(np.linalg.norm(margins, axis=0) / len(margins))


def _auc_margins(calls: Calls) -> FloatArray:
    """The same for the AUC, from Newcombe's score interval for each class against the rest."""
    margins, areas = [], _AREAS
    for label in (label for label in calls.targets if label in calls.truth):
        area = float(auc(calls.probabilities[:, label], rows := calls.truth == label))
        m, n = _patients(calls, rows), _patients(calls, ~rows)
        overlap = ((m + n) / 2 - 1) * ((1 - areas) / (2 - areas) + areas / (1 + areas))
        variance = areas * (1 - areas) * (1 + overlap) / (m * n)
        allowed = np.append(areas[(areas - area) ** 2 <= ndtri(TAIL) ** 2 * variance], area)
        margins.append((area - allowed.min(), allowed.max() - area))
    return np.asarray(np.mean(margins, axis=0))
