"""The slides in a folder."""

import os
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from secondread.client.destination import written_in
from secondread.client.wording import some_of
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_COHORT_IMAGES
from secondread.slides import formats, mirax_files, slide_files
from secondread.slides.plain import JPEG_SIGNATURE, PNG_SIGNATURE

_PICTURES = {".png", ".jpg", ".jpeg"}
_WITH_A_DATA_FOLDER = {".mrxs", ".vsi"}
# Formats that cannot be read are here too, so that such a slide is refused and not overlooked.
_IMAGES = formats.SUFFIXES | {".vmu", ".svslide", ".kfb", ".sdpc", ".nd2", ".jp2", ".bmp", ".webp"}
_OF_A_VIEWER = "openseadragon.min.js"  # A report that was copied has no record of its files.
_CLUTTER = {"thumbs.db", "desktop.ini", "dicomdir", "__macosx", "@eadir"}


@dataclass
class Listing:
    """The slides under `folder`, at any depth and in order of name, and all that is not one."""

    folder: Path
    slides: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        names = [str(path.relative_to(self.folder)) for path in self.others]
        return [f"Left out of {self.folder}, as not slides: {some_of(names)}."] if names else []

    def names(self) -> list[str]:
        """Each slide's stem or, where that is not enough to tell it apart, its path."""
        places = [path.relative_to(self.folder).parts for path in self.slides]
        stems = list(map(stem_of, self.slides))
        paths = ["_".join([*parts[:-1], stem]) for parts, stem in zip(places, stems, strict=True)]
        return _or_else(_or_else(stems, paths), ["_".join(parts) for parts in places])


def list_slides(folder: Path, out: Path | None = None) -> Listing:
    """Hidden files are passed over, as is the folder `out`. Results may lie among the slides."""
    listing, seen = Listing(folder), {os.path.realpath(out)} if out else set()
    pending, results = [folder], set[Path]()
    while pending:
        here = pending.pop()
        seen.add(os.path.realpath(here))
        results |= written_in(here)
        for below in _list(here, listing, results):
            if os.path.realpath(below) not in seen:
                is_viewer = os.path.lexists(below / _OF_A_VIEWER)
                (listing.others if is_viewer else pending).append(below)
        if len(listing.slides) > MAX_COHORT_IMAGES:
            raise SecondreadError(
                f"The folder holds more than {MAX_COHORT_IMAGES:,} images. Name one with fewer.",
                Code.TOO_LARGE,
            )
    if not listing.slides:
        names = [path.name for path in listing.others]
        holds = f" It holds {some_of(names)}." if names else ""
        raise SecondreadError(f"The folder holds no slide.{holds} Check the path.")
    listing.slides.sort()
    listing.others.sort()
    return listing


def stem_of(path: Path) -> str:
    return path.resolve().name if os.path.isdir(path) else path.stem  # noqa: PTH112 (it can raise)


def is_image(path: Path) -> bool:
    if path.suffix.lower() in _IMAGES:
        return True
    head = _head(path)
    is_plain = head.startswith((JPEG_SIGNATURE, PNG_SIGNATURE))
    return is_plain or formats.is_tiff(head) or formats.is_dicom(head)


def _or_else(names: Sequence[str], longer: Sequence[str]) -> list[str]:
    uses = Counter(map(str.casefold, names))
    return [a if uses[a.casefold()] == 1 else b for a, b in zip(names, longer, strict=True)]


def _list(folder: Path, listing: Listing, results: Set[Path]) -> list[Path]:
    """Add a folder's own files to the listing, and give the folders in it."""
    if os.path.lexists(folder / mirax_files.DESCRIPTION):
        listing.slides.append(folder)
        return []
    try:
        members = sorted(folder.iterdir())
    except OSError as error:
        raise SecondreadError(f"{folder} cannot be opened: {error.strerror}.") from None
    members = [m for m in members if m.name[0] != "." and m.name.casefold() not in _CLUTTER]
    below = set(filter(os.path.isdir, members))
    ours = {path for path in members if path in results}
    if os.path.lexists(folder / "report" / _OF_A_VIEWER):
        ours.update(path for path in members if path.name == "array.png")
    listing.others += ours
    files = [path for path in members if path not in below and path not in ours]
    dicom = {
        path for path in files if path.suffix.lower() == ".dcm" or formats.is_dicom(_head(path))
    }
    images = [path for path in files if path not in dicom and is_image(path)]
    if dicom and all(path.suffix.lower() in _PICTURES for path in images):
        images = []  # Beside a DICOM slide, these are previews of it.
    listing.slides += [*images, *_dicom_slides(folder, sorted(dicom))]
    listing.others += {*files} - dicom - {*images}
    data = {path.stem.strip("_") for path in images if path.suffix.lower() in _WITH_A_DATA_FOLDER}
    return [path for path in sorted(below) if path.name.strip("_") not in data]


def _dicom_slides(folder: Path, files: Sequence[Path]) -> list[Path]:
    """A file of each series, if there are several. Else the folder, so that damage fails it."""
    if not files or _files_of(folder):
        return [folder] if files else []
    slides, damaged, listed = [], [], set[Path]()
    for file in (file for file in files if file not in listed):
        series = _files_of(file) if formats.is_dicom(_head(file)) else []
        if not series:
            damaged.append(file)
        elif listed.isdisjoint(series):
            slides.append(file)
            listed.update(series)
    return [*slides, *damaged] if len(slides) > 1 else [folder]


def _files_of(slide: Path) -> list[Path]:
    try:
        return slide_files(slide)
    except SecondreadError:
        return []


def _head(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(formats.HEAD_BYTES)
    except OSError:
        return b""
