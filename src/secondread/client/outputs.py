"""Putting a job's artefacts where the user asked, whole, and never over an input."""

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from secondread.client.connection import Connection
from secondread.errors import Code, SecondreadError
from secondread.files import NO_ROOM, written_whole
from secondread.spreadsheet import write_csv
from secondread.v1.jobs_pb2 import Job
from secondread.v1.result_pb2 import CoreResult, PatientResult, Result, Status

_BUNDLE = ".bundle.zip"
_LAST = ("report.html", "result.json")
"""Written after what they refer to, so that either being there means that the rest is."""
_NOT_FOR_A_SLIDE = ("", ".", "..", "summary.csv", "patients.csv", "case.json", "index.html")
_LONGEST_STEM_BYTES = 251  # A name has 255 at most, with its suffix.
OF_A_SLIDE = (
    *("result.json", "report.html", "regions.csv", "regions.geojson"),
    *("nuclei.parquet", "nuclei.geojson", "array.png"),
)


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


def spare_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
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


def stems(paths: Sequence[Path]) -> list[str]:
    """The names that results go under. Many file systems ignore case, so this does too."""
    names = [path.resolve().name if os.path.isdir(path) else path.stem for path in paths]  # noqa: PTH112
    names = [f"{name}_" if name.casefold() in _NOT_FOR_A_SLIDE else name for name in names]
    names = [os.fsdecode(os.fsencode(name)[:_LONGEST_STEM_BYTES]) for name in names]
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if (earlier := first.setdefault(name.casefold(), index)) != index:
            raise SecondreadError(
                f"{paths[earlier]} and {paths[index]} would both be written as {name}. "
                "Rename one, or run them with different --out folders."
            )
    return names


def as_text(name: str) -> str:
    """A file name that is not valid Unicode, made fit for a message."""
    return name.encode(errors="replace").decode()


def save(path: Path, chunks: Iterable[bytes]) -> Path:
    with writing_to(path), written_whole(path) as file:
        file.writelines(chunks)
    return path


def download(connection: Connection, job: Job, name: str, path: Path) -> Path:
    return connection.patiently(lambda: save(path, connection.artefact(job, name)))


def download_folder(connection: Connection, job: Job, folder: Path, prefix: str = "") -> None:
    """Every artefact whose name starts with `prefix`. Bundles of small files are unpacked."""
    names = [a.name.removeprefix(prefix) for a in job.artefacts if a.name.startswith(prefix)]
    for name in sorted(names, key=lambda name: _LAST.index(name) if name in _LAST else -1):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise SecondreadError("The server named a file outside --out.", Code.INTERNAL)
        path = download(connection, job, prefix + name, folder / name)
        if name.endswith(_BUNDLE):
            with writing_to(path), zipfile.ZipFile(path) as bundle:
                bundle.extractall(path.parent)
            path.unlink()


def clear_slide_folder(folder: Path) -> None:
    """An earlier run's verdict must not pass for this one's. The user's own files stay."""
    with writing_to(folder):
        if (folder / "report.html").exists():
            shutil.rmtree(folder / "report", ignore_errors=True)
        for name in OF_A_SLIDE:
            (folder / name).unlink(missing_ok=True)


def write_summary(folder: Path, results: Mapping[str, Result]) -> None:
    """summary.csv, a row for each slide or core; and for arrays patients.csv."""
    classes = list(dict.fromkeys(name for result in results.values() for name in result.classes))
    columns = ["status", "label", *(f"p_{name}" for name in classes), "reasons"]

    def cells(verdict: Result | CoreResult | PatientResult) -> list[object]:
        shares = verdict.probabilities
        return [
            Status.Name(verdict.status) if verdict.status else "CONTROL",
            verdict.label,
            *(round(shares[name], 4) if name in shares else None for name in classes),
            " ".join(reason.message for reason in verdict.reasons),
        ]

    arrays = any(result.cores for result in results.values())
    place = ["block", "row", "column", "patient"] if arrays else []
    rows = [
        [as_text(name), *(getattr(verdict, field, "") for field in place), *cells(verdict)]
        for name, result in results.items()
        for verdict in list[Result | CoreResult](result.cores or [result])
    ]
    _save_csv(folder / "summary.csv", ["slide", *place, *columns], rows)
    if arrays:
        rows = [
            [as_text(name), patient.patient, patient.cores, *cells(patient)]
            for name, result in results.items()
            for patient in result.patients
        ]
        _save_csv(folder / "patients.csv", ["slide", "patient", "cores", *columns], rows)


def _save_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO(newline="")
    write_csv(text, header, rows)
    save(path, [text.getvalue().encode()])
