import json

import pytest

from secondread.client.cohort import read_cohort
from secondread.errors import SecondreadError

HASHES = "a" * 64, "b" * 64


def drawn(path, *classes, slide=None, step=10):
    features = [
        {
            "geometry": {"type": "Polygon", "coordinates": [[[x, 0], [x + 5, 0], [x, 5]]]},
            "properties": {"name": "Ada", "classification": name and {"name": name}},
        }
        for x, name in ((number * step, name) for number, name in enumerate(classes))
    ]
    ours = {"secondread": {"marks": 1, "slide_sha256": slide}} if slide else {}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **ours}))
    return path


@pytest.fixture
def read(tmp_path):
    def read(regions="", marks="", files=(), **options):
        (tmp_path / "c.csv").write_text(
            f"path,label,slide,regions,marks\nsha256:{HASHES[0]},malignant,A,{regions},{marks}\n"
            f"sha256:{HASHES[1]},benign,B"
        )
        cohort = read_cohort(tmp_path / "c.csv", marks=True, **options)
        cohort.settle_classes(files)
        return [[mark.label for mark in image.marks] for image in cohort.images], cohort

    return read


def test_classes_drawn_in_qupath_become_marks_and_other_classes_are_named(read, tmp_path):
    file = drawn(tmp_path / "r.json", "Benign", "Tumor", None, "Tumor")
    labels, cohort = read(regions=file)
    assert labels == [["benign"], []] and len(cohort.images[0].input.annotations.regions) == 4
    assert "not used as labels: Tumor (2)." in cohort.notes[0]

    labels, cohort = read(regions=file, groups={"malignant": ["tumor"]})
    assert (labels, cohort.notes) == ([["benign", "malignant", "malignant"], []], [])


def test_marks_never_narrow_what_is_scored(read, tmp_path):
    plain = drawn(tmp_path / "q.json", "benign")
    saved = drawn(tmp_path / "m.json", "benign", slide=HASHES[0])
    for way in {"marks": plain}, {"regions": saved}, {"files": [saved]}, {"files": [saved] * 2}:
        labels, cohort = read(**way)
        assert labels == [["benign"], []] and not cohort.images[0].input.HasField("annotations")


def test_a_folder_of_marks_is_read_whole_and_must_agree_with_itself(read, tmp_path):
    drawn(tmp_path / "1.geojson", "benign", "malignant", slide=HASHES[0])
    drawn(tmp_path / "2.geojson", "to mark", slide=HASHES[1])
    labels, cohort = read(files=[tmp_path])
    assert labels == [["benign", "malignant"], []] and "to mark (1)" in cohort.notes[0]
    drawn(tmp_path / "3.geojson", "malignant", slide=HASHES[0])
    with pytest.raises(SecondreadError, match=r"benign in .*1\.geojson and malignant in .*3\."):
        read(files=[tmp_path])


def test_one_outline_with_two_classes_is_no_label(read, tmp_path):
    labels, cohort = read(regions=drawn(tmp_path / "r.json", "benign", "malignant", step=0))
    assert labels == [[], []] and "benign / malignant (1)" in cohort.notes[0]


@pytest.mark.parametrize(
    ("way", "classes", "slide", "cause"),
    [
        (
            "marks",
            ["Tumor", None],
            None,
            r"No outline has a usable class \(found: Tumor\).*--group",
        ),
        ("marks", ["benign"], HASHES[1], "another image than A"),
        ("files", ["benign"], None, "marks column"),
        ("files", ["benign"], "c" * 64, "not in the cohort"),
    ],
)
def test_marks_that_cannot_be_used_are_refused(read, tmp_path, way, classes, slide, cause):
    file = drawn(tmp_path / "m.json", *classes, slide=slide)
    with pytest.raises(SecondreadError, match=cause):
        read(**{way: [file] if way == "files" else file})
