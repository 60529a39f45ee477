"""A slow walk over the store that expires what is past its retention, and counts the rest."""

import time
from collections import Counter

from secondread.serving.service import Policy
from secondread.store import Entry, Store
from secondread.store.records import encode, job_key, load, update
from secondread.store.usage import KINDS, kind_of
from secondread.v1.records_pb2 import CaseRecord, JobRecord, SlideRecord
from secondread_gateway import metrics
from secondread_gateway.cases.casebook import Casebook
from secondread_gateway.jobs import deletion, indexes
from secondread_gateway.jobs.ledger import is_settled

_WALK_EVERY_S = 900
_REST_PER_WALK = 20  # A large store is walked less often, so that walking costs little.
_DAY_S = 86_400
_REMOVING_BYTES = len(encode(SlideRecord(removing=True)))
_EMPTY_CASE_BYTES = len(encode(CaseRecord()))


class Retention:
    def __init__(self, store: Store, policy: Policy) -> None:
        self._store, self._policy, self._next_walk = store, policy, 0.0

    def keep_up(self) -> None:
        deletion.finish_deletions(self._store)
        if (started := time.time()) >= self._next_walk:
            sizes = expire(self._store, self._policy, started)
            for kind in KINDS:
                metrics.STORED_BYTES.labels(kind).set(sizes[kind])
            rest_s = _REST_PER_WALK * (time.time() - started)
            self._next_walk = started + max(_WALK_EVERY_S, rest_s)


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
            case ["cases", _, case_id, "record"] if past(entry, policy.keep_results_days):
                if entry.size > _EMPTY_CASE_BYTES:
                    Casebook(store).erase(case_id)
    store.abort_writes("", now - _DAY_S)
    return sizes


def _expire_result(store: Store, job_id: str, finished_before: float) -> None:
    """The record stays, with its slides, so that the case can still be deleted."""

    def due(record: JobRecord) -> bool:
        return is_settled(record) and record.job.finish_time.seconds < finished_before

    def strip(record: JobRecord) -> bool:
        for field in ("result", "artefacts", "notes"):
            record.job.ClearField(field)
        record.job.notes.append("Its results were past their retention, and have been removed.")
        return due(record)

    if due(update(store, job_key(job_id), JobRecord, strip)):
        store.delete_all(job_key(job_id, "artefacts/"))
        store.delete(job_key(job_id, "spec"))
        store.forget_versions(job_key(job_id, ""))
