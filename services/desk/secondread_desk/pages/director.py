"""The director's page: how the second read compares with the first, and whether it drifts."""

from starlette.responses import Response

from secondread.v1 import cases_pb2 as pb
from secondread.v1.gateway_pb2 import ListModelsRequest
from secondread_desk.pages import worklist
from secondread_desk.visits import Visit

_DISCORDANT_SHOWN = 10


def show(visit: Visit) -> Response:
    gateway, model, scanner = visit.gateway, visit.query("model"), visit.query("scanner")
    request = pb.GetCaseStatisticsRequest(
        first_month=visit.query("first_month"),
        last_month=visit.query("last_month"),
        model=model,
        scanner=scanner,
    )
    discordant = pb.ListCasesRequest(
        discordant=True, model=model, scanner=scanner, page_size=_DISCORDANT_SHOWN
    )
    models = gateway.call(gateway.stub.ListModels, ListModelsRequest()).models
    return visit.render(
        "director",
        names={one.sha256: one.manifest.name for one in models},
        asked=request,
        figures=gateway.call(gateway.stub.GetCaseStatistics, request),
        discordant=gateway.call(gateway.stub.ListCases, discordant),
        cases_link=lambda **more: worklist.link(**{"model": model, "scanner": scanner} | more),
    )
