"""The S3 store on real MinIO, behind a loopback proxy that fails as busy stores do."""

import io
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from deploy.stack import BUCKET, Stack
from secondread.errors import Code, SecondreadError
from secondread.store.records import load, update
from secondread.store.s3 import S3Connection, S3Store
from secondread.v1.records_pb2 import JobRecord

REGION = "eu-north-7"
LARGE = bytes(17 << 20)
servers = pytest.mark.servers


def error(status, code, more=""):
    body = f"<Error><Code>{code}</Code><Message>no</Message>{more}</Error>".encode()
    return status, {"Content-Type": "application/xml"}, body


class Faults(BaseHTTPRequestHandler):
    """Answers the next matching requests by `server.faults`. An answer of None hangs up."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

        def forward():
            minio = HTTPConnection("127.0.0.1", self.server.minio_port)
            minio.request(self.command, self.path, body, dict(self.headers))
            with minio.getresponse() as response:
                answer = response.status, dict(response.headers), response.read()
            minio.close()
            return answer

        faults = self.server.faults
        faulty = faults and self.command == faults[0][0] and faults[0][1] in self.path
        if answer := (faults.pop(0)[2](forward) if faulty else forward()):
            status, headers, data = answer
            headers.pop("Transfer-Encoding", None)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(data)} | headers).items():
                self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_): ...


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("stack"), services=())
    stack["minio"].environment["MINIO_SITE_REGION"] = REGION
    with stack:
        stack.store().prepare()
        yield stack


@pytest.fixture
def waited(monkeypatch):
    """The pauses between tries, which are noted and not taken."""
    pauses = []
    monkeypatch.setattr(
        "urllib3.Retry.sleep", lambda r, _=None: pauses.append(r.get_backoff_time())
    )
    return pauses


@pytest.fixture
def store(stack, waited):
    with ThreadingHTTPServer(("127.0.0.1", 0), Faults) as proxy:
        proxy.minio_port, proxy.faults = stack["minio"].port, []
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        keys = stack.s3_access_key, stack.s3_secret_key
        connection = S3Connection(f"http://127.0.0.1:{proxy.server_port}", *keys, "", None)
        store = S3Store(connection, BUCKET)
        store.faults = proxy.faults
        yield store
        proxy.shutdown()


def instead(answer):
    return lambda forward: answer


def afterwards(answer, meanwhile=lambda: None):
    """The store does as asked, but its answer is replaced."""

    def fault(forward):
        forward()
        meanwhile()
        return answer

    return fault


@servers
@pytest.mark.parametrize("answer", [error(200, "InternalError"), (200, {}, b"  "), None])
def test_a_completion_that_fails_is_tried_again_and_never_counts_as_written(store, answer):
    store.put("large", b"old")
    store.faults += [("POST", "uploadId", instead(answer))] * 50
    with pytest.raises(SecondreadError) as raised:
        store.put_stream("large", io.BytesIO(LARGE), len(LARGE))
    assert (raised.value.code, store.get("large")) == (Code.UNAVAILABLE, b"old")
    del store.faults[2:]
    store.put("large", LARGE)
    assert store.stat("large").size == len(LARGE) and not store.faults


@servers
@pytest.mark.parametrize("answer", [error(200, "InternalError"), error(504, "Timeout"), None])
def test_a_completion_whose_answer_is_lost_counts_as_written(store, answer):
    store.delete("large")
    store.faults.append(("POST", "uploadId", afterwards(answer)))
    store.put("large", LARGE)
    assert store.stat("large").size == len(LARGE) and not store.faults


@servers
@pytest.mark.parametrize("answer", [error(503, "SlowDown"), error(200, "InternalError"), None])
def test_every_post_is_tried_again(store, answer):
    store.faults += [("POST", part, instead(answer)) for part in ("uploads", "uploadId", "delete")]
    store.put("posts/large", LARGE)
    assert store.exists("posts/large")
    store.delete_all("posts/")
    assert not store.exists("posts/large") and not store.faults


@servers
@pytest.mark.parametrize("method", ["GET", "HEAD", "PUT", "DELETE"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_store_is_waited_for_half_a_minute(store, waited, method, status):
    store.put("busy", b"data")
    call = {"GET": store.get, "HEAD": store.stat, "DELETE": store.delete}.get(
        method, lambda key: store.create(key, b"")
    )
    store.faults += [(method, "busy", instead(error(status, "SlowDown")))] * 19
    with pytest.raises(SecondreadError) as raised:
        call("busy")
    assert raised.value.code == Code.UNAVAILABLE and 25 < sum(waited) < 35
    store.faults.pop()
    call("busy-too" if method == "PUT" else "busy")
    assert not store.faults


@servers
def test_a_body_that_is_cut_short_is_fetched_again(store):
    def cut(forward):
        status, headers, data = forward()
        return status, headers, data[:2]

    store.put("cut", b"whole")
    store.faults.append(("GET", "cut", cut))
    assert store.get("cut") == b"whole"
    store.faults.append(("GET", "cut", cut))
    with store.open("cut") as file:
        assert file.read() == b"whole" and not store.faults


def add_one(record):
    record.epoch += 1
    return True


LOST = [None, error(500, "InternalError"), error(409, "ConditionalRequestConflict")]


@servers
@pytest.mark.parametrize("answer", LOST)
@pytest.mark.parametrize("others", [0, 3])
def test_an_update_whose_answer_is_lost_is_made_once(stack, store, answer, others):
    def meanwhile():
        for _ in range(others):
            update(stack.store(), "counted", JobRecord, add_one)

    store.delete("counted")
    for done in (1, 2):  # A create, then a swap.
        store.faults.append(("PUT", "counted", afterwards(answer, meanwhile)))
        update(store, "counted", JobRecord, add_one)
        assert load(store, "counted", JobRecord).epoch == done * (1 + others)


@servers
@pytest.mark.parametrize("answer", LOST)
def test_a_retried_write_that_lost_to_the_same_bytes_says_that_it_lost(stack, store, answer):
    def rival(write):
        return "PUT", "contested", lambda forward: write(stack.store()) and answer

    store.delete("contested")
    store.faults.append(rival(lambda other: other.create("contested", b"lease 1")))
    assert not store.create("contested", b"lease 1")
    token = store.read("contested")[1]
    store.faults.append(rival(lambda other: other.swap("contested", b"lease 2", token)))
    assert not store.swap("contested", b"lease 2", token)


@servers
def test_a_write_whose_outcome_cannot_be_known_is_an_error(stack, store):
    overwrite = afterwards(None, lambda: stack.store().put("unknown", b"other"))
    store.faults.append(("PUT", "unknown", overwrite))
    with pytest.raises(SecondreadError, match="outcome is unknown"):
        store.create("unknown", b"ours")


@servers
@pytest.mark.parametrize("refusal", [None, error(400, "Malformed", f"<Region>{REGION}</Region>")])
def test_the_store_s_own_region_is_used(stack, store, refusal):
    if refusal:
        store.faults.append(("GET", "location", instead(refusal)))
    store.prepare()
    assert store._client._get_region(BUCKET) == REGION and not store.faults


@servers
def test_a_key_that_may_not_list_versions_works_only_on_an_unversioned_bucket(store):
    denied = [
        ("GET", what, instead(error(403, "AccessDenied"))) for what in ("uploads", "versions")
    ]
    store.faults += denied
    store.delete_all("plain/")
    store.forget_versions("plain/")
    assert not store.faults
    store._client.versioned.add(BUCKET)
    store.faults += denied
    with pytest.raises(SecondreadError, match="AccessDenied"):
        store.delete_all("plain/")


def test_a_regional_endpoint_keeps_its_region():
    """Making a connection sends nothing."""
    endpoint = "https://s3.eu-west-2.amazonaws.com"
    assert S3Connection(endpoint, "key", "secret", "", None).region == "eu-west-2"
    with pytest.raises(SecondreadError, match="is in eu-west-2, but"):
        S3Connection(endpoint, "key", "secret", "us-east-1", None)
