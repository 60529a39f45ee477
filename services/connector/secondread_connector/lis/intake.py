"""Answering the LIS: a message is accepted only once the gateway has stored all of it."""

from secondread.errors import Code
from secondread.serving.logs import as_error, log
from secondread.v1.cases_pb2 import CancelOrderRequest, OpenCaseRequest
from secondread_connector import metrics
from secondread_connector.gateway import Gateway
from secondread_connector.lis.reading import Refusal, read_header, read_message
from secondread_connector.lis.requests import Request, requests_in
from secondread_connector.lis.writing import UNAVAILABLE, acknowledgement
from secondread_connector.settings import Settings
from secondread_connector.slides.orders import announce

_CODES = {Code.BAD_INPUT: 102, Code.TOO_LARGE: 104, Code.NOT_FOUND: 204, Code.CONFLICT: 205}


def answer(data: bytes, gateway: Gateway, settings: Settings) -> bytes:
    header = refusal = None
    try:
        header = read_header(data, settings.charset)
        for request in requests_in(read_message(data, header), settings):
            _store(request, gateway, settings)
    except Refusal as refused:
        refusal = refused
    except Exception as failure:
        error = as_error(failure)
        code = _CODES.get(error.code, UNAVAILABLE)
        refusal = Refusal(code, "Not stored: send it again. " * (code == UNAVAILABLE) + str(error))
    outcome, reply = acknowledgement(header, refusal)
    metrics.MESSAGES.labels(metrics.OUTCOMES[outcome[1]]).inc()
    log("hl7 message", ack=outcome, error=refusal.code if refusal else None)
    return reply


def _store(request: Request, gateway: Gateway, settings: Settings) -> None:
    stub = gateway.stub
    if isinstance(request, OpenCaseRequest):
        case = gateway.call(stub.OpenCase, request)
        announce(gateway, case, request.order, settings.unique_slide_ids)
    elif isinstance(request, CancelOrderRequest):
        gateway.call(stub.CancelOrder, request)
    else:
        gateway.check_patient(request.request.accession, request.patient_id)
        gateway.call(stub.SignOutCase, request.request)
