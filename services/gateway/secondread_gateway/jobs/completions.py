"""The log of finished jobs: numbered without gaps, so that a cursor misses none.

An entry is created only if its number is free. Two gateways may both enter one job; the entry
that counts is the one whose number the job's record holds.
"""

from collections.abc import Sequence

from secondread.store import Store
from secondread.store.records import job_key, update
from secondread.v1.records_pb2 import JobRecord

_FOLDER = "completions/"


class Completions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._taken = 0

    def append(self, job_id: str) -> JobRecord:
        number = self._taken + 1
        while not self._store.create(_key(number), job_id.encode()):
            number = self._last_taken(number) + 1
        self._taken = max(self._taken, number)
        return self._number(job_id, number)

    def since(self, cursor: int, count: int) -> Sequence[JobRecord | None]:
        """The jobs with the next numbers, up to `count`. None is a duplicate or a deleted job."""

        def job_at(number: int) -> JobRecord | None:
            record = self._number(self._store.get(_key(number)).decode(), number)
            return record if record.completion == number else None

        # No number is taken before those below it, so one that a listing passed over is there.
        keys = [entry.key for entry in self._store.first(_FOLDER, count, _key(cursor))]
        last = min(int(keys[-1].removeprefix(_FOLDER)), cursor + count) if keys else cursor
        return self._store.each(job_at, range(cursor + 1, last + 1))

    def _number(self, job_id: str, number: int) -> JobRecord:
        def change(record: JobRecord) -> bool:
            if record.completion or record.deleted or not record.HasField("job"):
                return False
            record.completion = number
            return True

        return update(self._store, job_key(job_id), JobRecord, change)

    def _last_taken(self, taken: int) -> int:
        """Gallop, then bisect: a new gateway finds the end in a few dozen requests."""
        step = 1
        while self._store.exists(_key(taken + step)):
            taken, step = taken + step, step * 2
        while step := step // 2:
            if self._store.exists(_key(taken + step)):
                taken += step
        return taken


def _key(number: int) -> str:
    return f"{_FOLDER}{number:016d}"
