"""Submitting, following, fetching and deleting jobs."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from secondread.errors import Code, SecondreadError
from secondread.serving.service import Call, Site
from secondread.store import sources
from secondread.store.records import load, slide_key
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.jobs_pb2 import Job, JobSpec
from secondread.v1.records_pb2 import JobRecord, SlideRecord
from secondread.v1.result_pb2 import CaseResult
from secondread_gateway.api import checks
from secondread_gateway.api.audit import Audit
from secondread_gateway.api.fhir import diagnostic_report
from secondread_gateway.api.paging import page, page_size
from secondread_gateway.jobs import deletion, indexes
from secondread_gateway.jobs.ledger import FINAL, Ledger, artefact_key, no_such_job, visible
from secondread_gateway.jobs.scheduler import Scheduler
from secondread_gateway.models.registry import Registry

_WATCH_S = 0.5
_MOST_NAMED = 100


class Jobs:
    def __init__(
        self, site: Site, ledger: Ledger, scheduler: Scheduler, registry: Registry, audit: Audit
    ) -> None:
        self._store, self._policy = site.store, site.policy
        self._ledger, self._scheduler = ledger, scheduler
        self._registry, self._audit = registry, audit

    def submit(self, request: pb.SubmitJobRequest, call: Call) -> Job:
        spec = request.spec
        checks.check_spec(request.request_id, spec)
        slides = checks.files_of(spec)
        record = self._ledger.submit(
            request.request_id, spec, slides, lambda: self._admit(spec, slides)
        )
        if record.job.state not in FINAL:
            self._scheduler.submitted(record.job)
        return self._shown(record, call)

    def _admit(self, spec: JobSpec, slides: Iterable[str]) -> str:
        """Refuse a new job, or give the model that it is to use from now on."""
        lane = indexes.lane_of(Job(kind=spec.WhichOneof("kind") or ""))
        if self._scheduler.depth(lane) >= self._policy.max_queued:
            raise SecondreadError(
                f"The queue is full, with {self._policy.max_queued} jobs. Try again later.",
                Code.BUSY,
            )
        self._store.each(partial(sources.registered, self._store), slides)
        return checks.admit(spec, self._registry)

    def get(self, request: pb.GetJobRequest, call: Call) -> Job:
        return self._shown(self._ledger.get(request.id), call)

    def watch(self, request: pb.WatchJobRequest, call: Call) -> Iterator[Job]:
        endings = self._scheduler.endings
        job = self._shown(self._ledger.get(request.id), call)
        yield job
        while job.state not in FINAL and call.active():
            endings = self._scheduler.wait_for_an_ending(endings, _WATCH_S)
            if lost := self._scheduler.lost.get(request.id):
                raise lost
            if self._scheduler.stopping:
                raise SecondreadError("This gateway is stopping. Ask again.", Code.UNAVAILABLE)
            if (latest := visible(self._ledger.get(request.id))) != job:
                yield (job := latest)

    def cancel(self, request: pb.CancelJobRequest, call: Call) -> Job:
        record = self._ledger.cancel(self._ledger.get(request.id).job.id)
        self._scheduler.interrupt(request.id)
        return self._shown(record, call)

    def list(self, request: pb.ListJobsRequest, call: Call) -> pb.ListJobsResponse:
        by_case = indexes.by_case(self._ledger.hashes.case(request.accession))
        folder = by_case if request.accession else indexes.BY_TIME
        keys, token = page(self._store, folder, request.page_size, request.page_token)
        found = zip(keys, self._records(keys), strict=True)
        # A submission that was cut short may have left a key that is not its job's own.
        records = [r for key, r in found if r and key.endswith(indexes.newest_first(r.job))]
        return pb.ListJobsResponse(jobs=self._listed(records, call), next_page_token=token)

    def completions(
        self, request: pb.ListCompletionsRequest, call: Call
    ) -> pb.ListCompletionsResponse:
        cursor = request.cursor or "0"
        if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 16):
            raise SecondreadError("That is not a cursor. Send the one from the call before.")
        records = self._ledger.completions.since(int(cursor), page_size(request.page_size))
        return pb.ListCompletionsResponse(
            jobs=self._listed(filter(None, records), call),
            cursor=str(int(cursor) + len(records)) if records else request.cursor,
        )

    def fetch(self, request: pb.FetchArtefactRequest, call: Call) -> Iterator[pb.Chunk]:
        record = self._ledger.get(request.id)
        if all(artefact.name != request.name for artefact in self._shown(record, call).artefacts):
            raise SecondreadError("The job has no artefact of that name.", Code.NOT_FOUND)
        key = artefact_key(request.id, record.epoch, request.name)
        return (pb.Chunk(data=chunk) for chunk in self._store.chunks(key))

    def report(self, request: pb.GetDiagnosticReportRequest, call: Call) -> pb.DiagnosticReport:
        job = self._shown(self._ledger.get(request.id), call)
        if not job.HasField("result"):
            raise SecondreadError(
                "Only an analysis that has succeeded has a report.", Code.NOT_READY
            )
        return pb.DiagnosticReport(json=json.dumps(diagnostic_report(job), ensure_ascii=False))

    def delete(self, request: pb.DeleteCaseRequest, call: Call) -> pb.DeleteCaseResponse:
        """It can be sent again, and then finishes whatever was cut short."""
        accession, found = request.accession, {}
        if accession:
            folder = indexes.by_case(self._ledger.hashes.case(accession))
            keys = [entry.key for entry in self._store.list(folder)]
            found = {key: r for key, r in zip(keys, self._records(keys), strict=True) if r}
            # A key left by a submission that was cut short may name another case's job.
            ours = (r for r in found.values() if r.deleted or r.job.accession == accession)
            records = {record.job.id: record for record in ours}
        elif record := self._ledger.find(request.id):
            accession, records = record.job.accession, {request.id: record}
        elif request.id:
            raise no_such_job()
        else:
            raise SecondreadError("Name the case to delete, by its accession or a job's id.")
        self._audit.note(call, records, accession)
        slides = set[str]()
        for job_id in records:
            slides.update(deletion.delete_job(self._store, job_id))
            self._scheduler.interrupt(job_id)
        self._store.each(self._store.delete, found)
        users = self._store.each(self._users_if_kept, slides)
        return pb.DeleteCaseResponse(
            jobs=sum(not record.deleted for record in records.values()),
            slides=users.count(None),
            kept_for=sorted({job for jobs in users for job in jobs or ()})[:_MOST_NAMED],
        )

    def _users_if_kept(self, sha256: str) -> Sequence[str] | None:
        if not (load(self._store, slide_key(sha256), SlideRecord) or SlideRecord()).files:
            return None
        users = self._store.first(indexes.users_of(sha256), _MOST_NAMED)
        return [indexes.job_in(entry.key) for entry in users]

    def _records(self, keys: Iterable[str]) -> Sequence[JobRecord | None]:
        return self._store.each(self._ledger.find, map(indexes.job_in, keys))

    def _shown(self, record: JobRecord, call: Call) -> Job:
        if record.deleted:
            raise no_such_job()
        self._audit.note(call, [record.job.id], record.job.accession)
        return visible(record)

    def _listed(self, records: Iterable[JobRecord], call: Call) -> Iterator[Job]:
        jobs = [visible(record) for record in records if not record.deleted]
        by_accession = defaultdict(list)
        for job in jobs:
            by_accession[job.accession].append(job.id)
            job.ClearField("artefacts")
            if job.HasField("result"):
                job.result.CopyFrom(CaseResult(status=job.result.status, label=job.result.label))
        self._store.each(
            lambda accession: self._audit.note(call, by_accession[accession], accession),
            by_accession,
        )
        return iter(jobs)
