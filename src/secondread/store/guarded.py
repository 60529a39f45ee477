"""A view of a store in which nothing outlives the slide or job that it came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

from secondread.errors import Code, SecondreadError
from secondread.store.base import Done, Entry, Item, Readable, Store
from secondread.store.records import job_key, load, slide_key
from secondread.v1.records_pb2 import JobRecord, SlideRecord


class GuardedStore(Store):
    """After each write under a slide or a job, checks its record and takes a late write back.

    Deletion marks the record and then sweeps, so either the sweep or this check sees the object.
    """

    def __init__(self, inner: Store) -> None:
        self._inner = inner

    def _take_back_if_late(self, key: str) -> None:
        match key.split("/"):
            case ["slides", sha256, *_]:
                slide = load(self._inner, slide_key(sha256), SlideRecord)
                late = slide is not None and not slide.files
            case ["jobs", job_id, *_]:
                job = load(self._inner, job_key(job_id), JobRecord)
                late = job is not None and job.deleted
            case _:
                late = False
        if late:
            self._inner.delete(key)
            raise SecondreadError("The case has been deleted.", Code.CANCELLED)

    def create(self, key: str, data: bytes) -> bool:
        created = self._inner.create(key, data)
        self._take_back_if_late(key)
        return created

    def put(self, key: str, data: bytes) -> None:
        self._inner.put(key, data)
        self._take_back_if_late(key)

    def put_stream(self, key: str, source: Readable, size: int) -> None:
        self._inner.put_stream(key, source, size)
        self._take_back_if_late(key)

    def swap(self, key: str, data: bytes, token: str) -> bool:
        return self._inner.swap(key, data, token)

    def read(self, key: str) -> tuple[bytes, str] | None:
        return self._inner.read(key)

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
