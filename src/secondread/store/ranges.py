"""A seekable file over anything that can be read by byte range."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


def ranged_file(
    fetch: Callable[[int, int], bytes], size: int, close: Callable[[], None] = lambda: None
) -> BinaryIO:
    """A file of `size` bytes. `fetch(offset, most)` gives at least one byte from `offset`."""
    return io.BufferedReader(_Ranges(fetch, size, close))


class _Ranges(io.RawIOBase):
    name = ""  # pydicom asks every buffered file for one.

    def __init__(
        self, fetch: Callable[[int, int], bytes], size: int, close: Callable[[], None]
    ) -> None:
        self._fetch, self._size, self._close, self._position = fetch, size, close, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        most = min(len(view), self._size - self._position)
        data = self._fetch(self._position, most) if most > 0 else b""
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._close()
        super().close()
