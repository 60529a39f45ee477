"""The methods for cases, for the `methods` part of benchmarks/gateway.py."""

from collections.abc import Callable
from typing import Any

from secondread.store import Store
from secondread.v1 import cases_pb2 as pb
from tests.gateway.many_cases import fill


def time_cases(
    measure: Callable[..., Any], stub: Any, store: Store, accession: str, scale: int
) -> None:
    """`accession` is a finished case of 2 slides for each unit of `scale`."""
    usual, size = "a case of 2 slides", 10 * scale
    case = measure("GetCase", usual, pb.GetCaseRequest(accession=accession))
    measure("FetchReport", usual, pb.FetchReportRequest(accession=accession))
    script = pb.FetchReportFileRequest(case_id=case.id, slide=1, name="report/data.js")
    measure("FetchReportFile", usual, script)
    measure("ReviewCase", usual, pb.ReviewCaseRequest(id=case.id, review={"opinion": pb.AGREE}))
    measure("SignOutCase", usual, pb.SignOutCaseRequest(id=case.id, codes=["benign"]))
    order = pb.Order(slides=[{"slide_id": str(number)} for number in range(2 * scale)])
    measure("OpenCase", usual, pb.OpenCaseRequest(accession=f"ordered {scale}", order=order))
    measure("CancelOrder", usual, pb.CancelOrderRequest(accession=f"ordered {scale}"))

    fill(store, 100 * scale)
    measure("ListCases", "100 cases", pb.ListCasesRequest())
    measure("GetCaseStatistics", "100 cases", pb.GetCaseStatisticsRequest())
    measure("GetCaseSettings", "100 cases", pb.GetCaseSettingsRequest())
    measure("UpdateCaseSettings", "100 cases", pb.UpdateCaseSettingsRequest(settings={"wait_s": 9}))
    measure("ExportCohort", "a page of 10", pb.ExportCohortRequest(page_size=size))

    state = pb.State(space="benchmark", key="0", value=bytes(1000 * scale))
    slide, name = pb.UnmatchedSlide(key="0", name="x" * 1000 * scale), {"space": state.space}
    for number in range(1, size):
        stub.PutState(pb.PutStateRequest(state={**name, "key": str(number)}))
        stub.PutUnmatchedSlide(
            pb.PutUnmatchedSlideRequest(slide=pb.UnmatchedSlide(key=str(number)))
        )
    measure("PutState", "1 kB", pb.PutStateRequest(state=state))
    measure("GetState", "1 kB", pb.GetStateRequest(**name, key="0"))
    measure("ListStates", "a page of 10", pb.ListStatesRequest(**name, page_size=size))
    measure("DeleteState", "1 kB", pb.DeleteStateRequest(**name, key="0"))
    measure("PutUnmatchedSlide", "1 kB", pb.PutUnmatchedSlideRequest(slide=slide))
    dismissal = pb.AssignUnmatchedSlideRequest(key="0", assignment={"dismissed": True})
    measure("AssignUnmatchedSlide", "1 kB", dismissal)
    measure("ListUnmatchedSlides", "a page of 10", pb.ListUnmatchedSlidesRequest(page_size=size))
    measure("DeleteUnmatchedSlide", "1 kB", pb.DeleteUnmatchedSlideRequest(key="0"))
