"""A store in an S3 bucket, by plain S3 calls alone."""

import io
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.datatypes import Object
from minio.deleteobjects import DeleteObject
from minio.error import MinioException, S3Error

from secondread.addresses import is_loopback
from secondread.errors import Code, SecondreadError
from secondread.store.base import CHUNK_BYTES, Done, Entry, Item, Readable, Store, missing
from secondread.store.ranges import ranged_file
from secondread.store.recent import RecentOutputs

BLOCK_BYTES = 512 << 10
_CACHED_BLOCKS = 256  # Enough for a row of tiles across a slide, with the rows that it overlaps.
_PART_BYTES = 16 << 20
_SIDE_BY_SIDE = 8
_RECENT_BYTES = 96 << 20
_RETRIES = urllib3.Retry(3, backoff_factor=0.1, status_forcelist=(500, 502, 503, 504))
# 409 means that two conditional writes met, and says nothing of whether either went through.
_CONDITIONAL_RETRIES = _RETRIES.new(status_forcelist=(409, *_RETRIES.status_forcelist))


class S3Connection:
    """An endpoint and its credentials. Beyond loopback it must use TLS, which is verified."""

    def __init__(
        self, endpoint: str, access_key: str, secret_key: str, region: str, ca_file: Path | None
    ) -> None:
        url = urlsplit(endpoint)
        if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname or "")):
            raise SecondreadError(
                "SECONDREAD_S3_ENDPOINT must be an https:// address; http:// is for loopback only."
            )
        self.http = urllib3.PoolManager(
            maxsize=128,
            timeout=urllib3.Timeout(connect=5, read=60),
            retries=_RETRIES,
            ca_certs=str(ca_file) if ca_file else None,
        )
        self.client = Minio(
            url.netloc,
            access_key=access_key,
            secret_key=secret_key,
            secure=url.scheme == "https",
            region=region,
            http_client=self.http,
        )
        self.block = lru_cache(_CACHED_BLOCKS)(self._block)

    def _block(self, bucket: str, entry: Entry, index: int) -> bytes:
        with _translated():
            return self.client.get_object(
                bucket,
                entry.key,
                offset=index * BLOCK_BYTES,
                length=BLOCK_BYTES,
                request_headers={"If-Match": f'"{entry.version}"'},
            ).data


class S3Store(Store):
    def __init__(self, connection: S3Connection, bucket: str) -> None:
        self._connection, self._client, self._bucket = connection, connection.client, bucket
        self._recent = RecentOutputs(_RECENT_BYTES)

    def prepare(self) -> None:
        """Make the bucket if there is none, and refuse one that ignores conditional writes."""
        with _translated():
            if not self._client.bucket_exists(self._bucket):
                try:
                    self._client.make_bucket(self._bucket)
                except S3Error as error:
                    if error.code not in ("BucketAlreadyOwnedByYou", "BucketAlreadyExists"):
                        raise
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
        with _translated(), _unless_absent():
            response = self._client.get_object(self._bucket, key)
            return response.data, response.headers["ETag"]
        return None

    def get(self, key: str) -> bytes:
        return self._recent.find(key) or self._recent.keep(key, super().get(key))

    def create(self, key: str, data: bytes) -> bool:
        return self._put_if(key, data, {"If-None-Match": "*"}, refusals=(412,))

    def swap(self, key: str, data: bytes, token: str) -> bool:
        return self._put_if(key, data, {"If-Match": token}, refusals=(404, 412))

    def _put_if(
        self, key: str, data: bytes, condition: dict[str, str], refusals: Sequence[int]
    ) -> bool:
        """The client's `put_object` drops these headers, so a presigned request carries them."""
        with _translated():
            url = self._client.presigned_put_object(self._bucket, key, timedelta(minutes=15))
            status = self._connection.http.request(
                "PUT", url, body=data, headers=condition, retries=_CONDITIONAL_RETRIES
            ).status
        if status != 200 and status not in refusals:
            raise _unavailable(f"HTTP {status}")
        return status == 200

    def put(self, key: str, data: bytes) -> None:
        self.put_stream(key, io.BytesIO(data), len(data))
        self._recent.keep(key, data)

    def put_stream(self, key: str, source: Readable, size: int) -> None:
        with _translated():
            self._client.put_object(
                self._bucket,
                key,
                cast("BinaryIO", source),
                size,
                part_size=_PART_BYTES,
                num_parallel_uploads=1,
            )

    def open(self, key: str) -> BinaryIO:
        entry = self.stat(key)
        if entry is None:
            raise missing()

        def fetch(offset: int, most: int) -> bytes:
            index, start = divmod(offset, BLOCK_BYTES)
            return self._connection.block(self._bucket, entry, index)[start : start + most]

        return ranged_file(fetch, entry.size)

    def chunks(self, key: str) -> Iterator[bytes]:
        with _translated(), self._client.get_object(self._bucket, key) as response:
            yield from response.stream(CHUNK_BYTES)

    def stat(self, key: str) -> Entry | None:
        with _translated(), _unless_absent():
            return _entry(self._client.stat_object(self._bucket, key))
        return None

    def list(self, prefix: str, after: str = "") -> Iterator[Entry]:
        with _translated():
            yield from map(
                _entry,
                self._client.list_objects(
                    self._bucket, prefix, recursive=True, start_after=after or None
                ),
            )

    def delete(self, key: str) -> None:
        with _translated():
            self._client.remove_object(self._bucket, key)

    def first(self, prefix: str, count: int, after: str = "") -> Iterator[Entry]:
        """The client's public listing always fetches and parses 1,000 keys."""
        with _translated():
            found = self._client._list_objects(
                self._bucket, max_keys=count, prefix=prefix, start_after=after or None
            )
            yield from map(_entry, islice(found, count))

    def each(self, request: Callable[[Item], Done], items: Iterable[Item]) -> Sequence[Done]:
        items = tuple(items)
        if len(items) < 2:
            return super().each(request, items)
        with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
            return tuple(pool.map(request, items))

    def delete_all(self, prefix: str) -> None:
        objects = (DeleteObject(entry.key) for entry in self.list(prefix))
        with _translated():
            for error in self._client.remove_objects(self._bucket, objects):
                raise _unavailable(error.code)


def _entry(found: Object) -> Entry:
    modified = found.last_modified.timestamp() if found.last_modified else 0.0
    return Entry(found.object_name or "", found.size or 0, modified, found.etag or "")


def _unavailable(cause: object) -> SecondreadError:
    return SecondreadError(
        f"The object store did not answer properly ({cause}). Check that it is running, and its "
        "address, certificate and credentials.",
        Code.UNAVAILABLE,
    )


@contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except S3Error as error:
        if error.code != "NoSuchKey":
            raise


@contextmanager
def _translated() -> Iterator[None]:
    """The client's own messages hold keys and signed addresses, so only their kind is kept."""
    try:
        yield
    except S3Error as error:
        gone = error.code in ("NoSuchKey", "PreconditionFailed")
        raise (missing() if gone else _unavailable(error.code)) from None
    except (MinioException, urllib3.exceptions.HTTPError) as error:
        raise _unavailable(type(getattr(error, "reason", None) or error).__name__) from None
