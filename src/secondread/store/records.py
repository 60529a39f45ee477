"""Protobuf records that change by compare-and-swap, and the keys of slides and jobs."""

import logging
from collections.abc import Callable
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from secondread.errors import Code, SecondreadError
from secondread.serving.logs import log
from secondread.store.base import Store
from secondread.store.checksums import claims_checksum, verified, with_checksum

Record = TypeVar("Record", bound=Message)

_FORMAT_1 = ("SlideRecord", "JobRecord", "JobSpec", "Model", "AuditRecord")
"""The kinds that were first stored without a checksum."""
_REPLACEABLE = ("SlideRecord", "JobRecord", "Model")
"""Damaged, these read as absent: sending the slide, the job or the model again restores them."""


def slide_key(sha256: str, name: str = "record") -> str:
    return f"slides/{sha256}/{name}"


def job_key(job_id: str, name: str = "record") -> str:
    return f"jobs/{job_id}/{name}"


def encode(record: Message) -> bytes:
    """The record as it is stored, with a checksum."""
    data = record.SerializeToString(deterministic=True)
    return with_checksum(data) if data or record.DESCRIPTOR.name not in _FORMAT_1 else b""


def decode(stored: bytes, kind: type[Record]) -> Record | None:
    """The record, or None if it is damaged."""
    data = verified(stored)
    if data is None and kind.DESCRIPTOR.name in _FORMAT_1 and not claims_checksum(stored):
        data = stored
    try:
        return None if data is None else kind.FromString(data)
    except DecodeError:
        return None


def load(store: Store, key: str, kind: type[Record]) -> Record | None:
    """The record, if there is one. A damaged one is an error, unless it can be replaced."""
    found = store.read(key)
    return _sound(key, found[0], kind) if found else None


def update(store: Store, key: str, kind: type[Record], change: Callable[[Record], bool]) -> Record:
    """Apply `change` to the latest record, or to an empty one, until the write goes through.

    `change` edits the record in place and says whether to write it. It may be run several times.
    """
    while True:
        found = store.read(key)
        record = (_sound(key, found[0], kind) if found else None) or kind()
        if not change(record):
            return record
        data = encode(record)
        if store.swap(key, data, found[1]) if found else store.create(key, data):
            return record


def _sound(key: str, stored: bytes, kind: type[Record]) -> Record | None:
    record = decode(stored, kind)
    if record is None:
        log("damaged record", logging.ERROR, key=key)
        if kind.DESCRIPTOR.name not in _REPLACEABLE:
            raise SecondreadError(
                f"The store's record {key} is damaged. Restore it from a backup.", Code.INTERNAL
            )
    return record
