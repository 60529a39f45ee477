"""Many cases, while each process that they pass through is killed in turn."""

import hashlib
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from importlib.resources import files
from pathlib import Path

import hl7
import pytest
import urllib3

from deploy.processes import Process, listening
from deploy.stack import FRONT_DOORS, Stack
from secondread.serving.service import SERVICES
from secondread.v1 import cases_pb2 as pb
from secondread.v1.gateway_pb2 import SetDefaultModelRequest
from tests.connector.laboratory import eventually, glass, send
from tests.connector.messages import observed, order
from tests.core.slide_files import write_tiff
from tests.deployment.gateway_lab import Caller, metric

CASES = 200
SETTINGS = {
    "SECONDREAD_THREADS": "1",
    "SECONDREAD_LEASE_S": "4",
    **{"SECONDREAD_CONNECTOR_LEASE_S": "3", "SECONDREAD_CONNECTOR_SETTLE_S": "0.2"},
    **{"SECONDREAD_CONNECTOR_POLL_S": "0.3"},
}
LIS = """
import json, os, sys, threading
from importlib.resources import files
from pathlib import Path
from tests.connector.laboratory import Lis

def keep(result):
    os.write(file, (json.dumps(str(result)) + "\\n").encode())
    return result.create_ack()

file = os.open("received", os.O_WRONLY | os.O_APPEND)
Lis(int(sys.argv[1]), Path(sys.argv[2]), keep)
threading.Event().wait()
"""


def until_accepted(stack, message):
    """As an LIS does, it sends a message again until it is acknowledged."""

    def accepted():
        try:
            return send(stack, message)["MSA.F1"] == "AA"
        except (OSError, IndexError, hl7.ParseException):
            return False

    eventually(accepted)


@pytest.mark.servers
def test_no_case_is_lost_doubled_or_given_another_s_slide(tmp_path):
    stack = Stack(tmp_path, SETTINGS, laboratory=True, services=(*SERVICES, *FRONT_DOORS))
    log, hashes, rng = stack.folder / "received", {}, random.Random(0)
    log.touch()
    stack.processes["lis"] = Process(
        "lis",
        stack.folder,
        [sys.executable, "-c", LIS, str(stack.lis_port), str(stack.lis_dir)],
        {"PYTHONPATH": str(Path(__file__).parents[2])},
        partial(listening, stack.lis_port),
    )

    def received():
        return {json.loads(line) for line in log.read_text().split("\n")[:-1]}

    def arrive(numbers):
        """Every case has a slide A1, and some a second. The order may come first, or last."""
        for number in numbers:
            accession, names = f"K{number}", ["A1", "A2"][: 1 + (number % 10 == 0)]
            message = order(accession, *names, placer=f"O{number}", patient=f"P{number}")
            steps = [partial(until_accepted, stack, message)] * (1 + (number % 7 == 0))
            for name in names:
                path = write_tiff(stack.scans / f".{accession}_{name}", glass())
                hashes[accession, name] = hashlib.sha256(path.read_bytes()).hexdigest()
                steps.append(partial(path.rename, stack.scans / f"{accession}_{name}.tiff"))
            for step in rng.sample(steps, len(steps)):
                step()

    with stack, closing(Caller(stack, "gateway", "")) as caller, ThreadPoolExecutor(1) as pool:
        stub = caller.stub
        starter = caller.import_model(files("secondread") / "starter.model")
        caller.call(stub.SetDefaultModel, SetDefaultModelRequest(sha256=starter.sha256))
        with urllib3.PoolManager(ca_certs=str(stack.ca_file)) as http:
            signed_in = http.request("GET", stack.link_file.read_text().strip(), redirect=False)
        session = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}
        victims = ["connector", "desk", "gateway", "lis", "connector"]
        batch = CASES // len(victims)
        arriving = []
        for start, victim in zip(range(0, CASES, batch), victims, strict=True):
            arriving.append(pool.submit(arrive, range(start, start + batch)))
            eventually(lambda start=start: len(received()) > start + batch // 8, 300)
            stack.kill(victim)
            assert len(received()) < start + batch, "it was killed with nothing in hand"
            stack.start(victim)
        for batch in arriving:
            batch.result()
        eventually(lambda: len(received()) >= CASES, 300)
        eventually(lambda: metric(stack["connector"], "secondread_unsent_results") == 0)

        results = [hl7.parse(text) for text in received()]
        assert len({result["MSH.F10"] for result in results}) == len(results) == CASES
        slides = {}
        for result in results:
            case = caller.call(stub.GetCase, pb.GetCaseRequest(accession=result["OBR.F3"]))
            number, found = case.accession[1:], observed(result)
            assert [result["OBR.F2"], result["PID.F3"]] == [f"O{number}", f"P{number}"]
            assert (found["LINK"], found["COMPLETE"]) == (case.link, "Y")
            assert [one.id for one in case.results] == [result["MSH.F10"]]
            assert [one.state for one in case.slides] == [pb.SLIDE_READ] * case.expected_slides
            slides |= {(case.accession, one.slide_id): one.sha256 for one in case.slides}
        assert slides == hashes
        eventually(lambda: not stub.ListUnmatchedSlides(pb.ListUnmatchedSlidesRequest()).slides)
        with urllib3.PoolManager(ca_certs=str(stack.ca_file)) as http:
            page = http.request("GET", case.link, headers=session, redirect=False)
        assert page.status == 200 and case.accession in page.data.decode()
