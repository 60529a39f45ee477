"""What a deployed process shows its operator: metrics, health, and a stop on request."""

import signal
import threading
from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from secondread.errors import Code, SecondreadError


def stop_signal() -> threading.Event:
    """An event that SIGTERM and SIGINT set."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def serve_monitoring(host: str, port: int, healthy: Callable[[], bool]) -> None:
    """Serve /metrics, and /healthz for probes that cannot speak TLS, on a thread of their own."""
    exporter = make_wsgi_app()

    def application(environ: dict[str, Any], respond: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/healthz":
            return exporter(environ, respond)  # type: ignore[no-any-return]
        respond("200 OK" if healthy() else "503 Service Unavailable", [])
        return []

    class Quiet(WSGIRequestHandler):
        def log_message(self, format: str, *args: Any) -> None: ...

    class Server(ThreadingWSGIServer):
        request_queue_size = 128  # Past the default of 5, a probe waits a second to connect.

    try:
        server = make_server(host, port, application, Server, Quiet)
    except OSError:
        raise port_in_use(port, "METRICS_PORT") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()


def port_in_use(port: int, setting: str) -> SecondreadError:
    return SecondreadError(
        f"Cannot listen on port {port}. Free it, or set SECONDREAD_{setting}.", Code.UNAVAILABLE
    )
