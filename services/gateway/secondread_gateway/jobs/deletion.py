"""Removing a job with all that came from it, and the slides that nothing else uses.

A note of the deletion is stored first and kept a while, so that any gateway can finish one that
was cut short, and sweep again after a worker that died between a late write and its check.
"""

import math
import time
from collections.abc import Sequence

from secondread.serving.workspace import SHARED_CACHE
from secondread.store import Store
from secondread.store.records import encode, job_key, load, slide_key, update
from secondread.v1.jobs_pb2 import Job, JobSpec
from secondread.v1.records_pb2 import JobRecord, SlideRecord
from secondread_gateway.cases.casebook import Casebook
from secondread_gateway.jobs import indexes

_NOTES = "deletions/"
_SWEEP_FOR_S = 3600


def delete_jobs(store: Store, job_ids: Sequence[str], whole_case: bool = False) -> set[str]:
    """Gives the slides that they used, whether or not those went with them.

    Every job is marked before any is swept, so that no result is issued on part of a case.
    """
    notes = [_noted(store, job_id, whole_case) for job_id in job_ids]
    for note, _ in notes:
        _mark_deleted(store, note.job.id)
    for note, again in notes:
        # The first sweep spares no slide for its time, which may be by another gateway's clock.
        sweep(store, note, _deleted_at(note) if again else math.inf)
    return {sha256 for note, _ in notes for sha256 in note.slides}


def _noted(store: Store, job_id: str, whole_case: bool) -> tuple[JobRecord, bool]:
    """The note of a job's deletion, and whether the job had been deleted before."""
    record = load(store, job_key(job_id), JobRecord)
    if record is None:  # It is damaged, but its request may still name its slides.
        spec = load(store, job_key(job_id, "spec"), JobSpec) or JobSpec()
        record = JobRecord(slides=[slide.sha256 for slide in spec.analysis.slides])
    job = record.job
    note = JobRecord(
        job=Job(id=job_id, kind=job.kind, create_time=job.create_time, trial=job.trial),
        slides=record.slides,
        case_key=record.case_key,
        whole_case=whole_case,
    )
    note.job.finish_time.GetCurrentTime()
    if record.deleted or not store.create(_NOTES + job_id, encode(note)):
        note = load(store, _NOTES + job_id, JobRecord) or note
    return note, record.deleted


def _mark_deleted(store: Store, job_id: str) -> None:
    def to_tombstone(record: JobRecord) -> bool:
        if record.deleted:
            return False
        record.CopyFrom(JobRecord(job=Job(id=job_id), deleted=True))
        return True

    update(store, job_key(job_id), JobRecord, to_tombstone)


def finish_deletions(store: Store) -> None:
    for entry in store.list(_NOTES):
        if note := load(store, entry.key, JobRecord):
            sweep(store, note, _deleted_at(note))
        if time.time() - entry.modified > _SWEEP_FOR_S:
            store.delete(entry.key)


def sweep(store: Store, note: JobRecord, unused_since: float) -> None:
    """The case's key goes last, so that deleting the case again finds what was left undone."""
    job = note.job

    def leave_slide(sha256: str) -> None:
        store.delete(indexes.users_of(sha256) + job.id)
        remove_slide(store, sha256, unused_since, spare_if_used=True)

    _mark_deleted(store, job.id)
    if note.case_key and job.kind == "analysis":
        Casebook(store).drop_job(note.case_key, job.id, note.whole_case)
    for key in (indexes.queue_key(job), indexes.BY_TIME + indexes.newest_first(job)):
        store.delete(key)
    store.delete(job_key(job.id, "spec"))
    store.delete_all(job_key(job.id, "artefacts/"))
    store.forget_versions(job_key(job.id, ""))
    store.each(leave_slide, note.slides)
    if indexes.is_research(job):  # What was fitted on its slides is in the shared cache.
        store.abort_writes(SHARED_CACHE, unused_since)
        for entry in store.list(SHARED_CACHE):
            if entry.modified <= unused_since + 1:
                store.delete(entry.key)
    if note.case_key:  # A tombstone whose note has ended names no case.
        store.delete(indexes.by_case(note.case_key) + indexes.newest_first(job))


def remove_slide(store: Store, sha256: str, unused_since: float, spare_if_used: bool) -> None:
    """Remove a slide and its caches, unless it has been sent or claimed since the given time."""

    def mark(record: SlideRecord) -> bool:
        if record.files and (
            record.use_time.ToMicroseconds() / 1e6 > unused_since
            or (spare_if_used and any(store.first(indexes.users_of(sha256), 1)))
        ):
            return False
        record.CopyFrom(SlideRecord(removing=True))
        return True

    def unmark(record: SlideRecord) -> bool:
        was_removing, record.removing = record.removing, False
        return was_removing

    if update(store, slide_key(sha256), SlideRecord, mark).removing:
        for folder in ("source/", "cache/"):
            store.delete_all(slide_key(sha256, folder))
        for piece in store.list(f"incoming/{sha256}/"):
            if piece.modified <= unused_since:
                store.delete(piece.key)
        update(store, slide_key(sha256), SlideRecord, unmark)
        store.forget_versions(slide_key(sha256, ""))


def _deleted_at(note: JobRecord) -> float:
    return note.job.finish_time.ToMicroseconds() / 1e6
