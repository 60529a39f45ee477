"""Tables with a header row, wherever it is and however its names are spelt."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from secondread.client.sheets import Sheet
from secondread.errors import SecondreadError

Names = Mapping[str, Sequence[str]]

PATIENT_NAMES = ("patient", "patient_id", "patient_number", "patient_no", "case", "case_id")
_HEADER_WITHIN_ROWS = 50
_NO_VALUE = {"", "-", "--", "\u2013", "\u2014", "?", ".", "na", "n/a", "n.a.", "nan", "null"}
_EXCEL_ERROR = re.compile(r"#(n/a|ref!|value!|name\?|div/0!|num!|null!|spill!)")
_YES, _NO = {"yes", "y", "true", "t", "1", "1.0", "x"}, {"no", "n", "false", "f", "0", "0.0"}


@dataclass(frozen=True)
class Record:
    """One row: the fields that were asked for, blank if absent, and the other columns by name."""

    number: int
    known: dict[str, str]
    others: dict[str, str]

    def __getitem__(self, field: str) -> str:
        return self.known.get(field, "")

    @property
    def place(self) -> str:
        return f"row {self.number}"


@dataclass(frozen=True)
class Table:
    header: list[str]
    fields: frozenset[str]
    records: list[Record]


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_key(name: str) -> str:
    """The same for `Patient ID`, `patient_id` and `PatientId`."""
    return re.sub(r"[\W_]", "", folded(name))


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or is one of the ways to write that there is no value."""
    return folded(text) in _NO_VALUE or bool(_EXCEL_ERROR.fullmatch(folded(text)))


def yes_or_no(text: str, column: str) -> bool:
    """A blank is no. The column's own name, as in a `control` column, is yes."""
    if folded(text) in _YES | {column}:
        return True
    if folded(text) in _NO or is_blank(text):
        return False
    raise SecondreadError(f"{column} is {text!r}. Write yes or no, or leave it blank.")


def find_table(
    sheets: Sequence[Sheet], names: Names, is_header: Callable[[Collection[str]], bool]
) -> Table | None:
    """The one table whose fields satisfy `is_header`. Titles and notes above it are skipped.

    `names` gives each field the column names that mean it, best first.
    """
    found = []
    for sheet in sheets:
        candidates = [
            (len(columns), -index, columns)
            for index, row in enumerate(sheet.rows[:_HEADER_WITHIN_ROWS])
            if is_header(columns := _columns(row, names))
        ]
        if candidates:
            _, index, columns = max(candidates)
            found.append((sheet, -index, columns))
    if len(found) > 1:
        raise SecondreadError(
            f"The sheets {found[0][0].name!r} and {found[1][0].name!r} both hold such a table. "
            "Join them in one sheet, or hide the one that is not meant."
        )
    return _table(*found[0]) if found else None


def _columns(row: Sequence[str], names: Names) -> dict[str, int]:
    keys = [column_key(cell) if cell else None for cell in row]
    columns = {}
    for field, spellings in names.items():
        if present := [key for key in map(column_key, spellings) if key in keys]:
            columns[field] = keys.index(present[0])
    return columns


def _is_remark(row: Sequence[str]) -> bool:
    return folded(row[0]) in ("total", "totals") or (row[0].startswith("#") and not any(row[1:]))


def _table(sheet: Sheet, header_index: int, columns: dict[str, int]) -> Table:
    header = sheet.rows[header_index]
    keys = list(map(column_key, header))
    for index in columns.values():
        if keys.count(keys[index]) > 1:
            raise SecondreadError(f"Two columns are named {header[index]!r}. Rename or delete one.")
    others = {name: i for i, name in enumerate(header) if name and i not in columns.values()}
    records = []
    for number, row in enumerate(sheet.rows[header_index + 1 :], header_index + 2):
        if not any(row) or row == header or _is_remark(row):
            continue
        if any(row[len(header) :]):
            raise SecondreadError(
                f"Row {number} has more cells than the header has names. "
                'Put quotation marks around a value that holds the separator, as in "0,25".'
            )
        cells = row + [""] * (len(header) - len(row))
        records.append(
            Record(
                number,
                {field: cells[index] for field, index in columns.items()},
                {name: cells[index] for name, index in others.items()},
            )
        )
    return Table([name for name in header if name], frozenset(columns), records)
