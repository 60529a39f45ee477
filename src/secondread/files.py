"""Writing files so that a full disk or a kill never leaves half of one under its name."""

import errno
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL_SUFFIX = ".partial"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def written_whole(
    path: Path, publish: Callable[[Path, Path], object] = os.replace, durable: bool = True
) -> Iterator[BinaryIO]:
    """A file that is given the name `path`, by `publish`, once it is all on the disk.

    One that is not `durable` is still whole after a kill, but perhaps not after a power cut.
    """
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        publish(partial, path)
    finally:
        partial.unlink(missing_ok=True)
