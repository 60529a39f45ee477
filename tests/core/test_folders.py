import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from secondread.client.batches import SlideOptions, read_batch
from secondread.client.cohort import read_cohort
from secondread.client.destination import Destination
from secondread.errors import SecondreadError
from secondread.slides import open_path
from tests.core.slide_files import picture, write_dicom

TRIANGLE = '{"type": "Polygon", "coordinates": [[[0, 0], [5, 0], [5, 5]]]}'


def laid_out(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"II*\0" if name.endswith("scan") else b"")
    return folder


def batch(slides, out=None, **options):
    return read_batch(slides, out, SlideOptions(**options))


def test_a_folder_gives_its_slides_at_any_depth_and_names_the_rest(tmp_path):
    slides = "a.SVS", "b.czi", "m.mrxs", "p1/x.png", "p2/x.png", "p2/x.tif", "scan"
    others = "m/Data0000.dat", "._a.SVS", "Thumbs.db", "notes.docx", "out/t.png"
    laid_out(tmp_path, *slides, *others, "old/report/openseadragon.min.js", "old/report/0.jpg")
    (tmp_path / "p1/loop").symlink_to(tmp_path)
    found = batch(tmp_path, tmp_path / "out")

    assert [one.path for one in found] == [tmp_path / name for name in slides]
    assert [one.name for one in found] == ["a", "b", "m", "p1_x", "p2_x.png", "p2_x.tif", "scan"]
    assert found.notes == [f"Left out of {tmp_path}, as not slides: notes.docx, old/report."]


def test_a_slide_is_found_beside_results_and_beside_a_report_of_the_laboratorys(tmp_path):
    laid_out(tmp_path, "p1/a.png", "p2/b.png", "p2/report.html")
    Destination(tmp_path / "p1", "segment a").save(tmp_path / "p1/a.tif", "labels")
    for folder, names in (tmp_path, ["a.png", "b.png"]), (tmp_path / "p1", ["a.png"]):
        assert [one.path.name for one in batch(folder)] == names


def test_a_dicom_series_or_a_mirax_folder_is_one_slide(tmp_path):
    laid_out(tmp_path, "one/preview.jpg", "cut/2.dcm", "m/Slidedat.ini", "m/Data0000.dat")
    for folder, series in ("one", [1, 1]), ("cut", [1]), ("two", [1, 1, 2]):
        (tmp_path / folder).mkdir(exist_ok=True)
        for index, number in enumerate(series):
            file, uid = tmp_path / folder / f"{index}.dcm", f"1.2.{number}"
            write_dicom(file, picture(32, 32), SeriesInstanceUID=uid)
    found = [str(one.path.relative_to(tmp_path)) for one in batch(tmp_path)]

    assert found == ["cut", "m", "one", "two/0.dcm", "two/2.dcm"]


def test_a_folder_with_no_slide_fails_alone(tmp_path):
    empty, good = batch([laid_out(tmp_path / "e", "list.docx"), "a.png"])
    assert "holds no slide. It holds list.docx" in empty.error.message and not good.error


@given(st.sets(st.tuples(*[st.sampled_from(["a", "A", "a_a", "b"])] * 2), min_size=1))
def test_every_slide_of_a_folder_gets_a_name_of_its_own_or_is_refused(tmp_path_factory, places):
    folder = laid_out(tmp_path_factory.mktemp("f"), *(f"{a}/{b}.png" for a, b in places))
    try:
        assert len({one.name.casefold() for one in batch(folder)}) == len(places)
    except SecondreadError as error:
        assert "would both be written" in error.message
        assert len({"_".join(place).casefold() for place in places}) < len(places)


