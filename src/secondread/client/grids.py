"""An array map drawn as a grid: which block, row and column each cell is."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from secondread.client.sheets import letters_to_number
from secondread.client.tables import folded, is_blank
from secondread.errors import SecondreadError

Place = tuple[int, int, int]
Cells = list[list[str]]
# The number of each row or column; None for one that is a gap between blocks, or a heading.
Numbers = list[int | None]

NO_CORE = {"empty", "blank", "none", "gap", "x", "no core"}

_ORDINAL = re.compile(
    r"(?:(?:row|column|col|block)[ ._]*|[rc](?=\d))?(?:([0-9]{1,9})(?:\.0*)?|([a-z]{1,2}))"
)
_CONTROL = re.compile(
    r"(?<![a-z])(control|ctrl|marker|orientation)(?![a-z])|^(liver|tonsil|placenta|kidney|spleen)$"
)
_BLOCK_TITLE = re.compile(r"(block|sector) \w+:?")
_MARGIN_COLUMNS = 6
_ADD_HEADINGS = "Head the columns 1, 2, 3 and the rows A, B, C, or write the map as a list."


def ordinal(text: str) -> int | None:
    """3 for `3`, `C`, `Row 3` or `c3`."""
    match = _ORDINAL.fullmatch(folded(text))
    if match is None:
        return None
    return int(match[1]) if match[1] else letters_to_number(match[2])


def is_control(text: str) -> bool:
    return bool(_CONTROL.search(folded(text)))


def has_headings(rows: Cells) -> bool:
    return _headed(_trimmed(rows)) is not None


def grid_cells(rows: Cells) -> dict[Place, str]:
    """The text at each place. An empty row or column with no heading divides blocks."""
    cells = _trimmed(rows)
    down, across = _headed(cells) or _unheaded(cells)
    blocks = [
        {
            (row, column): cells[y][x]
            for y, row in band.items()
            for x, column in stripe.items()
            if cells[y][x]
        }
        for band in _runs(down)
        for stripe in _runs(across)
    ]
    return {
        (number, *place): text
        for number, block in enumerate(filter(None, blocks), 1)
        for place, text in block.items()
    }


def _trimmed(rows: Cells) -> Cells:
    """A rectangle without titles, notes and empty margins."""
    filled = sum(map(any, rows))
    rows = [[] if filled > 1 and _is_note(row) else row for row in rows]
    used = [x for row in rows for x, cell in enumerate(row) if cell]
    left, right = min(used, default=0), max(used, default=0) + 1
    cells = [(row + [""] * right)[left:right] for row in rows]
    lines = [y for y, row in enumerate(cells) if any(row)]
    if len(lines) > 2 and all(after - before == 2 for before, after in pairwise(lines)):
        return [cells[y] for y in lines]  # Double spacing, not blocks of one row each.
    return cells


def _is_note(row: list[str]) -> bool:
    """A sentence, or a block's title, that has a row to itself."""
    texts = {folded(cell) for cell in row if cell}
    if len(texts) != 1:
        return False
    text = texts.pop()
    is_sentence = len(text.split()) > 3 and "|" not in text
    return is_sentence or text.startswith("# ") or bool(_BLOCK_TITLE.fullmatch(text))


def _counts(texts: Sequence[str]) -> bool:
    """Whether these are headings: they count up or down by one, perhaps starting again."""
    numbers = [ordinal(text) or 0 for text in texts if text]
    if len(numbers) < 2 or min(numbers) != 1:
        return False
    return any(
        all(after - before == 1 or after == 1 for before, after in pairwise(order))
        and order[:2] == [1, 2]
        for order in (numbers, numbers[::-1])
    )


def _headed(cells: Cells) -> tuple[Numbers, Numbers] | None:
    """The numbers that a heading row and a heading column give, if there are both.

    The grid may stand to the right of its title.
    """
    for left in range(min(len(cells[0]), _MARGIN_COLUMNS)):
        if found := _headed_at_left([row[left:] for row in cells]):
            down, across = found
            if not any(any(row[:left]) for row, n in zip(cells, down, strict=True) if n):
                return down, [None] * left + across
    return None


