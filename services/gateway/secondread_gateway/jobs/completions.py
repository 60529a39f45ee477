"""The log of finished jobs."""

from collections.abc import Sequence

from secondread.store import Store
from secondread.store.records import job_key, update
from secondread.v1.records_pb2 import JobRecord
from secondread_gateway.jobs.numbered_log import NumberedLog


class Completions:
    def __init__(self, store: Store) -> None:
        self._store, self._log = store, NumberedLog(store, "completions/")

    def append(self, job_id: str) -> JobRecord:
        return self._number(job_id, self._log.append(job_id))

    def since(self, cursor: int, count: int) -> Sequence[JobRecord | None]:
        """The jobs with the next numbers, up to `count`. None is a duplicate or a deleted job."""

        def job_at(number: int) -> JobRecord | None:
            job_id = self._log.read(number, "[0-9a-f]{32}")
            record = self._number(job_id, number) if job_id else JobRecord()
            return record if record.completion == number else None

        return self._store.each(job_at, self._log.numbers_after(cursor, count))

    def _number(self, job_id: str, number: int) -> JobRecord:
        def change(record: JobRecord) -> bool:
            if record.completion or record.deleted or not record.HasField("job"):
                return False
            record.completion = number
            return True

        return update(self._store, job_key(job_id), JobRecord, change)
