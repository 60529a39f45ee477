import csv
import io
import json
import unicodedata
from contextlib import suppress

import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread.client.cohort import read_cohort
from secondread.errors import SecondreadError
from secondread.spreadsheet import write_csv
from secondread.v1.common_pb2 import Corner

PLAIN = (
    "path,patient,label,mpp\na.png,007,benign,0.25\nb.png,1E5,malignant,0.5\né.png,7,benign,0.5\n"
)
EXPECTED = [("a", "007", "benign", 0.25), ("b", "1E5", "malignant", 0.5), ("é", "7", "benign", 0.5)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    (folder / "more").mkdir()
    for name in "a.png", "b.png", "c.png", "é.png", "more/a.jpg":
        (folder / name).touch()
    (folder / "link.png").symlink_to("a.png")
    (folder / "r.json").write_text(
        json.dumps({"type": "Polygon", "coordinates": [[[0, 0], [5, 0], [5, 5]]]})
    )
    (folder / "map.csv").write_text(
        "row,column,patient,label\n1,1,p1,ADH\n1,2,P2,udh\n2,1,,control"
    )
    (folder / "bare.csv").write_text("P1,P2\nP3,P4")
    return folder


@pytest.fixture(scope="module")
def read(folder):
    def read(content, **options):
        path = folder / "cohort"
        if isinstance(content, openpyxl.Workbook):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [row.image for row in read_cohort(path, **options)]

    return read


def summary(images):
    return [(image.input.slide_id, image.patient, image.label, image.input.mpp) for image in images]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        unicodedata.normalize("NFD", PLAIN),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",,\r\n") + ",,,,,\r\n" * 3,
        PLAIN.replace(",", ";").replace("0.", "0,"),
        "sep=|\n" + PLAIN.replace(",", "|"),
        "Breast study, 2020\n\n" + PLAIN + "\n# checked\nTotal,,,\n",
        PLAIN.replace(",", " , ").replace("007", '"007"').replace("0.5", "0.5 µm"),
        PLAIN.replace("path,patient,label,mpp", "File Name,Patient ID,LABEL,MPP"),
        PLAIN.replace("007,benign", "007,Benign\u00a0").replace("\na.png", "\n.\\a.png"),
    ],
    ids=repr,
)
def test_a_cohort_is_the_same_however_it_was_saved(read, content):
    assert summary(read(content)) == EXPECTED


def test_a_workbook_with_notes_numbers_and_merged_cells_is_read(read):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("cases")
    for row in (
        [],
        [None, "path", "patient", "label", "mpp"],
        [None, "a.png", "007", "benign", 0.25],
    ):
        sheet.append(row)
    sheet.append([None, "b.png", "1E5", "malignant", 0.5, None, "a note"])
    sheet.append([None, "é.png", 7, "benign"])
    sheet.merge_cells("E4:E5")
    assert summary(read(workbook)) == EXPECTED
    workbook.copy_worksheet(sheet)
    with pytest.raises(SecondreadError, match="both hold"):
        read(workbook)
    workbook.worksheets[-1].sheet_state = "hidden"
    assert summary(read(workbook)) == EXPECTED


def test_fields_regions_readers_and_other_columns_are_filled(read):
    first, second, third = read(
        "path,slide,dx,regions,mpp,split,site,reader_1\n"
        "a.png,S1,ADH,r.json,,Train,x,udh\nmore/a.jpg,s1,adh,,,train,y,\nb.png,,UDH,,0.5,test,,dcis",
        label_column="DX",
        groups={"actionable": ["adh", "DCIS"]},
        mpp=0.3,
        by=["site"],
        readers=True,
    )
    assert summary([first, second]) == [("S1", "S1", "actionable", 0.3)] * 2
    assert third.label == first.readers["reader_1"] and third.input.mpp == 0.5
    assert (first.split, third.split, first.columns) == ("train", "test", {"site": "x"})
    assert (second.readers, third.readers) == ({}, {"reader_1": "actionable"})
    assert len(first.input.annotations.regions) == 1 and not second.input.HasField("annotations")


