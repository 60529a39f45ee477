"""Slides that have no certain case, and a person's decision on each."""

from starlette.responses import RedirectResponse, Response

from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_PAGE_SIZE
from secondread.v1 import cases_pb2 as pb
from secondread_desk.visits import Visit


def show(visit: Visit, refusal: str = "") -> Response:
    request = pb.ListUnmatchedSlidesRequest(
        page_size=MAX_PAGE_SIZE, page_token=visit.sealed_query("page")
    )
    listed = visit.gateway.call(visit.gateway.stub.ListUnmatchedSlides, request)
    return visit.render(
        "unmatched",
        400 if refusal else 200,
        slides=sorted(
            listed.slides, key=lambda s: (s.HasField("assignment"), s.create_time.seconds)
        ),
        next_page=listed.next_page_token and visit.seal.close(listed.next_page_token),
        refusal=refusal,
    )


def assign(visit: Visit) -> Response:
    form = visit.form
    if "dismiss" in form:
        assignment = pb.Assignment(dismissed=True)
    else:
        assignment = pb.Assignment(
            accession=form.get("accession", "").strip(),
            specimen_id=form.get("specimen_id", "").strip(),
            slide_id=form.get("slide_id", "").strip(),
        )
    request = pb.AssignUnmatchedSlideRequest(key=form.get("key", ""), assignment=assignment)
    try:
        visit.gateway.call(visit.gateway.stub.AssignUnmatchedSlide, request)
    except SecondreadError as error:
        if error.code not in (Code.BAD_INPUT, Code.NOT_FOUND, Code.TOO_LARGE):
            raise
        return show(visit, error.message)
    return RedirectResponse("/unmatched", 303)
