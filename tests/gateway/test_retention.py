import time

import pytest

from secondread.errors import Code
from secondread.serving.service import Policy
from secondread.store.checksums import with_checksum
from secondread.store.usage import kind_of, usage
from secondread.v1 import jobs_pb2
from secondread_gateway.jobs.retention import expire
from tests.gateway.front_desk import Crash, Desk, MemoryStore, code_of, dying_after


def days_on(days):
    return time.time() + days * 86_400


@pytest.fixture
def desk(store):
    desk = Desk(store)
    desk.job = desk.finish(desk.submit("S27-0042"))
    return desk


def expired_kinds(desk, policy, days):
    before = desk.stored()
    expire(desk.store, policy, days_on(days))
    return {kind_of(key) for key in before - desk.stored()}


def test_by_default_only_caches_expire_and_no_result_goes_with_them(desk):
    assert expired_kinds(desk, Policy(), 29) == set()
    assert expired_kinds(desk, Policy(), 10_000) == {"caches"}
    assert desk.GetJob(id=desk.job.id) == desk.job
    assert next(desk.FetchArtefact(id=desk.job.id, name="0/result.json")).data


@pytest.mark.parametrize(
    ("kind", "along"), [("uploads", {"caches"}), ("results", set()), ("audit", set())]
)
def test_each_kind_has_a_retention_of_its_own(desk, kind, along):
    policy = Policy(keep_caches_days=None, **{f"keep_{kind}_days": 7})
    assert expired_kinds(desk, policy, 6) == set()
    assert expired_kinds(desk, policy, 8) == {kind} | along


def test_a_case_whose_results_have_expired_says_so_and_can_still_be_deleted(desk):
    expire(desk.store, Policy(keep_results_days=1), days_on(2))
    job = desk.GetJob(id=desk.job.id)
    assert job.state == jobs_pb2.SUCCEEDED and not job.HasField("result") and not job.artefacts
    assert "past their retention" in job.notes[0]
    assert code_of(desk.GetDiagnosticReport, id=job.id) == Code.NOT_READY
    assert desk.DeleteCase(accession="S27-0042").slides == 1


def test_an_unfinished_job_keeps_its_slide_and_its_request(desk):
    slide = desk.slide()
    job = desk.submit("waiting", [slide])
    expire(desk.store, Policy(keep_uploads_days=1, keep_results_days=1), days_on(2))
    assert desk.GetUpload(sha256=slide).complete and desk.ledger.spec(job.id)
    assert desk.GetJob(id=job.id) == job


def test_an_expiry_that_was_cut_short_does_not_bar_the_slide_for_another_period():
    desk, policy = Desk(MemoryStore()), Policy(keep_caches_days=None, keep_uploads_days=7)
    slide = desk.slide(b"slide")
    desk.store.before_write = dying_after(1)
    with pytest.raises(Crash):
        expire(desk.store, policy, days_on(8))
    desk.store.before_write = lambda key: None
    expire(desk.store, policy, time.time())
    assert not desk.stored(f"slides/{slide}/source/")
    assert desk.GetUpload(sha256=desk.slide(b"slide")).complete


def test_the_walk_counts_the_bytes_of_each_kind(desk):
    assert expire(desk.store, Policy(), time.time()) == usage(desk.store)
    assert usage(desk.store)["caches"] == len(with_checksum(b"nuclei"))
