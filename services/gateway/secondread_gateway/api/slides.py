"""Slides coming in: by a resumable, checksummed upload, or by name from an allowed bucket."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from pathlib import PurePosixPath
from typing import BinaryIO

from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_SLIDE_FILES, MAX_UPLOAD_BYTES
from secondread.serving.service import Call
from secondread.store import Store, sources
from secondread.store.ranges import ranged_file
from secondread.store.records import slide_key
from secondread.v1.gateway_pb2 import (
    GetUploadRequest,
    RegisterSlideRequest,
    Upload,
    UploadSlideRequest,
)
from secondread.v1.records_pb2 import SlideFile, SlideRecord
from secondread_gateway.api.audit import Audit
from secondread_gateway.api.checks import check_hash

_PIECE_BYTES = 8 << 20


class Slides:
    """An upload is kept as pieces until it is whole, and is then checked as it is joined."""

    def __init__(self, store: Store, buckets: Mapping[str, Store], audit: Audit) -> None:
        self._store, self._buckets, self._audit = store, buckets, audit

    def get_upload(self, request: GetUploadRequest, call: Call) -> Upload:
        return self._status(check_hash(request.sha256))

    def upload(self, requests: Iterator[UploadSlideRequest], call: Call) -> Upload:
        first = next(requests, UploadSlideRequest())
        sha256, size = check_hash(first.sha256), _check_sizes(first.file_sizes)
        status = self._status(sha256)
        if not status.complete:
            if first.offset > status.received_bytes:
                raise SecondreadError(
                    f"Only {status.received_bytes} bytes have arrived. Resume from there.",
                    Code.NOT_READY,
                )
            chunks = (request.data for request in chain([first], requests))
            if (last := self._receive(sha256, first.offset, size, chunks)) is not None:
                self._join(sha256, first.file_sizes, last)
            status = self._status(sha256)
        self._audit.note(call, [sha256])
        return status

    def register(self, request: RegisterSlideRequest, call: Call) -> Upload:
        _check_sizes([1] * len(request.uris))
        files = self._files_of(request.uris)
        _check_sizes([file.size for file in files])
        digest = hashlib.sha256()
        for file in files:
            for chunk in self._buckets[file.bucket].chunks(file.key):
                digest.update(chunk)
        sources.openers(SlideRecord(files=files), self._store, self._buckets)  # None has changed.
        sha256 = digest.hexdigest()
        if not self._status(sha256).complete:
            sources.record_files(self._store, sha256, files)
        self._audit.note(call, [sha256])
        return self._status(sha256)

    def _files_of(self, uris: Sequence[str]) -> list[SlideFile]:
        """The objects that a client would upload, in the same order."""
        from secondread.slides import formats, mirax_files

        files = {uri: self._locate(uri) for uri in uris}
        for uri in uris:
            folder, _, name = uri.rpartition("/")
            formats.refuse_by_suffix(PurePosixPath(name).suffix)
            if description := mirax_files.description_for(name):
                return self._mirax_files(f"{folder}/{description}")
        if len(files) == 1:
            return list(files.values())
        from secondread.slides.dicom_series import scan_instances

        openers = {uri: partial(self._open, file) for uri, file in files.items()}
        return [files[uri] for uri in scan_instances(openers)]

    def _mirax_files(self, description: str) -> list[SlideFile]:
        from secondread.slides import mirax_files

        try:
            with self._open(first := self._locate(description)) as file:
                names = mirax_files.named_in(file)
            folder = description.rpartition("/")[0]
            return [first, *(self._locate(f"{folder}/{name}") for name in names)]
        except SecondreadError as error:
            raise (mirax_files.incomplete() if error.code == Code.NOT_FOUND else error) from None

    def _open(self, file: SlideFile) -> BinaryIO:
        return self._buckets[file.bucket].open(file.key)

    def _locate(self, uri: str) -> SlideFile:
        match = re.fullmatch(r"s3://([^/]+)/(?=.*\S)([^\x00-\x1f]{1,1024})", uri)
        if not match or match[1] not in self._buckets or {"", ".", ".."} & set(match[2].split("/")):
            raise SecondreadError(
                "A slide is named as s3://BUCKET/KEY, in a bucket that SECONDREAD_ALLOWED_BUCKETS "
                "lists. Otherwise upload it.",
                Code.FORBIDDEN,
            )
        entry = self._buckets[match[1]].stat(match[2])
        if entry is None:
            raise SecondreadError("The bucket has no such object.", Code.NOT_FOUND)
        return SlideFile(key=entry.key, bucket=match[1], size=entry.size, version=entry.version)

    def _status(self, sha256: str) -> Upload:
        try:
            record = sources.registered(self._store, sha256)
            sources.openers(record, self._store, self._buckets)
        except SecondreadError as error:
            if error.code != Code.NOT_READY:
                raise
            received = max((end for _, _, end in self._pieces(sha256)), default=0)
            return Upload(sha256=sha256, received_bytes=received)
        size = sum(file.size for file in record.files)
        return Upload(sha256=sha256, received_bytes=size, complete=True)

    def _receive(
        self, sha256: str, offset: int, size: int, chunks: Iterable[bytes]
    ) -> bytes | None:
        """Keep what arrives. If it reaches the end, the last piece is given and not kept."""
        piece = bytearray()

        def keep() -> int:
            self._store.put(f"incoming/{sha256}/{offset:016d}-{len(piece)}", bytes(piece))
            return offset + len(piece)

        for chunk in chunks:
            if len(piece) >= _PIECE_BYTES:
                offset, piece = keep(), bytearray()
            piece += chunk
            if offset + len(piece) > size:
                raise SecondreadError("More bytes were sent than `file_sizes` adds up to.")
        if offset + len(piece) >= size:
            return bytes(piece)
        if piece:
            keep()
        return None

    def _pieces(self, sha256: str) -> Iterator[tuple[str, int, int]]:
        """Pieces that follow on from the start: each one's key, first byte and end."""
        reached = 0
        for entry in self._store.list(f"incoming/{sha256}/"):
            start = int(entry.key.split("/")[-1][:16])
            if start <= reached < start + entry.size:
                reached = start + entry.size
                yield entry.key, start, reached

    def _join(self, sha256: str, sizes: Sequence[int], last: bytes) -> None:
        size, key = sum(sizes), slide_key(sha256, "source/upload")
        pieces, digest = iter(list(self._pieces(sha256))), hashlib.sha256()
        held, held_from, last_from = b"", 0, size - len(last)

        def fetch(offset: int, most: int) -> bytes:
            """In order. The last bytes are given only if the hash is right."""
            nonlocal held, held_from
            if offset >= last_from:
                held, held_from = last, last_from
            while offset >= held_from + len(held):
                piece_key, held_from, _ = next(pieces, ("incoming/gone", 0, 0))
                held = self._store.get(piece_key)[: last_from - held_from]
            data = held[offset - held_from : offset - held_from + most]
            digest.update(data)
            if offset + len(data) == size and digest.hexdigest() != sha256:
                self._store.delete_all(f"incoming/{sha256}/")
                raise SecondreadError("The bytes do not match their SHA-256. Send them again.")
            return data

        try:
            self._store.put_stream(key, ranged_file(fetch, size), size)
        except SecondreadError as error:
            if error.code != Code.NOT_FOUND:
                raise
            return  # Another upload of this slide has taken the pieces.
        offsets = accumulate(sizes, initial=0)
        files = [SlideFile(key=key, offset=next(offsets), size=n) for n in sizes]
        sources.record_files(self._store, sha256, files)
        self._store.delete_all(f"incoming/{sha256}/")


def _check_sizes(sizes: Sequence[int]) -> int:
    if not sizes or not all(sizes):
        raise SecondreadError("A slide needs at least one file, and none may be empty.")
    if len(sizes) > MAX_SLIDE_FILES or sum(sizes) > MAX_UPLOAD_BYTES:
        raise SecondreadError(
            f"A slide may have at most {MAX_SLIDE_FILES} files and {MAX_UPLOAD_BYTES >> 30} GiB.",
            Code.TOO_LARGE,
        )
    return sum(sizes)
