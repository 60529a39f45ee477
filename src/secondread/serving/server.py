"""A gRPC server for any service. Every call passes through here: credentials, errors, metrics."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.metadata import entry_points
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from secondread import rpc
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_ID_CHARACTERS
from secondread.serving import metrics
from secondread.serving.capacity import share_heaps
from secondread.serving.logs import as_error, log
from secondread.serving.service import (
    ALONE_HEADER,
    JOB_HEADER,
    LANE_HEADER,
    LANES,
    PERSON_HEADER,
    Call,
    Service,
    Site,
)

Admit = Callable[[grpc.ServicerContext, str], str]
"""Gives the caller's name, given the call and the role that it needs, or refuses."""

MAX_OPEN_CALLS = 512


def build_service(name: str, site: Site) -> Service:
    share_heaps(site.threads)
    service: Service = entry_points(group="secondread.services")[name].load()(site)
    return service


def make_server(name: str, service: Service, admit: Admit) -> grpc.Server:
    """A server with its own threads, not yet listening."""
    public = name == "gateway"
    options = [
        (
            "grpc.max_receive_message_length",
            rpc.MAX_REQUEST_BYTES if public else rpc.MAX_WORK_BYTES,
        ),
        ("grpc.so_reuseport", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
        # Reconnecting makes a caller look the name up again, and so find new replicas.
        ("grpc.max_connection_age_ms", 300_000 if public else 30_000),
    ]
    metrics.start_at_zero(name, (method.name for method in service.descriptor.methods))
    methods = (method for method in service.descriptor.methods if method.name in service.handlers)
    handlers = {method.name: _method(name, service, method, admit) for method in methods}
    return grpc.server(
        ThreadPoolExecutor(MAX_OPEN_CALLS, name),
        [grpc.method_handlers_generic_handler(service.descriptor.full_name, handlers)],
        options=options,
        maximum_concurrent_rpcs=MAX_OPEN_CALLS,
    )


def _method(
    name: str, service: Service, method: MethodDescriptor, admit: Admit
) -> "grpc.RpcMethodHandler[Any, Any]":
    """Every request is taken as a stream, so that none is read before its caller is admitted."""
    handler = service.handlers[method.name]
    role = service.roles.get(method.name, "admin")
    request_type = GetMessageClass(method.input_type)

    def parse(data: bytes) -> Any:
        try:
            return request_type.FromString(data)
        except DecodeError:
            raise SecondreadError(f"The request is not a {method.input_type.name}.") from None

    def answer(arriving: Iterator[bytes], call: Call, logged: dict[str, str]) -> Any:
        requests = map(parse, arriving)
        request = requests if method.client_streaming else next(requests, None)
        if request is None:
            raise SecondreadError("No request arrived.", Code.CANCELLED)
        logged["job"] = logged["job"] or _job_id(getattr(request, "id", ""))
        response = handler(request, call)
        logged["job"] = logged["job"] or _job_id(getattr(response, "id", ""))
        metrics.count_work(name, method.name, request, response)
        return response

    @contextmanager
    def observed(context: grpc.ServicerContext) -> Iterator[tuple[Call, dict[str, str]]]:
        headers = {key: str(value) for key, value in context.invocation_metadata()}
        lane = headers[LANE_HEADER] if headers.get(LANE_HEADER) in LANES else LANES[0]
        begin = partial(context.send_initial_metadata, ((ALONE_HEADER, "1"),))
        alone = begin if ALONE_HEADER in headers else None
        logged = {"service": name, "method": method.name, "code": "CANCELLED"}
        logged["job"], started = _job_id(headers.get(JOB_HEADER, "")), time.perf_counter()
        try:
            with metrics.IN_FLIGHT.labels(name).track_inprogress():
                person = unquote(headers.get(PERSON_HEADER, ""))[:MAX_ID_CHARACTERS]
                # A token that may only read is not trusted to say whom it acts for.
                caller = admit(context, "submit" if person and role == "read" else role)
                logged["caller"] = caller
                yield Call(caller, method.name, lane, context.is_active, alone, person), logged
            logged["code"] = "OK"
        except Exception as raised:
            if not context.is_active():
                context.abort(grpc.StatusCode.CANCELLED, "The caller has gone.")
            error = as_error(raised, job=logged["job"])
            logged["code"] = error.code.value
            context.abort_with_status(rpc.to_status(error))
        finally:
            seconds = time.perf_counter() - started
            metrics.CALLS.labels(name, method.name, logged["code"]).inc()
            metrics.CALL_SECONDS.labels(name, method.name).observe(seconds)
            log("call", logging.INFO, **logged, seconds=round(seconds, 4))

    def unary(arriving: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        with observed(context) as (call, logged):
            return answer(arriving, call, logged)

    def stream(arriving: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Any]:
        with observed(context) as (call, logged):
            yield from answer(arriving, call, logged)

    serialize: Any = GetMessageClass(method.output_type).SerializeToString
    if method.server_streaming:
        return grpc.stream_stream_rpc_method_handler(stream, response_serializer=serialize)
    return grpc.stream_unary_rpc_method_handler(unary, response_serializer=serialize)


def _job_id(text: object) -> str:
    """Other text may be a caller's own, which is never logged."""
    return text if isinstance(text, str) and re.fullmatch("[0-9a-f]{32}", text) else ""
