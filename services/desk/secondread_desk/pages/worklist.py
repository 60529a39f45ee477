"""The worklist. A search is sent as a form and comes back sealed, so no address holds one."""

from urllib.parse import urlencode

from starlette.responses import RedirectResponse, Response

from secondread.limits import MAX_ID_CHARACTERS
from secondread.v1 import cases_pb2 as pb
from secondread.v1 import result_pb2
from secondread_desk.visits import Visit

_PAGE_SIZE = 50
_LATER = (pb.URGENCY_UNSPECIFIED, pb.URGENCY_WAITING, pb.URGENCY_DONE)
_TO_REVIEW = [urgency for urgency in pb.Urgency.values() if urgency not in _LATER]
_VIEWS = {
    "": ("To review", pb.ListCasesRequest(urgencies=_TO_REVIEW)),
    "discordant": ("Discordant", pb.ListCasesRequest(discordant=True)),
    "waiting": ("Waiting", pb.ListCasesRequest(states=[pb.CASE_WAITING, pb.CASE_INCOMPLETE])),
    "done": ("Done", pb.ListCasesRequest(urgencies=[pb.URGENCY_DONE])),
    "all": ("All", pb.ListCasesRequest()),
}
_STATUSES = {
    "decided": ("Decided", result_pb2.DECIDED),
    "review": ("Needs review", result_pb2.NEEDS_REVIEW),
    "unassessed": ("Cannot assess", result_pb2.CANNOT_ASSESS),
}
_FILTERS = ("status", "label", "month", "model", "scanner")


def link(**parameters: str) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"/?{query}" if query else "/"


def show(visit: Visit) -> Response:
    view = visit.query("view") if visit.query("view") in _VIEWS else ""
    filters = {name: visit.query(name) for name in _FILTERS}
    request = pb.ListCasesRequest(
        search=visit.sealed_query("search"),
        statuses=[_STATUSES[filters["status"]][1]] if filters["status"] in _STATUSES else [],
        label=filters["label"],
        month=filters["month"],
        model=filters["model"],
        scanner=filters["scanner"],
        page_size=_PAGE_SIZE,
        page_token=visit.sealed_query("page"),
    )
    request.MergeFrom(_VIEWS[view][1])
    listed = visit.gateway.call(visit.gateway.stub.ListCases, request)
    kept = filters | {"search": visit.query("search")}
    after = listed.next_page_token
    labels = [label for case in listed.cases for label in case.classes]
    return visit.render(
        "worklist",
        listed=listed,
        view=view,
        views=[(name, title, link(view=name, **kept)) for name, (title, _) in _VIEWS.items()],
        search=request.search,
        filters=filters,
        filtered=any(kept.values()),
        statuses={name: title for name, (title, _) in _STATUSES.items()},
        labels=[*filter(None, dict.fromkeys([*labels, request.label]))],
        first_page=request.page_token and link(view=view, **kept),
        next_page=after and link(view=view, page=visit.seal.close(after), **kept),
    )


def search(visit: Visit) -> Response:
    """Someone who types an accession wants that case, whichever list it is on."""
    text = visit.form.get("search", "").strip()[:MAX_ID_CHARACTERS]
    filters = {name: visit.form.get(name, "")[:MAX_ID_CHARACTERS] for name in _FILTERS}
    view = "all" if text else visit.form.get("view", "")
    return RedirectResponse(link(view=view, search=text and visit.seal.close(text), **filters), 303)
