"""What every store offers."""

import math
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO, Protocol, TypeVar, cast

from secondread.errors import Code, SecondreadError

CHUNK_BYTES = 1 << 20

Item = TypeVar("Item")
Done = TypeVar("Done")


@dataclass(frozen=True)
class Entry:
    """An object's key, size in bytes and time of writing. `version` changes when it does."""

    key: str
    size: int
    modified: float
    version: str


class Readable(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...


class Store(ABC):
    """Objects by key. A write is whole or absent, whatever happens to the writer."""

    @abstractmethod
    def read(self, key: str) -> tuple[bytes, str] | None:
        """The bytes, and a token for `swap`."""

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key exists, and say whether it was written."""

    @abstractmethod
    def swap(self, key: str, data: bytes, token: str) -> bool:
        """Write unless the object has changed since `read`, and say whether it was written.

        Some stores let this through on a missing key, so records are never deleted.
        """

    @abstractmethod
    def put(self, key: str, data: bytes) -> None:
        """Write, whatever was there."""

    @abstractmethod
    def put_stream(self, key: str, source: Readable, size: int) -> None:
        """Write `size` bytes. If `source` raises, nothing is written."""

    @abstractmethod
    def open(self, key: str) -> BinaryIO:
        """A seekable file that fetches only what is read."""

    @abstractmethod
    def chunks(self, key: str) -> Iterator[bytes]:
        """The whole object, a piece at a time."""

    @abstractmethod
    def stat(self, key: str) -> Entry | None: ...

    @abstractmethod
    def list(self, prefix: str, after: str = "") -> Iterator[Entry]:
        """Objects under `prefix`, which ends in a slash. Pages are fetched lazily.

        Order and `after` hold among the keys of one folder: stores differ on where folders go.
        """

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove an object, if it is there, with any earlier versions."""

    def get(self, key: str) -> bytes:
        found = self.read(key)
        if found is None:
            raise missing()
        return found[0]

    def exists(self, key: str) -> bool:
        return self.stat(key) is not None

    def first(self, prefix: str, count: int, after: str = "") -> Iterator[Entry]:
        """The start of `list`, with no more fetched than that."""
        return islice(self.list(prefix, after), count)

    def each(self, request: Callable[[Item], Done], items: Iterable[Item]) -> Sequence[Done]:
        """Independent requests, side by side where that is quicker. They must not call this."""
        return [request(item) for item in items]

    def delete_all(self, prefix: str) -> None:
        """Remove a folder's objects, with their earlier versions and unfinished writes."""
        self.abort_writes(prefix)
        for entry in self.list(prefix):
            self.delete(entry.key)

    def forget_versions(self, prefix: str) -> None:  # noqa: B027
        """Remove what a versioned bucket keeps of overwritten and deleted objects.

        `prefix` is a key or a folder. Current objects stay.
        """

    def abort_writes(self, prefix: str, before: float = math.inf) -> None:  # noqa: B027
        """Remove the parts of large writes that began before a time and have not finished."""

    @contextmanager
    def writing(self, key: str) -> Iterator[BinaryIO]:
        """A seekable file on disk, which becomes the object if the block ends without an error."""
        with tempfile.NamedTemporaryFile() as spool:
            yield cast("BinaryIO", spool.file)
            with open(spool.name, "rb") as written:  # noqa: PTH123
                if not spool.closed:
                    spool.flush()
                size = written.seek(0, 2)
                written.seek(0)
                self.put_stream(key, written, size)


def missing() -> SecondreadError:
    return SecondreadError(
        "Something that this needs is no longer in the store. Run it again.", Code.NOT_FOUND
    )