def test_a_table_gives_each_slide_its_own_resolution_regions_name_and_patient(tmp_path):
    (tmp_path / "r.json").write_text(TRIANGLE)
    (table := tmp_path / "t.csv").write_text(
        "File;Slide;Patient;MPP;regions;DOB\n"
        "a.png;S/1;007;0,25;r.json;#REF!\nb.png;S2;8;;;\nc.png;S2;8;;;\nd.png;;007;;;"
    )
    found = [
        (one.path.name, one.name, one.patient, one.given.mpp, len(one.given.annotations.regions))
        for one in batch(table, mpp=0.5)
    ]
    assert found == [
        ("a.png", "S_1", "007", 0.25, 1),
        ("b.png", "S2_b", "8", 0.5, 0),
        ("c.png", "S2_c", "8", 0.5, 0),
        ("d.png", "d", "007", 0.5, 0),
    ]
    with pytest.raises(SecondreadError, match="--regions describes one slide"):
        batch(table, regions=tmp_path / "r.json")
    table.write_text("```csv\npath,Resolution\na.png,40\n```")
    assert len(found := batch(table)) == 1 and "Resolution was not used" in found.notes[0]
    table.write_text("path,slide\nb.png,S2\nc.png,S2")
    assert [one.patient for one in batch(table)] == ["S2", "S2"]
    for content, cause in [
        ("path,patient\na.png,007\nb.png,", "row 3: The patient is blank"),
        ("path,mpp\na.png,#DIV/0!", r"row 2: The cell B2 \(mpp\)"),
        ("name\na.png", "no column named path"),
        ("path,regions\na.png,absent.json", "row 2: There is no file"),
        ("path,slide,patient\na.png,S,1\nb.png,S,2", "row 3: Slide 'S' has another patient"),
    ]:
        table.write_text(content)
        with pytest.raises(SecondreadError, match=cause):
            batch(table)


def test_pixels_are_the_same_in_any_numeric_type():
    rgb = np.random.default_rng(0).integers(120, 256, (40, 600, 3), np.uint8)
    forms = [rgb, rgb.astype(int), rgb / 255, rgb.astype(np.float32), np.asfortranarray(rgb)]
    for outcome in [*batch(forms, mpp=0.5), *batch(np.stack([rgb, rgb]), mpp=0.5)]:
        with open_path(outcome.path) as slide:
            assert np.array_equal(slide.overview(600), rgb)


@pytest.mark.parametrize(
    ("slides", "mpp", "cause"),
    [
        (np.ones((9, 9, 3)), None, "Give mpp"),
        (np.ones((3, 9, 9)), 0.5, "transpose"),
        (np.ones((9, 9)), 0.5, r"\(height, width, 3\)"),
        (-np.ones((9, 9, 3)), 0.5, "before any normalising"),
        (np.full((9, 9, 3), np.nan), 0.5, "from nan"),
        ([None], 0.5, "cannot be given as NoneType"),
        ("a.png", "fine", "not valid"),
    ],
)
def test_what_is_not_a_slide_is_refused_with_its_cause(slides, mpp, cause):
    with pytest.raises(SecondreadError, match=cause):
        batch(slides, mpp=mpp)


def test_a_folder_of_classes_is_a_cohort_that_says_what_it_assumed(tmp_path):
    names = "ADH/1.png", "ADH/p1/2.png", "Benign/1.png", "Benign/P1/40x/3.png"
    cohort = read_cohort(laid_out(tmp_path, *names), groups={"bad": ["adh"]})

    assert [(i.input.slide_id, i.patient, i.label) for i in cohort.images] == [
        ("ADH_1", "ADH_1", "bad"),
        ("2", "p1", "bad"),
        ("Benign_1", "Benign_1", "benign"),
        ("3", "p1", "benign"),
    ]
    assert "taken as a patient: P1." in cohort.notes[0] and "2 images directly" in cohort.notes[0]


def test_folders_named_train_and_test_are_a_split(tmp_path):
    laid_out(tmp_path, "Train/x/P1/a.png", "test/y/P2/b.png")
    assert [(i.split, i.label) for i in read_cohort(tmp_path).images] == [
        ("train", "x"),
        ("test", "y"),
    ]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["x/a.png", "b.png"], r"b\.png is in no class's folder"),
        (["train/x/a.png", "val/x/b.png"], "either classes, or train and test"),
        (["train/x/P/a.png", "test/x/P/b.png"], "Keep a patient on one side"),
        (["x/notes.docx"], "holds no slide"),
    ],
)
def test_a_folder_that_is_no_cohort_is_refused(tmp_path, names, cause):
    with pytest.raises(SecondreadError, match=cause):
        read_cohort(laid_out(tmp_path, *names))
