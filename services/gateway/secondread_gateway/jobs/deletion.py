"""Removing a job with all that came from it, and the slides that nothing else uses.

A note of the deletion is stored first and kept a while, so that any gateway can finish one that
was cut short, and sweep again after a worker that died between a late write and its check.
"""

import math
import time

from secondread.serving.workspace import SHARED_CACHE
from secondread.store import Store
from secondread.store.records import job_key, load, slide_key, update
from secondread.v1.jobs_pb2 import Job
from secondread.v1.records_pb2 import JobRecord, SlideRecord
from secondread_gateway.jobs import indexes

_NOTES = "deletions/"
_SWEEP_FOR_S = 3600


def delete_job(store: Store, job_id: str) -> list[str]:
    """Gives the slides that it used, whether or not they went with it."""
    record = load(store, job_key(job_id), JobRecord) or JobRecord()
    note = JobRecord(
        job=Job(id=job_id, kind=record.job.kind, create_time=record.job.create_time),
        slides=record.slides,
        case_key=record.case_key,
    )
    note.job.finish_time.GetCurrentTime()
    if record.deleted or not store.create(_NOTES + job_id, note.SerializeToString()):
        note = load(store, _NOTES + job_id, JobRecord) or note
    # The first sweep spares no slide for its time, which another gateway's clock may have given.
    sweep(store, note, _deleted_at(note) if record.deleted else math.inf)
    return list(note.slides)


def finish_deletions(store: Store) -> None:
    for entry in store.list(_NOTES):
        if note := load(store, entry.key, JobRecord):
            sweep(store, note, _deleted_at(note))
        if time.time() - entry.modified > _SWEEP_FOR_S:
            store.delete(entry.key)


def sweep(store: Store, note: JobRecord, unused_since: float) -> None:
    """The case's key goes last, so that deleting the case again finds what was left undone."""
    job = note.job

    def entomb(record: JobRecord) -> bool:
        if record.deleted:
            return False
        record.CopyFrom(JobRecord(job=Job(id=job.id), deleted=True))
        return True

    def leave_slide(sha256: str) -> None:
        store.delete(indexes.users_of(sha256) + job.id)
        remove_slide(store, sha256, unused_since, spare_if_used=True)

    update(store, job_key(job.id), JobRecord, entomb)
    for key in (indexes.queue_key(job), indexes.BY_TIME + indexes.newest_first(job)):
        store.delete(key)
    store.delete(job_key(job.id, "spec"))
    store.delete_all(job_key(job.id, "artefacts/"))
    store.each(leave_slide, note.slides)
    if indexes.lane_of(job) != "analysis":  # What was fitted on its slides is in the shared cache.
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


def _deleted_at(note: JobRecord) -> float:
    return note.job.finish_time.ToMicroseconds() / 1e6
