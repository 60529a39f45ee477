"""Whether the process that a local job was sent to is still there.

An embedded gateway holds a lock on a file in the store's folder, which the system frees however
the process ends. A lease could not tell a dead process from a laptop that is asleep.
"""

import fcntl
import secrets
import threading
import time
from pathlib import Path
from typing import BinaryIO

from secondread.v1.records_pb2 import JobRecord

DEPLOYED = "deployed"
_FORMAT_1_GONE_AFTER_S = 3600


class LocalOwner:
    def __init__(self, root: Path) -> None:
        self._folder, self.id = root / "owners", secrets.token_hex(16)
        self._lock: BinaryIO | None = None
        self._taking = threading.Lock()

    def hold(self) -> None:
        """Before the first job is recorded as this process's."""
        with self._taking:
            if self._lock is None:
                self._folder.mkdir(exist_ok=True)
                self._lock = self._path(self.id).open("wb")
                fcntl.flock(self._lock, fcntl.LOCK_EX)

    def release(self) -> None:
        if self._lock is not None:
            self._path(self.id).unlink(missing_ok=True)
            self._lock.close()

    def is_abandoned(self, record: JobRecord) -> bool:
        """A job of format 1 names no owner, so only its age can tell."""
        if not record.owner:
            seen = max(record.job.create_time.seconds, record.lease_expiry.seconds)
            return time.time() - seen > _FORMAT_1_GONE_AFTER_S
        if record.owner in (DEPLOYED, self.id):
            return False
        try:
            with self._path(record.owner).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                self._path(record.owner).unlink(missing_ok=True)
        except BlockingIOError:
            return False
        except FileNotFoundError:
            pass
        return True

    def _path(self, owner: str) -> Path:
        return self._folder / f".{owner}"  # The store lists no name that starts with a dot.
