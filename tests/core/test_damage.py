"""Stored bytes that are cut short, emptied or changed are never taken for content."""

import time

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from secondread.errors import Code, SecondreadError
from secondread.store import usage
from secondread.store.records import decode, encode, job_key, load, slide_key, update
from secondread.v1.jobs_pb2 import Job
from secondread.v1.nuclei_pb2 import SegmentTilesResponse
from secondread.v1.records_pb2 import JobRecord, SlideFile, SlideRecord
from secondread.v1.result_pb2 import DECIDED, CaseResult


def spoilt(data):
    """Every truncation, and every change of one bit."""
    yield from (data[:size] for size in range(len(data)))
    for bit in range(8 * len(data)):
        yield (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))


@given(st.text(max_size=20), st.floats(0, 1))
def test_no_truncation_or_flipped_bit_reads_as_another_record(label, probability):
    result = CaseResult(status=DECIDED, label=label, probabilities={"benign": probability})
    record = JobRecord(job=Job(id="a" * 32, result=result), epoch=1)
    assert (decode(encode(result), CaseResult), decode(encode(record), JobRecord)) == (
        result,
        record,
    )
    assert all(decode(data, CaseResult) is None for data in spoilt(encode(result)))
    # An empty record of format 1 says that there is no such thing.
    assert all(decode(data, JobRecord) is None for data in spoilt(encode(record)) if data)


def test_records_pass_both_ways_between_this_release_and_the_first():
    record = SlideRecord(files=[SlideFile(key="k", size=3)])
    assert decode(record.SerializeToString(), SlideRecord) == record
    there = SlideRecord.FromString(encode(record))
    assert there.files == decode(there.SerializeToString(), SlideRecord).files == record.files


def test_a_damaged_record_that_cannot_be_sent_again_is_named_and_left_as_it_is(store):
    store.put("some/record", damaged := encode(CaseResult(label="malignant"))[:-1])
    with pytest.raises(SecondreadError, match="some/record is damaged"):
        update(store, "some/record", CaseResult, lambda record: True)
    assert store.get("some/record") == damaged


def test_a_damaged_slide_record_is_replaced_when_the_slide_is_sent(store, register, tmp_path):
    (tmp_path / "slide").write_bytes(b"pixels")
    key = slide_key(register(tmp_path / "slide").sha256)
    store.put(key, store.get(key)[:-3])
    assert load(store, key, SlideRecord) is None
    register(tmp_path / "slide")
    assert load(store, key, SlideRecord).files[0].size == 6


@pytest.mark.parametrize("damaged", ["cache/reply", "cache/table"])
def test_a_reply_is_computed_again_if_it_or_what_it_names_is_damaged(store, workspace, damaged):
    table, computed = pa.table({"area": [1.5, 2.5]}), []

    def compute():
        computed.append(True)
        return SegmentTilesResponse(tiles=[{"table": workspace.put_table("cache/table", table)}])

    reply = workspace.reply("cache/reply", SegmentTilesResponse, compute)
    assert workspace.reply("cache/reply", SegmentTilesResponse, compute) == reply
    assert len(computed) == 1
    for data in list(spoilt(store.get(damaged)))[::97]:
        (store.root / damaged).write_bytes(data)
        with pytest.raises(SecondreadError) as refusal:
            workspace.store.get(damaged)
        assert refusal.value.code == Code.NOT_FOUND
        assert workspace.reply("cache/reply", SegmentTilesResponse, compute) == reply
        assert workspace.table("cache/table") == table


def test_an_output_is_checked_however_it_is_written_and_read(store, workspace):
    checked = workspace.store
    with checked.writing("cache/output") as file:
        file.write(b"content")
    assert checked.open("cache/output").read() == b"".join(checked.chunks("cache/output"))
    assert checked.get("cache/output") == b"content"
    store.put("cache/output", store.get("cache/output")[:-1])
    for reading in (checked.open, checked.chunks):
        with pytest.raises(SecondreadError):
            reading("cache/output")


@pytest.mark.parametrize(("lease_s", "spared"), [(30, True), (-30, False)])
def test_pruning_spares_what_a_running_job_needs_but_not_a_dead_one(store, lease_s, spared):
    record = JobRecord(slides=["used"], lease_expiry={"seconds": int(time.time()) + lease_s})
    store.put(job_key("a" * 32), encode(record))
    store.put(f"queue/analysis/{1:016d}-{'a' * 32}", b"")
    keys = ["slides/used/cache/nuclei/1", "cache/fitted/1", "slides/other/cache/nuclei/1"]
    for key in keys:
        store.put(key, b"12345")
    assert usage.prune(store, 0) == (5 if spared else 15)
    assert [store.exists(key) for key in keys] == [spared, spared, False]
