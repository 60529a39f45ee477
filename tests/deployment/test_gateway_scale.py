"""The cost of a call does not grow with the number of finished jobs."""

from contextlib import closing

import pytest

from benchmarks.gateway_history import add_history
from secondread.store.records import job_key
from secondread.v1 import gateway_pb2 as pb
from secondread.v1 import jobs_pb2
from secondread.v1.records_pb2 import JobRecord
from secondread_gateway.jobs import indexes
from tests.deployment.gateway_lab import eventually, metric, new_image, scrape
from tests.deployment.gateway_proxy import Proxy

pytest_plugins = ["tests.deployment.gateway_lab"]
pytestmark = pytest.mark.servers

BUCKET = "history"


def is_scan(request):
    return f"prefix={indexes.QUEUE}" in request.path


def by_the_clock(request):
    """The probe, and the looks at the worklist and for cases or lists that are left to file."""
    timed = ("/probes/", "prefix=index/worklist/", "prefix=unpublished/", "prefix=audit/lists/")
    return any(mark in request.path for mark in timed)


def test_store_requests_are_the_same_with_100_and_10_000_finished_jobs(lab, lab_model, tmp_path):
    store, requests = lab.stack.store(BUCKET), []
    # No segmenter listens at the gateway's spare port, so the first job keeps the one slot, and
    # nothing but the scan and the probe goes on behind the calls that are counted.
    nobody = lab.stack.service_env["SECONDREAD_SEGMENTER_ADDRESS"].rpartition(",")[2]
    settings = {
        "SECONDREAD_STORE": f"s3://{BUCKET}",
        "SECONDREAD_SEGMENTER_ADDRESS": nobody,
        "SECONDREAD_ANALYSIS_SLOTS": "1",
        "SECONDREAD_LEASE_S": "3600",
    }

    def count(call, *arguments):
        requests.clear()
        call(*arguments)
        return sum(not is_scan(request) and not by_the_clock(request) for request in requests)

    def takeover_scan(job_id):
        """From the listing that finds a dead gateway's job to the claim of it."""
        job = jobs_pb2.Job(id=job_id, kind="training", state=jobs_pb2.RUNNING)
        store.put(job_key(job_id), JobRecord(job=job, epoch=1).SerializeToString())
        store.put(job_key(job_id, "spec"), jobs_pb2.JobSpec(training={}).SerializeToString())
        requests.clear()
        eventually(lambda: any(map(is_scan, requests)))
        store.put(indexes.queue_key(job), b"")
        eventually(lambda: not store.exists(indexes.queue_key(job)))
        made = [request for request in requests if not by_the_clock(request)]
        claim = next(n for n, r in enumerate(made) if r.method == "PUT" and job_id in r.path)
        return next(n for n, request in enumerate(made[claim::-1], 1) if is_scan(request))

    with (
        closing(Proxy(lab.stack["minio"].port)) as proxy,
        proxy.calling(requests.append),
        lab.only_gateway(proxy.settings | settings) as caller,
    ):
        gateway, stub = lab.stack["gateway-2"], caller.stub
        eventually(lambda: metric(gateway, "secondread_stored_bytes", kind="records") is not None)
        caller.import_model(lab_model)
        slide = caller.register(new_image(tmp_path))
        waiting = caller.submit(slide)
        eventually(lambda: caller.get(waiting).progress.step)

        counts = []
        for numbers in (range(1, 101), range(102, 10_002)):
            add_history(lab.stack, BUCKET, numbers)
            lookup = pb.ListJobsRequest(accession=f"case {numbers[-1]}")
            (old,) = stub.ListJobs(lookup).jobs
            token = stub.ListJobs(pb.ListJobsRequest()).next_page_token
            since = pb.ListCompletionsRequest(cursor=str(numbers[-30]))
            counts.append(
                {
                    "submit": count(caller.submit, slide),
                    "status": count(caller.get, old),
                    "page": count(stub.ListJobs, pb.ListJobsRequest(page_token=token)),
                    "lookup": count(stub.ListJobs, lookup),
                    "completions": count(stub.ListCompletions, since),
                    "scrape": count(scrape, gateway),
                    "scan": takeover_scan(f"{numbers[0]:032x}"),
                }
            )
            assert store.exists(f"completions/{numbers[-1] + 1:016d}")
    usual = {"submit": 21, "status": 2, "page": 22, "lookup": 2, "completions": 42, "scan": 3}
    for counted in counts:  # Work by the clock may add a few requests to a call that it overlaps.
        extra = [counted[call] - usual.get(call, 0) for call in counted]
        assert sum(more > 0 for more in extra) <= 2 and max(extra) <= 4, counted
        assert min(counted[call] for call in usual) > 0
