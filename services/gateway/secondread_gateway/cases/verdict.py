"""The verdict over the slides of a case, which different models may have read."""

from collections.abc import Sequence
from dataclasses import replace

from secondread.v1.result_pb2 import (
    CANNOT_ASSESS,
    INCOMPLETE,
    NEEDS_REVIEW,
    UNCERTAIN,
    CaseResult,
    Reason,
    Result,
)
from secondread_gateway import verdicts
from secondread_gateway.cases.slides import severity

_CONTRADICTED = "An earlier reading of one of its slides was worse."


def over(
    results: Sequence[Result], outstanding: int, contradicted: bool
) -> tuple[CaseResult, Sequence[str]]:
    """The verdict, and the classes that it is in: those of the model that read the worst slide.

    While slides are `outstanding`, it is not the mildest class, even as a leaning. If a worse
    reading was replaced (`contradicted`), either may be right, so only the worst class is decided.
    """
    classes = list(max(results, key=_gravity).classes) if results else []
    waiting = f"{outstanding} of its {len(results) + outstanding} slides had no result yet."
    if not classes:
        reasons = [reason for result in results for reason in result.reasons]
        reasons += [Reason(code=INCOMPLETE, message=waiting)] * bool(outstanding)
        return CaseResult(status=CANNOT_ASSESS, reasons=reasons), classes
    verdict = verdicts.worst([_in(classes, result) for result in results], len(classes), "slides")
    if outstanding and verdict.label < len(classes) - 1:
        status = NEEDS_REVIEW if verdict.label else CANNOT_ASSESS
        verdict = verdict.incomplete(INCOMPLETE, waiting, len(classes), status)
    if contradicted and verdict.label < len(classes) - 1:
        verdict = verdict.incomplete(UNCERTAIN, _CONTRADICTED, len(classes))
    return CaseResult(**verdict.fields(classes)), classes


def _gravity(result: Result) -> tuple[float, bool, int, int]:
    return severity(result), bool(result.label), -result.status, len(result.classes)


def _in(classes: Sequence[str], result: Result) -> verdicts.Verdict:
    """A result in other classes settles nothing in these, so it counts as not assessed."""
    unassessed = verdicts.Verdict(CANNOT_ASSESS, reasons=list(result.reasons))
    if not result.label or list(result.classes) != classes:
        return unassessed
    return replace(
        unassessed,
        status=result.status,
        label=classes.index(result.label),
        probabilities=[result.probabilities[name] for name in classes],
        possible=[classes.index(name) for name in result.possible],
    )
