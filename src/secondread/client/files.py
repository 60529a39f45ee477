"""The small files that users hand over: cohorts, maps and annotations."""

import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from secondread.errors import Code, SecondreadError

if TYPE_CHECKING:
    from pandas import DataFrame

TableSource: TypeAlias = "str | Path | DataFrame"


def is_frame(value: object) -> bool:
    """Whether it is a DataFrame. pandas is optional, and whoever made one has imported it."""
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put a file's name, or a line's, in front of any refusal."""
    try:
        yield
    except SecondreadError as error:
        raise error.about("The DataFrame" if is_frame(source) else source) from None


def read_bytes(path: Path, limit_bytes: int, remedy: str) -> bytes:
    """`remedy` says what to do about a file that is over the limit."""
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
    except FileNotFoundError:
        raise SecondreadError("There is no such file. Check the path.", Code.NOT_FOUND) from None
    except OSError as error:
        raise SecondreadError(f"The file cannot be opened: {error.strerror}.") from None
    if len(content) > limit_bytes:
        raise SecondreadError(
            f"The file is over the limit of {limit_bytes >> 20} MiB. {remedy}", Code.TOO_LARGE
        )
    if content in (b"", codecs.BOM_UTF8):
        raise SecondreadError("The file is empty. Save it again.")
    return content


def decode_text(content: bytes) -> str:
    """By its byte-order mark; with none, as UTF-8 if it is that, or else as Windows saves text."""
    from bs4 import UnicodeDammit  # Slow to import, and most commands read no such file.

    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise SecondreadError("The file is not text that can be read. Save it as UTF-8.")
    return text
