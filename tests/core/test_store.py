"""The store's contract, on a folder, on MinIO and on SeaweedFS."""

import gc
import io
import itertools
import json
import random
import secrets
import shutil
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from minio.commonconfig import ENABLED
from minio.versioningconfig import VersioningConfig

from deploy.credentials import LOOPBACK, Authority
from deploy.processes import Ports, Process, answers, listening
from deploy.stack import Stack
from secondread.errors import Code, SecondreadError
from secondread.store import FolderStore
from secondread.store.recent import RecentOutputs
from secondread.store.records import load, update
from secondread.store.s3 import S3Connection, S3Store
from secondread.v1.records_pb2 import JobRecord

_folders = itertools.count()


def folder_store(folder):
    yield FolderStore(folder)


def minio_store(folder):
    with Stack(folder, services=()) as stack:
        stack.store().prepare()
        yield stack.store()


def seaweed_store(folder):
    secret, config = secrets.token_hex(16), folder / "s3.json"
    keys = {"accessKey": "test", "secretKey": secret}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
    config.write_text(json.dumps({"identities": [identity]}))
    with closing(Ports()) as ports:
        parts = itertools.product(("master", "volume", "filer", "s3"), ("port", "port.grpc"))
        taken = {f"{part}.{kind}": ports.take() for part, kind in parts}
        options = taken | {
            **{"dir": folder, "ip": LOOPBACK, "ip.bind": LOOPBACK, "master.telemetry": "false"},
            **{"master.peers": "none", "master.volumeSizeLimitMB": 64, "volume.max": 16},
            **{"s3": "true", "s3.config": config, "s3.port.iceberg": 0},
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
        port = taken["s3.port"]
        weed = Process("weed", folder, command, {}, partial(answers, port, "/status"), port)
        weed.start()
        try:
            weed.wait_until_ready()
            connection = S3Connection(f"http://{weed.address}", "test", secret, "", None)
            store = S3Store(connection, "secondread")
            store.prepare()
            yield store
        finally:
            weed.kill()


SERVERS = [pytest.param(one, marks=pytest.mark.servers) for one in (minio_store, seaweed_store)]


@pytest.fixture(scope="module", params=[folder_store, *SERVERS])
def any_store(request, tmp_path_factory):
    yield from request.param(tmp_path_factory.mktemp("store"))


def new_folder():
    return f"test-{next(_folders)}/"


keys = st.sampled_from(["a", "b/c", "b/c-1", "b/c0", "b0/d/e"])
writes = st.sampled_from(["put", "create", "swap", "stale swap", "delete"])


@given(
    st.lists(st.tuples(writes, keys, st.binary(max_size=2)), max_size=10),
    st.sampled_from(["", "c", "c-0"]),
)
def test_a_store_behaves_as_a_sorted_dictionary(any_store, script, after):
    store, folder, expected = any_store, new_folder(), {}
    for write, name, data in script:
        key = folder + name
        if write == "delete":
            store.delete(key)
            expected.pop(key, None)
        elif write == "create":
            assert store.create(key, data) == (key not in expected)
            expected.setdefault(key, data)
        elif write == "put" or key not in expected:
            store.put(key, data)
            expected[key] = data
        else:
            token = store.read(key)[1]
            if write == "stale swap":
                expected[key] += b"later"
                store.put(key, expected[key])
            assert store.swap(key, data, token) == (write == "swap")
            expected[key] = data if write == "swap" else expected[key]
        assert (store.read(key) or [None])[0] == expected.get(key)
        assert store.exists(key) == (key in expected)

    sizes = [(key, len(data)) for key, data in sorted(expected.items())]
    assert sorted((entry.key, entry.size) for entry in store.list(folder)) == sizes
    flat = folder + "b/"
    later = [key for key, _ in sizes if key.startswith(flat) and key > flat + after]
    assert [entry.key for entry in store.list(flat, after and flat + after)] == later
    assert [entry.key for entry in store.first(flat, 2, after and flat + after)] == later[:2]
    store.delete_all(flat)
    assert [entry.key for entry in store.list(folder)] == [k for k, _ in sizes if "/b/" not in k]


def test_one_of_many_simultaneous_creators_wins(any_store):
    with ThreadPoolExecutor(4) as pool:
        for key in (new_folder() + "key" for _ in range(4)):
            won = list(pool.map(partial(any_store.create, key), (bytes([n]) for n in range(4))))
            assert sum(won) == 1 and any_store.get(key) == bytes([won.index(True)])


def test_no_simultaneous_update_is_lost(any_store):
    key = new_folder() + "record"

    def add_one(record):
        record.epoch += 1
        return True

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: update(any_store, key, JobRecord, add_one), range(60)))
    assert load(any_store, key, JobRecord).epoch == 60


