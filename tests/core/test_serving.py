import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status
from hypothesis import given
from hypothesis import strategies as st

from deploy.credentials import Authority
from secondread import rpc
from secondread.errors import Code, SecondreadError
from secondread.serving import tokens
from secondread.serving.deployed import open_store
from secondread.serving.server import make_server
from secondread.serving.service import LANES, Service
from secondread.serving.settings import Settings
from secondread.serving.tls import Identity
from secondread.serving.turns import Turns
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.gateway_pb2_grpc import GatewayServiceStub

TOKEN = "t" * 16


def bearing(token):
    return SimpleNamespace(invocation_metadata=lambda: [("authorization", f"Bearer {token}")])


def test_a_token_past_its_rate_is_refused_alone_and_recovers(tmp_path, monkeypatch):
    (tmp_path / "read.busy").write_text(TOKEN)
    (tmp_path / "read.calm").write_text(TOKEN.upper())
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(tokens, "time", clock)
    callers = tokens.Tokens(tmp_path)

    def admitted_until_refused():
        for count in range(10_000):
            try:
                callers.admit(bearing(TOKEN), "read")
            except SecondreadError as error:
                assert error.code == Code.BUSY
                return count
        return None

    assert admitted_until_refused() == pytest.approx(tokens.BURST_CALLS, abs=1)
    assert callers.admit(bearing(TOKEN.upper()), "read") == "read.calm"
    clock.monotonic = lambda: 1.0
    assert admitted_until_refused() == pytest.approx(tokens.MAX_CALLS_PER_S, abs=1)


def test_a_gateway_will_not_start_without_a_usable_token(tmp_path):
    (tmp_path / "admin.short").write_text("secret")
    (tmp_path / "owner.unknown-role").write_text(TOKEN)
    for folder in (None, tmp_path, tmp_path / "absent"):
        with pytest.raises(SecondreadError, match="SECONDREAD_TOKENS_DIR"):
            tokens.Tokens(folder)


def test_a_token_in_two_files_has_the_lesser_role(tmp_path):
    for name in ("admin.a", "read.b"):
        (tmp_path / name).write_text(TOKEN)
    assert tokens.Tokens(tmp_path).admit(bearing(TOKEN), "read") == "read.b"


@pytest.mark.parametrize("name", ["tls.key", "tls.crt", "ca.crt"])
def test_a_half_replaced_certificate_is_passed_over(tmp_path, name):
    authority = Authority()
    identity = Identity(authority.issue(tmp_path / "tls"), mutual=True)
    good, other = identity.files, authority.issue(tmp_path / "other")
    (tmp_path / "tls" / name).write_text("" if name == "ca.crt" else (other / name).read_text())
    identity.refresh()
    assert identity.files == good
    authority.issue(tmp_path / "tls")
    identity.refresh()
    assert identity.files != good


def test_settings_name_what_is_wrong_and_the_store_cannot_be_an_allowed_bucket(monkeypatch):
    monkeypatch.setenv("SECONDREAD_KEEP_CACHES_DAYS", "forever")
    given = {"store": "s3://own", "tls_dir": "tls"}
    assert Settings.from_environment(**given).policy.keep_caches_days is None
    with pytest.raises(SecondreadError, match="not one of SECONDREAD_ALLOWED_BUCKETS"):
        open_store(Settings.from_environment(**given, allowed_buckets="scans, own"))
    monkeypatch.setenv("SECONDREAD_KEEP_AUDIT_DAYS", "0")
    with pytest.raises(SecondreadError, match="SECONDREAD_KEEP_AUDIT_DAYS"):
        Settings.from_environment(**given)


@given(st.lists(st.tuples(st.sampled_from(LANES), st.booleans(), st.booleans()), max_size=12))
def test_every_call_gets_a_turn_and_a_suspect_has_no_short_call_beside_it(calls):
    turns, running, seen = Turns(2), [], []

    def run(call):
        with turns.taken(*call):
            running.append(call)
            seen.append(list(running))
            time.sleep(0.001)
            running.remove(call)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(run, calls))
    assert len(seen) == len(calls)
    for together in seen:
        assert all(sum(lane == one for one, _, _ in together) <= 2 for lane in LANES)
        short = [alone for _, alone, long in together if not long]
        assert not any(short) or len(short) == 1


def test_fits_that_fill_their_lane_hold_up_no_analysis_even_with_a_suspect_behind_them():
    turns, analysed = Turns(1), threading.Event()

    def take(lane, alone, then=lambda: None):
        with turns.taken(lane, alone):
            then()

    with ThreadPoolExecutor(2) as pool, turns.taken("research", long=True):
        pool.submit(take, "research", True)
        while not turns._waiting:
            time.sleep(0.001)
        pool.submit(take, "analysis", True, analysed.set)
        assert analysed.wait(60)


@pytest.fixture
def serving(tmp_path_factory):
    """Gives a channel to a gateway whose every method is `handler`."""
    descriptor = pb.DESCRIPTOR.services_by_name["GatewayService"]
    address = f"unix:{tmp_path_factory.mktemp('s')}/s"

    def start(handler, admit=lambda context, role: "test"):
        handlers = dict.fromkeys(descriptor.methods_by_name, handler)
        server = make_server("gateway", Service(descriptor, handlers), admit)
        server.add_insecure_port(address)
        server.start()
        stack.callback(server.stop, None)
        return stack.enter_context(grpc.insecure_channel(address))

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("code", Code)
def test_an_error_crosses_grpc_with_its_code_and_details(serving, code):
    def refuse(request, call):
        raise SecondreadError("µ" * 10_000, code)

    with pytest.raises(grpc.RpcError) as raised:
        GatewayServiceStub(serving(refuse)).GetJob(pb.GetJobRequest())
    error, info = rpc.from_status(raised.value), error_details_pb2.ErrorInfo()
    assert error.code == code and error.message.startswith("µµµ")
    assert rpc_status.from_call(raised.value).details[0].Unpack(info)
    assert (info.domain, info.reason) == ("secondread", code.name)


def test_bytes_that_are_no_request_are_bad_input(serving):
    call = serving(None).unary_unary("/secondread.v1.GatewayService/GetJob").future(b"\xff\xff")
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_stranger_is_refused_before_their_request_is_read(serving):
    def refuse(context, role):
        raise SecondreadError("No.", Code.UNAUTHENTICATED)

    never = threading.Event()
    method = serving(None, refuse).stream_unary("/secondread.v1.GatewayService/SubmitJob")
    call = method.future((b"" for _ in range(1) if not never.wait()), timeout=60)
    assert call.code() == grpc.StatusCode.UNAUTHENTICATED
    never.set()
