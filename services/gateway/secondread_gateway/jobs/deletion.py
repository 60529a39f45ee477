"""Removing a job with all that came from it, and the slides that nothing else uses.

A note of the deletion is stored first and kept a while, so that any gateway can finish one that
was cut short, and sweep again after a worker that died between a late write and its check.
"""

import time

from secondread.serving.workspace import SHARED_CACHE
from secondread.store import Store
from secondread.store.records import job_key, load, slide_key, update
from secondread.v1.jobs_pb2 import Job
from secondread.v1.records_pb2 import JobRecord, SlideRecord
from secondread_gateway.jobs import indexes

_NOTES = "deletions/"
_SWEEP_FOR_S = 3600


def delete_job(store: Store, job_id: str) -> tuple[bool, int]:
    """Whether there was a job to delete, and how many slides went with it."""
    record = load(store, job_key(job_id), JobRecord) or JobRecord()
    note = JobRecord(
        job=Job(id=job_id, kind=record.job.kind, create_time=record.job.create_time),
        slides=record.slides,
        case_key=record.case_key,
    )
    note.job.finish_time.GetCurrentTime()
    existed = record.HasField("job") and not record.deleted
    if not store.create(_NOTES + job_id, note.SerializeToString()):
        note = load(store, _NOTES + job_id, JobRecord) or note
    slides = _sweep(store, note)
    if existed and indexes.lane_of(note.job) != "analysis":
        store.delete_all(SHARED_CACHE)  # What was fitted on its slides lies there.
    return existed, slides


def finish_deletions(store: Store) -> None:
    for entry in store.list(_NOTES):
        if note := load(store, entry.key, JobRecord):
            _sweep(store, note)
        if time.time() - entry.modified > _SWEEP_FOR_S:
            store.delete(entry.key)


def remove_slide(store: Store, sha256: str, unused_since: float, spare_if_used: bool) -> bool:
    """Remove a slide and its caches, unless it has been sent or claimed since the given time."""
    removed = False

    def mark(record: SlideRecord) -> bool:
        nonlocal removed
        removed = False
        if record.files and (
            record.use_time.ToMicroseconds() / 1e6 > unused_since
            or (spare_if_used and any(store.list(indexes.users_of(sha256))))
        ):
            return False
        removed = bool(record.files)
        record.CopyFrom(SlideRecord(removing=True))
        return True

    def unmark(record: SlideRecord) -> bool:
        was_removing, record.removing = record.removing, False
        return was_removing

    if update(store, slide_key(sha256), SlideRecord, mark).removing:
        for folder in ("source/", "cache/"):
            store.delete_all(slide_key(sha256, folder))
        store.delete_all(f"incoming/{sha256}/")
        update(store, slide_key(sha256), SlideRecord, unmark)
    return removed


def _sweep(store: Store, note: JobRecord) -> int:
    def entomb(record: JobRecord) -> bool:
        was_deleted = record.deleted
        record.CopyFrom(JobRecord(job=Job(id=note.job.id), deleted=True))
        return not was_deleted

    update(store, job_key(note.job.id), JobRecord, entomb)
    store.delete(job_key(note.job.id, "spec"))
    store.delete_all(job_key(note.job.id, "artefacts/"))
    for key in indexes.all_keys(note):
        store.delete(key)
    deleted_at = note.job.finish_time.ToMicroseconds() / 1e6
    return sum(remove_slide(store, sha256, deleted_at, True) for sha256 in note.slides)
