"""Finds a slide's files and tells their format from their content, never from their names."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides.plain import JPEG_SIGNATURE, PNG_SIGNATURE, read_plain
from secondread.slides.pyramid import Pyramid, Scan, SharedFile, damage_reported
from secondread.slides.slide import Slide

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEAD_BYTES = 132


def open_path(path: str | Path, mpp: float | None = None) -> Slide:
    """Open an image file or a DICOM folder. `mpp` overrides the resolution that it states."""
    return open_slide([partial(_open_file, file) for file in slide_files(path)], mpp)


def open_slide(openers: Sequence[Callable[[], BinaryIO]], mpp: float | None = None) -> Slide:
    """Open a slide from seekable files, in the order of `slide_files`. It closes them."""
    _check_count(len(openers))
    with ExitStack() as stack:
        files = [SharedFile(stack.enter_context(opener())) for opener in openers]
        with damage_reported("its header"):
            pyramid = _read_pyramid(files)
        return Slide(Scan([pyramid]), mpp, stack.pop_all().close)


def slide_files(path: str | Path) -> list[Path]:
    """The one file, or a DICOM folder's scan instances in an order that ignores their names.

    Label and overview instances are left out, so that they are never uploaded or stored.
    """
    try:
        return _scans_at(Path(path))
    except OSError as error:
        raise _unopened(error) from None


def _scans_at(path: Path) -> list[Path]:
    if not path.is_dir():
        with _open_file(path) as file:
            if not _is_dicom(file.read(_HEAD_BYTES)):
                return [path]
    from secondread.slides import dicom

    headers = {}
    for member in path.iterdir() if path.is_dir() else [path]:
        if member.is_file():
            with _open_file(member) as file, damage_reported("a DICOM header"):
                if _is_dicom(file.read(_HEAD_BYTES)):
                    headers[member] = dicom.read_header(file)
                    _check_count(len(headers))
    if not headers:
        raise SecondreadError("This folder holds no DICOM slide. Name the image files in it.")
    with damage_reported("a DICOM header"):
        scans = {
            str(header.SOPInstanceUID): member
            for member, header in headers.items()
            if dicom.is_scan(header)
        }
        dicom.require_one_slide([headers[member] for member in scans.values()])
    return [scans[instance] for instance in sorted(scans)]


def _open_file(path: Path) -> BinaryIO:
    try:
        if path.exists() and not path.is_file():
            raise SecondreadError("This is not an ordinary file. Save the image to a file first.")
        return path.open("rb")
    except OSError as error:
        raise _unopened(error) from None


def _unopened(error: OSError) -> SecondreadError:
    if isinstance(error, FileNotFoundError):
        return SecondreadError("There is no such file. Check the path.", Code.NOT_FOUND)
    return SecondreadError(f"The file cannot be opened: {error.strerror}.")


def _check_count(files: int) -> None:
    if files > limits.MAX_SLIDE_FILES:
        raise SecondreadError(
            f"A slide may have at most {limits.MAX_SLIDE_FILES} files. "
            "Put each slide in a folder of its own.",
            Code.TOO_LARGE,
        )


def _is_dicom(head: bytes) -> bool:
    return head[128:] == b"DICM"


def _read_pyramid(files: Sequence[SharedFile]) -> Pyramid:
    """Each format's libraries are imported only when a file needs them."""
    heads = [file.read(0, min(_HEAD_BYTES, file.size)) for file in files]
    if not heads or not all(heads):
        raise SecondreadError("The image file is empty. Copy it again.")
    if all(map(_is_dicom, heads)):
        from secondread.slides.dicom import read_dicom

        return read_dicom(files)
    if len(files) > 1:
        raise SecondreadError("Only a DICOM slide can have several files. Give each on its own.")
    if heads[0].startswith(_TIFF_SIGNATURES):
        from secondread.slides.tiff import read_tiff

        return read_tiff(files[0])
    if heads[0].startswith((PNG_SIGNATURE, JPEG_SIGNATURE)):
        return read_plain(files[0])
    raise SecondreadError(
        "The file is not an image that can be read: SVS, NDPI, TIFF, OME-TIFF, DICOM, PNG or JPEG. "
        "Export it as OME-TIFF, from the scanner's software or from QuPath."
    )
