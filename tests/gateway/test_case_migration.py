"""Cases for stores of format 1, and local jobs whose process has gone."""

import itertools
import time
import zipfile
from pathlib import Path

import pytest

from secondread.serving.service import Policy, Site
from secondread.store import FolderStore
from secondread.store.records import job_key
from secondread.v1 import cases_pb2 as pb
from secondread.v1 import jobs_pb2
from secondread.v1.jobs_pb2 import Job, JobSpec
from secondread.v1.records_pb2 import JobRecord
from secondread_gateway.cases.migration import take_late_jobs
from secondread_gateway.jobs import indexes
from secondread_gateway.jobs.ledger import Ledger
from secondread_gateway.jobs.owners import LocalOwner
from secondread_gateway.jobs.scheduler import Scheduler
from secondread_gateway.models.registry import Registry
from tests.gateway.front_desk import Crash, Desk, MemoryStore, dying_after, slide_result, words


def old_job(store, number, accession, verdict):
    """As the first release stored it. With no verdict it is still running."""
    job = Job(id=f"{number:032x}", kind="analysis", accession=accession, state=jobs_pb2.RUNNING)
    job.create_time.FromSeconds(number)
    record = JobRecord(job=job, case_key=indexes.KeyedHashes(store).case(accession))
    if verdict:
        record.job.state, record.completion = jobs_pb2.SUCCEEDED, number
        record.job.finish_time.FromSeconds(number)
        record.job.result.slides.append(slide_result(verdict))
    else:
        store.put(indexes.queue_key(job), b"")
    slide = {"sha256": f"{number:064x}", "specimen_id": "A", "slide_id": "1"}
    spec = JobSpec(accession=accession, analysis={"slides": [slide]})
    store.put(job_key(job.id), record.SerializeToString())
    store.put(job_key(job.id, "spec"), spec.SerializeToString())
    store.put(indexes.BY_TIME + indexes.newest_first(job), b"")
    store.put(indexes.by_case(record.case_key) + indexes.newest_first(job), b"")
    return job


def test_the_released_store_has_its_case_and_a_mild_slide_does_not_replace_it(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "formats/format-1/store.zip") as archive:
        archive.extractall(tmp_path / "store")
    desk = Desk(FolderStore(tmp_path / "store"))
    (job,), (case,) = desk.ListJobs().jobs, desk.ListCases().cases
    assert (case.accession, case.state, case.create_time) == (
        "case-1",
        pb.CASE_COMPLETE,
        job.create_time,
    )
    assert words(case.verdict) == words(job.result) and not desk.issued()
    assert desk.read("case-1", "benign").result.label == job.result.label == "malignant"


def test_a_migration_cut_short_anywhere_gives_every_case_its_worst_slide():
    for writes in itertools.count():
        store = MemoryStore()
        for number, job in enumerate([("a", "malignant"), ("b", "benign"), ("a", "benign?")], 1):
            old_job(store, number, *job)
        running = old_job(store, 4, "b", "")
        store.before_write = dying_after(writes)
        try:
            Desk(store, default_model=False).ListCases()
            break
        except Crash:
            store.before_write = lambda key: None
        desk = Desk(store)
        cases = {case.accession: words(case.verdict) for case in desk.ListCases().cases}
        assert cases == {"a": "malignant", "b": "?"} and not desk.issued()
        desk.finish(running, "benign")
        assert [(one.accession, words(one.verdict)) for one in desk.issued()] == [("b", "benign")]
    assert writes > 4


def test_what_an_old_gateway_does_during_a_rolling_upgrade_reaches_the_cases():
    store, now = MemoryStore(), int(time.time())
    old_job(store, 1, "a", "benign")
    old_job(store, now, "b", "")
    desk = Desk(store)
    old_job(store, now, "b", "benign")
    old_job(store, now + 1, "a", "malignant")
    for _ in range(2):
        take_late_jobs(desk.ledger.cases)
    issued = [(one.accession, words(one.verdict)) for one in desk.issued()]
    assert issued == [("b", "benign"), ("a", "malignant")]


@pytest.fixture
def local(tmp_path):
    """Gives an embedded gateway's ledger, once it has looked at the queue."""
    store = FolderStore(tmp_path / "store")

    def start():
        desk = Desk(store)
        ledger = Ledger(store, Registry(store), -1, LocalOwner(store.root))
        Scheduler(Site(store, desk.workspace, 1, Policy(embedded=True)), ledger, None).scan()
        return desk, ledger

    return start


@pytest.mark.parametrize("state", [jobs_pb2.QUEUED, jobs_pb2.RUNNING])
def test_a_local_job_fails_once_its_process_has_gone_and_not_before(local, state):
    desk, ledger = local()
    served = desk.submit()
    spec = JobSpec(accession="case", analysis={"slides": [{"sha256": desk.slide()}]})
    job = ledger.submit("", spec, [], lambda: desk.model).job
    if state == jobs_pb2.RUNNING:
        ledger.claim(job.id)
    assert local()[0].GetJob(id=job.id).state == state  # Even with its lease run out.
    ledger.owner._lock.close()  # As the system does for a killed process.
    ended = local()[0].GetJob(id=job.id)
    assert ended.state == jobs_pb2.FAILED and "was stopped" in ended.error.message
    assert desk.GetCase(accession="case").slides[0].state == pb.SLIDE_FAILED
    assert desk.GetJob(id=served.id).state == jobs_pb2.QUEUED


def test_a_job_that_the_first_release_left_running_fails_by_its_age(local):
    desk, _ = local()
    old, new = old_job(desk.store, 1, "a", ""), old_job(desk.store, int(time.time()), "b", "")
    local()
    assert [desk.GetJob(id=job.id).state for job in (old, new)] == [
        jobs_pb2.FAILED,
        jobs_pb2.RUNNING,
    ]
