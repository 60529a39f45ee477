"""All that follows from a case's orders, slides, diagnosis and reviews, and when a result is due.

It is worked out afresh at each change, so the order in which things arrive does not matter.
"""

import secrets
from collections.abc import Sequence

from secondread.v1 import cases_pb2 as pb
from secondread.v1.cases_pb2 import Case, CaseSettings, CaseSlide
from secondread.v1.records_pb2 import CaseRecord
from secondread.v1.result_pb2 import DECIDED, Result
from secondread_gateway.cases import orders, settings, slides, verdict

SILENT = (pb.CASE_CANCELLED, pb.CASE_NOT_ELIGIBLE)
"""The states in which a case issues no result."""


def assess(record: CaseRecord, rules: CaseSettings, now: float, issue: bool = True) -> None:
    """Bring the derived fields up to date, and add a result if one is due."""
    case = record.case
    slides.mark_replacements(case.slides)
    counting = slides.counting(case.slides)
    finished = [slide for slide in counting if slide.state != pb.SLIDE_RUNNING]
    expected = orders.expectation(case.orders, counting)
    running = len(counting) - len(finished)
    _summarise(case, counting, finished, expected)
    for sign_out in case.sign_outs:
        sign_out.label, sign_out.unknown_codes[:] = settings.diagnosis(
            sign_out.codes, case.classes, rules
        )
    if case.sign_outs:
        case.sign_out.CopyFrom(max(reversed(case.sign_outs), key=lambda s: s.time.ToDatetime()))
    case.concordance = concordance(case.verdict.label, case.sign_out.label, case.classes)

    complete = not running and not expected.short
    due = record.activity_time.ToMicroseconds() / 1e6 + rules.wait_s
    basis = f"{[slide.number for slide in finished]} {bool(case.orders)}"
    basis += " milder" * case.milder_replacement
    case.ClearField("due_time")
    if case.orders and all(order.cancelled for order in case.orders):
        case.state = pb.CASE_CANCELLED
    elif not case.expected_slides:
        case.state = pb.CASE_NOT_ELIGIBLE
    else:
        last = case.results[-1] if case.results else None
        changed = basis != record.issued_basis
        # A complete result is out of date too once more slides are due, even if they never come.
        if changed or (last and last.complete != complete):
            if complete or now >= due or (last and changed and not running):
                record.issued_basis = basis
                last = _issue(case, finished, complete, now) if issue else None
            else:
                case.due_time.FromMicroseconds(round(due * 1e6))
        case.state = pb.CASE_INCOMPLETE if last and not last.complete else pb.CASE_WAITING
        case.state = pb.CASE_COMPLETE if complete else case.state
    case.reviewed = record.reviewed_basis == review_basis(case)
    case.urgency = _urgency(case)


def review_basis(case: Case) -> str:
    """An opinion stands until this changes."""
    finished = [slide.number for slide in case.slides if slide.state != pb.SLIDE_RUNNING]
    return f"{finished} {case.verdict.status} {case.verdict.label} {case.sign_out.label}"


def concordance(label: str, diagnosis: str, classes: Sequence[str]) -> "pb.Concordance.ValueType":
    if not label or not diagnosis:
        return pb.CONCORDANCE_UNSPECIFIED
    if label == diagnosis:
        return pb.CONCORDANT
    order = list(classes)
    return pb.MODEL_WORSE if order.index(label) > order.index(diagnosis) else pb.MODEL_MILDER


def as_shadow_read_it(record: CaseRecord, rules: CaseSettings) -> Case | None:
    """The case with the shadow model's results in place of its own, if it has read every slide."""
    by_number = {slide.number: slide for slide in record.shadow_slides}
    numbers = [slide.number for slide in slides.counting(record.case.slides)]
    if not numbers or not all(number in by_number for number in numbers):
        return None
    shadow = CaseRecord()
    shadow.case.CopyFrom(record.case)
    for field in ("slides", "results", "reviews"):
        shadow.case.ClearField(field)
    shadow.case.slides.extend(by_number[number] for number in numbers)
    assess(shadow, rules, 0, issue=False)
    return shadow.case


def _summarise(
    case: Case,
    counting: Sequence[CaseSlide],
    finished: Sequence[CaseSlide],
    expected: orders.Expectation,
) -> None:
    case.expected_slides, case.finished_slides = len(counting) + expected.short, len(finished)
    case.milder_replacement = any(slide.milder_replacement for slide in counting)
    case.ClearField("verdict")
    if case.expected_slides:
        outstanding = case.expected_slides - len(finished)
        results = [slide.result for slide in finished]
        found, classes = verdict.over(results, outstanding, case.milder_replacement)
        case.verdict.CopyFrom(found)
        case.classes[:] = list(classes or case.classes)
    del case.missing[:]
    case.missing.extend(expected.missing)
    case.models[:] = sorted({slide.model for slide in counting})
    case.scanners[:] = sorted({slide.scanner for slide in finished if slide.scanner})
    case.synthetic = any(slide.result.synthetic for slide in finished)
    case.urgent = any(order.urgent and not order.cancelled for order in case.orders)
    case.notes[:] = [
        f"Slide {slide.specimen_id} {slide.slide_id} replaced one whose result was worse. "
        "Check that it is a scan of the same slide."
        for slide in counting
        if slide.milder_replacement
    ]
    if expected.skipped:
        case.notes.append(
            f"{expected.skipped} of the ordered slides did not have the codes of H&E breast, so "
            "the case does not wait for them."
        )


def _issue(
    case: Case, finished: Sequence[CaseSlide], complete: bool, now: float
) -> pb.IssuedResult:
    first = pb.RESULT_FIRST if complete else pb.RESULT_INCOMPLETE
    kind = pb.RESULT_CORRECTION if case.results else first
    result = case.results.add(
        id=secrets.token_hex(10),
        number=len(case.results) + 1,
        kind=kind,
        complete=complete,
        verdict=case.verdict,
        notes=case.notes,
        expected_slides=case.expected_slides,
        finished_slides=case.finished_slides,
        milder_replacement=case.milder_replacement,
        models=case.models,
        synthetic=case.synthetic,
    )
    result.issue_time.FromMicroseconds(round(now * 1e6))
    result.verdict.slides.extend(
        Result(
            specimen_id=slide.specimen_id,
            slide_id=slide.slide_id,
            status=slide.result.status,
            label=slide.result.label,
        )
        for slide in finished
    )
    return result


def _urgency(case: Case) -> "pb.Urgency.ValueType":
    """A worse class is urgent as soon as one slide shows it."""
    label = case.verdict.label
    if case.reviewed and case.state != pb.CASE_WAITING:
        return pb.URGENCY_DONE
    if case.concordance == pb.MODEL_WORSE and case.sign_out.label == case.classes[0]:
        return pb.URGENCY_POSSIBLE_MISS
    if case.concordance in (pb.MODEL_WORSE, pb.MODEL_MILDER):
        return pb.URGENCY_DISCORDANT
    suspicious = bool(label) and label != case.classes[0]
    if case.milder_replacement:
        return pb.URGENCY_MILDER_REPLACEMENT
    if suspicious and not case.sign_out.label:  # A code that is not in the table settles nothing.
        return pb.URGENCY_DONE if case.state in SILENT else pb.URGENCY_SUSPICIOUS
    if case.sign_outs or case.state in SILENT:
        return pb.URGENCY_DONE
    if case.state == pb.CASE_WAITING:
        return pb.URGENCY_WAITING
    return pb.URGENCY_MILD if case.verdict.status == DECIDED else pb.URGENCY_UNSURE
