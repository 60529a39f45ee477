"""Keys that find jobs without reading them all: by time, by case, in the queue and by slide."""

import hmac
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from secondread.serving.service import LANES
from secondread.store import Store
from secondread.store.records import slide_key
from secondread.v1.jobs_pb2 import Job

BY_TIME, QUEUE = "index/time/", "queue/"
_SECRET = "index/key"
_END_OF_TIME_US = 10**16 - 1


class KeyedHashes:
    """Stand-ins for callers' ids in keys. The secret is in the store, so a copy restores it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _secret(self) -> bytes:
        if not self._store.exists(_SECRET):
            self._store.create(_SECRET, secrets.token_bytes(32))
        return self._store.get(_SECRET)

    def case(self, accession: str) -> str:
        return self._hash(f"case {accession}")

    def job(self, request_id: str) -> str:
        return self._hash(f"request {request_id}")

    def _hash(self, text: str) -> str:
        return hmac.digest(self._secret, text.encode(), "sha256").hex()[:32]


@dataclass(frozen=True)
class Waiting:
    """An unfinished job's marker in the queue."""

    key: str
    lane: str
    created: float
    job_id: str


def lane_of(job: Job) -> str:
    return LANES[job.kind not in ("analysis", "segmentation", "dearraying", "encoding")]


def newest_first(job: Job) -> str:
    return f"{_END_OF_TIME_US - job.create_time.ToMicroseconds():016d}-{job.id}"


def job_in(key: str) -> str:
    return key[-32:]


def by_case(case_key: str) -> str:
    return f"index/cases/{case_key}/"


def users_of(sha256: str) -> str:
    return slide_key(sha256, "users/")


def queue_key(job: Job) -> str:
    return f"{QUEUE}{lane_of(job)}/{job.create_time.ToMicroseconds():016d}-{job.id}"


def waiting(store: Store) -> Iterator[Waiting]:
    """Unfinished jobs, oldest first within each lane."""
    for entry in store.list(QUEUE):
        _, lane, name = entry.key.split("/")
        yield Waiting(entry.key, lane, int(name[:16]) / 1e6, job_in(name))
