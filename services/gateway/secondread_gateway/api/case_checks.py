"""What is refused before a case is changed, and the limits on a case."""

import re
from collections.abc import Iterable

from google.protobuf.timestamp_pb2 import Timestamp

from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_CASE_SLIDES, MAX_ID_CHARACTERS
from secondread.v1 import cases_pb2 as pb

MAX_SLIDES_IN_ALL = 500  # Of a case over all its jobs, superseded ones included.
_MAX_ORDERS = 200
_MAX_STATEMENTS = 200  # Sign-outs, or reviews, of one case.
_MAX_CODES = 100
_MAX_CONTEXT_BYTES = 16 << 10
_MAX_COMMENT_CHARACTERS = 2000
_MAX_REVIEW_BYTES = 1 << 20  # Of all a case's reviews together.
_MAX_SETTINGS_BYTES = 256 << 10
_LAST_SECOND = 253_402_300_799  # Of the year 9999.


def at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise SecondreadError(
            f"There may be at most {limit:,} {what}; this has {count:,}.", Code.TOO_LARGE
        )


def check_ids(ids: Iterable[str]) -> None:
    at_most(max(map(len, ids), default=0), MAX_ID_CHARACTERS, "letters in an id or a code")


def check_month(*months: str) -> None:
    if not all(re.fullmatch("([0-9]{4}-(0[1-9]|1[0-2]))?", month) for month in months):
        raise SecondreadError("A month is written as 2027-01.")


def time_or_now(given: Timestamp) -> Timestamp:
    """A time in the future would outlast every later message, so it counts as now."""
    now = Timestamp()
    now.GetCurrentTime()
    if not (0 <= given.seconds <= _LAST_SECOND and 0 <= given.nanos < 10**9):
        raise SecondreadError("A time must be between the years 1970 and 9999.")
    return given if 0 < given.ToMicroseconds() < now.ToMicroseconds() else now


def check_order(request: pb.OpenCaseRequest) -> None:
    order = request.order
    at_most(max(len(order.slides), order.slide_count), MAX_CASE_SLIDES, "slides in an order")
    at_most(len(order.context), _MAX_CONTEXT_BYTES, "bytes in an order's context")
    check_ids([request.patient_id, order.order_id])
    for slide in order.slides:
        at_most(len(slide.stain) + len(slide.site), _MAX_CODES, "codes for a slide")
        check_ids([slide.specimen_id, slide.slide_id, *slide.stain, *slide.site])
    named = [(slide.specimen_id, slide.slide_id) for slide in order.slides if slide.slide_id]
    if len(set(named)) < len(named):
        raise SecondreadError("The order names one slide twice. Give each slide its own id.")


def check_sign_out(request: pb.SignOutCaseRequest) -> None:
    at_most(len(request.codes), _MAX_CODES, "codes in a diagnosis")
    check_ids([request.request_id, *request.codes])
    if not any(code.strip() for code in request.codes):
        raise SecondreadError("Give the diagnosis: a class, or one of the laboratory's codes.")


def check_review(review: pb.Review) -> None:
    at_most(len(review.comment), _MAX_COMMENT_CHARACTERS, "letters in a comment")
    at_most(review.ByteSize(), _MAX_REVIEW_BYTES, "bytes in a case's reviews")
    check_ids([review.id, review.label, *(mark.label for mark in review.marks)])
    if review.opinion not in pb.Opinion.values():
        raise SecondreadError("An opinion is AGREE or DISAGREE.")
    if not (review.opinion or review.label or review.marks or review.comment.strip()):
        raise SecondreadError("The review is empty. Give an opinion, a class, a mark or a comment.")


def check_settings(settings: pb.CaseSettings) -> None:
    at_most(settings.ByteSize(), _MAX_SETTINGS_BYTES, "bytes in the settings")
    codes = [*settings.stain_codes, *settings.site_codes]
    codes += [row.code for row in settings.diagnosis_codes]
    check_ids(codes)
    if not all(code.strip() for code in codes):
        raise SecondreadError("A code in the settings is blank.")


def check_size(case: pb.Case) -> None:
    at_most(len(case.orders), _MAX_ORDERS, "orders for a case")
    at_most(sum(len(order.slides) for order in case.orders), MAX_SLIDES_IN_ALL, "slides in a case")
    at_most(len(case.sign_outs), _MAX_STATEMENTS, "sign-outs of a case")
    at_most(len(case.reviews), _MAX_STATEMENTS, "reviews of a case")
    size = sum(review.ByteSize() for review in case.reviews)
    at_most(size, _MAX_REVIEW_BYTES, "bytes in a case's reviews")
