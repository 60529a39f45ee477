"""A slow walk over the store that expires what is past its retention, and counts the rest."""

import logging
import threading
import time
from collections import Counter

from secondread.serving.logs import as_error, log
from secondread.serving.service import Policy
from secondread.store import Entry, Store
from secondread.store.records import encode, job_key, load, update
from secondread.store.usage import KINDS, kind_of
from secondread.v1.records_pb2 import JobRecord, SlideRecord
from secondread_gateway import metrics
from secondread_gateway.jobs import deletion, indexes

_SWEEP_EVERY_S = 300
_WALK_EVERY_S = 900
_REST_PER_WALK = 20  # A large store is walked less often, so that walking costs little.
_DAY_S = 86_400
_REMOVING_BYTES = len(encode(SlideRecord(removing=True)))


def keep_up(store: Store, policy: Policy, stopping: threading.Event) -> None:
    next_walk = 0.0
    while not stopping.is_set():
        try:
            deletion.finish_deletions(store)
            if (started := time.time()) >= next_walk:
                sizes = expire(store, policy, started)
                for kind in KINDS:
                    metrics.STORED_BYTES.labels(kind).set(sizes[kind])
                next_walk = started + max(_WALK_EVERY_S, _REST_PER_WALK * (time.time() - started))
        except Exception as error:
            log("upkeep failed", logging.WARNING, code=as_error(error).code.value)
        stopping.wait(_SWEEP_EVERY_S)


def expire(store: Store, policy: Policy, now: float) -> Counter[str]:
    """Gives the bytes that were found, by kind. Slides of unfinished jobs are spared."""

    def past(entry: Entry, days: float | None) -> bool:
        return days is not None and entry.modified < now - days * _DAY_S

    unfinished = (load(store, job_key(job.job_id), JobRecord) for job in indexes.waiting(store))
    in_use = {sha256 for record in unfinished if record for sha256 in record.slides}
    days = {"caches": policy.keep_caches_days, "audit": policy.keep_audit_days}
    sizes: Counter[str] = Counter()
    for entry in store.list(""):
        kind = kind_of(entry.key)
        if past(entry, days.get(kind)):
            store.delete(entry.key)
            continue
        sizes[kind] += entry.size
        match entry.key.split("/"):
            case ["slides", sha256, "record"] if 0 < entry.size <= _REMOVING_BYTES:
                # Until a removal that was cut short is finished, the slide cannot be sent again.
                deletion.remove_slide(store, sha256, 0, spare_if_used=False)
            case ["slides", sha256, "record"] if entry.size and sha256 not in in_use:
                if past(entry, policy.keep_uploads_days):
                    deletion.remove_slide(store, sha256, entry.modified + 1, spare_if_used=False)
            case ["jobs", job_id, "spec"] if past(entry, policy.keep_results_days):
                _expire_result(store, job_id, now - (policy.keep_results_days or 0) * _DAY_S)
    return sizes


def _expire_result(store: Store, job_id: str, finished_before: float) -> None:
    """The record stays, with its slides, so that the case can still be deleted."""

    def due(record: JobRecord) -> bool:
        return bool(record.completion) and record.job.finish_time.seconds < finished_before

    def strip(record: JobRecord) -> bool:
        for field in ("result", "artefacts", "notes"):
            record.job.ClearField(field)
        record.job.notes.append("Its results were past their retention, and have been removed.")
        return due(record)

    if due(update(store, job_key(job_id), JobRecord, strip)):
        store.delete_all(job_key(job_id, "artefacts/"))
        store.delete(job_key(job_id, "spec"))
