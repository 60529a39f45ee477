"""Tables with a header row, wherever it is and however its names are spelt."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from secondread.client.sheets import Sheet, number_to_letters
from secondread.errors import SecondreadError

Names = Mapping[str, Sequence[str]]

PATIENT_NAMES = ("patient", "patient_id", "patient_number", "patient_no", "case", "case_id")
_HEADER_WITHIN_ROWS = 50
_NO_VALUE = {"", "-", "--", "\u2013", "\u2014", "?", ".", "na", "n/a", "n.a.", "nan", "null"}
# Excel's in any language (#DIV/0!, #WERT!, #¡VALOR!), a column too narrow, and LibreOffice's.
_SPREADSHEET_ERROR = re.compile(
    r"#[¡¿]?[^\W\d_][\w/ .]*[!?]|#(n/[abd]|nv|\u043d/\u0434|getting_data)|#{3,}|err: ?\d{3}"
)
_YES, _NO = {"yes", "y", "true", "t", "1", "1.0", "x"}, {"no", "n", "false", "f", "0", "0.0"}


@dataclass(frozen=True)
class Record:
    """One row. A spreadsheet's error is refused when its cell is read, and only then."""

    number: int
    place: str
    cells: list[str]
    header: list[str]
    columns: Mapping[str, int]

    def __getitem__(self, field: str) -> str:
        """A field that was asked for; blank if the table has no such column."""
        return self.cell(self.columns[field]) if field in self.columns else ""

    def cell(self, column: int) -> str:
        if is_error(text := self.cells[column]):
            address = f"{number_to_letters(column + 1)}{self.number} " * (
                self.place == f"row {self.number}"
            )
            raise error_in(f"{address}({self.header[column]})", text)
        return text


@dataclass(frozen=True)
class Table:
    header: list[str]
    fields: frozenset[str]
    records: list[Record]
    columns: dict[str, int]
    """Every named column's place, by its name."""
    others: dict[str, int]
    """Those that are not fields."""


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_key(name: str) -> str:
    """The same for `Patient ID`, `patient_id` and `PatientId`."""
    return re.sub(r"[\W_]", "", folded(name))


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or is one of the ways to write that there is no value."""
    return folded(text) in _NO_VALUE


def is_error(text: str) -> bool:
    """Whether a cell shows a failed formula, such as #DIV/0!. That is never taken for a blank."""
    return bool(_SPREADSHEET_ERROR.fullmatch(text.lower()))


def error_in(cell: str, text: str) -> SecondreadError:
    return SecondreadError(
        f"The cell {cell} holds the spreadsheet error {text} in place of a value. "
        "Correct its formula and save the table again, or type the value in."
    )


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
    commented = row[0].startswith(("#", "```")) and not any(row[1:])
    failed = is_error(row[0]) and row[0].strip("#")
    return folded(row[0]) in ("total", "totals") or (commented and not failed)


def _table(sheet: Sheet, header_index: int, columns: dict[str, int]) -> Table:
    header = sheet.rows[header_index]
    keys = list(map(column_key, header))
    for index in columns.values():
        if keys.count(keys[index]) > 1:
            raise SecondreadError(f"Two columns are named {header[index]!r}. Rename or delete one.")
    named = {name: i for i, name in enumerate(header) if name}
    others = {name: i for name, i in named.items() if i not in columns.values()}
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
        place = sheet.places[number - 2] if sheet.places else f"row {number}"
        records.append(Record(number, place, cells, header, columns))
    return Table(list(named), frozenset(columns), records, named, others)
