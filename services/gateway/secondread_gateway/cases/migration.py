"""Cases for the analyses in a store of format 1, which had jobs and no cases."""

from itertools import groupby

from secondread.store.records import job_key, load
from secondread.v1.cases_pb2 import SLIDE_RUNNING, CaseSettings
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
    keys = (entry.key for entry in store.list(indexes.BY_CASE))
    for case_id, of_the_case in groupby(keys, lambda key: key.split("/")[2]):
        ids = dict.fromkeys(map(indexes.job_in, reversed(list(of_the_case))))  # Oldest first.
        found = (load(store, job_key(job_id), JobRecord) for job_id in ids)
        jobs = [job for job in found if job and job.case_key == case_id and not job.owner]
        _make_case(casebook, case_id, [job for job in jobs if job.job.kind == "analysis"])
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
        ended = {job.job.id: job.job for job in jobs if job.completion}
        for slide in record.case.slides:
            if slide.state == SLIDE_RUNNING and slide.job in ended:
                slides.finish(slide, ended[slide.job])

    if jobs:
        casebook.publish(case_id, casebook.write(case_id, edit, issue=False))
