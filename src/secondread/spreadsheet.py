"""CSV that is safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Iterable, Sequence
from typing import TextIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_OTHER_SEPARATORS = (";", "\t")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write to a file opened with `newline=""`. None and NaN are left blank.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers are written
    as they are, so pass a negative one as a number and not as text.
    """
    writer = csv.writer(file)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str):
        # Where the list separator is not a comma, a spreadsheet starts new cells inside the text.
        for separator in _OTHER_SEPARATORS:
            value = separator.join(map(_inert, value.split(separator)))
        return value
    return None if isinstance(value, float) and math.isnan(value) else value


def _inert(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
