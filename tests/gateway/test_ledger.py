import threading
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread.errors import Code, SecondreadError
from secondread.serving.service import Policy, Site
from secondread.store.records import job_key
from secondread.v1 import jobs_pb2
from secondread.v1.jobs_pb2 import Job, Progress
from secondread_gateway.jobs import indexes
from secondread_gateway.jobs.completions import Completions
from secondread_gateway.jobs.ledger import FINAL, MAX_TAKEOVERS, Ledger, visible
from secondread_gateway.jobs.scheduler import Scheduler
from secondread_gateway.models.registry import Registry
from tests.gateway.front_desk import Crash, Desk, MemoryStore, code_of, dying_after

ACTIONS = ("submit", "claim", "renew", "release", "commit", "settle", "cancel", "delete", "poll")
steps = st.tuples(st.sampled_from(ACTIONS), st.integers(0, 1), st.integers(0, 1))
mishaps = st.none() | st.tuples(st.integers(0, 6), st.none() | steps)


class World:
    """Two gateways whose leases have always run out, two jobs, and a caller who polls."""

    def __init__(self):
        self.desk = Desk(MemoryStore())
        self.store, self.slides = self.desk.store, [self.desk.slide(), self.desk.slide()]
        self.ledgers = [Ledger(self.store, Registry(self.store), lease_s=-1) for _ in range(2)]
        self.ids = [self.desk.ledger.hashes.job(str(number)) for number in range(2)]
        self.epochs, self.endings, self.acknowledged = {}, {}, set()
        self.cursor, self.polled = "", []

    def act(self, action, gateway, number):
        ledger, job = self.ledgers[gateway], self.ids[number]
        epoch = self.epochs.get((gateway, job), 0)
        with suppress(SecondreadError):
            if action == "submit":
                submitted = self.desk.submit(str(number), [self.slides[number]], str(number))
                self.acknowledged.add(submitted.id)
            elif action == "claim" and (claim := ledger.claim(job))[1]:
                self.epochs[gateway, job] = claim[0].epoch
            elif action == "renew":
                ledger.renew(job, epoch, Progress(done=1))
            elif action == "release":
                ledger.release(job, epoch)
            elif action == "commit":
                ledger.commit(job, epoch, Job(notes=[str(epoch)]))
            elif action == "settle":
                ledger.settle(ledger.get(job))
            elif action == "cancel":
                self.desk.CancelJob(id=job)
            elif action == "delete":
                self.desk.DeleteCase(accession=str(number))
            elif action == "poll":
                page = self.desk.ListCompletions(cursor=self.cursor, page_size=1)
                self.cursor, self.polled = page.cursor, self.polled + [j.id for j in page.jobs]

    def interrupt(self, writes, step):
        """After that many writes, another process takes a step, or else this one dies."""
        left = iter(range(writes))

        def before_write(key):
            if next(left, None) is None:
                self.store.before_write = lambda key: None
                if step is None:
                    raise Crash
                self.act(*step)
                self.check()

        self.store.before_write = before_write

    def check(self):
        for record in filter(None, map(self.desk.ledger.find, self.ids)):
            job = record.job
            if record.deleted or self.endings.get(job.id) == "deleted":
                self.endings[job.id] = "deleted"
                assert record.deleted and job == Job(id=job.id)
            elif job.state in FINAL or job.id in self.endings:
                assert self.endings.setdefault(job.id, job) == job
                assert job.state != jobs_pb2.SUCCEEDED or job.notes == [str(record.epoch)]


@settings(max_examples=300)
@given(st.lists(st.tuples(steps, mishaps), min_size=6, max_size=30))
def test_whatever_the_order_and_crashes_a_job_ends_once_and_is_polled_once(script):
    world = World()
    for step, mishap in [(("submit", 0, 0), None), (("claim", 0, 0), None), *script]:
        if mishap:
            world.interrupt(*mishap)
        with suppress(Crash):
            world.act(*step)
        world.store.before_write = lambda key: None
        world.check()

    for marker in list(indexes.waiting(world.store)):
        for action in ("claim", "commit", "settle"):
            world.act(action, 0, world.ids.index(marker.job_id))
    for _ in range(len(world.desk.stored("completions/"))):
        world.act("poll", 0, 0)
    world.check()
    assert len(world.polled) == len(set(world.polled))
    for job in world.acknowledged:
        assert world.endings[job] == "deleted" or job in world.polled


