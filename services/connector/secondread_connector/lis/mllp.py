"""MLLP over TLS, in both directions. Certificates are read anew for each connection."""

import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address, ip_network
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

from secondread.serving.logs import log
from secondread_connector import metrics
from secondread_connector.lis.reading import MAX_MESSAGE_BYTES
from secondread_connector.settings import Settings, listed

MAX_CONNECTIONS = 64
_START, _END = b"\x0b", b"\x1c"
_CONNECT_S, _ANSWER_S = 10, 60


def frame(message: bytes) -> bytes:
    return _START + message + _END + b"\r"


def frames(connection: socket.socket) -> Iterator[bytes]:
    """Each message, until the peer closes. One that is too large is cut just past the limit.

    Bytes that come outside a frame are given as an empty message.
    """
    held, inside = bytearray(), False
    while chunk := connection.recv(1 << 16):
        while chunk:
            if not inside:
                stray, start, chunk = chunk.partition(_START)
                inside = bool(start)
                if stray.strip(b"\r\n\0 "):
                    yield b""
                continue
            piece, end, chunk = chunk.partition(_END)
            if _START in piece:  # The sender has given up a message, and begun again.
                held, piece = bytearray(), piece.rpartition(_START)[2]
            held += piece[: MAX_MESSAGE_BYTES + 1 - len(held)]
            if end:
                yield bytes(held)
                held, inside = bytearray(), False


def tls_context(settings: Settings, purpose: ssl.Purpose) -> ssl.SSLContext:
    authority = settings.lis_ca_file or settings.tls_dir / "ca.crt"
    context = ssl.create_default_context(purpose, cafile=authority)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.load_cert_chain(settings.tls_dir / "tls.crt", settings.tls_dir / "tls.key")
    return context


class Listener(ThreadingTCPServer):
    """HL7 has no credential of its own, so a caller needs a certificate or a trusted address."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, settings: Settings, answer: Callable[[bytes], bytes]) -> None:
        self._settings, self._answer = settings, answer
        self._room = threading.BoundedSemaphore(MAX_CONNECTIONS)
        super().__init__((settings.host, settings.port), BaseRequestHandler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        request.settimeout(_CONNECT_S)
        try:
            connection = self._admit(request, client_address[0])
        except OSError as error:
            if not isinstance(error, ssl.SSLEOFError | ConnectionError):  # Not a port's probe.
                metrics.MESSAGES.labels("unauthenticated").inc()
                cause = getattr(error, "reason", None) or type(error).__name__
                log("hl7 caller refused", logging.WARNING, cause=cause)
            return
        with connection, suppress(OSError):
            if not self._room.acquire(timeout=_CONNECT_S):
                log("hl7 connections full", logging.WARNING)
                return
            try:
                connection.settimeout(None)  # An LIS keeps its connection open for days.
                for message in frames(connection):
                    connection.sendall(frame(self._answer(message)))
            finally:
                self._room.release()

    def _admit(self, request: socket.socket, host: str) -> ssl.SSLSocket:
        networks = map(ip_network, listed(self._settings.lis_networks))
        context = tls_context(self._settings, ssl.Purpose.CLIENT_AUTH)
        if any(ip_address(host) in network for network in networks):
            return context.wrap_socket(request, server_side=True)
        context.verify_mode = ssl.CERT_REQUIRED
        connection = context.wrap_socket(request, server_side=True)
        certificate: Any = connection.getpeercert()
        names = {name for _, name in certificate.get("subjectAltName", ())}
        if (allowed := listed(self._settings.lis_names)) and names.isdisjoint(allowed):
            connection.close()
            raise PermissionError
        return connection


@contextmanager
def calling_lis(settings: Settings) -> Iterator[tuple[Callable[[bytes], None], Iterator[bytes]]]:
    """A way to send a message to the LIS, and its answers."""
    host, _, port = settings.lis_address.rpartition(":")
    context = tls_context(settings, ssl.Purpose.SERVER_AUTH)
    with (
        socket.create_connection((host, int(port)), _CONNECT_S) as plain,
        context.wrap_socket(plain, server_hostname=host) as connection,
    ):
        connection.settimeout(_ANSWER_S)
        yield lambda message: connection.sendall(frame(message)), frames(connection)
