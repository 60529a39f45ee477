"""A store in an S3 bucket, by plain S3 calls alone."""

import io
import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, BinaryIO, cast

from minio.datatypes import Object
from minio.deleteobjects import DeleteObject
from minio.error import S3Error

from secondread.errors import Code, SecondreadError
from secondread.store.base import CHUNK_BYTES, Done, Entry, Item, Readable, Store, missing
from secondread.store.ranges import ranged_file
from secondread.store.recent import RecentOutputs
from secondread.store.s3_client import (
    BLOCK_BYTES,
    S3Connection,
    translated,
    unavailable,
    unless,
    was_retried,
)

__all__ = ["S3Connection", "S3Store"]

_PART_BYTES = 16 << 20
_SIDE_BY_SIDE = 8
_MOST_KEYS = 1000  # In a page of a listing.
_RECENT_BYTES = 96 << 20

_WRITES = "x-amz-meta-writes"
"""The random ids of an object's latest writes, newest first. A writer whose answer was lost
learns from them whether its write went through, even after others have written."""
_REMEMBERED_WRITES = 32
_ABSENT = "absent"

_UNFINISHED = "unfinished/"
"""A marker for each multipart upload, since MinIO lists uploads only by their whole key."""

_NOT_ALLOWED = ("AccessDenied", "NotImplemented")