def test_only_the_columns_that_the_job_uses_are_sent(read):
    table = (
        "path,label,Name,DOB,Site,reader_1,source\n"
        "a.png,x,Ada Lovelace,1815-12-10,north,y,Ward 7\nb.png,y,#REF!,,south,#N/A,synthetic"
    )
    first, second = read(table)
    assert (first.columns, first.readers, second.columns) == ({}, {}, {"source": "synthetic"})
    assert [image.columns["site"] for image in read(table, by=["site"])] == ["north", "south"]
    with pytest.raises(SecondreadError, match=r"--by grade is not a column.*Name, DOB, Site"):
        read(table, by=["grade"])
    for used, cell in ({"by": ["name"]}, "C3"), ({"readers": True}, "F3"):
        with pytest.raises(SecondreadError, match=f"The cell {cell}"):
            read(table, **used)


@pytest.mark.parametrize(
    "error", ["#DIV/0!", "#N/A", "#WERT!", "#¡VALOR!", "#NV", "Err:502", "####"]
)
def test_a_spreadsheet_error_in_a_used_cell_names_the_cell(read, error):
    good = {"path": "a.png", "slide": "S", "patient": "P", "label": "x", "mpp": "0.5"}
    good |= {"regions": "r.json", "split": "test", "map": "", "embeddings": ""}
    for letter, column in zip("ABCDEFGHI", good, strict=True):
        table = f"Title\n{','.join(good)}\n{','.join((good | {column: error}).values())}"
        with pytest.raises(SecondreadError, match=rf"{letter}3 \({column}\) holds .* {error}"):
            read(table, mpp=0.25)


def test_a_failed_formula_is_neither_a_remark_nor_an_empty_place(read, folder):
    with pytest.raises(SecondreadError, match="A3"):
        read("path\na.png\n#REF!", labelled=False)
    for content in "P1,P2\nP3,#N/A", "row,patient,column\n1,#N/A,1\n1,P2,2":
        (folder / "broken.csv").write_text(content)
        with pytest.raises(SecondreadError, match=r"broken\.csv: .*cell B2 .*#N/A"):
            read("path,map\na.png,broken.csv", labelled=False)


@pytest.mark.parametrize(("cell", "error"), [("#DIV/0!", "#DIV/0!"), ("=10/40", "#UNCALCULATED!")])
def test_a_workbooks_formula_that_gave_no_value_is_not_a_blank(read, cell, error):
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "label", "mpp", "unused"])
    workbook.active.append(["a.png", "x", 0.5, cell])
    assert summary(read(workbook)) == [("a", "a", "x", 0.5)]
    workbook.active["C2"] = cell
    with pytest.raises(SecondreadError, match=rf"C2 \(mpp\) holds the spreadsheet error {error}"):
        read(workbook)


def test_a_dataframe_is_read_as_its_file_is(folder, monkeypatch):
    monkeypatch.chdir(folder)
    frame = pandas.read_csv(io.StringIO(PLAIN), dtype={"patient": str, "mpp": "float32"})
    for same in frame, frame.set_index("patient"), frame.set_index("path", drop=False):
        assert summary(read_cohort(same).images) == EXPECTED
    frame = pandas.DataFrame({"path": [folder / "a.png", "b.png"], "label": [0, 1], "patient": 7.0})
    frame["mpp"] = pandas.array([0.33, None], "Float32")
    assert summary(read_cohort(frame).images) == [("a", "7", "0", 0.33), ("b", "7", "1", 0)]
    with pytest.raises(SecondreadError, match="The DataFrame: index 1: label is blank"):
        read_cohort(frame.assign(label=["x", None]))


def test_a_slide_that_the_store_has_needs_no_file(read):
    (image,) = read(f"image,label,slide\nsha256:{'a' * 64},x,S")
    assert image.input.sha256 == "a" * 64


def test_an_array_takes_patients_and_classes_from_its_map(read):
    (image,) = read(
        "path,map,origin,transpose\na.png,map.csv,Top right,yes", groups={"bad": ["adh"]}
    )
    array = image.input.array
    assert (array.origin, array.transpose) == (Corner.TOP_RIGHT, True)
    assert [(e.patient, e.label, e.control) for e in array.map.entries] == [
        ("p1", "bad", False),
        ("P2", "udh", False),
        ("", "", True),
    ]


