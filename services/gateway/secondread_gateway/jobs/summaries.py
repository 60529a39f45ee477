"""Jobs as lists give them. That of a finished job is remembered a while, to spare its read."""

import time

from secondread.v1.jobs_pb2 import Job
from secondread.v1.records_pb2 import JobRecord
from secondread.v1.result_pb2 import CaseResult
from secondread_gateway.jobs import indexes
from secondread_gateway.jobs.ledger import Ledger, is_settled, visible

_KEEP_S = 60  # Only its retention changes a finished job. A deletion removes its keys.
_MOST_KEPT = 20_000


def summary_of(record: JobRecord | None) -> Job | None:
    """None for a job that is in no list."""
    if record is None or record.deleted or record.shadow_of:
        return None
    job = visible(record)
    job.ClearField("artefacts")
    if job.HasField("result"):
        job.result.CopyFrom(CaseResult(status=job.result.status, label=job.result.label))
    return Job.FromString(job.SerializeToString())  # Lets the rest of the record be freed.


class Summaries:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._finished: dict[str, tuple[float, Job]] = {}

    def at(self, keys: list[str]) -> list[Job]:
        """The jobs that these keys of an index name."""
        if len(self._finished) > _MOST_KEPT:
            self._finished = {}
        now = time.monotonic()
        kept = {key: self._finished.get(key, (now, None)) for key in keys}
        jobs = {key: job if now < until else None for key, (until, job) in kept.items()}
        unknown = [key for key in keys if jobs[key] is None]
        records = self._ledger.store.each(self._ledger.find, map(indexes.job_in, unknown))
        for key, record in zip(unknown, records, strict=True):
            # A submission that was cut short may have left a key that is not its job's own.
            if record and key.endswith(indexes.newest_first(record.job)):
                job = jobs[key] = summary_of(record)
                if job and is_settled(record):
                    self._finished[key] = now + _KEEP_S, job
        return [job for job in jobs.values() if job]
