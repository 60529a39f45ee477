# ruff: noqa: F811
import csv

import pytest
from playwright.sync_api import expect

from secondread import SecondreadError
from secondread.synthetic.cohorts import write_table
from tests.gateway.report_browsing import WIDTHS, browser, fits, page  # noqa: F401


def rows_of(cohort):
    with cohort.open(newline="") as file:
        return [row | {"path": cohort.parent / row["path"]} for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def evaluation(session, cohort, tmp_path_factory):
    """The first slide is benign and labelled malignant, and has two images."""
    folder = tmp_path_factory.mktemp("mistakes")
    rows = [row | {"slide": row["patient"]} for row in rows_of(cohort)[:17]]
    for row in (rows[0], rows[16]):
        row.update(label="malignant", slide="swapped", patient="swapped")
    session.evaluate(write_table(folder / "c.csv", rows), folder / "out", folds=2)
    return folder / "out"


def test_a_swapped_label_heads_the_list_and_is_flagged(evaluation):
    with (evaluation / "mistakes.csv").open(newline="") as file:
        first, *others = csv.DictReader(file)
    assert (first["slide"], first["likelier_label"]) == ("swapped", "benign")
    assert not any(row["likelier_label"] for row in others)
    assert all((evaluation / row["explanation"]).is_file() for row in (first, *others))


def test_two_models_are_compared_on_the_same_cases(session, cohort, tmp_path):
    rows = rows_of(cohort)
    names = {"benign": "malignant", "malignant": "benign"}
    swapped = [row | {"label": names[row["label"]]} for row in rows[:8]]
    right = session.train(write_table(tmp_path / "a.csv", rows[:8]), name="right")
    wrong = session.train(write_table(tmp_path / "b.csv", swapped), name="wrong", method="mil-svm")
    unseen = write_table(tmp_path / "c.csv", rows[8:18])
    metrics, _ = session.evaluate(unseen, tmp_path, model=[right, wrong], by=["label", "patient"])

    assert metrics["right"]["slide"]["paired"]["wrong"]["balanced_accuracy"]["p"] < 0.05
    assert set(metrics["wrong"]["slide"]["subgroups_by"]) == {"label", "patient"}
    with (tmp_path / "differences.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert first["right label"] == first["truth"] != first["wrong label"]
    renamed = {"groups": {"worse": ["malignant"]}, "positive": "worse", "method": "mil-svm"}
    other = session.train(tmp_path / "a.csv", **renamed)
    with pytest.raises(SecondreadError, match="has the classes benign, worse"):
        session.evaluate(unseen, tmp_path, model=[right, other])


@pytest.mark.servers
@WIDTHS
def test_a_mistake_leads_to_the_explanation_of_its_fold_and_back(page, evaluation, width):
    page.set_viewport_size({"width": width, "height": 768})
    page.goto((evaluation / "report.html").as_uri() + "#mistakes")
    expect(page.locator(".cases img").first).to_have_js_property("naturalWidth", 240)
    page.locator(".cases li").first.get_by_role("link", name="2", exact=True).click()
    expect(page.locator("#preface")).to_contain_text("of 2, without this patient. This is image 2")
    expect(page.locator("#why .sentence")).to_be_visible()
    with page.expect_request_finished(lambda request: request.url.endswith("/0-0.js")):
        page.check("#show-nuclei")
    fits(page)
    page.click("#back")
    expect(page.locator("#mistakes h2")).to_be_in_viewport()
