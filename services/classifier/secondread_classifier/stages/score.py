"""Score: outcomes in, metrics.json out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from secondread.errors import SecondreadError
from secondread.serving.workspace import Workspace
from secondread.v1.metrics_pb2 import Outcome, ScoreRequest, ScoreResponse
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED
from secondread_classifier.metrics.figures import Calls, resample
from secondread_classifier.metrics.summary import Level, Run


def score(request: ScoreRequest, workspace: Workspace) -> ScoreResponse:
    classes = len(request.classes)
    levels: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for outcome in request.outcomes:
        named = max(outcome.truth, outcome.label, *outcome.readers.values())
        if classes < 2 or named >= classes or len(outcome.probabilities) not in (0, classes):
            raise SecondreadError("An outcome does not match the classes. Give them all, in order.")
        levels[outcome.level][outcome.method].append(outcome)

    metrics: dict[str, dict[str, Any]] = defaultdict(dict)
    for level, methods in levels.items():
        patients = sorted({o.patient for outcomes in methods.values() for o in outcomes})
        runs = {name: _run(outcomes, patients, request) for name, outcomes in methods.items()}
        scorer = Level(request.classes, resample(len(patients), request.seed))
        for method, result in scorer.score(runs).items():
            metrics[method][level] = _plain(result)
    response = ScoreResponse()
    response.metrics.update(metrics)
    return response


def _run(outcomes: Sequence[Outcome], patients: Sequence[int], request: ScoreRequest) -> Run:
    """A case that could not be scored stays in, at even odds, and is never the mildest class."""
    classes = len(request.classes)
    scored = np.array([bool(o.probabilities) for o in outcomes])
    calls = Calls(
        case=np.array([o.case for o in outcomes]),
        patient=np.searchsorted(patients, [o.patient for o in outcomes]),
        repeat=np.array([o.repeat for o in outcomes]),
        truth=np.array([o.truth for o in outcomes]),
        call=np.where(scored, [o.label for o in outcomes], classes - 1),
        probabilities=np.array([o.probabilities[:] or [1 / classes] * classes for o in outcomes]),
        decided=np.array([o.status == DECIDED for o in outcomes]),
    )
    readers = {
        name: np.array([o.readers.get(name, -1) for o in outcomes])
        for name in sorted({name for o in outcomes for name in o.readers})
    }
    return Run(
        calls,
        scored,
        assessed=np.array([o.status != CANNOT_ASSESS for o in outcomes]),
        turned_away=np.array([o.turned_away for o in outcomes]),
        possible=np.array([[k in (o.possible or [k]) for k in range(classes)] for o in outcomes]),
        subgroups={
            c: np.array([o.subgroups.get(c, "") for o in outcomes]) for c in request.columns
        },
        readers=readers,
    )


def _plain(value: Any) -> Any:
    """JSON's own types, with null for an undefined figure."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str):
        return value
    return float(value) if np.isfinite(value) else None
