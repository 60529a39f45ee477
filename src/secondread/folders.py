"""Where to keep files for a user who has no home to write to."""

import os
import stat
import tempfile
from pathlib import Path

from secondread.errors import SecondreadError


def can_write(folder: Path) -> bool:
    """Whether files can be made in `folder`, or it can be made."""
    nearest = next(one for one in (folder, *folder.parents) if os.path.lexists(one))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def private_temporary_folder() -> Path:
    """The same folder each time, which no other user can have read or written."""
    folder = Path(tempfile.gettempdir(), f"secondread-user-{os.getuid()}")
    if not folder.is_symlink():
        folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise SecondreadError(
            f"The home folder cannot be written to, and {folder} is open to another user. "
            "Set HOME or TMPDIR to a folder of your own."
        )
    return folder
