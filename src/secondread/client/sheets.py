"""CSV files, Excel workbooks and DataFrames, as rows of text. Nothing becomes a number."""

import csv
import datetime
import io
import numbers
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from secondread import limits
from secondread.client.files import TableSource, decode_text, is_frame, read_bytes
from secondread.errors import Code, SecondreadError

_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SEPARATORS = "\t;,|"
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\x1a"))
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')
_FORMULA_ALONE = re.compile(
    rb'<c r="(\w+)"(?: s="\d+")?(?: t="n")?><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_UNCALCULATED = rb'<c r="\1" t="str"><v>#UNCALCULATED!</v></c>'
_END = "\0"
_SHORTEN = "Keep only the rows and columns that are needed."


@dataclass(frozen=True)
class Sheet:
    """Cells with no space around them. Row i is what a spreadsheet shows as row i + 1."""

    name: str
    rows: list[list[str]]
    places: list[str] | None = None
    """What to call the rows below the header, if this is not from a spreadsheet."""


def read_sheets(source: TableSource) -> list[Sheet]:
    """The visible sheets that hold anything. A CSV file or a DataFrame is one, with no name."""
    if is_frame(source):
        return [_frame_sheet(source)]
    content = read_bytes(Path(source), limits.MAX_TABLE_BYTES, _SHORTEN)
    if content.startswith((_ZIP, _XLS)):
        sheets = _workbook_sheets(content)
    else:
        sheets = [Sheet("", _tidied(_csv_rows(decode_text(content))))]
    sheets = [sheet for sheet in sheets if any(map(any, sheet.rows))]
    if not sheets:
        raise SecondreadError("The table is empty. Fill it in and save it again.")
    return sheets


def letters_to_number(letters: str) -> int:
    """A is 1, Z is 26 and AA is 27."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def number_to_letters(number: int) -> str:
    """The inverse of `letters_to_number`."""
    before, last = divmod(number - 1, 26)
    return (number_to_letters(before) if before else "") + chr(65 + last)


def _frame_sheet(frame: Any) -> Sheet:
    """The index is a column too, unless it only numbers the rows."""
    _check_extent(*frame.shape)
    places = [f"index {name}" for name in frame.index]
    unnamed = not any(frame.index.names)
    if not (unnamed and frame.index.dtype.kind in "iu") and {*frame.index.names}.isdisjoint(frame):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    columns = [
        ["" if absent else _as_text(v) for v, absent in zip(cells.array, cells.isna(), strict=True)]
        for _, cells in frame.items()
    ]
    return Sheet("", _tidied([map(_as_text, frame.columns), *zip(*columns, strict=True)]), places)


def _check_extent(rows: int, columns: int) -> None:
    if (
        rows > limits.MAX_TABLE_ROWS
        or columns > limits.MAX_TABLE_COLUMNS
        or rows * columns > limits.MAX_TABLE_CELLS
    ):
        raise SecondreadError(
            f"The table reaches row {rows:,} and column {columns:,}. The limits are "
            f"{limits.MAX_TABLE_ROWS:,} rows, {limits.MAX_TABLE_COLUMNS:,} columns and "
            f"{limits.MAX_TABLE_CELLS:,} cells. {_SHORTEN}",
            Code.TOO_LARGE,
        )


def _tidied(rows: Iterable[Iterable[str]]) -> list[list[str]]:
    return [[cell.translate(_INVISIBLE).strip() for cell in row] for row in rows]


def _csv_rows(text: str) -> list[list[str]]:
    # A quotation mark that is never closed swallows all that follows, and so this last row too.
    text = f"{text}\n{_END}"
    if declared := re.match(r'"?sep=([^\r\n])', text):
        separator = declared[1]
        text = re.sub(r"[^\r\n]*", "", text, count=1)
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(text[:50_000], candidate))
    rows: list[list[str]] = []
    filled = width = 0
    for number, row in enumerate(_split(text, separator), 1):
        if row == [_END]:
            return rows[:filled]
        if any(row):
            filled, width = number, max(width, len(row))
            _check_extent(filled, width)
        if number <= limits.MAX_TABLE_ROWS:  # Excel pads with empty rows, up to a million.
            rows.append(row if filled == number else [])
    raise SecondreadError(
        f'Row {max(len(rows), 1)} opens a quotation mark (") that is never closed. '
        "Close it or remove it."
    )


def _split(text: str, separator: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != " "
        )
    except (csv.Error, ValueError):
        return


def _fit(text: str, separator: str) -> tuple[int, int, int]:
    """The right separator divides the most rows, and divides them most alike."""
    widths = Counter(len(row) for row in islice(_split(text, separator), 100) if len(row) > 1)
    usual, count = widths.most_common(1)[0] if widths else (0, 0)
    return widths.total(), count, usual


def _workbook_sheets(content: bytes) -> list[Sheet]:
    try:
        if content.startswith(_ZIP):
            content = _checked(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            return [
                _sheet(workbook.get_sheet_by_name(sheet.name, load_merged_cells=True))
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            ]
    except (SecondreadError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in calamine is not an Exception.
        raise SecondreadError(
            "The workbook is damaged, has a password, or is not Excel's. "
            "Save it again as .xlsx or CSV."
        ) from error


def _checked(content: bytes) -> bytes:
    """The workbook, with an error in each formula that was never calculated and would read blank.

    calamine allocates a sheet's whole rectangle, and one stray cell can make that gigabytes.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.getinfo("xl/workbook.xml")
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > limits.MAX_TABLE_BYTES:
            raise SecondreadError(
                f"The workbook unpacks to over the limit of {limits.MAX_TABLE_BYTES >> 20} MiB. "
                f"{_SHORTEN}",
                Code.TOO_LARGE,
            )
        texts = {part.filename: archive.read(part) for part in parts}
    for text in texts.values():
        if cells := _FILLED_CELL.findall(text):
            letters, rows = map(set, zip(*cells, strict=True))
            columns = max(letters_to_number(name.decode()) for name in letters)
            _check_extent(max(map(int, rows)), columns)
    if not any(map(_FORMULA_ALONE.search, texts.values())):
        return content
    with zipfile.ZipFile(marked := io.BytesIO(), "w") as archive:
        for name, text in texts.items():
            archive.writestr(name, _FORMULA_ALONE.sub(_UNCALCULATED, text))
    return marked.getvalue()


def _sheet(sheet: CalamineSheet) -> Sheet:
    """A merged cell's value is given to every cell that it covers."""
    _check_extent(*(last + 1 for last in sheet.end or (0, 0)))
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = _tidied(map(_as_text, row) for row in values)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        for row in rows[top : bottom + 1]:
            covered = slice(left, right + 1)
            row[covered] = rows[top][left : left + 1] * len(row[covered])
    return Sheet(sheet.name, rows)


def _as_text(value: object) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        number = float(str(value))  # A 32-bit 0.33 is 0.33, and not 0.330000013.
        return f"{number:.0f}" if number.is_integer() else f"{number:.15g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return value.value if isinstance(value, CellError) else str(value)
