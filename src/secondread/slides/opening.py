"""Opens a slide in the format that its content shows."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO

from secondread.errors import SecondreadError
from secondread.slides import formats
from secondread.slides.finding import check_count, open_file, slide_files
from secondread.slides.plain import JPEG_SIGNATURE, PNG_SIGNATURE, read_plain
from secondread.slides.pyramid import Scan, SharedFile, damage_reported
from secondread.slides.slide import Slide


def open_path(path: str | Path, mpp: float | None = None) -> Slide:
    """Open an image file or a DICOM folder. `mpp` overrides the resolution that it states."""
    return open_slide([partial(open_file, file) for file in slide_files(path)], mpp)


def open_slide(openers: Sequence[Callable[[], BinaryIO]], mpp: float | None = None) -> Slide:
    """Open a slide from seekable files, in the order of `slide_files`. It closes them."""
    check_count(len(openers))
    with ExitStack() as stack:
        files = [SharedFile(stack.enter_context(opener())) for opener in openers]
        with damage_reported("its header"):
            scan = _read_scan(files, stack)
        for file in files:  # Parsers carry on past some failed reads.
            file.check_unchanged()
        slide = Slide(scan, mpp, lambda: opened.close())
        opened = stack.pop_all()
        return slide


def _read_scan(files: Sequence[SharedFile], stack: ExitStack) -> Scan:
    """Each format's libraries are imported only when a file needs them."""
    heads = [file.read(0, min(formats.HEAD_BYTES, file.size)) for file in files]
    if not heads or not all(heads):
        raise SecondreadError("The image file is empty. Copy it again.")
    if all(map(formats.is_dicom, heads)):
        from secondread.slides.dicom import read_dicom

        return read_dicom(files)
    if formats.is_mirax(heads[0]):
        from secondread.slides.mirax import read_mirax

        return read_mirax(files, stack)
    for head in heads:
        formats.refuse_by_content(head)
    if len(files) > 1:
        raise SecondreadError(
            "Only a DICOM slide, or a MIRAX slide that starts with its Slidedat.ini, can have "
            "several files. Give each image on its own."
        )
    if formats.is_tiff(heads[0]):
        from secondread.slides.tiff import read_tiff

        return read_tiff(files[0], stack)
    if heads[0].startswith((PNG_SIGNATURE, JPEG_SIGNATURE)):
        return read_plain(files[0])
    raise SecondreadError(
        "The file is not an image that can be read: SVS, NDPI, SCN, BIF, MIRAX, TIFF, OME-TIFF, "
        "DICOM, PNG or JPEG. Export it as OME-TIFF, from the scanner's software or from QuPath."
    )
