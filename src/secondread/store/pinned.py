"""Local files that others own, read only while they are still the version that was hashed."""

import io
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from secondread.errors import Code, SecondreadError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FINE_TICK_S, _COARSE_TICK_S = 0.02, 2.0


def version_of(status: os.stat_result) -> str:
    """A file's version. A program can keep the size and mtime, but not the ctime."""
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"


def wait_for_next_tick(status: os.stat_result) -> None:
    """Until a write would get a later ctime than this, since file systems' clocks are coarse."""
    tick_s = _FINE_TICK_S if status.st_ctime_ns % 10_000_000 else _COARSE_TICK_S
    time.sleep(min(max(status.st_ctime + tick_s - time.time(), 0), tick_s))


def changed() -> SecondreadError:
    return SecondreadError(
        "The slide's file has changed or moved since it was registered. Submit it again.",
        Code.NOT_READY,
    )


class PinnedFile(io.FileIO):
    """Checks the version after each read, so that no byte of another version is given out."""

    def __init__(self, path: Path, version: str) -> None:
        self._path, self._version = path.resolve(), version
        try:
            super().__init__(self._path)
        except FileNotFoundError:
            raise changed() from None

    def check_unchanged(self) -> None:
        """Raises unless both the open file and its path are still that version."""
        try:
            statuses = os.fstat(self.fileno()), self._path.stat()
        except OSError:
            raise changed() from None
        if any(version_of(status) != self._version for status in statuses):
            raise changed()

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        count = super().readinto(buffer)
        self.check_unchanged()
        return count

    def readall(self) -> bytes:
        content = super().readall()
        self.check_unchanged()
        return content
