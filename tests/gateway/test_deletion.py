import itertools
import time

import pytest

from secondread.errors import Code
from secondread.store.records import slide_key
from secondread.v1 import gateway_pb2 as pb
from secondread_gateway.jobs import deletion
from secondread_gateway.jobs.ledger import artefact_key
from tests.gateway.front_desk import Crash, Desk, MemoryStore, code_of, dying_after

CASE = "S27-0042"


def what_is_left(desk):
    """Everything that is not a model, an audit record, a log, a note or an emptied record."""
    kept = ("models/", "audit/", "completions/", "results/", "deletions/", "index/key")
    keys = {key for key in desk.stored() if not key.startswith((*kept, "index/cases-made"))}
    if not desk.ListCases().total:
        keys -= desk.stored("index/worklist/")
    return {key for key in keys if not key.endswith("/record") or len(desk.store.get(key)) > 47}


def test_deleting_a_case_removes_its_jobs_in_every_state_and_their_slides(store):
    desk = Desk(store)
    jobs = [desk.finish(desk.submit(CASE)), desk.submit(CASE), desk.submit(CASE)]
    running, _ = desk.ledger.claim(jobs[1].id)
    assert desk.DeleteCase(accession=CASE) == pb.DeleteCaseResponse(jobs=3, slides=3)
    assert not what_is_left(desk)
    assert not desk.ledger.renew(running.job.id, running.epoch, running.job.progress)
    assert {code_of(desk.GetJob, id=job.id) for job in jobs} == {Code.NOT_FOUND}
    assert not desk.ListJobs().jobs and not desk.completed()
    assert desk.GetModel().sha256 == desk.model
    assert desk.DeleteCase(accession=CASE) == pb.DeleteCaseResponse()


def test_a_slide_stays_until_the_last_case_that_uses_it_is_deleted(store):
    desk = Desk(store)
    slide = desk.slide()
    desk.finish(desk.submit(CASE, [slide]))
    other = desk.finish(desk.submit("another", [slide]))
    assert desk.DeleteCase(accession=CASE) == pb.DeleteCaseResponse(jobs=1, kept_for=[other.id])
    assert desk.GetUpload(sha256=slide).complete and desk.GetJob(id=other.id) == other
    assert desk.DeleteCase(id=other.id) == pb.DeleteCaseResponse(jobs=1, slides=1)
    assert not what_is_left(desk)


def test_what_a_worker_writes_afterwards_is_taken_back(store):
    desk = Desk(store)
    slide = desk.slide()
    job = desk.submit(CASE, [slide])
    desk.DeleteCase(accession=CASE)
    keys = slide_key(slide, "cache/nuclei/1"), artefact_key(job.id, 1, "0/nuclei.parquet")
    for key in keys:
        assert code_of(desk.workspace.store.put, key, b"late") == Code.CANCELLED
    assert not what_is_left(desk)

    def write_both():
        with desk.workspace.call():
            for key in keys:
                desk.workspace.store.put(key, b"late")

    assert code_of(write_both) == Code.CANCELLED
    assert not what_is_left(desk)

    for key in keys:  # The worker died before it could look.
        store.put(key, b"late")
    deletion.finish_deletions(store)
    assert not what_is_left(desk)


def test_a_slide_that_is_sent_again_is_not_swept_and_the_note_ends(store, monkeypatch):
    desk = Desk(store)
    desk.submit(CASE, [desk.slide(b"slide")])
    desk.DeleteCase(accession=CASE)
    slide = desk.slide(b"slide")
    later = time.time() + 4000
    monkeypatch.setattr(time, "time", lambda: later)
    deletion.finish_deletions(store)
    assert desk.GetUpload(sha256=slide).complete and not desk.stored("deletions/")


@pytest.mark.parametrize("finisher", ["the caller", "any gateway"])
def test_a_deletion_cut_short_anywhere_is_finished(finisher):
    for writes in itertools.count(2):  # The audit record and the note come first.
        desk = Desk(MemoryStore())
        desk.finish(desk.submit(CASE, [desk.slide(), desk.slide()]))
        desk.store.before_write = dying_after(writes)
        try:
            desk.DeleteCase(accession=CASE)
            break
        except Crash:
            desk.store.before_write = lambda key: None
        if finisher == "the caller":
            desk.DeleteCase(accession=CASE)
        else:
            deletion.finish_deletions(desk.store)
        assert not what_is_left(desk), writes
    assert writes > 10


def meeting(desk, writes, other):
    """Have `other` happen after this many writes. The list says whether it has."""
    left, happened = iter(range(writes)), []

    def before_write(key):
        if next(left, None) is None and not happened:
            happened.append(True)
            happened.append(code_of(other))

    desk.store.before_write = before_write
    return happened


@pytest.mark.parametrize("writes", range(2, 10))
def test_a_deletion_during_the_case_s_submission_leaves_nothing(writes):
    desk = Desk(MemoryStore())
    slides = [desk.slide()]
    meeting(desk, writes, lambda: desk.DeleteCase(accession=CASE))
    queued = writes > 7  # By then the job is in its case, and is deleted like any other.
    assert code_of(desk.submit, CASE, slides) == (None if queued else Code.NOT_FOUND)
    assert not what_is_left(desk)


@pytest.mark.parametrize("writes", range(12))
def test_another_case_submitted_during_a_deletion_keeps_its_slide_or_is_refused(writes):
    desk = Desk(MemoryStore())
    slide = desk.slide()
    desk.submit(CASE, [slide])
    happened = meeting(desk, writes, lambda: desk.submit("another", [slide]))
    desk.DeleteCase(accession=CASE)
    assert (happened[1], desk.GetUpload(sha256=slide).complete) in (
        (None, True),
        (Code.NOT_READY, False),
    )


def test_deleting_a_research_job_removes_what_was_fitted_on_its_slides(store):
    desk = Desk(store)
    job = desk.SubmitJob(spec={"codebook_fitting": {"slides": [{"sha256": desk.slide()}]}})
    desk.workspace.put_fitted(b"codebook")
    desk.DeleteCase(id=job.id)
    assert not what_is_left(desk)


def test_deleting_a_job_again_after_its_note_has_ended_asks_only_for_valid_keys():
    desk, keys = Desk(MemoryStore()), []
    job = desk.submit(CASE)
    desk.DeleteCase(id=job.id)
    desk.store.delete_all("deletions/")
    desk.store.before_write = keys.append
    assert desk.DeleteCase(id=job.id) == pb.DeleteCaseResponse()
    assert keys and not [key for key in keys if "//" in key]


def test_a_deletion_that_names_nothing_deletes_nothing(store):
    desk = Desk(store)
    job = desk.submit("")
    assert code_of(desk.DeleteCase, accession="") == Code.BAD_INPUT
    assert desk.GetJob(id=job.id) == job
