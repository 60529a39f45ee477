"""`secondread serve`: services on TCP, with TLS, health checks, metrics and a clean stop."""

import logging
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from secondread import rpc
from secondread.errors import SecondreadError
from secondread.serving import metrics
from secondread.serving.logs import log, log_json_to_stderr
from secondread.serving.monitoring import port_in_use, serve_monitoring, stop_signal
from secondread.serving.server import Admit, build_service, make_server
from secondread.serving.service import SERVICES, WORKERS, Service, Site
from secondread.serving.settings import Settings
from secondread.serving.tls import Identity, Peer, admit_service
from secondread.serving.tokens import Tokens
from secondread.serving.workspace import Workspace
from secondread.store import FolderStore, Store
from secondread.store.s3 import S3Store
from secondread.store.s3_client import BLOCK_BYTES, S3Connection

_REFRESH_S = 1
_PROBE_S = 5
_LAST_S = 3


def serve(names: Sequence[str], settings: Settings) -> None:
    """Run until SIGTERM or SIGINT, then finish the calls in hand and give up the jobs."""
    if unknown := set(names) - set(SERVICES):
        raise SecondreadError(
            f"{min(unknown)} is not a service. Choose from {', '.join(SERVICES)}."
        )
    log_json_to_stderr()
    stopping = stop_signal()

    internal = Identity(settings.tls_dir, mutual=True)
    refreshes = [internal.refresh]
    store, buckets = open_store(settings)
    peers = {name: Peer(getattr(settings, f"{name}_address"), internal) for name in WORKERS}
    workspace = Workspace(store, buckets, settings.ray)
    site = Site(store, workspace, settings.threads, settings.policy, peers)
    running = []
    for port, name in enumerate(names, settings.port):
        identity: Identity = internal
        admit: Admit = admit_service
        if name == "gateway":
            identity = Identity(settings.public_tls_dir or settings.tls_dir, mutual=False)
            tokens = Tokens(settings.tokens_dir)
            admit = tokens.admit
            refreshes += [identity.refresh, tokens.refresh]
        running.append(_Running(name, build_service(name, site), admit, identity, settings, port))

    serve_monitoring(settings.host, settings.metrics_port, lambda: not stopping.is_set())
    threading.Thread(target=_probe, args=(store, stopping), daemon=True).start()
    while not stopping.wait(_REFRESH_S):
        for refresh in refreshes:
            refresh()
    log("draining")
    # Python would wait at exit for a call that is still computing, and a fit may take hours.
    leave = threading.Timer(settings.drain_s + _LAST_S, os._exit, [0])
    leave.daemon = True
    leave.start()
    deadline = time.monotonic() + settings.drain_s
    for server in sorted(running, key=lambda server: server.name != "gateway"):
        server.drain(max(deadline - time.monotonic(), 0))


def open_store(settings: Settings) -> tuple[Store, dict[str, Store]]:
    """The store, checked, and the laboratory's buckets by name."""
    if not settings.store.startswith("s3://"):
        return FolderStore(Path(settings.store)), {}
    bucket = settings.store.removeprefix("s3://").rstrip("/")
    allowed = settings.allowed_buckets.replace(",", " ").split()
    if "/" in bucket or bucket in allowed:
        raise SecondreadError(
            "SECONDREAD_STORE must be a whole bucket, and not one of SECONDREAD_ALLOWED_BUCKETS."
        )
    connection = S3Connection(
        settings.s3_endpoint,
        settings.s3_access_key,
        settings.s3_secret_key.get_secret_value(),
        settings.s3_region,
        settings.s3_ca_file,
    )
    metrics.SLIDE_FETCHED.set_function(lambda: connection.block.cache_info().misses * BLOCK_BYTES)
    store = S3Store(connection, bucket)
    store.prepare()
    return store, {name: S3Store(connection, name) for name in allowed}


class _Running:
    """One service, listening."""

    def __init__(
        self,
        name: str,
        service: Service,
        admit: Admit,
        identity: Identity,
        settings: Settings,
        port: int,
    ) -> None:
        self.name, self._service = name, service
        self._server = make_server(name, service, admit)
        self._health = health.HealthServicer()
        self._health.set(service.descriptor.full_name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        listed = [service.descriptor.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(  # type: ignore[no-untyped-call]
            _GuardedReflection(listed, admit), self._server
        )
        try:
            self._server.add_secure_port(f"{settings.host}:{port}", identity.server_credentials())
        except RuntimeError:
            raise port_in_use(port, "PORT") from None
        service.start()
        self._server.start()
        log("serving", service=name, port=port)

    def drain(self, grace_s: float) -> None:
        self._health.enter_graceful_shutdown()
        stopped = self._server.stop(grace_s)
        self._service.drain()
        stopped.wait()
        self._service.stop()


class _GuardedReflection(reflection.ReflectionServicer):
    def __init__(self, names: list[str], admit: Admit) -> None:
        super().__init__(names)
        self._admit = admit

    def ServerReflectionInfo(self, request_iterator: Any, context: Any) -> Any:
        try:
            self._admit(context, "read")
        except SecondreadError as error:
            context.abort_with_status(rpc.to_status(error))
        return super().ServerReflectionInfo(request_iterator, context)


def _probe(store: Store, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            store.read("probes/up")
            metrics.STORE_UP.set(1)
        except SecondreadError:
            metrics.STORE_UP.set(0)
            log("store unreachable", logging.ERROR)
        stopping.wait(_PROBE_S)
