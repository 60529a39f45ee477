"""Registered slides: where their files are, and opening them."""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from secondread.errors import Code, SecondreadError
from secondread.store.base import CHUNK_BYTES, Entry, Store
from secondread.store.folder import FolderStore
from secondread.store.pinned import PinnedFile, changed, version_of, wait_for_next_tick
from secondread.store.ranges import ranged_file
from secondread.store.records import load, slide_key, update
from secondread.v1.records_pb2 import SlideFile, SlideRecord


def content_hash(paths: Sequence[Path]) -> str:
    """A slide's id: the SHA-256 of its files end to end."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


def record_files(store: Store, sha256: str, files: Sequence[SlideFile]) -> None:
    """Say where a slide's files are, once their hash is known."""

    def change(record: SlideRecord) -> bool:
        if record.removing:
            raise SecondreadError("This slide is being deleted. Try again shortly.", Code.BUSY)
        record.CopyFrom(SlideRecord(files=files))
        record.use_time.GetCurrentTime()
        return True

    update(store, slide_key(sha256), SlideRecord, change)


def link_files(store: FolderStore, paths: Sequence[Path]) -> str:
    """Register local files without copying them, and give the slide's hash."""
    paths = [path.resolve() for path in paths]
    statuses = [path.stat() for path in paths]  # First, so that a change while hashing shows.
    for status in statuses:
        wait_for_next_tick(status)
    sha256, files = content_hash(paths), []
    for index, (path, status) in enumerate(zip(paths, statuses, strict=True)):
        # A copy gets a link of its own, since a job may be reading the record of the original.
        key = slide_key(sha256, f"source/link-{index}-{version_of(status)}")
        store.link(key, path)
        files.append(SlideFile(key=key, size=status.st_size, version=version_of(status)))
    record_files(store, sha256, files)
    return sha256


def registered(store: Store, sha256: str) -> SlideRecord:
    record = load(store, slide_key(sha256), SlideRecord)
    if record is None or not record.files:
        raise unknown_slide()
    return record


def unknown_slide() -> SecondreadError:
    return SecondreadError(
        "The slide is not here: it was never sent, or it has been removed. Upload it again.",
        Code.NOT_READY,
    )


def openers(
    record: SlideRecord, store: Store, buckets: Mapping[str, Store]
) -> list[Callable[[], BinaryIO]]:
    """A way to open each file. Now and at each read, it must still be what was hashed."""
    found: list[Callable[[], BinaryIO]] = []
    entries, unproven = [], False
    for file in record.files:
        home = buckets.get(file.bucket) if file.bucket else store
        entry = home.stat(file.key) if home else None
        if home is None or entry is None:
            raise changed()
        if file.version and entry.version != file.version:
            if file.bucket or not entry.version.startswith(f"{file.version}-"):
                raise changed()
            unproven = True  # A format-1 link states only the size and mtime.
        entries.append(entry)
        if file.version:
            found.append(partial(_pinned, home, entry))
        else:
            whole = file.size == entry.size
            found.append(partial(home.open, file.key) if whole else partial(_slice, home, file))
    if unproven:
        sha256 = _hash_of_links(store, tuple(entries))
        if not entries[0].key.startswith(slide_key(sha256, "source/")):
            raise changed()
    return found


def _pinned(home: Store, entry: Entry) -> BinaryIO:
    file = home.open(entry.key)
    if isinstance(getattr(file, "raw", None), io.FileIO):
        file.close()
        return io.BufferedReader(PinnedFile(Path(file.name), entry.version))
    # An object store holds each read to the version that it opened.
    if (now := home.stat(entry.key)) is None or now.version != entry.version:
        raise changed()
    return file


@lru_cache(64)
def _hash_of_links(store: Store, entries: tuple[Entry, ...]) -> str:
    digest = hashlib.sha256()
    for entry in entries:
        with _pinned(store, entry) as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


def _slice(store: Store, file: SlideFile) -> BinaryIO:
    outer = store.open(file.key)

    def fetch(offset: int, most: int) -> bytes:
        outer.seek(file.offset + offset)
        return outer.read(most)

    return ranged_file(fetch, file.size, outer.close)
