"""Runs the desk: its HTTPS server, its probes and metrics, and its certificate's rotation."""

import getpass
import logging
import os
import secrets
import socket
import ssl
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import uvicorn

import secondread
from secondread.errors import SecondreadError
from secondread.serving.logs import log, log_json_to_stderr
from secondread.serving.monitoring import port_in_use, serve_monitoring, stop_signal
from secondread.serving.tls import Identity
from secondread.v1.cases_pb2 import GetCaseSettingsRequest
from secondread_desk import metrics
from secondread_desk.app import build_app
from secondread_desk.gateway import Gateway
from secondread_desk.links import OneTimeLinks
from secondread_desk.settings import Settings, secrets_in

_UPKEEP_S = 10
_DRAIN_S = 20
_KEEP_ALIVE_S = 75  # Longer than a proxy's, so that it never sends on a closing connection.


def serve(server: str | None, store: str | None, port: int | None, name: str | None) -> None:
    """Until SIGTERM or SIGINT. `name` is who signs in by a one-time link."""
    settings = Settings.from_environment(**({} if port is None else {"port": port}))
    keys = secrets_in(settings.secret_file) if settings.secret_file else [secrets.token_hex(32)]
    certificate = _Certificate(settings.tls_dir) if settings.tls_dir else None
    if settings.oidc_issuer or settings.metrics_port:
        log_json_to_stderr()
    if settings.token_file:  # Or `connect` would send a second token.
        os.environ.pop("SECONDREAD_TOKEN", None)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port))
        settings.web = settings.web.rstrip("/") or _own_address(settings, listener)
        session = stack.enter_context(secondread.connect(server, store=store))
        gateway = Gateway(session.connection.stub, settings.token_file)
        links = None
        if not settings.oidc_issuer:
            announce = partial(_announce, settings.link_file)
            links = OneTimeLinks(settings.web, name or _user(), announce)
            if server and not settings.metrics_port:  # Someone is waiting to hear of a mistake.
                _probe(gateway)
        config = uvicorn.Config(
            build_app(settings, gateway, keys, links),
            ssl_context_factory=(lambda *_: certificate.context) if certificate else None,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # Addresses hold sign-in codes.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_DRAIN_S,
        )
        web_server, stopping = uvicorn.Server(config), stop_signal()
        stack.callback(stopping.set)
        if settings.metrics_port:
            serve_monitoring(
                settings.host,
                settings.metrics_port,
                lambda: web_server.started and not web_server.should_exit,
            )
        threading.Thread(
            target=_keep_up, args=(gateway, certificate, stopping), daemon=True
        ).start()
        if links:
            links.announce()
        web_server.should_exit = stopping.is_set()
        web_server.run([listener])


class _Certificate:
    """A folder of tls.crt and tls.key. New connections get the latest sound pair."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._identity = folder, Identity(folder, mutual=False)
        self.context = self._current = self._load()
        self.context.sni_callback = lambda sock, *_: setattr(sock, "context", self._current)

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self._folder / "tls.crt", self._folder / "tls.key")
        return context

    def refresh(self) -> None:
        self._identity.refresh()  # It exports the expiry.
        try:
            self._current = self._load()
        except OSError:  # Half replaced.
            log("certificate not loaded", logging.WARNING)


def _keep_up(gateway: Gateway, certificate: _Certificate | None, stopping: threading.Event) -> None:
    while not stopping.is_set():
        if certificate:
            certificate.refresh()
        try:
            _probe(gateway)
        except (SecondreadError, ValueError):  # The latter, if the channel has just been closed.
            metrics.GATEWAY_UP.set(0)
        stopping.wait(_UPKEEP_S)


def _probe(gateway: Gateway) -> None:
    gateway.call(gateway.stub.GetCaseSettings, GetCaseSettingsRequest())
    metrics.GATEWAY_UP.set(1)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError:
        raise port_in_use(port, "DESK_PORT") from None
    # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _own_address(settings: Settings, listener: socket.socket) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"http{'s' * bool(settings.tls_dir)}://{host}:{listener.getsockname()[1]}"


def _announce(file: Path | None, link: str) -> None:
    if file is None:
        print(f"Sign in with this link, which works once: {link}", flush=True)
        return
    draft = file.with_name(f".{file.name}.{secrets.token_hex(4)}")
    try:
        draft.touch(0o600, exist_ok=False)
        draft.write_text(f"{link}\n")
        draft.replace(file)
    except OSError as error:
        raise SecondreadError(f"{file} cannot be written: {error.strerror}.") from None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