class S3Store(Store):
    def __init__(self, connection: S3Connection, bucket: str) -> None:
        self._connection, self._client, self._bucket = connection, connection.client, bucket
        self._recent = RecentOutputs(_RECENT_BYTES)

    def prepare(self) -> None:
        """Make the bucket if there is none, and refuse one that ignores conditional writes."""
        with translated(), unless("BucketAlreadyOwnedByYou", "BucketAlreadyExists"):
            if not self._client.bucket_exists(self._bucket):
                self._client.make_bucket(self._bucket)
        key = f"probes/{secrets.token_hex(8)}"
        created = self.create(key, b"first")
        _, token = self.read(key) or (b"", "")
        honoured = (
            created
            and not self.create(key, b"second")
            and self.swap(key, b"third", token)
            and not self.swap(key, b"fourth", token)
            and self.get(key) == b"third"
        )
        self.delete(key)
        if not honoured:
            raise SecondreadError(
                "This store ignores conditional writes (If-None-Match and If-Match), so jobs "
                "could be lost or doubled. Use an S3 store that honours them.",
                Code.NOT_READY,
            )

    def read(self, key: str) -> tuple[bytes, str] | None:
        with translated(), unless("NoSuchKey"):
            response = self._connection.fetch(self._bucket, key)
            return response.data, " ".join([response.headers["ETag"], *_writes(response.headers)])
        return None

    def get(self, key: str) -> bytes:
        return self._recent.find(key) or self._recent.keep(key, super().get(key))

    def create(self, key: str, data: bytes) -> bool:
        return self._put_if(key, data, {"If-None-Match": "*"}, [_ABSENT])

    def swap(self, key: str, data: bytes, token: str) -> bool:
        etag, *earlier = token.split(" ")
        return self._put_if(key, data, {"If-Match": etag}, earlier)

    def _put_if(self, key: str, data: bytes, condition: Any, earlier: Sequence[str]) -> bool:
        """The client's public `put_object` drops the condition."""
        write = secrets.token_hex(6)
        headers = condition | {_WRITES: ",".join([write, *earlier][:_REMEMBERED_WRITES])}
        with translated():
            try:
                self._client._put_object(self._bucket, key, data, headers)
            except S3Error as error:
                if error.code not in ("PreconditionFailed", "NoSuchKey"):
                    raise
                if not was_retried(error):
                    return False
                # It may have been refused only because an earlier try went through.
                writes = self._latest_writes(key)
                if write not in writes and earlier[0] not in writes:
                    raise unavailable("a write's outcome is unknown") from None
                return write in writes
        return True

    def _latest_writes(self, key: str) -> Sequence[str]:
        with unless("NoSuchKey"):
            return _writes(self._client.stat_object(self._bucket, key).metadata)
        return []

    def put(self, key: str, data: bytes) -> None:
        if len(data) > _PART_BYTES:
            self.put_stream(key, io.BytesIO(data), len(data))
        else:
            with translated():
                self._client._put_object(self._bucket, key, data, {_WRITES: secrets.token_hex(6)})
        self._recent.keep(key, data)

    def put_stream(self, key: str, source: Readable, size: int) -> None:
        write = secrets.token_hex(6)
        marker = f"{_UNFINISHED}{key}~{write}" if size > _PART_BYTES else ""
        if marker:
            self.put(marker, b"")
        with translated():
            try:
                self._client.put_object(
                    self._bucket,
                    key,
                    cast("BinaryIO", source),
                    size,
                    metadata={_WRITES: write},
                    part_size=_PART_BYTES,
                    num_parallel_uploads=1,
                )
            except S3Error as error:
                # A completion whose answer was lost finds, when retried, that its upload has gone.
                if error.code != "NoSuchUpload" or write not in self._latest_writes(key):
                    raise
        if marker:
            self.delete(marker)

    def open(self, key: str) -> BinaryIO:
        entry = self.stat(key)
        if entry is None:
            raise missing()

        def fetch(offset: int, most: int) -> bytes:
            index, start = divmod(offset, BLOCK_BYTES)
            return self._connection.block(self._bucket, entry, index)[start : start + most]

        return ranged_file(fetch, entry.size)

    def chunks(self, key: str) -> Iterator[bytes]:
        with translated(), self._client.get_object(self._bucket, key) as response:
            yield from response.stream(CHUNK_BYTES)

    def stat(self, key: str) -> Entry | None:
        with translated(), unless("NoSuchKey"):
            return _entry(self._client.stat_object(self._bucket, key))
        return None

    def list(self, prefix: str, after: str = "") -> Iterator[Entry]:
        return self._connection.listing(self._bucket, prefix, after, _MOST_KEYS)

    def delete(self, key: str) -> None:
        with translated():
            self._client.remove_object(self._bucket, key)
        if self._bucket in self._client.versioned:
            self.forget_versions(key)

    def first(self, prefix: str, count: int, after: str = "") -> Iterator[Entry]:
        page = min(count, _MOST_KEYS)
        return islice(self._connection.listing(self._bucket, prefix, after, page), count)

    def each(self, request: Callable[[Item], Done], items: Iterable[Item]) -> Sequence[Done]:
        items = tuple(items)
        if len(items) < 2:
            return super().each(request, items)
        with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
            return tuple(pool.map(request, items))

    def delete_all(self, prefix: str) -> None:
        self.abort_writes(prefix)
        self._remove(DeleteObject(entry.key) for entry in self.list(prefix))
        if self._bucket in self._client.versioned:
            self.forget_versions(prefix)

    def forget_versions(self, prefix: str) -> None:
        versions: Sequence[Object] = ()
        with translated(), unless(*_NOT_ALLOWED * (self._bucket not in self._client.versioned)):
            listed = self._client.list_objects(self._bucket, prefix, True, include_version=True)
            versions = tuple(listed)
        # SeaweedFS calls a version from before versioning the latest, beside the true one.
        latest = sorted(
            (one for one in versions if one.is_latest == "true"),
            key=lambda one: one.version_id != "null",
        )
        current = {one.object_name: one for one in latest}
        for markers in (False, True):  # A marker that went first would bring its object back.
            self._remove(
                DeleteObject(str(one.object_name), one.version_id or "null")
                for one in versions
                if one.is_delete_marker == markers
                and (markers or one is not current.get(one.object_name))
            )

    def abort_writes(self, prefix: str, before: float = math.inf) -> None:
        with translated():
            with unless(*_NOT_ALLOWED):  # Uploads with no marker, where the store can find them.
                self._abort_uploads(prefix, before, time.time())
            for marker in self.list(_UNFINISHED + prefix):
                if marker.modified < before:
                    key = marker.key.removeprefix(_UNFINISHED).rpartition("~")[0]
                    if self._abort_uploads(key, before, marker.modified):
                        self.delete(marker.key)

    def _abort_uploads(self, prefix: str, before: float, presumed_start: float) -> bool:
        """Says whether none is left. Some stores do not say when an upload started."""
        after, spared = None, False
        while True:
            page = self._client._list_multipart_uploads(
                self._bucket, key_marker=after, prefix=prefix
            )
            for upload in page.uploads:
                started = upload.initiated_time
                if (started.timestamp() if started else presumed_start) >= before:
                    spared = True
                    continue
                with unless("NoSuchUpload"):
                    self._client._abort_multipart_upload(
                        self._bucket, upload.object_name, str(upload.upload_id)
                    )
            if not page.is_truncated or page.next_key_marker in (None, after):
                return not spared
            after = page.next_key_marker

    def _remove(self, objects: Iterable[DeleteObject]) -> None:
        with translated():
            for error in self._client.remove_objects(self._bucket, objects):
                raise unavailable(error.code)


def _writes(headers: Any) -> Sequence[str]:
    """An object that names no writes is known by its ETag."""
    return str(headers.get(_WRITES) or headers["ETag"].strip('"')).split(",")


def _entry(found: Object) -> Entry:
    modified = found.last_modified.timestamp() if found.last_modified else 0.0
    return Entry(found.object_name or "", found.size or 0, modified, found.etag or "")
