"""A case's page, and what a pathologist sends from it: an opinion, marks or a diagnosis."""

import hashlib
import secrets
from collections.abc import Callable
from itertools import takewhile

from starlette.responses import RedirectResponse, Response

from secondread import triage
from secondread.errors import Code, SecondreadError
from secondread.v1 import cases_pb2 as pb
from secondread_desk import marks
from secondread_desk.sessions import Role
from secondread_desk.visits import Visit

_CORRECTABLE = {Code.BAD_INPUT: 400, Code.TOO_LARGE: 413, Code.NOT_READY: 409, Code.CONFLICT: 409}
_SAVED = {"review": "Your review is saved.", "diagnosis": "The diagnosis is saved."}


def show(visit: Visit) -> Response:
    return _page(visit, _get(visit))


def review(visit: Visit) -> Response:
    return _save(visit, "review", _add_review)


def sign_out(visit: Visit) -> Response:
    return _save(visit, "diagnosis", _add_diagnosis)


def _get(visit: Visit) -> pb.Case:
    request = pb.GetCaseRequest(id=visit.request.path_params["case"])
    return visit.gateway.call(visit.gateway.stub.GetCase, request)


def _save(visit: Visit, what: str, add: Callable[[Visit, pb.Case], None]) -> Response:
    """A refused form comes back with its cause, and with all that was typed and marked."""
    case = _get(visit)
    try:
        add(visit, case)
    except SecondreadError as error:
        if error.code not in _CORRECTABLE:
            raise
        return _page(visit, case, _CORRECTABLE[error.code], error.message)
    return RedirectResponse(f"/cases/{case.id}?saved={what}", 303)


def _add_review(visit: Visit, case: pb.Case) -> None:
    """New marks replace the person's earlier ones, which go only once the new ones are stored."""
    form, gateway = visit.form, visit.gateway
    review = pb.Review(
        id=_request_id(visit),
        opinion=pb.DISAGREE if "other" in form else pb.OPINION_UNSPECIFIED,
        label=form.get("label", ""),
        comment=form.get("comment", "").replace("\r\n", "\n").strip(),
        marks=marks.parse(form.get("marks", "")),
    )
    if (review.opinion or review.label) and form.get("seen") != _standing(case):
        if any(earlier.id == review.id for earlier in case.reviews):
            return  # The same form, sent twice.
        raise SecondreadError(
            "This case has changed since you opened it. Look at it again, then answer.",
            Code.CONFLICT,
        )
    if review.opinion or review.label or review.comment or review.marks:
        gateway.call(gateway.stub.ReviewCase, pb.ReviewCaseRequest(id=case.id, review=review))
    elif not form.get("marks"):
        raise SecondreadError("There is nothing to save. Write a comment, or mark a region.")
    for earlier in takewhile(lambda one: one.id != review.id, _own_reviews(visit, case)):
        if earlier.marks and form.get("marks"):
            request = pb.ReviewCaseRequest(id=case.id, withdraw_marks_of=earlier.id)
            gateway.call(gateway.stub.ReviewCase, request)


def _add_diagnosis(visit: Visit, case: pb.Case) -> None:
    if case.hidden:
        raise SecondreadError("Give your own reading first.", Code.NOT_READY)
    request = pb.SignOutCaseRequest(
        id=case.id, codes=[visit.form.get("diagnosis", "")], request_id=_request_id(visit)
    )
    visit.gateway.call(visit.gateway.stub.SignOutCase, request)


def _request_id(visit: Visit) -> str:
    """Each page has its own `nonce`. A form sent twice is stored once, and an edited one anew."""
    return hashlib.sha256(repr(sorted(visit.form.items())).encode()).hexdigest()[:32]


def _standing(case: pb.Case) -> str:
    """What an opinion is about. One on an outdated page would take the news off the worklist."""
    slides = [(slide.state, slide.superseded_by) for slide in case.slides]
    shown = (slides, case.state, case.verdict.status, case.verdict.label, len(case.sign_outs))
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]


def _own_reviews(visit: Visit, case: pb.Case) -> list[pb.Review]:
    return [review for review in case.reviews if review.author == visit.person.name]


def _page(visit: Visit, case: pb.Case, status: int = 200, refusal: str = "") -> Response:
    own = _own_reviews(visit, case)
    looked_at = next((one for one in case.reviews if one.id == visit.query("marks")), None)
    shown = [mark for review in ([looked_at] if looked_at else own) for mark in review.marks]
    may_write = visit.person.role >= Role.PATHOLOGIST
    events = [
        *((one.issue_time, "result", one) for one in case.results),
        *((one.time, "sign-out", one) for one in case.sign_outs),
        *((one.time, "review", one) for one in case.reviews),
    ]
    return visit.render(
        "case",
        status,
        case=case,
        chosen=_slide_to_open(case, visit.query("slide")),
        report="blind.html" if case.hidden else "report.html",
        events=sorted(events, key=lambda event: event[0].ToMicroseconds(), reverse=True),
        answer=next((one for one in reversed(own) if one.opinion or one.label), None),
        looked_at=looked_at,
        may_write=may_write,
        may_mark=may_write and not looked_at,
        marks=marks.as_json(shown),
        draft=visit.form,
        seen=_standing(case),
        nonce=secrets.token_hex(16),
        refusal=refusal,
        saved=_SAVED.get(visit.query("saved"), ""),
    )


def _slide_to_open(case: pb.Case, asked: str) -> pb.CaseSlide | None:
    """The one asked for, or else the most urgent that counts. Hidden ones have no results."""

    def order(slide: pb.CaseSlide) -> tuple[object, ...]:
        urgency = triage.urgency(slide.result, slide.result.classes)
        return str(slide.number) != asked, bool(slide.superseded_by), urgency

    return min((s for s in case.slides if s.state == pb.SLIDE_READ), key=order, default=None)
