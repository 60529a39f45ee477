"""Which files make up a slide, in an order that ignores their names."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides import formats, mirax_files
from secondread.slides.pyramid import CUT_SHORT


def slide_files(path: str | Path) -> list[Path]:
    """The one file, the files of a MIRAX slide, or the scan instances of a DICOM series.

    Naming one DICOM file gives all of its series that lie beside it. Label and overview instances
    are left out, so that they are never uploaded or stored.
    """
    try:
        files = _files_at(Path(path))
    except OSError as error:
        raise _unopened(error) from None
    check_count(len(files))
    return files


def open_file(path: Path) -> BinaryIO:
    try:
        if path.exists() and not path.is_file():
            raise SecondreadError("This is not an ordinary file. Save the image to a file first.")
        return path.open("rb")
    except OSError as error:
        raise _unopened(error) from None


def check_count(files: int) -> None:
    if files > limits.MAX_SLIDE_FILES:
        raise SecondreadError(
            f"A slide may have at most {limits.MAX_SLIDE_FILES} files. "
            "Put each slide in a folder of its own.",
            Code.TOO_LARGE,
        )


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        if (path / mirax_files.DESCRIPTION).is_file():
            return _mirax(path / mirax_files.DESCRIPTION)
        members = list(_dicom_files(path))
        if not members:
            raise SecondreadError("This folder holds no DICOM slide. Name the image files in it.")
    else:
        head = _head(path)
        formats.refuse_by_suffix(path.suffix)
        if description := mirax_files.description_for(path.name):
            return _mirax(path.parent / description)
        if not formats.is_dicom(head):
            formats.refuse_by_content(head)
            return [path]
        members = _same_series(path)
    from secondread.slides.dicom_series import scan_instances

    return scan_instances({member: partial(open_file, member) for member in members})


def _head(path: Path) -> bytes:
    with open_file(path) as file:
        return file.read(formats.HEAD_BYTES)


def _mirax(description: Path) -> list[Path]:
    if description.is_file():
        with open_file(description) as file:
            files = [description.with_name(name) for name in mirax_files.named_in(file)]
        if all(path.is_file() for path in files):
            return [description, *files]
    raise mirax_files.incomplete()


def _dicom_files(folder: Path) -> Iterator[Path]:
    count = 0
    for member in folder.iterdir():
        if member.is_file() and formats.is_dicom(_head(member)):
            check_count(count := count + 1)
            yield member
        elif member.suffix.lower() == ".dcm" and not member.name.startswith("."):
            raise SecondreadError(CUT_SHORT)


def _same_series(path: Path) -> list[Path]:
    """Neighbours that do not say which series they are in are passed over."""
    members, series = [path], _series(path, path.stat().st_ctime_ns)
    for other in path.parent.iterdir() if series else ():
        with suppress(OSError, SecondreadError):
            if other != path and _series(other, other.stat().st_ctime_ns) == series:
                members.append(other)
    return members


@lru_cache(limits.MAX_COHORT_IMAGES)
def _series(path: Path, _changed_ns: int) -> str:
    """Remembered, since each of a folder's one-file slides asks about all the others."""
    from secondread.slides.dicom_series import identity

    with open_file(path) as file:
        return identity(file).series if formats.is_dicom(file.read(formats.HEAD_BYTES)) else ""


def _unopened(error: OSError) -> SecondreadError:
    if isinstance(error, FileNotFoundError):
        return SecondreadError("There is no such file. Check the path.", Code.NOT_FOUND)
    return SecondreadError(f"The file cannot be opened: {error.strerror}.")
