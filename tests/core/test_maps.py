from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread.client.maps import read_map
from secondread.errors import SecondreadError

ONE_BLOCK = {"1.1.1": "007", "1.1.2": "1E5", "1.1.3": "control", "1.2.1": "H12/34", "1.2.3": "P5"}
FOUR_BLOCKS = {
    f"{block}.{row}.{column}": f"P{block}{row}{column}"
    for block in (1, 2, 3, 4)
    for row in (1, 2)
    for column in (1, 2)
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "map"

    def read(content):
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            content.save(path)
        return {
            f"{e.block}.{e.row}.{e.column}": "control"
            if e.control
            else f"{e.patient} {e.label}".strip()
            for e in read_map(path).entries
        }

    return read


@pytest.mark.parametrize(
    "content",
    [
        "007,1E5,control\nH12/34,,P5",
        "TMA 7\n007;1E5;Liver\nH12/34;empty;P5\n",
        ",1,2,3\nA,007,1E5,ctrl\nB,H12/34,-,P5",
        "Array 7,,\n\n,Row/Col,Col 1,Col 2,Col 3\n"
        ",Row 1,007,1E5,marker\n,Row 2,H12/34,N/A,P5\n\n,cut 2020",
        ",3,2,1\nB,P5,x,H12/34\nA,control,1E5,007",
        "A,B,C\n007,1E5,control\nH12/34,,P5",
        "A,007,1E5,control\nB,H12/34,,P5",
        "Row,Col,Patient ID\nA,1,007\nA,2,1E5\nA,3,control\nB,1,H12/34\nB,2,\nB,3,P5",
        "row,column,patient,control\n2,3,P5,\n1,1,007,no\n1,2,1E5,0\n1,3,,yes\n2.0,1,H12/34,",
        "position,case\nA1,007\nA2,1E5\nA03,tonsil\nB-1,H12/34\nb3,P5",
    ],
)
def test_a_map_is_the_same_as_a_grid_and_as_a_list(read, content):
    assert read(content) == ONE_BLOCK


@pytest.mark.parametrize(
    "content",
    [
        "P111,P112,,P211,P212\nP121,P122,,P221,P222\n\nP311,P312,,P411,P412\nP321,P322,,P421,P422",
        ",1,2,,3,4\nA,P111,P112,,P211,P212\nB,P121,P122,,P221,P222\n\n"
        "C,P311,P312,,P411,P412\nD,P321,P322,,P421,P422",
        "Block 1\n,1,2,,,1,2\n1,P111,P112,,1,P211,P212\n2,P121,P122,,2,P221,P222\n"
        "Block 3\n,1,2,,,1,2\n1,P311,P312,,1,P411,P412\n2,P321,P322,,2,P421,P422",
        "block,row,column,patient\n"
        + "\n".join(f"{place.replace('.', ',')},{name}" for place, name in FOUR_BLOCKS.items()),
    ],
)
def test_blocks_are_numbered_in_reading_order(read, content):
    assert read(content) == FOUR_BLOCKS


def test_an_empty_row_with_a_heading_keeps_its_place(read):
    assert read(",1,2\nA,P1,P2\nB,,\nC,,P3") == {"1.1.1": "P1", "1.1.2": "P2", "1.3.2": "P3"}


def test_a_short_last_row_is_not_a_remark(read):
    assert read("P1,P2,P3\nP4,P5,P6\nP17")["1.3.1"] == "P17"
    assert read("P1,P2,P3\nP4,P5,P6\nliver,-,empty")["1.3.1"] == "control"


def test_patients_numbered_from_one_are_not_headings(read):
    assert list(read("1,2,3\n4,5,6").values()) == list("123456")
    assert list(read("1,3,5\n2,4,6").values()) == list("135246")
    assert list(read("1,1,2,2\n3,3,4,4").values()) == list("11223344")
    assert list(read(",1,2\n1,1,2\n2,3,4").values()) == list("1234")


def test_a_grid_cell_may_carry_a_label(read):
    cells = read('P1|Benign,P2 (ADH),"P3\nadh",P4 malignant\nS21:1234,12/A,p1: benign,P6 (control)')
    assert list(cells.values()) == [
        *("P1 benign", "P2 ADH", "P3 ADH", "P4 malignant"),
        *("S21:1234", "12/A", "P1 benign", "control"),
    ]


def test_merged_cells_of_a_workbook_are_replicate_cores(read):
    workbook = openpyxl.Workbook()
    for row in ["Array 7"], [None, 1, 2, 3], ["A", 101, None, 102], ["B", "007", None, None]:
        workbook.active.append(row)
    for cells in "A1:D1", "B3:C3":
        workbook.active.merge_cells(cells)
    workbook.create_sheet("notes").append(["cut by", "the laboratory"])
    assert read(workbook) == {"1.1.1": "101", "1.1.2": "101", "1.1.3": "102", "1.2.1": "007"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("row,column,patient\n1,1,P1\n1,1,P2", "row 3: Row 2 lists the same place"),
        ("row,column,patient\n0,0,P1", "Count from 1"),
        ("row,column,patient\n1,5000,P1", "limit is 200"),
        ("row,column,donor\n1,1,P1", "needs the columns"),
        ("x,y,patient\n1,1,P1", "needs the columns"),
        ("row,column,patient,label\n1,1,,benign", "no patient"),
        ("row,column,patient,control\n1,1,P1,maybe", "yes or no"),
        ("position,patient\n17,P1", "B7"),
        (",1,2\nA,P1,P2,,P3\nB,P4,P5", "'P3' is outside"),
        ("1,2,3\n101,102,103", "headings or patients"),
        ("control,-", "no patient"),
        ("P1,P2,P3\nP4,P5,P6\ncut 2020", "'cut 2020' could be a remark"),
        ("P1,P2,P3\nP4,P5,P6\n\nrecut", "'recut' could be a remark"),
        (",TMA 7\nP1,P2,P3\nP4,P5,P6", "'TMA 7' could be a remark"),
        ("P1,P2,,thin\nP3,P4\nP5,P6", "'thin' could be a remark"),
    ],
)
def test_a_doubtful_map_is_refused(read, content, cause):
    with pytest.raises(SecondreadError, match=f"map: .*{cause}"):
        read(content)


@given(st.lists(st.lists(st.integers(0, 5), min_size=4, max_size=4), min_size=2, max_size=5))
def test_a_headed_grid_never_shifts_a_patient(read, grid):
    grid[0][0] = 1
    lines = [",".join(["ABCDE"[y], *(str(n or "") for n in row)]) for y, row in enumerate(grid)]
    expected = {
        f"1.{y}.{x}": str(n) for y, row in enumerate(grid, 1) for x, n in enumerate(row, 1) if n
    }
    assert read("\n".join([",1,2,3,4", *lines])) == expected


CELLS = st.sampled_from(
    ["", "", "1", "2", "3", "A", "B", "row", "column", "patient", "P|abc", "a b c d"]
)


@settings(max_examples=300)
@given(st.lists(st.lists(CELLS | st.text(max_size=3), max_size=5), max_size=6))
def test_any_cells_are_read_or_refused(read, rows):
    with suppress(SecondreadError):
        assert all(read("\n".join(map(",".join, rows))).values())
