"""A laboratory's side of the connector: python-hl7's client, hl7apy's listener, and scans."""

import itertools
import json
import os
import socket
import ssl
import threading
import time
from contextlib import contextmanager

import hl7
import numpy as np
import urllib3
from hl7.client import MLLPClient
from hl7apy.mllp import AbstractHandler, MLLPServer
from pydicom.uid import generate_uid

from deploy.credentials import kept_secret, write_private
from deploy.processes import Process, listening
from tests.connector.messages import BORN, NAME
from tests.core.slide_files import write_dicom

_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
_serials = itertools.count(1)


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

    def __init__(self, port, certificate, reply=lambda result: result.create_ack()):
        self.received, self.reply = [], reply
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


def send(stack, message, name="connector"):
    """The connector's acknowledgement."""
    with connect("127.0.0.1", stack[name].port, stack.lis_dir) as client:
        return hl7.parse(client.send_message(message.encode()).strip(b"\x0b\x1c\r"))


def glass():
    """A tiny blank slide, unlike any other. It costs little to read."""
    pixels = np.full((64, 64, 3), 240, np.uint8)
    pixels[0, :16, 0] += np.array(list(f"{next(_serials):016b}"), np.uint8)
    return pixels


def dicom(folder, pixels, accession, slide, patient="P1"):
    """A series of a scan and its label."""
    ids = {"AccessionNumber": accession, "ContainerIdentifier": slide, "PatientID": patient}
    ids |= {"series": generate_uid(), "StudyInstanceUID": generate_uid(), "Modality": "SM"}
    return [
        write_dicom(folder / ids["series"], pixels, PatientName=NAME, PatientBirthDate=BORN, **ids),
        write_dicom(folder / f"{ids['series']}.dcm", glass(), flavour="LABEL", **ids),
    ]


@contextmanager
def orthanc(folder, port):
    """Gives the connector's settings for it, and a way to store an instance in it."""
    password = kept_secret(folder / "password")
    basic = urllib3.make_headers(basic_auth=f"connector:{password}")
    configuration = {
        "HttpPort": port,
        "DicomServerEnabled": False,
        "RemoteAccessAllowed": False,
        "AuthenticationEnabled": True,
        "RegisteredUsers": {"connector": password},
        "StorageDirectory": str(folder / "data"),
        "IndexDirectory": str(folder / "data"),
        "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
    }
    command = ["Orthanc", str(write_private(folder / "orthanc.json", json.dumps(configuration)))]
    process = Process("orthanc", folder, command, {"PATH": _PATH}, lambda: listening(port))
    url = f"http://127.0.0.1:{port}"
    header = write_private(folder / "authorization", basic["authorization"])

    def store(path):
        with urllib3.PoolManager(headers=basic) as http:
            assert http.request("POST", f"{url}/instances", body=path.read_bytes()).status == 200

    process.start()
    try:
        process.wait_until_ready()
        yield {"DICOMWEB_URL": f"{url}/dicom-web", "DICOMWEB_AUTHORIZATION_FILE": header}, store
    finally:
        process.kill()
