"""The map of a tissue array: whose tissue is where, as a list or as a grid."""

import re
from collections.abc import Collection

from secondread.client.files import TableSource, naming
from secondread.client.grids import NO_CORE, Place, grid_cells, has_headings, is_control, ordinal
from secondread.client.sheets import Sheet, number_to_letters, read_sheets
from secondread.client.spellings import Classes, Spellings
from secondread.client.tables import (
    PATIENT_NAMES,
    Record,
    Table,
    column_key,
    error_in,
    find_table,
    folded,
    is_blank,
    is_error,
    yes_or_no,
)
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_ARRAY_SIDE
from secondread.v1.common_pb2 import ArrayMap, Corner, MapEntry

_NAMES = {
    "block": ("block", "sector"),
    "row": ("row",),
    "column": ("column", "col"),
    "position": ("position", "core", "well", "spot"),
    "patient": (*PATIENT_NAMES, "id"),
    "control": ("control", "is_control"),
}
# Ids hold slashes and colons too, so only a word can be a label.
_WITH_LABEL = re.compile(
    r"(.+?)(?:\s*[|:;/\n(]\s*([^\W\d_]{3}[^\d|:;/\n()]*)\)?|[\s,]+(benign|malignant))",
    re.IGNORECASE,
)
_CORNERS = {"topleft": "tl", "topright": "tr", "bottomleft": "bl", "bottomright": "br"}
_LIST_COLUMNS = "A map that is a list needs the columns row, column and patient."


MapColumns = dict[Place, dict[str, str]]


def read_map(source: TableSource, label_column: str = "label") -> ArrayMap:
    """Empty places get no entry, and controls no patient or label."""
    return read_map_and_columns(source, label_column)[0]


def read_map_and_columns(
    source: TableSource, label_column: str = "label"
) -> tuple[ArrayMap, MapColumns]:
    """The map, and what its further columns say of each place, exactly as they say it."""
    with naming(source):
        sheets = read_sheets(source)
        table = find_table(sheets, _NAMES | {"label": (label_column,)}, _is_list_header)
        entries = _grid_entries(sheets) if table is None else _list_entries(table)
        if not any(entry.patient for entry in entries):
            raise SecondreadError("The map names no patient. Give each core's patient.")
        for entry in entries:
            _check_size(entry.row, entry.column)
    patients, classes = Spellings(), Classes({})
    for entry in entries:
        entry.patient, entry.label = patients(entry.patient), classes(entry.label)
    entries.sort(key=lambda entry: (entry.block, entry.row, entry.column))
    columns: MapColumns = {}
    if table and table.others:
        for record in table.records:
            cells = {name: record.cells[index] for name, index in table.others.items()}
            columns[_place(record, table.fields)] = cells
    return ArrayMap(entries=entries), columns


def parse_corner(text: str) -> Corner.ValueType:
    """The corner for `top-left`, `Top Left`, `TL` and so on. A blank is unspecified."""
    if is_blank(text):
        return Corner.CORNER_UNSPECIFIED
    key = column_key(text).replace("upper", "top").replace("lower", "bottom")
    for corner, (name, initials) in enumerate(_CORNERS.items(), Corner.TOP_LEFT):
        if key in (name, initials):
            return Corner.ValueType(corner)
    raise SecondreadError(
        f"The origin is {text!r}. Give top-left, top-right, bottom-left or bottom-right."
    )


def _check_size(rows: int, columns: int) -> None:
    if max(rows, columns) > MAX_ARRAY_SIDE:
        raise SecondreadError(
            f"The map reaches row {rows:,} and column {columns:,}, and the limit is "
            f"{MAX_ARRAY_SIDE} of each. Check that this is an array's map.",
            Code.TOO_LARGE,
        )


def _entry(place: Place, patient: str, label: str, control: bool = False) -> MapEntry | None:
    """None for a place that is empty by design."""
    block, row, column = place
    if control or is_control(patient) or folded(label) in ("control", "marker"):
        return MapEntry(block=block, row=row, column=column, control=True)
    label = "" if is_blank(label) else label
    if folded(patient) in NO_CORE or folded(label) in ("empty", "blank"):
        return None
    if not is_blank(patient):
        return MapEntry(block=block, row=row, column=column, patient=patient, label=label)
    if label:
        raise SecondreadError(f"A core is labelled {label!r} but has no patient. Give its patient.")
    return None


def _is_list_header(fields: Collection[str]) -> bool:
    return {"row", "column"} <= {*fields} or {"position", "patient"} <= {*fields}


def _list_entries(table: Table) -> list[MapEntry]:
    if "patient" not in table.fields:
        raise SecondreadError(f"{_LIST_COLUMNS} Its columns are {', '.join(table.header)}.")
    entries = []
    listed: dict[Place, int] = {}
    for record in table.records:
        with naming(record.place):
            place = _place(record, table.fields)
            if listed.setdefault(place, record.number) != record.number:
                raise SecondreadError(
                    f"Row {listed[place]} lists the same place. List each place once, and tell "
                    "blocks apart in a block column."
                )
            control = yes_or_no(record["control"], "control")
            if entry := _entry(place, record["patient"], record["label"], control):
                entries.append(entry)
    return entries


def _place(record: Record, fields: Collection[str]) -> Place:
    texts = {"block": record["block"] if "block" in fields else "1"}
    if {"row", "column"} <= {*fields}:
        texts |= {"row": record["row"], "column": record["column"]}
    elif position := re.fullmatch(r"([a-z]{1,2})[ -]?([0-9]+)", folded(record["position"])):
        texts |= {"row": position[1], "column": position[2]}
    else:
        raise SecondreadError(
            f"The position is {record['position']!r}. Write it as B7, for row B and column 7, or "
            "use the columns row and column."
        )
    numbers = []
    for name, text in texts.items():
        if not (number := ordinal(text)):
            raise SecondreadError(f"The {name} is {text!r}. Count from 1, or from A.")
        numbers.append(number)
    return numbers[0], numbers[1], numbers[2]


def _grid_entries(sheets: list[Sheet]) -> list[MapEntry]:
    for sheet in sheets:
        if max(map(len, sheet.rows)) > 5 * MAX_ARRAY_SIDE or len(sheet.rows) > 5 * MAX_ARRAY_SIDE:
            _check_size(len(sheet.rows), max(map(len, sheet.rows)))
    grids = [sheet for sheet in sheets if has_headings(sheet.rows)] or sheets
    grids = [sheet for sheet in grids if max(map(len, sheet.rows)) > 1] or grids
    if len(grids) > 1:
        raise SecondreadError(
            f"The sheets {grids[0].name!r} and {grids[1].name!r} could both be the map. "
            "Hide the one that is not meant."
        )
    for number, row in enumerate(grids[0].rows, 1):
        for column, text in enumerate(row, 1):
            if is_error(text):
                raise error_in(f"{number_to_letters(column)}{number}", text)
    entries = []
    column_names = {*map(column_key, PATIENT_NAMES), "row", "column", "label", "path"}
    for place, text in grid_cells(grids[0].rows).items():
        if column_key(text) in column_names:
            raise SecondreadError(f"{text!r} looks like a column's name. {_LIST_COLUMNS}")
        match = None if is_blank(text) else _WITH_LABEL.fullmatch(text[:200])
        patient, label = (match[1], match[2] or match[3]) if match else (text, "")
        if entry := _entry(place, patient, label):
            entries.append(entry)
    return entries
