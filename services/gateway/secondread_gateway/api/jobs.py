"""Submitting, following and deleting jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from secondread.errors import Code, SecondreadError
from secondread.serving.service import Call, Site
from secondread.store import sources
from secondread.store.records import job_key, load, slide_key
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.jobs_pb2 import Job, JobSpec
from secondread.v1.records_pb2 import JobRecord, SlideRecord
from secondread_gateway.api import checks
from secondread_gateway.api.audit import Audit
from secondread_gateway.api.case_checks import MAX_SLIDES_IN_ALL, at_most
from secondread_gateway.api.paging import cursor_number, page, page_size
from secondread_gateway.cases.states import States
from secondread_gateway.jobs import deletion, indexes
from secondread_gateway.jobs.ledger import FINAL, Ledger, no_such_job, visible
from secondread_gateway.jobs.scheduler import Scheduler
from secondread_gateway.jobs.summaries import Summaries, summary_of
from secondread_gateway.models.registry import Registry
from secondread_gateway.shared_reads import SharedReads

_WATCH_S = 0.5
_MOST_NAMED = 100


class Jobs:
    def __init__(
        self, site: Site, ledger: Ledger, scheduler: Scheduler, registry: Registry, audit: Audit
    ) -> None:
        self._store, self._policy = site.store, site.policy
        self._ledger, self._scheduler = ledger, scheduler
        self._registry, self._audit = registry, audit
        self._summaries = Summaries(ledger)
        self._pages, self._models = SharedReads[tuple[Sequence[Job], str]](), SharedReads[str]()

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
        lane = indexes.lane_of(Job(kind=spec.WhichOneof("kind") or "", trial=spec.analysis.trial))
        if self._scheduler.depth(lane) >= self._policy.max_queued:
            raise SecondreadError(
                f"The queue is full, with {self._policy.max_queued} jobs. Try again later.",
                Code.BUSY,
            )
        if spec.accession and (
            found := self._ledger.cases.find(self._ledger.hashes.case(spec.accession))
        ):
            slides_in_all = len(found.case.slides) + len(spec.analysis.slides)
            at_most(slides_in_all, MAX_SLIDES_IN_ALL, "slides in a case, over all its jobs")
        self._store.each(partial(sources.registered, self._store), slides)
        admit = partial(checks.admit, spec, self._registry)
        return (
            self._models.get(spec.analysis.model, admit) if spec.HasField("analysis") else admit()
        )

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
        asked = folder, request.page_size, request.page_token

        def read() -> tuple[Sequence[Job], str]:
            keys, token = page(self._store, *asked)
            return self._summaries.at(keys), token

        jobs, token = self._pages.get(asked, read)
        return pb.ListJobsResponse(jobs=self._listed(jobs, call), next_page_token=token)

    def completions(
        self, request: pb.ListCompletionsRequest, call: Call
    ) -> pb.ListCompletionsResponse:
        cursor = cursor_number(request.cursor)
        records = self._ledger.completions.since(cursor, page_size(request.page_size))
        return pb.ListCompletionsResponse(
            jobs=self._listed([*filter(None, map(summary_of, records))], call),
            cursor=str(cursor + len(records)) if records else request.cursor,
        )

    def delete(self, request: pb.DeleteCaseRequest, call: Call) -> pb.DeleteCaseResponse:
        """It can be sent again, and then finishes whatever was cut short."""
        accession, keys, cases = request.accession, [], self._ledger.cases
        if accession:
            case_id = self._ledger.hashes.case(accession)
            found = [entry.key for entry in self._store.list(indexes.by_case(case_id))]
            records = {}
            for key, record in zip(found, self._records(found), strict=True):
                job_id = indexes.job_in(key)
                if record or self._store.exists(job_key(job_id)):  # A damaged one reads as none.
                    keys.append(key)
                    # A key left by a submission that was cut short may name another case's job.
                    if not record or record.deleted or record.job.accession == accession:
                        records[job_id] = record or JobRecord()
        elif record := self._ledger.find(request.id):
            accession, records = record.job.accession, {request.id: record}
            if shadow := self._ledger.find(self._ledger.hashes.shadow_job(request.id)):
                records[shadow.job.id] = shadow
        elif request.id:
            raise no_such_job()
        else:
            raise SecondreadError("Name the case to delete, by its accession or a job's id.")
        self._audit.note(call, records, accession)
        slides = deletion.delete_jobs(self._store, list(records), bool(request.accession))
        for job_id in records:
            self._scheduler.interrupt(job_id)
        if request.accession:
            cases.erase(case_id)
            States(self._store, self._ledger.hashes).delete_with_case(case_id)
        self._store.each(self._store.delete, keys)
        users = self._store.each(self._users_if_kept, slides)
        return pb.DeleteCaseResponse(
            jobs=sum(not (record.deleted or record.shadow_of) for record in records.values()),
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

    def _listed(self, jobs: Sequence[Job], call: Call) -> Sequence[Job]:
        by_accession = defaultdict(list)
        for job in jobs:
            by_accession[job.accession].append(job.id)
        self._audit.note_list(call, by_accession)
        return jobs
