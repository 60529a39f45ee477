"""Held-out verdicts as metrics.json and predictions.csv."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf.json_format import MessageToDict

from secondread.cohort_rules import spelling
from secondread.spreadsheet import write_csv
from secondread.v1.jobs_pb2 import Evaluation
from secondread.v1.metrics_pb2 import Outcome, ScoreRequest
from secondread.v1.result_pb2 import ReasonCode, Status
from secondread_gateway import verdicts
from secondread_gateway.pipeline.cohorts import Case, class_number
from secondread_gateway.pipeline.run import Run
from secondread_gateway.reports.mistakes import HeldOut


def write_scores(
    run: Run, evaluation: Evaluation, classes: Sequence[str], held_out: Sequence[HeldOut]
) -> dict[str, Any]:
    """Gives the metrics by method or model. The files call a lone model "model"."""
    columns = [name for name in dict.fromkeys([evaluation.by, *evaluation.other_by]) if name]
    outcomes, seed = _outcomes(held_out, classes, columns), evaluation.recipe.seed
    request = ScoreRequest(classes=classes, outcomes=outcomes, seed=seed, columns=columns)
    scored = MessageToDict(run.step("metrics", lambda: run.classifier.Score(request)).metrics)
    metrics = {name: _tidy(scored[name]) for name in dict.fromkeys(h.method for h in held_out)}
    lone = evaluation.model and not evaluation.other_models
    keys = {name: "model" if lone else name for name in metrics}
    filed = {keys[name]: levels for name, levels in metrics.items()}
    run.write("metrics.json", json.dumps(filed, indent=1, ensure_ascii=False).encode())
    header = ["method", "repeat", "slide", "patient", "truth", "status", "label"]
    with run.writing_text("predictions.csv") as file:
        write_csv(
            file,
            [*header, *(f"p_{name}" for name in classes), "reasons"],
            ([keys[one.method], *_row(one, classes)] for one in held_out),
        )
    return metrics


def _outcomes(
    held_out: Sequence[HeldOut], classes: Sequence[str], columns: Sequence[str]
) -> Iterator[Outcome]:
    """Each slide or core, and then each patient, who takes the class of the worst.

    A lost core is no method's doing. It only keeps its patient from being decided as mild.
    """
    numbers = {spelling(name): number for number, name in enumerate(classes)}
    patients = defaultdict(list)

    def outcome(level: str, number: int, group: Sequence[HeldOut]) -> Outcome:
        first, images = group[0], [one.case.image for one in group]
        verdict = verdicts.worst([one.verdict for one in group], len(classes), "slides")
        readers = set.intersection(*(set(image.readers) for image in images))
        return Outcome(
            method=first.method,
            level=level,
            case=number,
            patient=first.case.patient,
            repeat=first.repeat,
            truth=max(one.case.label for one in group),
            status=verdict.status,
            label=verdict.label,
            probabilities=verdict.probabilities,
            possible=verdict.not_ruled_out(len(classes)),
            turned_away=any(one.turned_away for one in group),
            subgroups={
                name: " + ".join(sorted({_column(one.case, classes, name) for one in group}))
                for name in columns
            },
            readers={
                reader: max(class_number(numbers, image.readers[reader]) for image in images)
                for reader in readers
            },
        )

    for one in held_out:
        if not one.case.bag.lost:
            yield outcome("core" if one.case.bag.place else "slide", one.number, [one])
        patients[one.method, one.repeat, one.case.patient].append(one)
    for (_, _, patient), group in patients.items():
        if not all(one.case.bag.lost for one in group):
            yield outcome("patient", patient, group)


def _column(case: Case, classes: Sequence[str], name: str) -> str:
    own = {"patient": case.patient_id, "label": classes[case.label], "slide": case.name}
    return case.image.columns.get(name, own.get(name, ""))


def _row(one: HeldOut, classes: Sequence[str]) -> list[str | float | None]:
    """The label and the probabilities are those of the forced call, whatever the status."""
    verdict, case = one.verdict, one.case
    shares = [round(share, 6) for share in verdict.probabilities or [math.nan] * len(classes)]
    return [
        one.repeat + 1,
        case.name,
        case.patient_id,
        classes[case.label],
        Status.Name(verdict.status),
        classes[verdict.label] if verdict.probabilities else "",
        *shares,
        " ".join(dict.fromkeys(ReasonCode.Name(reason.code) for reason in verdict.reasons)),
    ]


def _tidy(value: Any) -> Any:
    """A Struct has no order and no integers; give it both."""
    if isinstance(value, dict):
        return {key: _tidy(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
