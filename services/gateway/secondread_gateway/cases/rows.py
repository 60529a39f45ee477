"""What lists and statistics keep of a case, and what a blind reader may see of it."""

from collections.abc import Iterable, Sequence

from secondread import triage
from secondread.v1 import cases_pb2 as pb
from secondread.v1.cases_pb2 import Case, CaseSettings, CaseSlide, IssuedResult
from secondread.v1.records_pb2 import CaseRecord, CaseRow, SlideFigures
from secondread.v1.result_pb2 import UNCALIBRATED_SOURCE
from secondread_gateway.cases import assessment, slides


def row_of(record: CaseRecord, settings: CaseSettings) -> CaseRow:
    row = _row(record.case)
    if shadow := assessment.as_shadow_read_it(record, settings):
        row.shadow.CopyFrom(_row(shadow))
    return row


def answered_by(case: Case) -> list[str]:
    return sorted({review.author for review in case.reviews if review.label})


def is_hidden(case: Case, answered: Iterable[str], person: str) -> bool:
    """A blind case hides its answer from each person until they give theirs, or it is signed."""
    return case.blind and bool(person) and not case.HasField("sign_out") and person not in answered


def hide(case: Case) -> None:
    """Remove everything that tells of the model's answer, its place on the worklist included."""
    case.urgency, case.hidden = hidden_urgency(case), True
    case.milder_replacement = case.reviewed = False
    for field in ("verdict", "reviews", "notes"):
        case.ClearField(field)
    for slide in case.slides:
        slide.ClearField("result")
        slide.milder_replacement = False
    for result in case.results:
        hide_result(result)


def hide_result(result: IssuedResult) -> None:
    result.hidden, result.milder_replacement = True, False
    result.ClearField("verdict")
    result.ClearField("notes")


def hidden_urgency(case: Case) -> "pb.Urgency.ValueType":
    if case.state in assessment.SILENT:
        return pb.URGENCY_DONE
    return pb.URGENCY_WAITING if case.state == pb.CASE_WAITING else pb.URGENCY_UNSURE


def _row(case: Case) -> CaseRow:
    read = [slide for slide in slides.counting(case.slides) if slide.state == pb.SLIDE_READ]
    opinions = (review.opinion for review in reversed(case.reviews) if review.opinion)
    row = CaseRow(
        case=case,
        answered_by=answered_by(case) if case.blind else [],
        slides=map(_figures, read),
        turnaround_s=_turnaround_s(case.slides, case.results),
        opinion=next(opinions, pb.OPINION_UNSPECIFIED),
    )
    for field in ("orders", "slides", "missing", "results", "sign_outs", "reviews", "notes"):
        row.case.ClearField(field)
    row.case.verdict.ClearField("reasons")
    return row


def _figures(slide: CaseSlide) -> SlideFigures:
    result = slide.result
    return SlideFigures(
        model=slide.model,
        scanner=slide.scanner,
        uncalibrated=any(reason.code == UNCALIBRATED_SOURCE for reason in result.reasons),
        suspicion=triage.suspicion(result, result.classes),
        submit_time_s=slide.submit_time.seconds,
        score_percentile=result.score_percentile if result.HasField("score_percentile") else None,
        look_distance=result.look_distance if result.HasField("look_distance") else None,
    )


def _turnaround_s(submitted: Sequence[CaseSlide], results: Sequence[IssuedResult]) -> float | None:
    if not results:
        return None
    issued = results[0].issue_time.ToMilliseconds()
    waits = (issued - slide.submit_time.ToMilliseconds() for slide in submitted)
    return min((wait / 1000 for wait in waits if wait >= 0), default=None)
