"""Slides in a watched folder or bucket, which are only ever read."""

import os
import re
import tempfile
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import pydicom
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from secondread.errors import Code, SecondreadError
from secondread.slides import open_path
from secondread.slides.formats import SUFFIXES
from secondread.store import Entry, Store
from secondread.v1.gateway_pb2 import RegisterSlideRequest
from secondread_connector.gateway import Gateway
from secondread_connector.slides.scans import Scan, claim_in_dicom, claim_in_name, dicom_ids

_UNFINISHED = (".part", ".partial", ".tmp", ".temp", ".filepart", ".crdownload", "~")
_REGISTER_S = 1800


@dataclass(frozen=True)
class _Instance:
    series: str
    uid: str
    is_scan: bool
    ids: tuple[str, str, str]


class _Files(ABC):
    """A slide is a file, a MIRAX file with its folder, or the DICOM files of one series."""

    def __init__(self, name: str, pattern: re.Pattern[str]) -> None:
        self.name, self._pattern = name, pattern
        self._instances: dict[Entry, _Instance | None] = {}

    @abstractmethod
    def _entries(self) -> Iterator[Entry]: ...

    @abstractmethod
    def _open(self, key: str) -> BinaryIO: ...

    @abstractmethod
    def _register(self, files: Sequence[Entry], gateway: Gateway) -> str: ...

    def scans(self) -> Iterator[Scan]:
        entries = [entry for entry in self._entries() if _is_visible(entry.key)]
        mirax: dict[str, list[Entry]] = {
            entry.key[:-5]: [] for entry in entries if entry.key.lower().endswith(".mrxs")
        }
        named, others = [], []
        for entry in entries:
            folder, _, name = entry.key.rpartition("/")
            if folder in mirax:
                mirax[folder].append(entry)
            elif stem := _stem(name):
                named.append((entry, stem))
            else:
                others.append(entry)
        for entry, stem in named:
            files = [entry, *mirax.get(entry.key[:-5], [])]
            claim = partial(claim_in_name, stem, self._pattern)
            register = partial(self._register, files)
            yield Scan(entry.key, entry.key, *_version(files), claim, register)
        yield from self._series(others)

    def _series(self, entries: Sequence[Entry]) -> Iterator[Scan]:
        known = self._instances
        self._instances = {one: known[one] if one in known else self._read(one) for one in entries}
        series: defaultdict[tuple[str, str], list[tuple[Entry, _Instance]]] = defaultdict(list)
        for entry, instance in self._instances.items():
            if instance:
                series[entry.key.rpartition("/")[0], instance.series].append((entry, instance))
        for (folder, uid), members in series.items():
            by_uid = {instance.uid: entry for entry, instance in members if instance.is_scan}
            files = [by_uid[key] for key in sorted(by_uid)] or [members[0][0]]
            claim = partial(claim_in_dicom, [instance.ids for _, instance in members])
            version = _version([entry for entry, _ in members])
            register = partial(self._register, files)
            yield Scan(f"{folder}/{uid}", files[0].key, *version, claim, register)

    def _read(self, entry: Entry) -> _Instance | None:
        """None for a file that is not a slide's. A damaged DICOM file is a series of its own."""
        try:
            with self._open(entry.key) as file:
                if file.read(132)[128:] != b"DICM":
                    return None
                file.seek(0)
                header = pydicom.dcmread(file, stop_before_pixels=True)
                if header.SOPClassUID != VLWholeSlideMicroscopyImageStorage:
                    return None
                uids = str(header.SeriesInstanceUID), str(header.SOPInstanceUID)
                return _Instance(*uids, "VOLUME" in header.ImageType, dicom_ids(header))
        except SecondreadError as error:
            if error.code != Code.NOT_FOUND:
                raise
            return None
        except Exception:  # pydicom has no error type of its own for damage.
            return _Instance(entry.key, "", False, ("", "", ""))


def _stem(name: str) -> str:
    """A slide's name without its ending. Empty for other files, and for DICOM, which has ids."""
    path = PurePosixPath(name)
    if path.suffix.lower() not in SUFFIXES - {".dcm", ".ets"}:
        return ""
    return re.sub(r"(?i)\.ome$", "", path.stem)


def _is_visible(key: str) -> bool:
    hidden = any(part.startswith(".") for part in PurePosixPath(key).parts)
    return not hidden and not key.lower().endswith(_UNFINISHED)


def _version(files: Sequence[Entry]) -> tuple[str, float]:
    versions = sorted(f"{file.key} {file.version}" for file in files)
    return "\n".join(versions), max(file.modified for file in files)


class Folder(_Files):
    """Its slides are uploaded."""

    def __init__(self, name: str, pattern: re.Pattern[str]) -> None:
        super().__init__(name, pattern)
        self._root = Path(name).absolute()

    def _entries(self) -> Iterator[Entry]:
        def fail(error: OSError) -> None:
            if error.filename == str(self._root):
                raise SecondreadError(f"The folder cannot be read: {error}.", Code.UNAVAILABLE)

        for folder, _, names in os.walk(self._root, onerror=fail):
            for name in names:
                if entry := self._stat(Path(folder, name)):
                    yield entry

    def _stat(self, path: Path) -> Entry | None:
        try:
            status = path.stat()
        except OSError:
            return None
        version = f"{status.st_size}-{status.st_mtime_ns}"
        key = path.relative_to(self._root).as_posix()
        return Entry(key, status.st_size, status.st_mtime, version) if path.is_file() else None

    def _open(self, key: str) -> BinaryIO:
        return (self._root / key).open("rb")

    def _register(self, files: Sequence[Entry], gateway: Gateway) -> str:
        with tempfile.TemporaryDirectory() as series:
            path = self._root / files[0].key
            if not _stem(path.name):  # Its folder may hold other series too.
                path = Path(series)
                for number, file in enumerate(files):
                    (path / f"{number}.dcm").symlink_to(self._root / file.key)
            sha256 = upload(path, gateway)
        if any(self._stat(self._root / file.key) != file for file in files):
            raise SecondreadError("It changed while it was being read.")
        return sha256


def upload(path: Path, gateway: Gateway) -> str:
    """A slide that does not open may be half written, so it waits and is not failed."""
    open_path(path).close()
    return gateway.connection.register(path)


class Bucket(_Files):
    """The gateway reads its slides in place."""

    def __init__(self, name: str, pattern: re.Pattern[str], store: Store) -> None:
        super().__init__(name, pattern)
        self._bucket, _, prefix = name.removeprefix("s3://").partition("/")
        self._store, self._prefix = store, prefix and prefix.rstrip("/") + "/"

    def _entries(self) -> Iterator[Entry]:
        return (entry for entry in self._store.list(self._prefix) if entry.size)

    def _open(self, key: str) -> BinaryIO:
        return self._store.open(key)

    def _register(self, files: Sequence[Entry], gateway: Gateway) -> str:
        request = RegisterSlideRequest(uris=[f"s3://{self._bucket}/{file.key}" for file in files])
        return str(gateway.call(gateway.stub.RegisterSlide, request, _REGISTER_S).sha256)
