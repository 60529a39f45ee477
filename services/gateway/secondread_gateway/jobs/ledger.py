"""A job's life as compare-and-swap changes to its one record. Every step can be done twice."""

import hashlib
import re
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from secondread.errors import Code, SecondreadError
from secondread.messages import from_error
from secondread.store import Store
from secondread.store.records import decode, encode, job_key, load, slide_key, update
from secondread.v1 import jobs_pb2
from secondread.v1.jobs_pb2 import Job, JobSpec
from secondread.v1.records_pb2 import JobRecord, SlideRecord
from secondread.v1.result_pb2 import CaseResult
from secondread_gateway import metrics
from secondread_gateway.cases import settings
from secondread_gateway.cases import slides as case_slides
from secondread_gateway.cases.casebook import Casebook
from secondread_gateway.cases.migration import migrate
from secondread_gateway.jobs import deletion, indexes
from secondread_gateway.jobs.completions import Completions
from secondread_gateway.jobs.owners import DEPLOYED, LocalOwner
from secondread_gateway.models.registry import Registry

FINAL = (jobs_pb2.SUCCEEDED, jobs_pb2.FAILED, jobs_pb2.CANCELLED)
MAX_TAKEOVERS = 10
TRAINED_MODEL = "model"
_WHOLE_CASE = "The verdict is on the whole case, which has other slides too."


def artefact_key(job_id: str, epoch: int, name: str = "") -> str:
    return job_key(job_id, f"artefacts/{epoch}/{name}")


def no_such_job() -> SecondreadError:
    return SecondreadError("There is no such job, or it has been deleted.", Code.NOT_FOUND)


def has_case(record: JobRecord) -> bool:
    """Whether the job's slides count in a case."""
    return record.job.kind == "analysis" and bool(record.job.accession) and not record.job.trial


def is_settled(record: JobRecord) -> bool:
    return bool(record.completion) or record.settled


def visible(record: JobRecord) -> Job:
    """The job as callers see it: finished only once it is in its case and the completions."""
    job = record.job
    if job.state in FINAL and not is_settled(record):
        return Job(
            id=job.id,
            kind=job.kind,
            state=jobs_pb2.RUNNING,
            accession=job.accession,
            create_time=job.create_time,
            trial=job.trial,
        )
    return job


