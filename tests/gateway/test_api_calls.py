"""The gateway's calls to a worker, against a small server that answers as the test says."""

import threading

import grpc
import pytest

from secondread.errors import Code, SecondreadError
from secondread.serving.server import make_server
from secondread.serving.service import Service
from secondread.v1 import texton_pb2 as pb
from secondread.v1.texton_pb2_grpc import TextonServiceStub
from secondread_gateway.pipeline import calls
from tests.gateway.front_desk import code_of


class Worker:
    """Refuses with each of `codes` in turn, and then does `then`."""

    def __init__(self):
        self.codes, self.then, self.calls = [], lambda: None, 0

    def answer(self, request, call):
        self.calls += 1
        if self.codes:
            raise SecondreadError("No.", self.codes.pop(0))
        self.then()
        return pb.EncodeResponse(table=call.lane)


@pytest.fixture
def worker(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(calls, "_PAUSES_S", (0, 0, 0))
    worker, descriptor = Worker(), pb.DESCRIPTOR.services_by_name["TextonService"]
    handlers = dict.fromkeys(descriptor.methods_by_name, worker.answer)
    server = make_server("texton", Service(descriptor, handlers), lambda context, role: "test")
    address = f"unix:{tmp_path_factory.mktemp('s')}/s"
    server.add_insecure_port(address)
    server.start()
    with grpc.insecure_channel(address) as channel:
        worker.caller = calls.Calls({"texton": lambda: channel}, "0" * 32, "research")
        stub = TextonServiceStub(worker.caller.channel("texton"))
        worker.encode = lambda: stub.Encode(pb.EncodeRequest())
        yield worker
    server.stop(None)


def test_a_passing_failure_is_tried_again(worker):
    worker.codes = [Code.UNAVAILABLE, Code.BUSY]
    assert worker.encode().table == "research"


def test_retries_are_bounded(worker):
    worker.codes = [Code.UNAVAILABLE] * 100
    assert (code_of(worker.encode), worker.calls) == (Code.UNAVAILABLE, 4)


@pytest.mark.parametrize("code", [Code.BAD_INPUT, Code.INTERNAL, Code.NOT_READY])
def test_a_worker_s_own_refusal_is_not_tried_again(worker, code):
    worker.codes = [code]
    assert (code_of(worker.encode), worker.calls) == (code, 1)


@pytest.mark.parametrize("code", [Code.UNAVAILABLE, Code.CANCELLED])
def test_a_call_that_hangs_ends_at_its_deadline_or_when_the_job_stops(worker, monkeypatch, code):
    over = threading.Event()
    if code == Code.UNAVAILABLE:
        monkeypatch.setattr(calls, "_DEADLINE_S", 0.1)
        worker.then = over.wait
    else:
        worker.then = lambda: (worker.caller.stop(), over.wait())
    try:
        assert code_of(worker.encode) == code and worker.calls <= 1
    finally:
        over.set()
