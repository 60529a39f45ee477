"""Cases for the analyses in a store of format 1, which had jobs and no cases."""

from collections import defaultdict

from secondread.store.records import job_key, load
from secondread.v1.cases_pb2 import CaseSettings
from secondread.v1.jobs_pb2 import JobSpec
from secondread.v1.records_pb2 import CaseRecord, JobRecord
from secondread_gateway.cases import slides
from secondread_gateway.cases.casebook import Casebook, start
from secondread_gateway.jobs import indexes

_DONE = "index/cases-made"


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
    store.put(_DONE, b"")


def _make_case(casebook: Casebook, case_id: str, jobs: list[JobRecord]) -> None:
    """Format 1 never said that equal ids replace a slide, so here none does."""
    inputs = {}
    for job in (record.job for record in jobs):
        spec = load(casebook.store, job_key(job.id, "spec"), JobSpec)
        inputs[job.id] = list(spec.analysis.slides) if spec else slides.inputs_of(job)

    def edit(record: CaseRecord, settings: CaseSettings) -> None:
        if record.HasField("case"):
            return
        start(record, case_id, jobs[0].job.accession, blind=False)
        record.case.create_time.CopyFrom(jobs[0].job.create_time)
        record.activity_time.GetCurrentTime()
        for job in jobs:
            slides.add(record, job.job, inputs[job.job.id], may_replace=False)
            slides.finish_job(record, job.job)

    if jobs:
        casebook.publish(case_id, casebook.write(case_id, edit, issue=False))
