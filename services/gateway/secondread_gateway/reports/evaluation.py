"""An evaluation's report: metrics.json as one page that needs no other file."""

from collections.abc import Mapping, Sequence
from typing import Any

from secondread import __version__
from secondread.v1.classifier_pb2 import SelectionCurve
from secondread.v1.jobs_pb2 import Evaluation
from secondread_gateway.pipeline.run import Run
from secondread_gateway.reports import charts
from secondread_gateway.reports.pages import render

_LEVELS = ("slide", "core", "patient")


def write_evaluation_report(
    run: Run,
    evaluation: Evaluation,
    classes: Sequence[str],
    metrics: Mapping[str, Mapping[str, Any]],
    curves: Mapping[str, Sequence[SelectionCurve]],
) -> None:
    """`metrics` is by method and then level. `curves` has one for each outer fold of a method."""
    levels = {
        level: {method: found[level] for method, found in metrics.items() if level in found}
        for level in _LEVELS
        if any(level in found for found in metrics.values())
    }
    page = render(
        "evaluation",
        "evaluation",
        protocol=_protocol(evaluation),
        by=evaluation.by,
        classes=classes,
        notes=list(dict.fromkeys(run.notes)),
        levels=levels,
        charts={level: charts.level_charts(found, classes) for level, found in levels.items()},
        selections=[charts.selection_chart(*item) for item in curves.items() if item[1]],
        side=charts.SIDE,
        version=__version__,
    )
    run.write("report.html", page)


def _protocol(evaluation: Evaluation) -> str:
    if evaluation.model:
        return f"Model {evaluation.model[:12]}, on images that it was not trained on."
    if any(image.split for image in evaluation.cohort):
        return "Trained and tested as the cohort's split column says."
    if evaluation.train_fraction:
        how = f"A random {evaluation.train_fraction:.0%} of the patients trains, and the rest test"
    else:
        how = "Cross-validation in folds of patients"
    repeats = f", {evaluation.repeats} times over" if evaluation.repeats > 1 else ""
    return f"{how}{repeats}. Everything is fitted on the training patients alone."
