"""Slides in a watched folder or bucket, which are only ever read."""

import os
import re
import shutil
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
from secondread.slides import open_slide
from secondread.slides.formats import SUFFIXES
from secondread.store import Entry, Store
from secondread.v1.gateway_pb2 import RegisterSlideRequest
from secondread_connector.gateway import Gateway
from secondread_connector.settings import Settings
from secondread_connector.slides.scans import Scan, claim_in_dicom, claim_in_name, dicom_ids
from secondread_connector.slides.uploading import check_readable, upload, upload_series

_UNFINISHED = (".part", ".partial", ".tmp", ".temp", ".filepart", ".crdownload", "~")
_PICTURES = (".png", ".jpg", ".jpeg")
_REGISTER_S = 1800


@dataclass(frozen=True)
class _Instance:
    series: str
    ids: tuple[str, str, str] | None
    """None if the file cannot be read."""


class _Files(ABC):
    """A slide is a file, a MIRAX file with its folder, or the DICOM files of one series."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self._pattern, self._mpp = name, settings.name_pattern, settings.mpp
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
        whole = {(Path(e.key).parent, stem) for e, stem in named if not _is_picture(e.key)}
        for entry, stem in named:
            if _is_picture(entry.key) and (Path(entry.key).parent, stem) in whole:
                continue  # The scanner's thumbnail.
            files = [entry, *mirax.get(entry.key[:-5], [])]
            claim = partial(claim_in_name, stem, self._pattern)
            register = partial(self._register, files)
            yield Scan(entry.key, entry.key, *_version(files), claim, register)
        yield from self._series(others)

    def _series(self, entries: Sequence[Entry]) -> Iterator[Scan]:
        known = {entry: one for entry, one in self._instances.items() if not one or one.ids}
        self._instances = {one: known[one] if one in known else self._read(one) for one in entries}
        series: defaultdict[tuple[str, str], list[tuple[Entry, _Instance]]] = defaultdict(list)
        for entry, instance in self._instances.items():
            if instance:
                series[entry.key.rpartition("/")[0], instance.series].append((entry, instance))
        for (folder, uid), members in series.items():
            files = [entry for entry, _ in members]
            claim = partial(claim_in_dicom, [instance.ids for _, instance in members])
            register = partial(self._register, files)
            yield Scan(f"{folder}/{uid}", files[0].key, *_version(files), claim, register)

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
                return _Instance(str(header.SeriesInstanceUID), dicom_ids(header))
        except SecondreadError as error:
            if error.code != Code.NOT_FOUND:
                raise
            return None
        except Exception:  # pydicom has no error type of its own for damage.
            return _Instance(entry.key, None)


def _stem(name: str) -> str:
    """A slide's name without its ending. Empty for other files, and for DICOM, which has ids."""
    path = PurePosixPath(name)
    if path.suffix.lower() not in SUFFIXES - {".dcm", ".ets"}:
        return ""
    return re.sub(r"(?i)\.ome$", "", path.stem)


def _is_picture(key: str) -> bool:
    return key.lower().endswith(_PICTURES)


def _is_visible(key: str) -> bool:
    hidden = any(part.startswith(".") for part in PurePosixPath(key).parts)
    return not hidden and not key.lower().endswith(_UNFINISHED)


def _version(files: Sequence[Entry]) -> tuple[str, float]:
    versions = sorted(f"{file.key} {file.version}" for file in files)
    return "\n".join(versions), max(file.modified for file in files)


class Folder(_Files):
    """Its slides are uploaded."""

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self._root = Path(name).absolute()

    def _entries(self) -> Iterator[Entry]:
        """A subfolder that cannot be read is given as a file, so that it is listed as such."""
        errors: list[OSError] = []
        for folder, _, names in os.walk(self._root, onerror=errors.append):
            for name in names:
                if entry := self._stat(Path(folder, name)):
                    yield entry
        for path in (Path(error.filename) for error in errors):
            if path == self._root:
                raise SecondreadError("The watched folder cannot be read.", Code.UNAVAILABLE)
            if path.name != "lost+found":
                yield Entry(path.relative_to(self._root).as_posix(), 0, 0, "")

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
        path = self._root / files[0].key
        try:
            if _stem(path.name):
                sha256 = upload(path, self._mpp, gateway)
            else:
                with tempfile.TemporaryDirectory() as copies:
                    for number, file in enumerate(files):
                        shutil.copyfile(self._root / file.key, Path(copies, f"{number}.dcm"))
                    sha256 = upload_series(Path(copies), self._mpp, gateway)
        except OSError as error:
            raise SecondreadError(f"It cannot be read or copied: {error.strerror}.") from None
        if any(self._stat(self._root / file.key) != file for file in files):
            raise SecondreadError("It changed while it was being read.")
        return sha256


class Bucket(_Files):
    """The gateway reads its slides in place."""

    def __init__(self, name: str, settings: Settings, store: Store) -> None:
        super().__init__(name, settings)
        self._bucket, _, prefix = name.removeprefix("s3://").partition("/")
        self._store, self._prefix = store, prefix and prefix.rstrip("/") + "/"

    def _entries(self) -> Iterator[Entry]:
        return (entry for entry in self._store.list(self._prefix) if entry.size)

    def _open(self, key: str) -> BinaryIO:
        return self._store.open(key)

    def _register(self, files: Sequence[Entry], gateway: Gateway) -> str:
        if _is_picture(files[0].key):
            check_readable(open_slide([partial(self._open, files[0].key)], self._mpp or None))
        files = files[:1] if _stem(files[0].key) else files  # The gateway finds a MIRAX's others.
        request = RegisterSlideRequest(uris=[f"s3://{self._bucket}/{file.key}" for file in files])
        return str(gateway.call(gateway.stub.RegisterSlide, request, _REGISTER_S).sha256)
