"""Putting a job's artefacts where the user asked, whole, and never over an input."""

import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from secondread.client.connection import Connection
from secondread.errors import Code, SecondreadError
from secondread.files import NO_ROOM, PARTIAL_SUFFIX, written_whole
from secondread.v1.jobs_pb2 import Job

Publish = Callable[[Path, Path], object]
"""Gives a finished file its name."""

_BUNDLE = ".bundle.zip"
_LAST = ("report.html", "result.json")
"""Written after what they refer to, so that either being there means that the rest is."""


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SecondreadError(
            f"{path} cannot be written: {error.strerror}. Choose another --out.",
            Code.INTERNAL if error.errno in NO_ROOM else Code.BAD_INPUT,
        ) from None


def prepare_folder(folder: Path) -> Path:
    """Find out now, and not after the work, whether the results can be written."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    return folder


def spare_inputs(outputs: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Refuse to write over something that this command reads, or over a folder."""
    read = set(map(os.path.realpath, inputs))  # Unlike Path.resolve, it takes a loop of links.
    for output in outputs:
        with writing_to(output):
            is_folder = output.is_dir()
        if is_folder or os.path.realpath(output) in read:
            what = "a folder" if is_folder else "one of the inputs"
            raise SecondreadError(
                f"{output} would be written, and is {what}. Choose another --out."
            )


def as_text(name: str) -> str:
    """A file name that is not valid Unicode, made fit for a message."""
    return name.encode(errors="replace").decode()


def save(path: Path, chunks: Iterable[bytes], publish: Publish = os.replace) -> Path:
    with writing_to(path), written_whole(path, publish) as file:
        file.writelines(chunks)
    return path


def download(
    connection: Connection, job: Job, name: str, path: Path, publish: Publish = os.replace
) -> Path:
    return connection.patiently(lambda: save(path, connection.artefact(job, name), publish))


def download_folder(
    connection: Connection, job: Job, folder: Path, prefix: str = "", publish: Publish = os.replace
) -> None:
    """Every artefact whose name starts with `prefix`. Bundles of small files are unpacked."""
    names = [a.name.removeprefix(prefix) for a in job.artefacts if a.name.startswith(prefix)]
    for name in sorted(names, key=lambda name: _LAST.index(name) if name in _LAST else -1):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise SecondreadError("The server named a file outside --out.", Code.INTERNAL)
        finish = partial(unpack, publish=publish) if name.endswith(_BUNDLE) else publish
        download(connection, job, prefix + name, folder / name, finish)


def unpack(bundle: Path, path: Path, publish: Publish) -> list[Path]:
    """Put the bundle's files beside `path`, and give them."""
    files = []
    with (
        zipfile.ZipFile(bundle) as archive,
        tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", path.parent) as scratch,
    ):
        for member in archive.infolist():
            if not member.is_dir():
                file = Path(archive.extract(member, scratch))
                target = path.parent / file.relative_to(scratch)
                target.parent.mkdir(parents=True, exist_ok=True)
                publish(file, target)
                files.append(target)
    return files