@pytest.mark.parametrize("writes", range(8))
def test_a_submission_cut_short_is_completed_by_sending_it_again(writes):
    desk = Desk(MemoryStore())
    slides = [desk.slide()]
    desk.store.before_write = dying_after(writes)
    with pytest.raises(Crash):
        desk.submit("case", slides, "order")
    desk.store.before_write = lambda key: None
    job = desk.submit("case", slides, "order")
    assert [marker.job_id for marker in indexes.waiting(desk.store)] == [job.id]
    assert desk.ledger.spec(job.id).accession == "case"
    assert list(desk.ListJobs(accession="case").jobs) == list(desk.ListJobs().jobs) == [job]


def test_a_job_under_lease_is_not_taken(store):
    desk = Desk(store)
    job = desk.submit()
    assert [desk.ledger.claim(job.id)[1] for _ in range(2)] == [True, False]


def test_a_job_that_is_taken_over_again_and_again_fails_with_a_reason(store):
    job, ledger = Desk(store).submit(), Ledger(store, Registry(store), lease_s=-1)
    assert all(ledger.claim(job.id)[1] for _ in range(MAX_TAKEOVERS + 1))
    record, taken = ledger.claim(job.id)
    assert not taken and record.job.state == jobs_pb2.FAILED
    assert "interrupted too many times" in record.job.error.message


def test_a_job_is_shown_as_finished_only_once_a_cursor_would_find_it(store):
    desk = Desk(store)
    job = desk.submit()
    desk.ledger.commit(job.id, desk.ledger.claim(job.id)[0].epoch, Job())
    assert visible(desk.ledger.get(job.id)).state == jobs_pb2.RUNNING and not desk.completed()
    assert desk.ledger.settle(desk.ledger.get(job.id)).job.state == jobs_pb2.SUCCEEDED
    assert desk.completed() == [job.id]


@given(st.integers(0, 300))
def test_a_new_gateway_carries_on_from_the_end_of_the_completions(count):
    store = MemoryStore()
    old = Completions(store)
    for _ in range(count):
        old.append("0" * 32)
    Completions(store).append("1" * 32)
    assert store.get(f"completions/{count + 1:016d}") == b"1" * 32


def run_to_the_end(desk, jobs, perform):
    scheduler = Scheduler(Site(desk.store, desk.workspace, 1, Policy()), desk.ledger, perform)
    scheduler.start()
    try:
        deadline = time.monotonic() + 60
        while any(desk.GetJob(id=job.id).state not in FINAL for job in jobs):
            assert time.monotonic() < deadline
            scheduler.wait_for_an_ending(scheduler.endings, 0.05)
    finally:
        scheduler.stop()
    return [desk.GetJob(id=job.id) for job in jobs]


def test_a_damaged_record_or_request_does_not_stop_the_queue(store):
    desk = Desk(store)
    damaged, no_spec, sound = (desk.submit() for _ in range(3))
    store.put(job_key(damaged.id), b"\xff")
    store.delete(job_key(no_spec.id, "spec"))
    ended = run_to_the_end(desk, [no_spec, sound], lambda run, spec: Job())
    assert [job.state for job in ended] == [jobs_pb2.FAILED, jobs_pb2.SUCCEEDED]


def test_a_fault_fails_the_job_without_quoting_its_data(store):
    desk = Desk(store)
    (job,) = run_to_the_end(desk, [desk.submit("S27-1")], lambda run, spec: {}[spec.accession])
    assert job.error.code == "INTERNAL" and "KeyError" in job.error.message
    assert "S27-1" not in job.error.message


def test_a_job_whose_cache_is_pruned_under_it_starts_again(store):
    desk, pruned = Desk(store), threading.Event()

    def perform(run, spec):
        if not pruned.is_set():
            pruned.set()
            store.get("cache/gone")
        return Job()

    assert run_to_the_end(desk, [desk.submit()], perform)[0].state == jobs_pb2.SUCCEEDED


def test_a_request_id_is_never_used_for_other_content_even_after_deletion(store):
    desk = Desk(store)
    slides = [desk.slide()]
    job = desk.submit("case", slides, "order")
    assert desk.submit("case", slides, "order") == job
    assert code_of(desk.submit, "other", slides, "order") == Code.CONFLICT
    desk.DeleteCase(id=job.id)
    assert code_of(desk.submit, "case", slides, "order") == Code.CONFLICT
