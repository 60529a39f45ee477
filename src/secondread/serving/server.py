"""A gRPC server for any service. Every call passes through here: credentials, errors, metrics."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from secondread import rpc
from secondread.serving import metrics
from secondread.serving.logs import as_error, log
from secondread.serving.service import JOB_HEADER, LANE_HEADER, LANES, Call, Service, Site

Admit = Callable[[grpc.ServicerContext, str], str]
"""Gives the caller's name, given the call and the role that it needs, or refuses."""

MAX_OPEN_CALLS = 512


def build_service(name: str, site: Site) -> Service:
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
    handlers = {m.name: _method(name, service, m, admit) for m in service.descriptor.methods}
    return grpc.server(
        ThreadPoolExecutor(MAX_OPEN_CALLS, name),
        [grpc.method_handlers_generic_handler(service.descriptor.full_name, handlers)],
        options=options,
        maximum_concurrent_rpcs=MAX_OPEN_CALLS,
    )


def _method(
    name: str, service: Service, method: MethodDescriptor, admit: Admit
) -> "grpc.RpcMethodHandler[Any, Any]":
    handler = service.handlers[method.name]
    role = service.roles.get(method.name, "admin")
    metrics.CALLS.labels(name, method.name, "OK")

    @contextmanager
    def observed(context: grpc.ServicerContext) -> Iterator[Call]:
        headers = {key: str(value) for key, value in context.invocation_metadata()}
        job = "".join(re.findall("^[0-9a-f]{32}$", headers.get(JOB_HEADER, "")))
        lane = headers[LANE_HEADER] if headers.get(LANE_HEADER) in LANES else LANES[0]
        started, code = time.perf_counter(), "OK"
        try:
            with metrics.IN_FLIGHT.labels(name).track_inprogress():
                yield Call(admit(context, role), method.name, lane, context.is_active)
        except Exception as raised:
            if not context.is_active():
                code = "CANCELLED"
                raise grpc.RpcError from None
            error = as_error(raised, job=job)
            code = error.code.value
            context.abort_with_status(rpc.to_status(error))
        finally:
            seconds = time.perf_counter() - started
            metrics.CALLS.labels(name, method.name, code).inc()
            metrics.CALL_SECONDS.labels(name, method.name).observe(seconds)
            log(
                "call",
                service=name,
                method=method.name,
                code=code,
                job=job,
                seconds=round(seconds, 4),
            )

    def unary(request: Any, context: grpc.ServicerContext) -> Any:
        with observed(context) as call:
            response = handler(request, call)
            metrics.count_work(name, method.name, request, response)
            return response

    def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        with observed(context) as call:
            yield from handler(request, call)

    codecs: Any = (
        GetMessageClass(method.input_type).FromString,
        GetMessageClass(method.output_type).SerializeToString,
    )
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream, *codecs)
    if method.client_streaming:
        return grpc.stream_unary_rpc_method_handler(unary, *codecs)
    return grpc.unary_unary_rpc_method_handler(unary, *codecs)
