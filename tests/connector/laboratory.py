"""A laboratory's side of the connector: python-hl7's client, hl7apy's listener, and scans."""

import socket
import ssl
import threading
import time
from contextlib import contextmanager

import hl7
from hl7.client import MLLPClient
from hl7apy.mllp import AbstractHandler, MLLPServer


def eventually(condition, patience_s=120):
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def tls(purpose, folder, authority=None):
    context = ssl.create_default_context(purpose, cafile=authority or folder / "ca.crt")
    if folder:
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    context.verify_mode = ssl.CERT_REQUIRED
    return context


@contextmanager
def connect(host, port, certificate, name="localhost", authority=None):
    socket.create_connection((host, port)).close()  # The client leaks its socket if it is refused.
    with MLLPClient(host, port) as client:
        context = tls(ssl.Purpose.SERVER_AUTH, certificate, authority)
        client.socket = context.wrap_socket(client.socket, server_hostname=name)
        client.socket.settimeout(60)
        yield client


class Lis(MLLPServer):
    """Keeps each result that it is sent. `reply` gives the acknowledgement, as a message."""

    daemon_threads = True

    def __init__(self, port, certificate):
        self.received, self.reply = [], lambda result: result.create_ack()
        lis = self

        class Handler(AbstractHandler):
            def reply(self):
                result = hl7.parse(self.incoming_message)
                lis.received.append(result)
                return f"\x0b{lis.reply(result)}\x1c\r"

        super().__init__("127.0.0.1", port, {"ORU^R01^ORU_R01": (Handler,)})
        context = tls(ssl.Purpose.CLIENT_AUTH, certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def about(self, accession):
        return [result for result in self.received if result["OBR.F3"] == accession]