class Ledger:
    """`owner` is set in an embedded gateway."""

    def __init__(
        self, store: Store, registry: Registry, lease_s: float, owner: LocalOwner | None = None
    ) -> None:
        self.store, self._registry, self.lease_s = store, registry, lease_s
        self.hashes = indexes.KeyedHashes(store)
        self.completions = Completions(store)
        self.owner, self._owner_id = owner, owner.id if owner else DEPLOYED
        self._cases, self._migrated, self._migrating = Casebook(store), False, threading.Lock()

    @property
    def cases(self) -> Casebook:
        """The cases, once those of a format-1 store have been made."""
        with self._migrating:
            if not self._migrated:
                migrate(self._cases)
                self._migrated = True
        return self._cases

    def find(self, job_id: str) -> JobRecord | None:
        valid = re.fullmatch("[0-9a-f]{32}", job_id)
        return load(self.store, job_key(job_id), JobRecord) if valid else None

    def get(self, job_id: str) -> JobRecord:
        record = self.find(job_id)
        if record is None or record.deleted:
            raise no_such_job()
        return record

    def spec(self, job_id: str) -> JobSpec | None:
        return load(self.store, job_key(job_id, "spec"), JobSpec)

    def submit(
        self, request_id: str, spec: JobSpec, slides: Sequence[str], admit: Callable[[], str]
    ) -> JobRecord:
        """Record and queue a job. If it is new, `admit` refuses it or names its model."""
        job_id = self.hashes.job(request_id) if request_id else secrets.token_hex(16)
        return self._submit(job_id, spec, slides, admit)

    def _submit(
        self,
        job_id: str,
        spec: JobSpec,
        slides: Sequence[str],
        admit: Callable[[], str],
        shadow_of: str = "",
    ) -> JobRecord:
        digest = hashlib.sha256(spec.SerializeToString(deterministic=True)).hexdigest()
        cases = self.cases
        if self.owner:
            self.owner.hold()

        def create(record: JobRecord) -> bool:
            if record.HasField("job"):
                return False
            kind = spec.WhichOneof("kind") or ""
            job = Job(id=job_id, kind=kind, accession=spec.accession, state=jobs_pb2.QUEUED)
            job.model, job.trial = admit(), spec.analysis.trial
            job.create_time.GetCurrentTime()
            case = self.hashes.case(spec.accession)
            record.CopyFrom(JobRecord(job=job, spec_sha256=digest, slides=slides, case_key=case))
            record.shadow_of, record.owner = shadow_of, self._owner_id
            if spec.accession:  # First, so that deleting the case finds whatever follows.
                self.store.put(indexes.by_case(case) + indexes.newest_first(job), b"")
            return True

        record = update(self.store, job_key(job_id), JobRecord, create)
        if record.deleted or record.spec_sha256 != digest:
            used = "a job that has been deleted" if record.deleted else "a different request"
            raise SecondreadError(
                f"This request id belongs to {used}. Use a new one.", Code.CONFLICT
            )
        if queued := record.job.state == jobs_pb2.QUEUED:
            self.store.each(partial(self._use_slide, job_id), record.slides)
            if not shadow_of:
                self.store.put(indexes.BY_TIME + indexes.newest_first(record.job), b"")
            self.store.put(job_key(job_id, "spec"), encode(spec))
            self.store.put(indexes.queue_key(record.job), b"")
        # After the queue's marker, so that a case never waits for a job that nobody will run.
        if has_case(record) and record.job.state not in FINAL:
            deleted = cases.take_job(record, spec.analysis.slides)[1]
        else:
            deleted = queued and (self.find(job_id) or record).deleted
        if deleted:
            deletion.sweep(self.store, record, time.time())
            raise no_such_job()
        return record

    def claim(self, job_id: str) -> tuple[JobRecord, bool]:
        """Take a job that is queued or whose lease has run out. Gives the record either way."""
        taken = False

        def change(record: JobRecord) -> bool:
            nonlocal taken
            job, taken = record.job, False
            lapsed = job.state == jobs_pb2.RUNNING and lease_left_s(record) <= 0
            if job.state != jobs_pb2.QUEUED and not lapsed:
                return False
            record.takeovers += lapsed
            record.epoch += 1
            if record.takeovers > MAX_TAKEOVERS:
                cause = "The job was interrupted too many times. Check the services' logs."
                _finish(job, Job(error=from_error(SecondreadError(cause, Code.UNAVAILABLE))))
            else:
                job.state, taken = jobs_pb2.RUNNING, True
                record.owner = record.owner and self._owner_id  # None marks format 1.
                self._extend(record)
            return True

        return self._update(job_id, change), taken

    def renew(self, job_id: str, epoch: int, progress: jobs_pb2.Progress) -> bool:
        def change(record: JobRecord) -> None:
            record.job.progress.CopyFrom(progress)
            self._extend(record)

        return self._as_holder(job_id, epoch, change)

    def release(self, job_id: str, epoch: int) -> bool:
        """Put a job back for any gateway to take at once."""
        return self._as_holder(job_id, epoch, lambda r: setattr(r.job, "state", jobs_pb2.QUEUED))

    def commit(self, job_id: str, epoch: int, outcome: Job) -> bool:
        """Finish a job, unless it has been taken over, cancelled or deleted."""
        return self._as_holder(job_id, epoch, lambda record: _finish(record.job, outcome))

    def abandon(self, job_id: str) -> JobRecord:
        """End a local job whose process has gone."""
        cause = "The program that ran this job was stopped. Run it again."
        return self._end(job_id, Job(error=from_error(SecondreadError(cause, Code.UNAVAILABLE))))

    def cancel(self, job_id: str) -> JobRecord:
        return self._end(job_id, Job(state=jobs_pb2.CANCELLED))

    def _end(self, job_id: str, outcome: Job) -> JobRecord:
        def change(record: JobRecord) -> bool:
            if record.job.state not in (jobs_pb2.QUEUED, jobs_pb2.RUNNING):
                return False
            _finish(record.job, outcome)
            record.epoch += 1  # So that what the holder wrote is not this job's.
            return True

        return self.settle(self._update(job_id, change))

    def settle(self, record: JobRecord) -> JobRecord:
        """What follows a final state. Any gateway that finds it undone may do it."""
        job = record.job
        if job.state not in FINAL:
            return record
        if job.trial and not record.settled:
            record = self._settle_trial(record)
        elif not is_settled(record):
            if has_case(record):
                self._settle_in_case(record)
            if job.kind in ("training", "calibration") and job.state == jobs_pb2.SUCCEEDED:
                model = self.store.get(artefact_key(job.id, record.epoch, TRAINED_MODEL))
                self._registry.add(model, training_job=job.id)
            record = self.completions.append(job.id)
        for epoch in range(1, record.epoch):
            self.store.delete_all(artefact_key(job.id, epoch))
        self.store.delete(indexes.queue_key(job))
        return record

    def _settle_in_case(self, record: JobRecord) -> None:
        """Give the case the job's slides, and the job the verdict on its whole case."""
        job, spec = record.job, self.spec(record.job.id)
        inputs = list(spec.analysis.slides) if spec else case_slides.inputs_of(job)
        case = self.cases.take_job(record, inputs)[0].case
        whole = CaseResult(slides=job.result.slides)
        whole.MergeFrom(case.verdict)

        notes = [_WHOLE_CASE] * (case.expected_slides > len(inputs)) + list(case.notes)

        def change(latest: JobRecord) -> bool:
            if latest.completion or latest.deleted:
                return False
            latest.job.result.CopyFrom(whole)
            latest.job.notes[:] = dict.fromkeys([*latest.job.notes, *notes])
            return True

        if job.HasField("result") and case.HasField("verdict") and (notes or job.result != whole):
            update(self.store, job_key(job.id), JobRecord, change)
        if spec and job.HasField("result"):
            self._submit_shadow(record, spec)

    def _submit_shadow(self, record: JobRecord, spec: JobSpec) -> None:
        """After the job itself, whose cached stages it then reuses."""
        if not (model := settings.current(self.store).shadow_model):
            return
        spec.analysis.model, spec.analysis.trial = model, True
        spec.analysis.nucleus_outlines = False
        shadow_id = self.hashes.shadow_job(record.job.id)
        try:
            self._submit(shadow_id, spec, record.slides, lambda: model, record.job.id)
        except SecondreadError as error:  # Deleted, or already there for the shadow model before.
            if error.code not in (Code.CONFLICT, Code.NOT_FOUND):
                raise
        if (self.find(record.job.id) or record).deleted:
            deletion.delete_jobs(self.store, [shadow_id])

    def _settle_trial(self, record: JobRecord) -> JobRecord:
        def change(latest: JobRecord) -> bool:
            latest.settled = latest.HasField("job") and not latest.deleted
            return latest.settled

        if record.shadow_of:
            self.cases.take_shadow_job(record)
        return update(self.store, job_key(record.job.id), JobRecord, change)

    def _as_holder(self, job_id: str, epoch: int, edit: Callable[[JobRecord], None]) -> bool:
        held = False

        def change(record: JobRecord) -> bool:
            nonlocal held
            held = record.epoch == epoch and record.job.state == jobs_pb2.RUNNING
            if held:
                edit(record)
            return held

        self._update(job_id, change)
        return held

    def _update(self, job_id: str, change: Callable[[JobRecord], bool]) -> JobRecord:
        """For changes to an unfinished job. Only the gateway that finishes it counts it."""
        changed = False

        def noted(record: JobRecord) -> bool:
            nonlocal changed
            return (changed := change(record))

        record = update(self.store, job_key(job_id), JobRecord, noted)
        if changed and record.job.state in FINAL:
            metrics.count_finished(record.job)
        return record

    def _use_slide(self, job_id: str, sha256: str) -> None:
        """A change to the slide's record makes a deletion under way look at its users again.

        Any change will do, so a swap that loses to another is not tried again.
        """
        self.store.put(indexes.users_of(sha256) + job_id, b"")
        data, token = self.store.read(slide_key(sha256)) or (b"", "")
        slide = decode(data, SlideRecord) or SlideRecord()
        if slide.files:
            slide.use_time.GetCurrentTime()
            self.store.swap(slide_key(sha256), encode(slide), token)

    def _extend(self, record: JobRecord) -> None:
        record.lease_expiry.FromMilliseconds(round((time.time() + self.lease_s) * 1000))


def lease_left_s(record: JobRecord) -> float:
    return record.lease_expiry.ToMilliseconds() / 1000 - time.time()


def _finish(job: Job, outcome: Job) -> None:
    job.state = jobs_pb2.FAILED if outcome.HasField("error") else jobs_pb2.SUCCEEDED
    job.MergeFrom(outcome)
    job.ClearField("progress")
    job.finish_time.GetCurrentTime()