def _headed_at_left(cells: Cells) -> tuple[Numbers, Numbers] | None:
    top = next((y for y, row in enumerate(cells) if _counts(row[1:])), None)
    if top is None or any(len({*row} - {""}) > 2 for row in cells[:top]):
        return None
    heading = cells[top]
    body = [
        y
        for y, row in enumerate(cells)
        if y > top and (ordinal(row[0]) or (any(row[1:]) and row[1:] != heading[1:]))
    ]
    names = [cells[y][0] for y in body]
    if not (_counts(names) or (len(names) == 1 and ordinal(names[0]) == 1 and not heading[0])):
        return None
    across: Numbers = [None, *map(ordinal, heading[1:])]
    for y in body:
        name = cells[y][0]
        for number, text in zip(across, cells[y], strict=True):
            if text and (not name or (number is None and text != name)):
                raise SecondreadError(
                    f"{text!r} is outside the headed rows and columns. Give it headings, or "
                    "delete it."
                )
    down: Numbers = [None] * len(cells)
    for y in body:
        down[y] = ordinal(cells[y][0])
    return down, across


def _unheaded(cells: Cells) -> tuple[Numbers, Numbers]:
    """Numbers by position, leaving out a title and headings that are along one side only."""
    lines = [y for y, row in enumerate(cells) if any(row)]
    if len(lines) > 1 and _is_title(cells, lines[0]):
        cells = [row if y != lines[0] else [""] * len(row) for y, row in enumerate(cells)]
    columns = [list(column) for column in zip(*cells, strict=True)]
    down, across = _positions(cells), _positions(columns)
    body = [
        [text for text, column in zip(row, across, strict=True) if column]
        for row, number in zip(cells, down, strict=True)
        if number
    ]
    _refuse_remarks(body)
    _refuse_remarks([list(column) for column in zip(*body, strict=True)])
    return down, across


def _refuse_remarks(lines: Cells) -> None:
    """A line that is mostly empty, and whose text is written like no other, may be a remark."""
    named = [[text for text in line if _names_patient(text)] for line in lines]
    forms = [set(map(_form, line)) for line in named]
    lines_with = Counter(form for line in forms for form in line)
    fullest = max(map(len, named), default=0)
    for line, own in zip(named, forms, strict=True):
        if 0 < len(line) < fullest / 2 and all(lines_with[form] == 1 for form in own):
            raise SecondreadError(
                f"{line[0]!r} could be a remark or a patient. Delete it if it is a remark. "
                f"{_ADD_HEADINGS}"
            )


def _names_patient(text: str) -> bool:
    return not (is_blank(text) or is_control(text) or folded(text) in NO_CORE)


def _form(text: str) -> str:
    """`a9-9` for `S21-1234`, and for any id that is written the same way."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text))


def _is_title(cells: Cells, y: int) -> bool:
    first, *others = cells[y]
    if not first or not others or any(others) or is_control(first):
        return False
    stands_apart = not any(cells[y + 1])
    return stands_apart or (" " in first and not any(" " in c for r in cells[y + 1 :] for c in r))


def _positions(lines: Cells) -> Numbers:
    numbers: Numbers = [index + 1 if any(line) else None for index, line in enumerate(lines)]
    first = next((index for index, line in enumerate(lines) if any(line)), 0)
    rest = {text for line in lines[first + 1 :] for text in line if text}
    if rest and _counts(lines[first]) and _are_headings(lines[first], rest):
        numbers[first] = None
    return numbers


def _are_headings(line: list[str], rest: set[str]) -> bool:
    """Tell 1, 2, 3 as headings from 1, 2, 3 as the first patients."""
    texts = [text for text in line if text]
    alike = {ordinal(text) for text in rest if text.isdigit() == texts[0].isdigit()} - {None}
    if not alike:
        return True
    if len(texts) + 1 in alike and rest.isdisjoint(texts):
        return False
    raise SecondreadError(f"{', '.join(texts[:3])} could be headings or patients. {_ADD_HEADINGS}")


def _runs(numbers: Numbers) -> list[dict[int, int]]:
    """For each block along one side, the index of each line and its number within the block."""
    runs: list[dict[int, int]] = []
    for index, number in enumerate(numbers):
        if number is not None:
            if not runs or index - 1 not in runs[-1] or number in runs[-1].values():
                runs.append({})
            runs[-1][index] = number
    return [
        {index: number - min(run.values()) + 1 for index, number in run.items()} for run in runs
    ]
