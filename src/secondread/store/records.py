"""Protobuf records that change by compare-and-swap, and the keys of slides and jobs."""

from collections.abc import Callable
from typing import TypeVar

from google.protobuf.message import Message

from secondread.store.base import Store

Record = TypeVar("Record", bound=Message)


def slide_key(sha256: str, name: str = "record") -> str:
    return f"slides/{sha256}/{name}"


def job_key(job_id: str, name: str = "record") -> str:
    return f"jobs/{job_id}/{name}"


def load(store: Store, key: str, kind: type[Record]) -> Record | None:
    found = store.read(key)
    return kind.FromString(found[0]) if found else None


def update(store: Store, key: str, kind: type[Record], change: Callable[[Record], bool]) -> Record:
    """Apply `change` to the latest record, or to an empty one, until the write goes through.

    `change` edits the record in place and says whether to write it. It may be run several times.
    """
    while True:
        found = store.read(key)
        record = kind.FromString(found[0]) if found else kind()
        if not change(record):
            return record
        data = record.SerializeToString(deterministic=True)
        if store.swap(key, data, found[1]) if found else store.create(key, data):
            return record
