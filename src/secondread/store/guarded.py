"""A view of a store in which nothing outlives the slide or job that it came from."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from secondread.errors import Code, SecondreadError
from secondread.store.base import Done, Entry, Item, Readable, Store
from secondread.store.records import job_key, load, slide_key
from secondread.v1.records_pb2 import JobRecord, SlideRecord

_CHECK_EVERY_S = 2


class _Unchecked(threading.local):
    def __init__(self) -> None:
        self.keys: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        self.together, self.since = False, 0.0


class GuardedStore(Store):
    """After a write under a slide or a job, checks its record and takes a late write back.

    Deletion marks the record and then sweeps, so either the sweep or this check sees the object.
    """

    def __init__(self, inner: Store) -> None:
        self._inner, self._unchecked = inner, _Unchecked()

    @contextmanager
    def checking_together(self) -> Iterator[None]:
        """One check covers a few seconds of this thread's writes, and the last ends the block."""
        self._unchecked.together, self._unchecked.since = True, time.monotonic()
        try:
            yield
        finally:
            self._unchecked.together = False
            self._take_back_late_writes()

    def _written(self, key: str) -> None:
        unchecked = self._unchecked
        unchecked.keys[tuple(key.split("/")[:2])].append(key)
        if not unchecked.together or time.monotonic() - unchecked.since > _CHECK_EVERY_S:
            self._take_back_late_writes()

    def _take_back_late_writes(self) -> None:
        unchecked = self._unchecked
        written, unchecked.keys = unchecked.keys, defaultdict(list)
        unchecked.since = time.monotonic()
        if late := [key for owner, keys in written.items() if self._is_gone(owner) for key in keys]:
            for key in late:
                self._inner.delete(key)
            raise SecondreadError("The case has been deleted.", Code.CANCELLED)

    def _is_gone(self, owner: tuple[str, ...]) -> bool:
        match owner:
            case ("slides", sha256):
                slide = load(self._inner, slide_key(sha256), SlideRecord)
                return slide is not None and not slide.files
            case ("jobs", job_id):
                job = load(self._inner, job_key(job_id), JobRecord)
                return job is not None and job.deleted
        return False

    def create(self, key: str, data: bytes) -> bool:
        created = self._inner.create(key, data)
        self._written(key)
        return created

    def put(self, key: str, data: bytes) -> None:
        self._inner.put(key, data)
        self._written(key)

    def put_stream(self, key: str, source: Readable, size: int) -> None:
        self._inner.put_stream(key, source, size)
        self._written(key)

    def swap(self, key: str, data: bytes, token: str) -> bool:
        return self._inner.swap(key, data, token)

    def read(self, key: str) -> tuple[bytes, str] | None:
        return self._inner.read(key)

    def get(self, key: str) -> bytes:
        return self._inner.get(key)

    def open(self, key: str) -> BinaryIO:
        return self._inner.open(key)

    def chunks(self, key: str) -> Iterator[bytes]:
        return self._inner.chunks(key)

    def stat(self, key: str) -> Entry | None:
        return self._inner.stat(key)

    def list(self, prefix: str, after: str = "") -> Iterator[Entry]:
        return self._inner.list(prefix, after)

    def each(self, request: Callable[[Item], Done], items: Iterable[Item]) -> Sequence[Done]:
        return self._inner.each(request, items)

    def delete(self, key: str) -> None:
        self._inner.delete(key)

    def forget_versions(self, prefix: str) -> None:
        self._inner.forget_versions(prefix)

    def abort_writes(self, prefix: str, before: float = math.inf) -> None:
        self._inner.abort_writes(prefix, before)
