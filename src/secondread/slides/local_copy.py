"""Paths for a library that cannot read a stream: links to local files, and copies of the rest."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides.pyramid import SharedFile

_IDLE_S = 20  # A copy that was read more lately than this is not given up for another.
_CHUNK_BYTES = 4 << 20
_DESCRIPTORS = Path("/proc/self/fd")

_lock = threading.Lock()
_on_disk: set["LocalCopy"] = set()


class LocalCopy:
    """A folder that holds `files` by name. All of a process's copies share one limit.

    An idle copy makes way for another, after a call to `released`, and is made again if needed.
    """

    def __init__(self, files: Mapping[str, SharedFile], released: Callable[[], None]) -> None:
        self._files, self._released = files, released
        self._bytes = sum(file.size for file in files.values() if file.path is None)
        self._folder: Path | None = None
        self._stack = ExitStack()
        self._making = threading.Lock()
        self._users, self._last_used = 0, 0.0
        if self._bytes > limits.MAX_LOCAL_COPY_BYTES:
            raise SecondreadError(
                "A server must copy a slide of this format to read it, and the limit is "
                f"{limits.MAX_LOCAL_COPY_BYTES >> 30} GiB. Convert it to DICOM or OME-TIFF.",
                Code.TOO_LARGE,
            )

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """The files stay in it for the block, and are then checked for change."""
        with _lock:
            if self not in _on_disk:
                self._make_room()
                _on_disk.add(self)
            self._users += 1
        try:
            with self._making:
                folder = self._folder = self._folder or self._make()
            yield folder
        finally:
            with _lock:
                self._users, self._last_used = self._users - 1, time.monotonic()
            for file in self._files.values():
                file.check_unchanged()

    def close(self) -> None:
        with _lock:
            self._release()

    def _release(self) -> None:
        _on_disk.discard(self)
        self._released()
        self._folder = None
        self._stack.close()

    def _make_room(self) -> None:
        while sum(copy._bytes for copy in _on_disk) + self._bytes > limits.MAX_LOCAL_COPY_BYTES:
            unused = (copy for copy in _on_disk if copy._bytes and not copy._users)
            oldest = min(unused, key=lambda copy: copy._last_used, default=None)
            if oldest is None or time.monotonic() - oldest._last_used < _IDLE_S:
                raise SecondreadError(
                    "Other slides fill the space for local copies. Try again shortly.", Code.BUSY
                )
            oldest._release()

    def _make(self) -> Path:
        try:
            with ExitStack() as stack:
                folder = Path(tempfile.mkdtemp(prefix="secondread-slide-"))
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                for name, file in self._files.items():
                    (folder / name).parent.mkdir(exist_ok=True)
                    (folder / name).symlink_to(file.path or _copied(file, folder, stack))
                self._stack = stack.pop_all()
                return folder
        except OSError as error:
            raise SecondreadError(
                f"The slide cannot be copied to the temporary folder: {error.strerror}. "
                "Free some space there, or set TMPDIR.",
                Code.INTERNAL,
            ) from None


def _copied(file: SharedFile, folder: Path, stack: ExitStack) -> Path:
    """On Linux the copy has no name, so that it goes with the process, however that ends."""
    descriptor, name = tempfile.mkstemp(dir=folder)
    copy, path = stack.enter_context(os.fdopen(descriptor, "wb")), Path(name)
    if _DESCRIPTORS.is_dir():
        path.unlink()
        path = _DESCRIPTORS / str(descriptor)
    for offset in range(0, file.size, _CHUNK_BYTES):
        copy.write(file.read(offset, min(_CHUNK_BYTES, file.size - offset)))
    copy.flush()
    return path
