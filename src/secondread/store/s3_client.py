"""The connection to an S3 endpoint: its region, its retries and its errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus, urlsplit
from xml.etree.ElementTree import XML, Element, ParseError

import urllib3
from defusedxml.ElementTree import fromstring
from minio import Minio
from minio.error import MinioException, S3Error
from minio.helpers import BaseURL

from secondread.addresses import is_loopback
from secondread.errors import Code, SecondreadError
from secondread.store.base import Entry, missing

BLOCK_BYTES = 512 << 10
_CACHED_BLOCKS = 256  # Enough for a row of tiles across a slide, with the rows that it overlaps.

RETRIES = urllib3.Retry(
    total=9,
    connect=3,
    read=3,
    other=1,
    allowed_methods=None,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
    backoff_factor=0.1,
    backoff_max=8,
    backoff_jitter=0.1,
    retry_after_max=8,
)
"""A busy store is waited for, for about half a minute. One that is gone is reported at once."""

_PASSING_FAULTS = ("ConditionalRequestConflict", "OperationAborted", "RequestTimeout")
_DEFAULT_REGION = "us-east-1"


class Client(Minio):
    """Adds the retries that a status alone does not call for, and notes versioned buckets."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.versioned: set[str | None] = set()

    def _url_open(
        self, method: str, region: str, bucket_name: str | None = None, *args: Any, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        retries = RETRIES
        while True:
            try:
                response = super()._url_open(method, region, bucket_name, *args, **options)
            except S3Error as error:
                if (
                    not self._base_url.region
                    and (named := _named_region(error) or region) != region
                ):
                    region = named
                elif error.code not in _PASSING_FAULTS:
                    if retries.history:
                        error.response.retries = retries
                    # The client's frame names the error. The cycle would hold callers' arrays.
                    raise error.with_traceback(None) from None
            else:
                if method != "POST" or _succeeded(response.data):
                    headers = response.headers
                    if "x-amz-delete-marker" in headers or (
                        headers.get("x-amz-version-id", "null") != "null"
                    ):
                        self.versioned.add(bucket_name)
                    return response
            retries = retries.increment()
            retries.sleep()

    def _get_region(self, bucket_name: str | None = None) -> str:
        """A key need not have the right to ask where its bucket is."""
        try:
            return super()._get_region(bucket_name)
        except S3Error as error:
            if error.code == "NoSuchBucket" or error.response.status in RETRIES.status_forcelist:
                raise
            return self._region_map.setdefault(
                str(bucket_name), _named_region(error) or _DEFAULT_REGION
            )


def _named_region(error: S3Error) -> str:
    named = re.search(rb"<Region>([\w-]+)<", error.response.data or b"")
    return named[1].decode() if named else error.response.headers.get("x-amz-bucket-region", "")


def _succeeded(body: bytes) -> bool:
    """S3 sends a POST's 200 before it does the work, and any failure in the body."""
    with suppress(ParseError):
        return not fromstring(body.strip()).tag.endswith("Error")
    return False


def was_retried(error: S3Error) -> bool:
    return bool(error.response.retries and error.response.retries.history)


class S3Connection:
    """An endpoint and its credentials. Beyond loopback it must use TLS, which is verified.

    With no `region`, it is the one in the endpoint's name, or else the one that the store states.
    """

    def __init__(
        self, endpoint: str, access_key: str, secret_key: str, region: str, ca_file: Path | None
    ) -> None:
        url = urlsplit(endpoint)
        if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname or "")):
            raise SecondreadError(
                "SECONDREAD_S3_ENDPOINT must be an https:// address; http:// is for loopback only."
            )
        self.region = _region(f"{url.scheme}://{url.netloc}", region)
        self.client = Client(
            url.netloc,
            access_key=access_key,
            secret_key=secret_key,
            secure=url.scheme == "https",
            region=self.region,
            http_client=urllib3.PoolManager(
                maxsize=128,
                timeout=urllib3.Timeout(connect=5, read=60),
                retries=RETRIES,
                ca_certs=str(ca_file) if ca_file else None,
            ),
        )
        self.block = lru_cache(_CACHED_BLOCKS)(self._block)

    def _block(self, bucket: str, entry: Entry, index: int) -> bytes:
        start = index * BLOCK_BYTES
        wanted = {
            "Range": f"bytes={start}-{start + BLOCK_BYTES - 1}",
            "If-Match": f'"{entry.version}"',
        }
        with translated():
            return self.fetch(bucket, entry.key, wanted).data

    def listing(self, bucket: str, prefix: str, after: str, page_size: int) -> Iterator[Entry]:
        """The client's own listing spends several times as long on each key as its request."""
        query = {"list-type": "2", "encoding-type": "url", "max-keys": str(page_size)}
        start = {"start-after": after} if after else {}
        while True:
            asked: Any = query | start | {"prefix": prefix}
            with translated():
                page = XML(self.client._execute("GET", bucket, query_params=asked).data)
            about, key = _fields(page), ""
            if not page.tag.endswith("ListBucketResult"):
                raise unavailable("it sent no listing")
            for found in (_fields(one) for one in page if one.tag.endswith("Contents")):
                key = unquote_plus(found["Key"]) if about.get("EncodingType") else found["Key"]
                modified = datetime.fromisoformat(found["LastModified"]).timestamp()
                yield Entry(key, int(found["Size"]), modified, found.get("ETag", "").strip('"'))
            if about.get("IsTruncated", "").lower() != "true":
                return
            if not (token := about.get("NextContinuationToken")) and not key:
                raise unavailable("a listing was cut short")
            start = {"continuation-token": token} if token else {"start-after": key}

    def fetch(self, bucket: str, key: str, headers: Any = None) -> urllib3.BaseHTTPResponse:
        """Unlike `get_object`, this reads the body at once, so one that is cut short is retried."""
        return self.client._execute("GET", bucket, key, headers=headers)


def _fields(element: Element) -> dict[str, str]:
    return {child.tag.rpartition("}")[2]: child.text or "" for child in element}


def _region(endpoint: str, given: str) -> str | None:
    """The client would put a given region in place of the endpoint's own, and call another host."""
    try:
        named = BaseURL(endpoint, None).region
        BaseURL(endpoint, given or None)
    except ValueError as error:
        raise SecondreadError(f"SECONDREAD_S3_ENDPOINT or SECONDREAD_S3_REGION: {error}.") from None
    if given and named and given != named:
        raise SecondreadError(
            f"SECONDREAD_S3_ENDPOINT is in {named}, but SECONDREAD_S3_REGION is {given}. "
            "Leave the region empty."
        )
    return given or named or None


def unavailable(cause: object) -> SecondreadError:
    return SecondreadError(
        f"The object store did not answer properly ({cause}). Check that it is running, and its "
        "address, certificate and credentials.",
        Code.UNAVAILABLE,
    )


@contextmanager
def unless(*codes: str) -> Iterator[None]:
    """Pass over these S3 errors."""
    try:
        yield
    except S3Error as error:
        if error.code not in codes:
            raise


@contextmanager
def translated() -> Iterator[None]:
    """The client's own messages hold keys and signed addresses, so only their kind is kept."""
    try:
        yield
    except S3Error as error:
        gone = error.code in ("NoSuchKey", "PreconditionFailed")
        raise (missing() if gone else unavailable(error.code)) from None
    except (MinioException, ParseError, urllib3.exceptions.HTTPError) as error:
        raise unavailable(type(getattr(error, "reason", None) or error).__name__) from None