def test_a_large_object_is_read_whole_and_by_range(any_store):
    key, rng = new_folder() + "slide", random.Random(0)
    data = rng.randbytes(17 << 20)
    with any_store.writing(key) as file:
        file.write(data)
    assert b"".join(any_store.chunks(key)) == data
    with any_store.open(key) as file:
        for start in [*rng.sample(range(len(data)), 10), len(data) - 5, len(data)]:
            file.seek(start)
            assert file.read(300_000) == data[start : start + 300_000]


@pytest.mark.parametrize("size", [100, 17 << 20])
def test_a_write_that_fails_part_way_leaves_the_old_object(any_store, size):
    class Failing(io.BytesIO):
        def read(self, count=-1):
            if data := super().read(count):
                return data
            raise SecondreadError("The source broke.")

    folder = new_folder()
    any_store.put(folder + "key", b"old")
    with pytest.raises(SecondreadError, match="source broke"):
        any_store.put_stream(folder + "key", Failing(bytes(size - 1)), size)
    assert [any_store.get(entry.key) for entry in any_store.list(folder)] == [b"old"]


def test_a_missing_object_is_not_found(any_store):
    for read in (any_store.get, any_store.open, lambda key: list(any_store.chunks(key))):
        with pytest.raises(SecondreadError) as raised:
            read("absent/key")
        assert raised.value.code == Code.NOT_FOUND


def test_a_listing_gives_keys_as_they_were_written_and_entries_as_stat_does(any_store):
    keys = [f"names/{name}" for name in ("a b", "a%2Fb", "a&<b>", "a+b", "é")]
    for key in keys:
        any_store.put(key, key.encode())
    listed = list(any_store.list("names/"))
    assert [entry.key for entry in listed] == keys
    for entry in listed:
        stated = any_store.stat(entry.key)
        assert (entry.size, entry.version) == (stated.size, stated.version)
        assert abs(entry.modified - stated.modified) <= 1
    assert [entry.key for entry in any_store.first("names/", 1, keys[2])] == [keys[3]]


def test_requests_side_by_side_keep_their_order_and_a_listing_passes_its_first_page(any_store):
    folder = new_folder()
    names = [f"{folder}{number:04d}" for number in range(1010)]
    any_store.each(lambda key: any_store.put(key, key[-1].encode()), names)
    assert [entry.key for entry in any_store.list(folder)] == names
    assert b"".join(any_store.each(any_store.get, names[:10])) == b"0123456789"
    any_store.delete_all(folder)
    assert not any(any_store.list(folder))


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=30))
def test_only_stage_outputs_are_held_in_memory_and_only_the_latest(script):
    recent, names = RecentOutputs(3500), []
    for number, in_a_slide in script:
        names.append(f"{'slides/0/' * in_a_slide}cache/{number}")
        recent.keep(names[-1], bytes([number]) * 700)
        assert recent.find(names[-1]) == bytes([number]) * 700
    latest = list(dict.fromkeys(reversed(names)))
    assert [name for name in latest if recent.find(name)] == latest[:3]
    for key in ("slides/0/record", "jobs/0/spec", "incoming/0/0", "models/default"):
        assert recent.keep(key, b"changes") and not recent.find(key)


def test_a_folder_store_is_private_and_will_not_take_over_other_files(tmp_path):
    assert FolderStore(tmp_path / "store").root.stat().st_mode & 0o777 == 0o700
    with pytest.raises(SecondreadError, match="holds other files"):
        FolderStore(tmp_path)