def test_labels_are_not_needed_to_fit_a_codebook(read):
    images = read("path,label,map\na.png,,\nb.png,,bare.csv", labelled=False)
    assert summary(images) == [("a", "", "", 0), ("b", "", "", 0)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("path,label\n", "no rows"),
        ("a.png,benign", "no column named path"),
        ("path,dx\na.png,benign", "path, dx.*--label"),
        ("path,label,Label\na.png,x,y", "Two columns"),
        ("path,label\nabsent.png,x", "row 2: There is no file"),
        ("path,label\na.png,x\n\nb.png,", "row 4: label is blank"),
        ("path,label\na.png,N/A", "label is blank"),
        ("path,label,patient\na.png,x,1\nb.png,x,", "patient is blank"),
        ("path,label,slide\na.png,x,1\nb.png,y,1", "'y' here and 'x' in row 2"),
        ("path,label,slide,patient\na.png,x,1,P\nb.png,x,1,Q", "one patient"),
        ("path,label\na.png,x\nmore/../a.png,x", "also in row 2"),
        ("path,label\na.png,x\nlink.png,x", "also in row 2"),
        ("path,label\na.png,x\nmore/a.jpg,x", "both be slide 'a'"),
        ("path,label,patient,split\na.png,x,P1,train\nb.png,y,p1 ,test", "one side"),
        ("path,label,patient,map,split\na.png,x,P1,,train\nb.png,,,map.csv,test", "one side"),
        ("path,label,split\na.png,x,train\nb.png,y,", "train or test"),
        ("path,label,mpp\na.png,x,40", "row 2: 40 µm per pixel"),
        ("path,label,mpp\na.png,x,0,25", "more cells"),
        ('path,label\na.png,"x\nb.png,y', "Row 2 opens a quotation mark"),
        ("path,map\na.png,bare.csv", "no label for block 1, row 1, column 1"),
        ("path,map,origin\na.png,map.csv,middle", "top-left"),
        ("path,label,regions\na.png,x,map.csv", "row 2: .*map.csv: The file is not QuPath"),
        (b"PK\x03\x04 and no more", "workbook is damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
    ],
)
def test_a_mistake_is_refused_with_its_row_and_cause(read, content, cause):
    with pytest.raises(SecondreadError, match=f"cohort: .*{cause}"):
        read(content)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [({"a": ["benign"], "b": ["Benign"]}, "two groups"), ({"a": ["x"]}, "spelling")],
)
def test_a_mistaken_group_is_refused(read, groups, cause):
    with pytest.raises(SecondreadError, match=cause):
        read(PLAIN, groups=groups)


@settings(max_examples=200)
@given(
    st.integers(0, len(PLAIN)),
    st.integers(0, 9),
    st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b";"]),
)
def test_a_damaged_table_is_read_or_refused(read, at, length, patch):
    content = PLAIN.encode()
    with suppress(SecondreadError):
        assert all(image.label for image in read(content[:at] + patch + content[at + length :]))


@given(st.integers(0, 4800), st.binary(min_size=1, max_size=4))
def test_a_damaged_workbook_is_read_or_refused(read, at, patch):
    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(PLAIN.splitlines()):
        workbook.active.append(row)
    workbook.save(saved)
    content = saved.getvalue()
    with suppress(SecondreadError):
        assert summary(read(content[:at] + patch + content[at + len(patch) :])) == EXPECTED


@pytest.mark.parametrize(("name", "counts"), [("ucsb", (58, 58)), ("breakhis", (317, 20))])
def test_the_public_cohorts_are_read(shared, name, counts):
    rows = read_cohort(shared / "data" / name / "cohort.csv")
    assert (len(rows), len({row.image.input.slide_id for row in rows})) == counts
    assert {row.image.label for row in rows} == {"benign", "malignant"}


def written(header, rows):
    file = io.StringIO(newline="")
    write_csv(file, header, rows)
    return file.getvalue()


@given(st.text('=+-@ \t\r\n;,"a1', max_size=8))
def test_written_text_is_never_a_formula(text):
    for separator in ",;\t":
        file = io.StringIO(written([text], [["a", text]]), newline="")
        rows = list(csv.reader(file, delimiter=separator))
        if separator == "," or not {*'\r\n"'} & {*text}:
            assert not any(cell.lstrip()[:1] in [*"=+-@"] for row in rows for cell in row)


def test_numbers_and_ordinary_text_are_written_unchanged():
    row = [-1.5, "007", "a-b", None, float("nan"), "=1+1"]
    assert written(["x"], [row]) == "x\r\n-1.5,007,a-b,,,'=1+1\r\n"
