"""Which DICOM files are the scan of one slide, from the start of their headers."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import BinaryIO, NamedTuple, TypeVar

from pydicom.filereader import read_partial
from pydicom.tag import Tag
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from secondread.errors import SecondreadError
from secondread.slides.pyramid import CUT_SHORT, damage_reported

Name = TypeVar("Name", bound=Hashable)
_LAST_NEEDED = Tag("SeriesInstanceUID")


class Identity(NamedTuple):
    """`is_scan` is false for labels, overviews and thumbnails, and for anything but a slide."""

    series: str
    instance: str
    is_scan: bool


def identity(file: BinaryIO) -> Identity:
    file.seek(0)
    with damage_reported("a DICOM header"):
        header = read_partial(file, stop_when=lambda tag, *_: tag > _LAST_NEEDED)
        kind = header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID
        if not file.read(1):
            raise SecondreadError(CUT_SHORT)
        if kind != VLWholeSlideMicroscopyImageStorage:
            return Identity("", "", False)
        is_scan = "VOLUME" in header.ImageType
        return Identity(str(header.SeriesInstanceUID), str(header.SOPInstanceUID), is_scan)


def scans_among(identities: Mapping[Name, Identity]) -> list[Name]:
    """Raises unless there are some, all of one series."""
    scans = [name for name, found in identities.items() if found.is_scan]
    if not scans:
        raise SecondreadError(
            "There is no DICOM whole-slide scan here, only labels, overviews or other kinds of "
            "DICOM. Give the folder that holds the slide's VOLUME instances."
        )
    if len({identities[name].series for name in scans}) > 1:
        raise SecondreadError(
            "The folder holds several DICOM series. Put each slide in a folder of its own."
        )
    return scans


def scan_instances(openers: Mapping[Name, Callable[[], BinaryIO]]) -> list[Name]:
    """The scan's files, in the order of their UIDs. Of exact copies, one is kept."""
    identities = {}
    for name, opener in openers.items():
        with opener() as file:
            identities[name] = identity(file)
    scans = scans_among(identities)
    uses, ordered = Counter(identities[name].instance for name in scans), {}
    for name in scans:
        instance, content = identities[name].instance, ""
        if uses[instance] > 1:
            with openers[name]() as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        ordered[instance, content] = name
    return [ordered[key] for key in sorted(ordered)]
