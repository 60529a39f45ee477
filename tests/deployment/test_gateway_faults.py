"""Gateways and workers that are paused, stopped, crashed, added or kept busy."""

import hashlib
import signal
import threading
from contextlib import closing, contextmanager

import grpc
import psutil
import pytest

from secondread.v1 import gateway_pb2 as pb
from secondread.v1 import jobs_pb2, result_pb2
from secondread.v1.common_pb2 import CohortImage, SlideInput
from secondread.v1.models_pb2 import Recipe
from secondread.v1.records_pb2 import JobRecord
from tests.deployment.gateway_lab import (
    RECIPE,
    Caller,
    analysis,
    events,
    eventually,
    metric,
    refusal,
)
from tests.deployment.gateway_proxy import Proxy

pytest_plugins = ["tests.deployment.gateway_lab"]
pytestmark = pytest.mark.servers


def is_commit(request):
    if request.method == "PUT" and "/jobs/" in request.path and "If-Match" in request.headers:
        return JobRecord.FromString(request.body).job.state == jobs_pb2.SUCCEEDED
    return False


@pytest.mark.parametrize("meanwhile", ["takeover", "cancel", "delete"])
def test_a_gateway_paused_just_before_its_commit_changes_nothing(lab, meanwhile):
    stack, first, slide = lab.stack, lab.caller, lab.slide()
    lease = {"SECONDREAD_LEASE_S": "2" if meanwhile == "takeover" else "600"}
    with (
        closing(Proxy(stack["minio"].port)) as proxy,
        lab.only_gateway(proxy.settings | lease) as second,
    ):
        with proxy.holding(is_commit) as hold:
            job = second.submit(slide)
            eventually(lambda: hold.requests)
            stack.kill("gateway-2", signal.SIGSTOP)
            stack.kill("gateway", signal.SIGCONT)
            if meanwhile == "takeover":
                assert first.finished(job).state == jobs_pb2.SUCCEEDED
                eventually(lambda: events(stack["gateway"], job=job.id, event="job finished"))
            elif meanwhile == "cancel":
                cancelled = first.call(first.stub.CancelJob, pb.CancelJobRequest(id=job.id))
                assert cancelled.state == jobs_pb2.CANCELLED and not cancelled.artefacts
            else:
                first.call(first.stub.DeleteCase, pb.DeleteCaseRequest(accession=job.accession))
            before = lab.contents()
            stack.kill("gateway-2", signal.SIGCONT)
        eventually(lambda: events(stack["gateway-2"], job=job.id, event="job given up"))
        assert lab.contents() == before
        assert not metric(stack["gateway-2"], "secondread_jobs_total")
    assert [done.id for done in first.completions()].count(job.id) == (meanwhile != "delete")


def test_a_replica_added_during_a_job_shares_its_work(lab):
    slides = [lab.slide() for _ in range(3)]

    def connected(name):
        links = psutil.Process(lab.stack.pid(name)).net_connections()
        return any(link.raddr and link.laddr.port == lab.stack[name].port for link in links)

    with lab.holding(*slides) as hold:
        job = lab.caller.submit(*slides)
        eventually(lambda: hold.requests)
        with lab.replica("segmenter") as added:
            eventually(lambda: connected(added))
            hold.released.set()
            assert all(result.nuclei for result in lab.caller.finished(job).result.slides)
            for name in ("segmenter", added):
                assert events(lab.stack[name], job=job.id, code="OK")


@contextmanager
def restarted_when_it_dies(stack, name):
    over = threading.Event()

    def supervise():
        while not over.wait(0.05):
            if not stack[name].running:
                stack[name].start()

    thread = threading.Thread(target=supervise)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        if not stack[name].running:
            stack[name].start()
        stack[name].wait_until_ready()


def test_a_slide_that_crashes_a_worker_fails_alone_with_a_reason(lab):
    fatal, neighbour, other = lab.slide(), lab.slide(), lab.slide()
    crashed = set()

    def crash(request):
        if f"{fatal}/source" in request.path:
            crashed.add(lab.stack.pid("segmenter"))
            lab.stack.kill("segmenter")

    with restarted_when_it_dies(lab.stack, "segmenter"), lab.proxy.calling(crash):
        with lab.holding(other) as hold:
            bystander = lab.caller.submit(other)
            eventually(lambda: hold.requests)
            job = lab.caller.submit(fatal, neighbour)
            eventually(lambda: crashed)
        job, bystander = lab.caller.finished(job), lab.caller.finished(bystander)
    failed, sound = job.result.slides
    assert len(crashed) == 3
    assert failed.status == result_pb2.CANNOT_ASSESS
    assert "segmenter service stopped" in failed.error.message
    for result in (sound, bystander.result.slides[0]):
        assert result.nuclei and not result.HasField("error")


