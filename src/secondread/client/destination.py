"""Replacing an earlier run's files, and nobody else's."""

import filecmp
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from secondread.client import outputs
from secondread.client.connection import Connection
from secondread.errors import SecondreadError
from secondread.v1.jobs_pb2 import Job

RECORDS = ".secondread"
_OUR_WORDS = re.compile(rb"secondread|DECIDED|NEEDS_REVIEW|CANNOT_ASSESS|balanced_accuracy")
_HEAD_BYTES = 65_536
_LONGEST_KEPT_STEM = 58  # Letters of up to 4 bytes each; a name has 255 bytes at most.


class Destination:
    """Where one piece of `work` writes under `--out`, with a record of each file's hash.

    A file is deleted only if the record shows that this work wrote it just as it is. Any other
    file that is in the way is renamed, and `notes` says so. `inputs` are real paths, and are never
    touched.
    """

    def __init__(self, out: Path, work: str, inputs: Collection[str] = ()) -> None:
        self._out, self._inputs = out, inputs
        self._record = out / RECORDS / hashlib.sha256(os.fsencode(work)).hexdigest()[:16]
        self.notes: list[str] = []

    def clear(self, verdicts: Iterable[Path] = ()) -> None:
        """Remove what this work wrote last time, so that it cannot pass for this run's.

        `verdicts` are the files that state one. They go first, and are renamed if they are ours
        but were edited since, or have no record.
        """
        with outputs.writing_to(self._out):
            written = set(self._recorded())
            for path in filter(Path.is_file, verdicts):
                if (path, _digest(path)) in written:
                    path.unlink()
                elif _is_ours(path):
                    self.make_way(path)
                    if path.name == "report.html":
                        self.make_way(path.with_suffix(""))
            for path, digest in written:
                if path.is_file() and not self._is_input(path) and _digest(path) == digest:
                    path.unlink()
            folders = {f for path, _ in written for f in path.relative_to(self._out).parents[:-1]}
            for folder in sorted(folders, reverse=True):
                with suppress(OSError):  # It is not empty.
                    (self._out / folder).rmdir()
            self._record.unlink(missing_ok=True)

    def publish(self, finished: Path, path: Path) -> None:
        """Give a finished file its name."""
        self.record(path, finished)
        if not (path.is_file() and filecmp.cmp(finished, path, shallow=False)):
            self.make_way(path)
            finished.replace(path)

    def make_way(self, path: Path) -> None:
        if self._is_input(path):
            raise SecondreadError(
                f"{path} would be written, and is one of the inputs. Choose another --out."
            )
        if path.is_file() and (path, _digest(path)) in self._recorded():
            return  # Another call is doing the same work here.
        if os.path.lexists(path):
            stem = path.stem[:_LONGEST_KEPT_STEM]
            names = (f"{stem}.kept{f'-{n}' * (n > 1)}{path.suffix}" for n in count(1))
            kept = next(name for name in map(path.with_name, names) if not os.path.lexists(name))
            path.rename(kept)
            self.notes.append(f"{path} was in the way, and is now {kept.name}.")

    def record(self, path: Path, content: Path | None = None) -> None:
        """Note that `path` is this work's, as long as it equals `content` or stays as it is."""
        entry = [str(path.relative_to(self._out)), _digest(content or path)]
        self._record.parent.mkdir(exist_ok=True)
        with self._record.open("a") as record:
            record.write(json.dumps(entry) + "\n")

    def save(self, path: Path, text: str) -> Path:
        return outputs.save(path, [text.encode(errors="replace")], self.publish)

    def download(self, connection: Connection, job: Job, folder: Path, prefix: str = "") -> None:
        outputs.download_folder(connection, job, folder, prefix, self.publish)

    def _is_input(self, path: Path) -> bool:
        return os.path.realpath(path) in self._inputs

    def _recorded(self) -> Iterator[tuple[Path, str]]:
        return _entries(self._record)


def written_in(out: Path) -> set[Path]:
    """The files that any work has recorded writing under `out`."""
    try:
        return {path for record in (out / RECORDS).iterdir() for path, _ in _entries(record)}
    except OSError:
        return set()


def _entries(record: Path) -> Iterator[tuple[Path, str]]:
    for line in record.read_bytes().splitlines() if record.exists() else ():
        with suppress(ValueError, TypeError):  # A kill can cut the last line short.
            name, digest = json.loads(line)
            if not Path(name).is_absolute() and ".." not in Path(name).parts:
                yield record.parents[1] / name, str(digest)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_OUR_WORDS.search(file.read(_HEAD_BYTES)))
