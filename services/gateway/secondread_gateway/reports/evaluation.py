"""An evaluation's report: its figures, its mistakes, and the same as files."""

from collections.abc import Mapping, Sequence
from typing import Any

from secondread import __version__, triage
from secondread.spreadsheet import write_csv
from secondread.v1.classifier_pb2 import SelectionCurve
from secondread.v1.jobs_pb2 import Evaluation
from secondread.v1.result_pb2 import Status
from secondread_gateway.pipeline.run import Run
from secondread_gateway.reports import charts, figures, wording
from secondread_gateway.reports.mistakes import (
    Evidence,
    Fault,
    HeldOut,
    Mistake,
    differences,
    mistakes_of,
)
from secondread_gateway.reports.pages import render, write_bundle

_LEVELS = ("slide", "core", "patient")
_FAULTS = {
    Fault.DECIDED_MILDER: "Decided as milder than the label",
    Fault.DECIDED_WORSE: "Decided as worse than the label",
    Fault.LEANS_MILDER: "Undecided, leaning milder than the label",
    Fault.LEANS_WORSE: "Undecided, leaning worse than the label",
    Fault.NOT_ASSESSED: "Not assessed",
    Fault.LEANS_RIGHT: "Undecided, leaning to the label",
}


def write_evaluation_report(
    run: Run,
    protocol: str,
    classes: Sequence[str],
    metrics: Mapping[str, Mapping[str, Any]],
    curves: Mapping[str, Sequence[SelectionCurve]],
    held_out: Sequence[HeldOut],
    evidence: Mapping[tuple[str, int], Sequence[Evidence]],
) -> None:
    """`metrics` is by method and then level. `curves` has one for each outer fold of a method."""
    levels = {
        level: {method: found[level] for method, found in metrics.items() if level in found}
        for level in _LEVELS
        if any(level in found for found in metrics.values())
    }
    drawn = {level: figures.level_figures(level, found, classes) for level, found in levels.items()}
    selections = [
        figures.line_figure(f"method-{number}", charts.selection_chart(method, curves[method]))
        for number, method in enumerate(metrics, 1)
        if curves.get(method)
    ]
    every = [*(figure for level in drawn.values() for figure in level), *selections]
    write_bundle(run, "figures/all", (file for figure in every for file in figure.files()))
    mistakes, differing = mistakes_of(held_out, evidence), differences(held_out)
    rows = [row for found in mistakes.values() for row in found]
    _write_mistakes(run, rows, classes)
    if len(mistakes) > 1:
        _write_differences(run, list(mistakes), differing, classes)
    page = render(
        "evaluation",
        "evaluation",
        protocol=protocol,
        classes=classes,
        notes=list(dict.fromkeys(run.notes)),
        levels=levels,
        figures=drawn,
        selections=selections,
        mistakes=mistakes,
        doubted=len({row.worst.number for row in rows if row.likelier_label is not None}),
        differences=differing,
        pages={row.worst.key: row.shown.page for row in rows},
        faults=_FAULTS,
        titles=figures.TITLES,
        wording=wording,
        triage=triage,
        version=__version__,
    )
    run.write("report.html", page)


def protocol_of(evaluation: Evaluation) -> str:
    """How methods were cross-validated."""
    if any(image.split for image in evaluation.cohort):
        return "Trained and tested as the cohort's split column says."
    if evaluation.train_fraction:
        how = f"A random {evaluation.train_fraction:.0%} of the patients trains, and the rest test"
    else:
        how = "Cross-validation in folds of patients"
    repeats = f", {evaluation.repeats} times over" if evaluation.repeats > 1 else ""
    return f"{how}{repeats}. Everything is fitted on the training patients alone."


def _write_mistakes(run: Run, mistakes: Sequence[Mistake], classes: Sequence[str]) -> None:
    def cells(row: Mistake) -> list[object]:
        one = row.worst
        return [
            one.method,
            *_case_cells(one, classes),
            *_answer_cells(one, classes),
            one.fault.name.lower(),
            None if row.likelier_label is None else classes[row.likelier_label],
            row.shown.page,
        ]

    header = ["method", "slide", "patient", "truth", "status", "label", "p_truth"]
    with run.writing_text("mistakes.csv") as file:
        write_csv(file, [*header, "fault", "likelier_label", "explanation"], map(cells, mistakes))


def _write_differences(
    run: Run, methods: Sequence[str], groups: Sequence[Sequence[HeldOut]], classes: Sequence[str]
) -> None:
    columns = [f"{method} {name}" for method in methods for name in ("status", "label", "p_truth")]
    rows = (
        [
            *_case_cells(group[0], classes),
            *(c for one in group for c in _answer_cells(one, classes)),
        ]
        for group in groups
    )
    with run.writing_text("differences.csv") as file:
        write_csv(file, ["slide", "patient", "truth", *columns], rows)


def _case_cells(one: HeldOut, classes: Sequence[str]) -> list[object]:
    return [one.case.name, one.case.patient_id, classes[one.case.label]]


def _answer_cells(one: HeldOut, classes: Sequence[str]) -> list[object]:
    status, share = Status.Name(one.verdict.status), one.of_label
    return [
        status,
        *((None, None) if share is None else (classes[one.verdict.label], round(share, 6))),
    ]
