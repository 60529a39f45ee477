"""Cases for the analyses in a store of format 1, which had jobs and no cases."""

import time
from collections import defaultdict

from secondread.store import Store
from secondread.store.records import job_key, load
from secondread.v1.cases_pb2 import CaseSettings
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.jobs_pb2 import Job, JobSpec
from secondread.v1.records_pb2 import CaseRecord, JobRecord
from secondread_gateway.cases import slides
from secondread_gateway.cases.casebook import Casebook, start
from secondread_gateway.jobs import indexes

_DONE, _FROM_OLD_JOBS = "index/cases-made", b"from format 1"
_OVERLAP_S = 3600
_MOST_LATE_JOBS = 2000


def migrate(casebook: Casebook) -> None:
    """It may be cut short, or run by several gateways at once. It sends the LIS no old result."""
    store = casebook.store
    if store.exists(_DONE):
        return
    job_ids = defaultdict(list)
    for entry in store.list(indexes.BY_CASE):  # Newest first.
        job_ids[entry.key.split("/")[2]].append(indexes.job_in(entry.key))

    def make(case_id: str) -> None:
        ids = dict.fromkeys(reversed(job_ids[case_id]))
        found = (load(store, job_key(job_id), JobRecord) for job_id in ids)
        old = [job for job in found if job and job.case_key == case_id and not job.owner]
        _make_case(casebook, case_id, [one for one in old if one.job.kind == "analysis"])

    store.each(make, job_ids)
    store.put(_DONE, _FROM_OLD_JOBS if job_ids else b"")


def take_late_jobs(casebook: Casebook) -> None:
    """In a rolling upgrade, old gateways take and finish jobs for a while, and tell no case."""
    store, done = casebook.store, casebook.store.stat(_DONE)
    if done is None or not done.size or time.time() - done.modified > _OVERLAP_S:
        return
    for entry in reversed(list(store.first(indexes.BY_TIME, _MOST_LATE_JOBS))):
        record = load(store, job_key(indexes.job_in(entry.key)), JobRecord) or JobRecord()
        job = record.job
        long_over = 0 < job.finish_time.seconds < done.modified - _OVERLAP_S
        if job.kind == "analysis" and job.accession and not job.trial and not long_over:
            casebook.take_job(record, _inputs(store, job))


def _inputs(store: Store, job: Job) -> list[SlideInput]:
    spec = load(store, job_key(job.id, "spec"), JobSpec)
    return list(spec.analysis.slides) if spec else slides.inputs_of(job)


def _make_case(casebook: Casebook, case_id: str, jobs: list[JobRecord]) -> None:
    inputs = {record.job.id: _inputs(casebook.store, record.job) for record in jobs}

    def edit(record: CaseRecord, settings: CaseSettings) -> None:
        if record.HasField("case"):
            return
        start(record, case_id, jobs[0].job.accession, blind=False)
        record.case.create_time.CopyFrom(jobs[0].job.create_time)
        record.activity_time.GetCurrentTime()
        for job in jobs:
            slides.add(record, job, inputs[job.job.id])
            slides.finish_job(record, job.job)

    if jobs:
        casebook.publish(case_id, casebook.write(case_id, edit, issue=False))
