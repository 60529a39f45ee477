"""A loopback proxy in front of a test's own MinIO, to count, hold up or alter requests."""

import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

PATIENCE_S = 180


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes


@dataclass
class Hold:
    requests: list = field(default_factory=list)
    released: threading.Event = field(default_factory=threading.Event)


class Proxy:
    """Each of `hooks` is called with every request, before it is passed on."""

    def __init__(self, port):
        self.hooks = hooks = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def handle(self):
                self.minio = HTTPConnection("127.0.0.1", port)
                with suppress(OSError, HTTPException):  # Tests kill both ends.
                    super().handle()
                self.minio.close()

            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, unquote(self.path), dict(self.headers), body)
                for hook in list(hooks):
                    hook(request)
                self.minio.request(self.command, self.path, body, request.headers)
                response = self.minio.getresponse()
                data, headers = response.read(), dict(response.headers)
                if headers.pop("Transfer-Encoding", None):
                    headers["Content-Length"] = str(len(data))
                self.send_response_only(response.status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.settings = {"SECONDREAD_S3_ENDPOINT": f"http://127.0.0.1:{self._server.server_port}"}
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @contextmanager
    def calling(self, hook):
        self.hooks.append(hook)
        try:
            yield
        finally:
            self.hooks.remove(hook)

    @contextmanager
    def holding(self, matches):
        """Requests that match wait until the block ends."""
        hold = Hold()

        def hook(request):
            if matches(request):
                hold.requests.append(request)
                hold.released.wait(PATIENCE_S)

        try:
            with self.calling(hook):
                yield hold
        finally:
            hold.released.set()