@pytest.mark.parametrize("endpoint", ["http://store.invalid", "store.invalid:9000", ""])
def test_a_store_beyond_loopback_must_use_tls(endpoint):
    with pytest.raises(SecondreadError, match="https://"):
        S3Connection(endpoint, "key", "secret", "us-east-1", None)


@pytest.mark.servers
def test_the_store_s_certificate_is_verified(tmp_path):
    stack, certificates = Stack(tmp_path / "stack", services=()), tmp_path / "stack/minio/certs"
    certificates.mkdir()
    shutil.copy(stack.tls_dir / "tls.crt", certificates / "public.crt")
    shutil.copy(stack.tls_dir / "tls.key", certificates / "private.key")

    def refusal(authority):
        keys = stack.s3_access_key, stack.s3_secret_key
        connection = S3Connection(
            f"https://{stack['minio'].address}", *keys, "us-east-1", authority
        )
        try:
            return S3Store(connection, "secondread").prepare()
        except SecondreadError as error:
            return error.message

    stack["minio"].ready = lambda: listening(stack["minio"].port) and not refusal(stack.ca_file)
    with stack:
        for authority in (None, Authority().issue(tmp_path / "other") / "ca.crt"):
            assert "SSLError" in refusal(authority)


class Killed(BaseException):
    """Ends a write as a kill would, with no chance to clean up."""


def leave_unfinished(store, key):
    class Dying(io.BytesIO):
        def read(self, count=-1):
            if data := super().read(count):
                return data
            raise Killed

    with pytest.raises(Killed):
        store.put_stream(key, Dying(bytes(16 << 20)), 17 << 20)


def unfinished(store, key):
    return len(store._client._list_multipart_uploads(store._bucket, prefix=key).uploads)


def versions(store, prefix):
    listed = store._client.list_objects(store._bucket, prefix, True, include_version=True)
    return sorted(one.object_name.removeprefix(prefix) for one in listed)


@pytest.mark.parametrize("any_store", SERVERS, indirect=True)
def test_deleting_a_folder_removes_the_parts_of_its_unfinished_writes(any_store):
    gone, other = new_folder(), new_folder()
    for folder in (gone, other):
        leave_unfinished(any_store, folder + "deep/slide")
    any_store.abort_writes(gone, before=time.time() - 3600)
    assert unfinished(any_store, gone + "deep/slide") == 1
    any_store.delete_all(gone)
    assert [unfinished(any_store, folder + "deep/slide") for folder in (gone, other)] == [0, 1]
    any_store.abort_writes("")
    assert not unfinished(any_store, other + "deep/slide")
    assert not any(any_store.list("unfinished/"))


@pytest.mark.parametrize("any_store", SERVERS, indirect=True)
def test_a_versioned_bucket_keeps_nothing_of_what_is_deleted_or_forgotten(any_store):
    store, folder = S3Store(any_store._connection, "versioned"), new_folder()
    store.prepare()
    for key in ("one", "all/a", "all/b/c", "record", "other"):
        store.put(folder + key, b"from before it was versioned")
    store._client.set_bucket_versioning("versioned", VersioningConfig(ENABLED))
    for key in ("one", "all/a", "all/b/c", "record", "other"):
        store.put(folder + key, b"private")
    store._client.remove_object("versioned", folder + "all/a")
    assert store.swap(folder + "record", b"tombstone", store.read(folder + "record")[1])

    store.delete(folder + "one")
    store.delete_all(folder + "all/")
    store.forget_versions(folder + "record")
    assert versions(store, folder) == ["other", "other", "record"]
    assert store.get(folder + "record") == b"tombstone"
    assert store.create(folder + "one", b"again")


def test_a_miss_does_not_keep_its_callers_pixels_until_the_next_collection(any_store):
    def stage(key):
        store, pixels = any_store, np.zeros(1)
        assert store.read(key) is None and store.create(key, b"") and not store.create(key, b"")
        return weakref.ref(pixels)

    gc.disable()
    try:
        assert stage(new_folder() + "key")() is None
    finally:
        gc.enable()
