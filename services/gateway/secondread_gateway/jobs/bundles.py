"""A report's many small files, which are stored in a few zips that end in `.bundle.zip`."""

import bisect
import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, cast

from secondread.errors import Code, SecondreadError
from secondread.store import Store
from secondread.store.base import CHUNK_BYTES
from secondread.v1.records_pb2 import JobRecord
from secondread_gateway.jobs.ledger import artefact_key

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

SUFFIX = ".bundle.zip"
VIEWER, ANSWER = f"viewer{SUFFIX}", f"answer{SUFFIX}"
_CORNER = re.compile(r"([0-9]{1,9})-([0-9]{1,9})\b")


def holder_of(record: JobRecord, name: str) -> str:
    """The artefact that is the named file, or the bundle that would hold it."""
    artefacts = record.job.artefacts
    # An evaluation's thousands are each asked for. A record that is not sorted is searched below.
    at = bisect.bisect_left(artefacts, name, key=lambda artefact: artefact.name)
    if at < len(artefacts) and artefacts[at].name == name:
        return name
    names = {artefact.name for artefact in artefacts}
    if name in names:
        return name
    folder, file = posixpath.split(name)
    bundle = ANSWER if file.startswith("answer-") else VIEWER
    if corner := _corner(file):  # A bundle of tiles is named for its first, row by row.
        inside = (one.removeprefix(f"{folder}/") for one in names if one.endswith(SUFFIX))
        before = [(first, one) for one in inside if (first := _corner(one)) and first <= corner]
        bundle = max(before)[1] if before else ""
    if f"{folder}/{bundle}" not in names:
        raise _no_such_file()
    return f"{folder}/{bundle}"


def read(store: Store, record: JobRecord, name: str) -> Iterator[bytes]:
    """An artefact, or one file out of a bundle, of which only that part is fetched."""
    holder = holder_of(record, name)
    key = artefact_key(record.job.id, record.epoch, holder)
    if holder == name:
        yield from store.chunks(key)
        return
    with store.open(key) as file, _opened(file) as bundle:
        if posixpath.basename(name) not in bundle.namelist():
            raise _no_such_file()
        with bundle.open(posixpath.basename(name)) as member:
            while chunk := member.read(CHUNK_BYTES):
                yield chunk


def unbundled(store: Store, folders: Iterable[tuple[JobRecord, int, str]]) -> Iterator[bytes]:
    """A zip of slides' artefacts with their bundles unpacked, made as it is sent.

    Each slide is given as its job, its place in that job, and its folder in the zip.
    """
    sent = _Pipe()
    with zipfile.ZipFile(cast("BinaryIO", sent), "w") as out:
        for record, index, folder in folders:
            for name, source in _files(store, record, f"{index}/"):
                with out.open(f"{folder}/{name}", "w", force_zip64=True) as target:
                    while chunk := source.read(CHUNK_BYTES):
                        target.write(chunk)
                        yield from sent.take(CHUNK_BYTES)
    yield from sent.take(1)


def _files(store: Store, record: JobRecord, prefix: str) -> Iterator[tuple[str, BinaryIO]]:
    for name in (one.name for one in record.job.artefacts if one.name.startswith(prefix)):
        with store.open(artefact_key(record.job.id, record.epoch, name)) as file:
            if not name.endswith(SUFFIX):
                yield name.removeprefix(prefix), file
                continue
            with _opened(file) as bundle:
                folder = posixpath.dirname(name.removeprefix(prefix))
                for member in bundle.namelist():
                    with bundle.open(member) as source:
                        yield posixpath.join(folder, member), cast("BinaryIO", source)


@contextmanager
def _opened(file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as bundle:
            yield bundle
    except (zipfile.BadZipFile, EOFError, NotImplementedError):
        raise SecondreadError(
            "The store's copy of this report is damaged. Analyse the slide again.", Code.NOT_READY
        ) from None


class _Pipe(io.RawIOBase):
    """Holds what has been written until it is taken."""

    def __init__(self) -> None:
        self._held = bytearray()

    def write(self, data: "ReadableBuffer") -> int:
        self._held += data
        return memoryview(data).nbytes

    def take(self, at_least: int) -> Iterator[bytes]:
        while len(self._held) >= at_least:
            yield bytes(self._held[:CHUNK_BYTES])
            del self._held[:CHUNK_BYTES]


def _corner(file: str) -> tuple[int, int] | None:
    """The row and then the column, in pixels, that a tile's file is named for."""
    match = _CORNER.match(file)
    return (int(match[2]), int(match[1])) if match else None


def _no_such_file() -> SecondreadError:
    return SecondreadError("The job has no artefact of that name.", Code.NOT_FOUND)
