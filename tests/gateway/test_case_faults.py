"""No result is lost or doubled, wherever a gateway dies and whatever another does meanwhile."""

import itertools
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread.errors import Code, SecondreadError
from secondread.v1 import cases_pb2 as pb
from secondread_gateway.jobs import deletion, indexes
from tests.gateway.front_desk import Crash, Desk, MemoryStore, code_of, dying_after, words
from tests.gateway.test_deletion import meeting

CASE = "S27-0042"
SLIDES = {"A/1": "benign", "A/2": "malignant"}


def take_over(desk):
    """What any gateway does by itself, once leases and markers are old enough."""
    desk.store.before_write = lambda key: None
    later = time.time() + 700
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        deletion.finish_deletions(desk.store)
        for marker in list(indexes.waiting(desk.store)):
            if not (record := desk.ledger.find(marker.job_id)).deleted:
                (slide,) = desk.ledger.spec(marker.job_id).analysis.slides
                desk.finish(record.job, SLIDES[f"A/{slide.slide_id}"])
        desk.ledger.cases.catch_up()


class Laboratory:
    """Two gateways, one case of two slides, and a system that polls for results."""

    def __init__(self):
        self.store = MemoryStore()
        self.desks = [Desk(self.store), Desk(self.store)]
        self.images = [self.desks[0].slide() for _ in SLIDES]
        self.cursor, self.polled = "", []
        self.act("order", 0, 0)

    def act(self, action, gateway, number):
        desk, ids = self.desks[gateway], list(SLIDES)[number]
        job = desk.ledger.find(desk.ledger.hashes.job(ids))
        if action == "order":
            slides = [{"specimen_id": "A", "slide_id": one[-1]} for one in SLIDES]
            desk.OpenCase(accession=CASE, order={"slides": slides, "time": {"seconds": 1}})
        elif action == "submit":
            desk.submit(CASE, [self.images[number]], request_id=ids, ids=[ids])
        elif action == "finish" and job and self.store.exists(indexes.queue_key(job.job)):
            desk.finish(job.job, SLIDES[ids])
        elif action == "sign out":
            desk.SignOutCase(accession=CASE, codes=["benign"], request_id="1")
        elif action == "poll":
            page = desk.ListCaseResults(cursor=self.cursor, page_size=1)
            self.cursor, self.polled = page.cursor, [*self.polled, *page.results]


actions = st.sampled_from(["order", "submit", "finish", "finish", "sign out", "poll"])
steps = st.tuples(actions, st.integers(0, 1), st.integers(0, 1))


@settings(max_examples=150)
@given(st.lists(st.tuples(steps, st.integers(0, 14), st.none() | steps), min_size=2, max_size=12))
def test_whatever_the_order_and_crashes_one_complete_result_is_polled_once(script):
    lab = Laboratory()
    lab.act("submit", 0, 0)
    lab.act("finish", 0, 0)
    for step, writes, other in [(("submit", 0, 1), *script[0][1:]), *script]:
        if other:
            meeting(lab.desks[0], writes, lambda other=other: lab.act(*other))
        else:
            lab.store.before_write = dying_after(writes)
        with suppress(Crash):
            lab.act(*step)
        lab.store.before_write = lambda key: None

    lab.act("submit", 1, 1)
    take_over(lab.desks[1])
    for _ in lab.desks[0].stored("results/"):
        lab.act("poll", 0, 0)
    assert [(one.kind, words(one.verdict)) for one in lab.polled] == [
        (pb.RESULT_FIRST, "malignant")
    ]
    case = lab.desks[0].GetCase(accession=CASE)
    (row,) = lab.desks[0].ListCases().cases
    assert (row.update_time, row.urgency) == (case.update_time, case.urgency)
    assert len(case.slides) == 2 and len(case.sign_outs) <= 1
    assert len(lab.desks[0].completed()) == 2 and not lab.desks[0].stored("unpublished/")


def test_a_change_that_nobody_sends_again_is_still_published_if_it_was_stored():
    stored = 0
    for writes in range(8):
        lab = Laboratory()
        desk = lab.desks[0]
        desk.read(CASE, "benign", "A/1")
        lab.store.before_write = dying_after(writes)
        with suppress(Crash):
            desk.CancelOrder(accession=CASE, slide_ids=["2"])
        take_over(lab.desks[1])
        complete = desk.GetCase(accession=CASE).state == pb.CASE_COMPLETE
        assert len(desk.issued()) == desk.ListCases(states=[pb.CASE_COMPLETE]).total == complete
        stored += complete
    assert stored == 6


@pytest.mark.parametrize("writes", range(2, 9))
def test_a_job_cancelled_while_it_is_being_submitted_is_not_waited_for(writes):
    desk = Desk(MemoryStore())
    slides, job_id = [desk.slide()], desk.ledger.hashes.job("order")
    meeting(desk, writes, lambda: desk.CancelJob(id=job_id))
    desk.submit(CASE, slides, "order")
    assert [slide.state for slide in desk.GetCase(accession=CASE).slides] == [pb.SLIDE_FAILED]


@pytest.mark.parametrize("inner", ["deletion", "result"])
def test_a_case_deleted_as_its_last_slide_finishes_is_gone_and_was_never_mild(inner):
    for writes in itertools.count():
        desk, seen = Desk(MemoryStore()), []
        desk.read(CASE, "malignant")
        job = desk.submit(CASE)
        desk.commit(job, "benign")
        record = desk.ledger.get(job.id)

        def settle(desk=desk, record=record, seen=seen):
            with suppress(SecondreadError):
                desk.ledger.settle(record)
            seen += desk.issued()

        def delete(desk=desk):
            desk.DeleteCase(accession=CASE)

        outer, during = (settle, delete) if inner == "deletion" else (delete, settle)
        happened = meeting(desk, writes, during)
        outer()
        if not happened:
            break
        assert {words(result.verdict) for result in seen} <= {"malignant"}, writes
        assert code_of(desk.GetCase, accession=CASE) == Code.NOT_FOUND, writes
        assert not [key for key in desk.stored() if CASE.encode() in desk.store.get(key)], writes
    assert writes > 5