def test_a_full_queue_refuses_new_jobs_and_still_knows_the_old(lab):
    slide = lab.slide()
    requests = [
        pb.SubmitJobRequest(request_id=f"{slide}{n}", spec=analysis([slide], lab.caller.model, ""))
        for n in range(3)
    ]
    with lab.only_gateway({"SECONDREAD_MAX_QUEUED": "2"}) as caller:
        submit, gateway = caller.stub.SubmitJob, lab.stack["gateway-2"]
        with lab.holding(slide):
            jobs = [submit(request) for request in requests[:2]]
            assert refusal(submit, requests[2]) == "RESOURCE_EXHAUSTED"
            assert submit(requests[0]).id == jobs[0].id
            eventually(lambda: metric(gateway, "secondread_queue_depth", lane="analysis") == 2)
            eventually(lambda: metric(gateway, "secondread_oldest_job_age_seconds"))
        jobs.append(caller.call(submit, requests[2]))
        assert {caller.finished(job).state for job in jobs} == {jobs_pb2.SUCCEEDED}


def test_training_that_fills_a_worker_does_not_hold_up_an_analysis(lab):
    caller, slides = lab.caller, [lab.slide() for _ in range(20)]
    cohort = [
        CohortImage(
            input=SlideInput(sha256=sha256, mpp=0.5, slide_id=str(number)),
            patient=str(number),
            label=("benign", "malignant")[number % 2],
        )
        for number, sha256 in enumerate(slides)
    ]
    spec = jobs_pb2.JobSpec(training=jobs_pb2.Training(cohort=cohort, recipe=Recipe(**RECIPE)))
    with lab.holding(*slides):
        runs = [caller.stub.SubmitJob(pb.SubmitJobRequest(spec=spec)) for _ in range(5)]
        eventually(lambda: metric(lab.stack["segmenter"], "secondread_calls_in_flight") >= 16)
        assert caller.finished(caller.submit(lab.slide())).result.slides[0].nuclei
        assert {caller.get(run).state for run in runs} == {jobs_pb2.RUNNING, jobs_pb2.QUEUED}
        for run in reversed(runs):
            assert caller.stub.CancelJob(pb.CancelJobRequest(id=run.id)).state == jobs_pb2.CANCELLED
    eventually(lambda: not metric(lab.stack["segmenter"], "secondread_calls_in_flight"))


def test_a_worker_finishes_the_call_in_hand_on_sigterm(lab):
    slide, segmenter = lab.slide(), lab.stack["segmenter"]
    with lab.holding(slide) as hold:
        job = lab.caller.submit(slide)
        eventually(lambda: hold.requests)
        psutil.Process(segmenter.pid).terminate()
        eventually(lambda: events(segmenter, event="draining"))
    try:
        assert segmenter.wait() == 0
        assert events(segmenter, job=job.id, method="Survey", code="OK")
    finally:
        lab.stack.start("segmenter")
    assert lab.caller.finished(job).result.slides[0].nuclei


def test_a_gateway_hands_over_its_jobs_on_sigterm_without_waiting_for_the_lease(lab):
    slide = lab.slide()
    with lab.only_gateway({"SECONDREAD_LEASE_S": "3600"}) as caller, lab.holding(slide) as hold:
        job = caller.submit(slide)
        eventually(lambda: hold.requests)
        watching = caller.stub.WatchJob(pb.WatchJobRequest(id=job.id))
        next(watching)
        lab.stack.kill("gateway-2", signal.SIGTERM)
        assert lab.stack["gateway-2"].wait() == 0
        with pytest.raises(grpc.RpcError, match="This gateway is stopping"):
            list(watching)
    assert lab.caller.finished(job).result.slides[0].nuclei


def test_one_request_id_sent_to_two_gateways_at_once_makes_one_job(lab):
    slide, model = lab.slide(), lab.caller.model
    accession = hashlib.sha256(slide.encode()).hexdigest()
    request = pb.SubmitJobRequest(request_id=slide, spec=analysis([slide], model, accession))
    with lab.replica("gateway") as name, closing(Caller(lab.stack, name, model)) as second:
        calls = [caller.stub.SubmitJob.future(request) for caller in [lab.caller, second] * 5]
        assert len({call.result().id for call in calls}) == 1
        job = second.finished(calls[0].result())
        request.spec.analysis.slides[0].mpp = 0.25
        assert refusal(second.stub.SubmitJob, request) == "ALREADY_EXISTS"
    for listing in (pb.ListJobsRequest(accession=accession), pb.ListJobsRequest()):
        assert [one.id for one in lab.caller.stub.ListJobs(listing).jobs].count(job.id) == 1
    assert [one.id for one in lab.caller.completions()].count(job.id) == 1
