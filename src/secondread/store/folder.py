"""A store in a local folder, which several processes may share."""

import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from secondread.errors import Code, SecondreadError
from secondread.files import PARTIAL_SUFFIX, written_whole
from secondread.store.base import CHUNK_BYTES, Entry, Readable, Store, missing
from secondread.store.pinned import version_of
from secondread.store.usage import is_stage_output

_MARKER = ".secondread-store"


class FolderStore(Store):
    """Keys are paths under `root`, which is made readable by its owner alone."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        with _translated():
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            names = {path.name for path in self.root.iterdir()} - {"lost+found"}
            if names and _MARKER not in names:
                raise SecondreadError(
                    f"{root} holds other files, so it cannot be the store. "
                    "Give --store a new or empty folder."
                )
            if not names:
                self.root.chmod(0o700)
                (self.root / _MARKER).touch()

    def read(self, key: str) -> tuple[bytes, str] | None:
        with _translated(), suppress(FileNotFoundError):
            data = (self.root / key).read_bytes()
            return data, hashlib.sha256(data).hexdigest()
        return None

    def get(self, key: str) -> bytes:
        with _translated():
            return (self.root / key).read_bytes()

    def create(self, key: str, data: bytes) -> bool:
        with self._locked():
            if self.exists(key):
                return False
            self.put(key, data)
            return True

    def swap(self, key: str, data: bytes, token: str) -> bool:
        with self._locked():
            found = self.read(key)
            if found is None or found[1] != token:
                return False
            self.put(key, data)
            return True

    def put(self, key: str, data: bytes) -> None:
        durable = not is_stage_output(key)  # Those carry a checksum, and can be computed again.
        with _translated(), written_whole(self.root / key, durable=durable) as file:
            file.write(data)

    def put_stream(self, key: str, source: Readable, size: int) -> None:
        with _translated(), written_whole(self.root / key) as file:
            shutil.copyfileobj(source, file, CHUNK_BYTES)

    def link(self, key: str, target: Path) -> None:
        """Make `key` stand for a file outside the store. Deleting it spares that file."""
        path = self.root / key
        partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
        with _translated():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.symlink_to(target.resolve())
            partial.replace(path)

    def open(self, key: str) -> BinaryIO:
        with _translated():
            return (self.root / key).open("rb")

    def chunks(self, key: str) -> Iterator[bytes]:
        with self.open(key) as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def stat(self, key: str) -> Entry | None:
        with _translated(), suppress(FileNotFoundError):
            return _entry(key, (self.root / key).stat())
        return None

    def list(self, prefix: str, after: str = "") -> Iterator[Entry]:
        with _translated(), suppress(FileNotFoundError), os.scandir(self.root / prefix) as scan:
            items = {prefix + item.name + "/" * item.is_dir(): item for item in scan}
            for key, item in sorted(items.items()):
                if key.endswith("/"):
                    yield from self.list(key, after)
                elif key > after and not item.name.startswith("."):
                    with suppress(FileNotFoundError):
                        yield _entry(key, item.stat(follow_symlinks=False))

    def delete(self, key: str) -> None:
        with _translated():
            (self.root / key).unlink(missing_ok=True)

    def delete_all(self, prefix: str) -> None:
        shutil.rmtree(self.root / prefix, ignore_errors=True)
        super().delete_all(prefix)  # Raises for whatever could not be removed.

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with _translated(), (self.root / _MARKER).open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _entry(key: str, status: os.stat_result) -> Entry:
    return Entry(key, status.st_size, status.st_mtime, version_of(status))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise missing() from None
    except OSError as error:
        raise SecondreadError(
            f"The store's folder cannot be used: {error.strerror}. "
            "Free some space (`secondread cache prune`), or choose another with --store.",
            Code.INTERNAL,
        ) from None
