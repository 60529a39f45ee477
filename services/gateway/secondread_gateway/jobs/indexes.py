"""Keys that find jobs without reading them all: by time, by case, in the queue and by slide."""

import hmac
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from secondread.errors import Code, SecondreadError
from secondread.serving.service import LANES
from secondread.store import Store
from secondread.store.checksums import verified, with_checksum
from secondread.store.records import decode, job_key, slide_key
from secondread.v1.jobs_pb2 import Job
from secondread.v1.records_pb2 import CaseRecord, JobRecord

BY_TIME, BY_CASE, QUEUE = "index/time/", "index/cases/", "queue/"
_SECRET, _SECRET_COPY = "index/key", "index/key-copy"
_SECRET_BYTES = 32
_FILED_BY_SECRET = (BY_CASE, "cases/", "state/")
_WITNESSES = 20
_END_OF_TIME_US = 10**16 - 1


class KeyedHashes:
    """Stand-ins for callers' ids in keys. The secret is in the store, so a copy restores it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _secret(self) -> bytes:
        """A wrong secret would hide every case, so a copy of it carries a checksum."""
        copy = self._store.read(_SECRET_COPY)
        if copy and (secret := verified(copy[0])):
            return secret
        if not self._store.exists(_SECRET):
            self._store.create(_SECRET, secrets.token_bytes(_SECRET_BYTES))
        secret, token = self._store.read(_SECRET) or (b"", "")
        in_use = (any(self._store.first(folder, 1)) for folder in _FILED_BY_SECRET)
        if len(secret) != _SECRET_BYTES and not any(in_use):  # A new one would hide nothing.
            self._store.swap(_SECRET, secrets.token_bytes(_SECRET_BYTES), token)
            secret = self._store.get(_SECRET)
        filed = list(self._filed_cases())
        for candidate in secret, copy[0][-_SECRET_BYTES:] if copy and filed else b"":
            fits = (_keyed(candidate, f"case {name}") == case_id for name, case_id in filed)
            if len(candidate) == _SECRET_BYTES and (not filed or any(fits)):
                self._store.put(_SECRET_COPY, with_checksum(candidate))
                return candidate
        raise SecondreadError(
            f"The store's record {_SECRET} is damaged. Restore it from a backup.", Code.INTERNAL
        )

    def _filed_cases(self) -> Iterator[tuple[str, str]]:
        """A few accessions, each with the id that the true secret gave it."""
        store = self._store
        for entry in store.first(BY_CASE, _WITNESSES):
            found = store.read(job_key(job_in(entry.key)))
            if found and (job := decode(found[0], JobRecord)) and job.job.accession:
                yield job.job.accession, job.case_key
        for entry in store.first("cases/", _WITNESSES):
            if (record := decode(store.get(entry.key), CaseRecord)) and record.case.id:
                yield record.case.accession, record.case.id

    def case(self, accession: str) -> str:
        return self._hash(f"case {accession}")

    def job(self, request_id: str) -> str:
        return self._hash(f"request {request_id}")

    def shadow_job(self, job_id: str) -> str:
        return self._hash(f"shadow {job_id}")

    def patient(self, patient_id: str) -> str:
        return self._hash(f"patient {patient_id.strip()}")

    def state(self, key: str) -> str:
        return self._hash(f"state {key}")

    def _hash(self, text: str) -> str:
        return _keyed(self._secret, text)


def _keyed(secret: bytes, text: str) -> str:
    return hmac.digest(secret, text.encode(), "sha256").hex()[:32]


@dataclass(frozen=True)
class Waiting:
    """An unfinished job's marker in the queue."""

    key: str
    lane: str
    created: float
    job_id: str


def is_research(job: Job) -> bool:
    return job.kind not in ("analysis", "segmentation", "dearraying", "encoding")


def lane_of(job: Job) -> str:
    return LANES[is_research(job) or job.trial]


def newest_first(job: Job) -> str:
    return f"{_END_OF_TIME_US - job.create_time.ToMicroseconds():016d}-{job.id}"


def job_in(key: str) -> str:
    return key[-32:]


def by_case(case_key: str) -> str:
    return f"{BY_CASE}{case_key}/"


def users_of(sha256: str) -> str:
    return slide_key(sha256, "users/")


def queue_key(job: Job) -> str:
    return f"{QUEUE}{lane_of(job)}/{job.create_time.ToMicroseconds():016d}-{job.id}"


def waiting(store: Store) -> Iterator[Waiting]:
    """Unfinished jobs, oldest first within each lane."""
    for entry in store.list(QUEUE):
        _, lane, name = entry.key.split("/")
        yield Waiting(entry.key, lane, int(name[:16]) / 1e6, job_in(name))
