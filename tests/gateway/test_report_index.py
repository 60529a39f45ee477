from urllib.parse import unquote

import pytest
from bs4 import BeautifulSoup

from secondread.client.index import write_index
from secondread.v1.common_pb2 import Error
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, NEEDS_REVIEW, CaseResult, Result


def verdict(status, suspicion):
    return Result(
        status=status,
        label="malignant" if suspicion > 0.5 else "benign",
        classes=["benign", "malignant"],
        probabilities={"benign": 1 - suspicion, "malignant": suspicion},
    )


def index_of(folder, results, case=None):
    write_index(folder, results, case)
    return BeautifulSoup((folder / "index.html").read_text("utf-8"), "html.parser")


def test_slides_are_sorted_for_triage(tmp_path):
    ordered = [
        verdict(DECIDED, 0.99),
        verdict(DECIDED, 0.8),
        verdict(NEEDS_REVIEW, 0.9),
        Result(status=CANNOT_ASSESS),
        verdict(NEEDS_REVIEW, 0.1),
        verdict(DECIDED, 0.2),
    ]
    page = index_of(tmp_path, {str(index): ordered[index] for index in (4, 1, 5, 3, 0, 2)})
    assert [link.text for link in page.select("a")] == list("012345")
    assert len(page.select("tbody .mildest")) == 1


def test_an_image_that_the_model_learnt_from_says_so(tmp_path):
    slides = {"seen": verdict(DECIDED, 0.9), "new": verdict(DECIDED, 0.8)}
    slides["seen"].in_training_set = True
    rows = index_of(tmp_path, slides).select("tbody th a")
    assert [row.find_next("b") is not None for row in rows] == [True, False]


def test_a_failed_slide_has_its_error_and_no_link(tmp_path):
    failed = Result(status=CANNOT_ASSESS, error=Error(message="The image is <b>cut short</b>."))
    page = index_of(tmp_path, {"broken": failed})
    assert "The image is <b>cut short</b>." in page.text
    assert not page.select("a")


@pytest.mark.parametrize("name", ["<script>", 'a" b#c?%41', "javascript:x", "Müller", "caf\udce9"])
def test_any_folder_name_is_text_and_links_to_its_folder(tmp_path, name):
    page = index_of(tmp_path, {name: verdict(DECIDED, 0.9)})
    assert unquote(page.a["href"], errors="surrogateescape") == f"{name}/report.html"
    assert not set(page.a["href"]) & set(":#?")
    assert not page.select("script")


def test_a_case_shows_its_accession_and_its_verdict(tmp_path):
    slides = {"a": verdict(DECIDED, 0.1), "b": verdict(NEEDS_REVIEW, 0.7)}
    for slide in slides.values():
        slide.accession = "<b>S26-1</b>"
    page = index_of(tmp_path, slides, CaseResult(status=NEEDS_REVIEW, label="malignant"))
    assert page.h1.text == "Case <b>S26-1</b>"
    assert page.select_one("#verdict h2").text == "Needs review, leans malignant"


def test_an_array_has_its_patients_counted_in_place_of_one_verdict(tmp_path):
    array = verdict(DECIDED, 0.9)
    for label in ("benign", "malignant", "benign"):
        array.cores.add(status=DECIDED, label=label)
        array.patients.add(status=DECIDED, label=label)
    tags = index_of(tmp_path, {"array": array}).select("tbody .tag")
    assert [tag.text for tag in tags] == ["1 × malignant", "2 × benign"]
