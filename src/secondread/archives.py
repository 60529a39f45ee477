"""Zip files whose bytes depend on their content alone, read within a limit."""

import io
import zipfile
import zlib
from collections.abc import Mapping

from secondread.errors import Code, SecondreadError

MAX_ARCHIVE_BYTES = 2 << 30
MAX_ARCHIVE_MEMBERS = 10_000


def pack(members: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(members.items()):
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def unpack(data: bytes, what: str) -> dict[str, bytes]:
    """Every member, by name. `what` names the file in messages, as in "model"."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if size > MAX_ARCHIVE_BYTES or len(members) > MAX_ARCHIVE_MEMBERS:
                raise SecondreadError(
                    f"The {what} unpacks to more than {MAX_ARCHIVE_BYTES >> 20:,} MiB or "
                    f"{MAX_ARCHIVE_MEMBERS:,} files, which is past the limit.",
                    Code.TOO_LARGE,
                )
            return {m.filename: archive.open(m).read(m.file_size) for m in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise damaged(what) from None


def damaged(what: str) -> SecondreadError:
    return SecondreadError(
        f"The file is not a secondread {what}, or it is damaged. Copy it again from its source."
    )
