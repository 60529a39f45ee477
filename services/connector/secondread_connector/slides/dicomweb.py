"""Slides in a DICOMweb archive, which is only ever searched and read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom import Dataset
from python_multipart.multipart import MultipartParser, parse_options_header

from secondread.addresses import is_loopback
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_SLIDE_FILES, MAX_UPLOAD_BYTES
from secondread.store.base import CHUNK_BYTES
from secondread_connector.gateway import Gateway
from secondread_connector.settings import Settings
from secondread_connector.slides.scans import Claim, Scan, claim_in_dicom, dicom_ids
from secondread_connector.slides.uploading import upload_series

_FIELDS = ("StudyInstanceUID", "NumberOfSeriesRelatedInstances", "SeriesDate", "SeriesTime")
_ID_TAGS = ("00080050", "00400512", "00100020")
_AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_TIMEOUT_S = 300


class Archive:
    def __init__(self, settings: Settings) -> None:
        self._url, self._settings = settings.dicomweb_url.rstrip("/"), settings
        url = urlsplit(self._url)
        local = url.scheme == "http" and is_loopback(url.hostname or "")
        if not (url.scheme == "https" or local) or url.username:
            raise SecondreadError(
                "SECONDREAD_CONNECTOR_DICOMWEB_URL must be an https:// address with no password; "
                "http:// is for loopback only."
            )
        self.name = self._url
        self._session = requests.Session()
        self._session.trust_env, self._session.max_redirects = False, 0
        self._session.verify = str(settings.dicomweb_ca_file or "") or True
        self._client = DICOMwebClient(self._url, self._session, timeout=_TIMEOUT_S)
        self._client.set_http_retry_params(retry=False)

    def scans(self) -> Iterator[Scan]:
        filters = {"Modality": "SM"}
        if days := self._settings.dicomweb_days:
            filters["StudyDate"] = f"{datetime.now(UTC) - timedelta(days):%Y%m%d}-"
        with self._calling():
            found = self._client.search_for_series(
                fields=_FIELDS, search_filters=filters, get_remaining=True
            )
            for series in map(Dataset.from_json, found):
                uids = str(series.StudyInstanceUID), str(series.SeriesInstanceUID)
                count = series.get("NumberOfSeriesRelatedInstances") or len(self._instances(*uids))
                made = f"{series.get('SeriesDate') or 0}{series.get('SeriesTime') or ''!s:0<6.6}"
                claim, register = partial(self._claim, *uids), partial(self._register, *uids)
                time = float(made) if made.isdecimal() else 0
                yield Scan(uids[1], f"series {uids[1]}", str(count), time, claim, register)

    def _instances(self, study: str, series: str) -> list[str]:
        found = self._client.search_for_instances(study, series, get_remaining=True)
        return [str(Dataset.from_json(instance).SOPInstanceUID) for instance in found]

    def _claim(self, study: str, series: str) -> Claim:
        with self._calling():
            instances = self._client.retrieve_series_metadata(study, series)
        ids = ({tag: one[tag] for tag in _ID_TAGS if tag in one} for one in instances)
        return claim_in_dicom(dicom_ids(Dataset.from_json(tags)) for tags in ids)

    def _register(self, study: str, series: str, gateway: Gateway) -> str:
        with tempfile.TemporaryDirectory() as folder:
            with self._calling():
                instances, room = self._instances(study, series), MAX_UPLOAD_BYTES
                if len(instances) > MAX_SLIDE_FILES:
                    raise SecondreadError(f"It has more than {MAX_SLIDE_FILES} instances.")
                for number, instance in enumerate(instances):
                    uids = (quote(uid, safe="") for uid in (study, series, instance))
                    path = "/studies/{}/series/{}/instances/{}".format(*uids)
                    room -= self._download(path, Path(folder, f"{number}.dcm"), room)
            return upload_series(Path(folder), self._settings.mpp, gateway)

    def _download(self, path: str, target: Path, room: int) -> int:
        """The client would hold a whole instance in memory, and one may be several gigabytes."""
        headers, ended = {"Accept": _AS_STORED}, []
        with (
            self._session.get(
                self._url + path, headers=headers, stream=True, timeout=_TIMEOUT_S
            ) as response,
            target.open("wb") as file,
        ):
            response.raise_for_status()

            def write(data: bytes, start: int, end: int) -> None:
                file.write(data[start:end])

            boundary = parse_options_header(response.headers["Content-Type"])[1][b"boundary"]
            parser = MultipartParser(
                boundary, {"on_part_data": write, "on_part_end": lambda: ended.append(True)}
            )
            for chunk in response.iter_content(CHUNK_BYTES):
                parser.write(chunk)
                if file.tell() > room:
                    raise SecondreadError(f"It is larger than {MAX_UPLOAD_BYTES >> 30} GiB.")
            if len(ended) != 1:
                raise SecondreadError("The archive sent only part of it.")
            return file.tell()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """The libraries' own messages hold addresses and ids, so only their kind is kept."""
        try:
            if file := self._settings.dicomweb_authorization_file:
                self._session.headers["Authorization"] = file.read_text().strip()
            yield
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else 0
            raise SecondreadError(f"The archive answered HTTP {status}.", Code.NOT_READY) from None
        except requests.RequestException as error:
            raise SecondreadError(
                f"The archive cannot be reached ({type(error).__name__}).", Code.UNAVAILABLE
            ) from None
