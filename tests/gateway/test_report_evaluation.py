# ruff: noqa: F811
import csv
import json
import re

import pytest
from bs4 import BeautifulSoup
from defusedxml import ElementTree
from playwright.sync_api import expect

from secondread.v1.classifier_pb2 import SelectionCurve
from secondread.v1.result_pb2 import (
    CANNOT_ASSESS,
    DECIDED,
    NEEDS_REVIEW,
    UNCALIBRATED_SOURCE,
    Reason,
)
from secondread_gateway.reports import charts
from secondread_gateway.reports.mistakes import doubted_labels
from tests.gateway.report_browsing import WIDTHS, browser, fits, page  # noqa: F401
from tests.gateway.report_cases import CLASSES, MARKUP
from tests.gateway.report_evaluations import answer, answers, evaluated


def page_in(folder):
    return BeautifulSoup((folder / "report.html").read_text("utf-8"), "html.parser")


def rows_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    classes, folder = ["normal", MARKUP, "invasive"], tmp_path_factory.mktemp("compared")
    held_out = answers(classes, ["knn3", "bayes", "tree"], [0, 1, 2] * 10, repeats=2)
    curve = SelectionCurve(setting="Isomap dimension", values=[2, 5], scores=[0.4, 0.3], chosen=5)
    options = {"by": "site", "other_by": ["age"], "train_fraction": 0.3, "repeats": 2}
    return folder, evaluated(folder, classes, held_out, {"knn3": [curve]}, **options)


def test_the_page_has_every_methods_figures(compared):
    page, metrics = page_in(compared[0]), compared[1]
    table = page.select_one("#slide .comparison").text
    for levels in metrics.values():
        summary = levels["slide"]
        for name in ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity"):
            low, high = summary["intervals"][name]
            assert f"{summary[name]:.3f} {low:.3f} to {high:.3f}" in table
    assert [len(page.select(f"#slide .{name}")) for name in ("chart", "confusion")] == [5, 3]
    difference = metrics["bayes"]["slide"]["paired"]["tree"]["auc"]["difference"]
    assert f"{difference:+.3f}" in page.select_one("#slide .paired").text
    assert [MARKUP in table.text for table in page.select("#slide .subgroups")] == [False, True]
    kappa = metrics["tree"]["slide"]["readers"][MARKUP]["kappa"]
    assert f"{kappa:.3f}" in page.select_one("#slide .readers").text
    assert "Isomap dimension" in page.select_one("#selection").text
    assert "30%" in page.text
    assert "Clopper–Pearson" in page.select_one("#method").text
    assert "Overlap is unchecked." in page.select_one("#notes").text
    assert not page.select("script, link, [onerror], [style]")


def test_each_figure_is_an_svg_file_with_its_numbers(compared):
    folder, metrics = compared
    links = [link["href"] for link in page_in(folder).select("figcaption a")]
    assert sorted(folder / link for link in links) == sorted(folder.glob("figures/*"))
    for link in links[::2]:
        assert ElementTree.parse(folder / link).getroot().tag == "{http://www.w3.org/2000/svg}svg"
    points = [row for row in rows_in(folder / "figures/slide-roc-3.csv") if row["line"] == "tree"]
    curve = metrics["tree"]["slide"]["roc"]["invasive"]
    assert [float(row["Sensitivity"]) for row in points] == curve["true_positive_rate"]


@pytest.mark.parametrize(("truths", "assessed"), [([1] * 5, True), ([0, 1], False), ([0], True)])
def test_undefined_figures_are_dashes(tmp_path, truths, assessed):
    evaluated(tmp_path, CLASSES, answers(CLASSES, ["model"], truths, assessed=assessed))
    assert "–" in page_in(tmp_path).select_one("#slide").text
    assert not re.search(r"\b(None|nan)\b", str(page_in(tmp_path)))


def test_wrong_and_undecided_cases_are_listed_worst_first(tmp_path):
    foreign = [Reason(code=UNCALIBRATED_SOURCE)]
    ordered = [
        answer(1, 1, DECIDED, [0.99, 0.01]),
        answer(2, 1, DECIDED, [0.8, 0.2]),
        answer(3, 0, DECIDED, [0.001, 0.999]),
        answer(4, 1, NEEDS_REVIEW, [0.6, 0.4], reasons=foreign),
        answer(5, 0, NEEDS_REVIEW, [0.4, 0.6]),
        answer(6, 0, CANNOT_ASSESS, []),
        answer(7, 0, NEEDS_REVIEW, [0.6, 0.4]),
    ]
    metrics = evaluated(tmp_path, CLASSES, [answer(8, 0, DECIDED, [0.9, 0.1]), *ordered[::-1]])
    names = [one.case.name for one in ordered]
    assert [link.text for link in page_in(tmp_path).select(".cases .name")] == names
    assert [row["slide"] for row in rows_in(tmp_path / "mistakes.csv")] == names
    assert metrics["model"]["patient"]["decisions"]["malignant"]["turned_away"] == 1


def test_a_reason_that_several_gaps_share_is_listed_once(tmp_path):
    reasons = [Reason(code=UNCALIBRATED_SOURCE, message=message) for message in "ab"]
    cases = [answer(n, n, NEEDS_REVIEW, [0.6, 0.4], reasons=reasons) for n in range(2)]
    evaluated(tmp_path, CLASSES[:2], cases)
    with (tmp_path / "predictions.csv").open() as file:
        assert {row["reasons"] for row in csv.DictReader(file)} == {"UNCALIBRATED_SOURCE"}


def test_a_lone_model_is_named_on_the_page_and_keeps_its_key_in_the_files(tmp_path):
    evaluated(tmp_path, CLASSES, answers(CLASSES, ["First try"], [0, 1]), model="ab" * 32)
    assert "First try" in page_in(tmp_path).select_one(".comparison").text
    assert list(json.loads((tmp_path / "metrics.json").read_text())) == ["model"]
    assert {row["method"] for row in rows_in(tmp_path / "predictions.csv")} == {"model"}


def test_a_label_is_doubted_only_by_methods_that_agree_and_know_its_class():
    right = [answer(n, n % 2, DECIDED, [[0.9, 0.1], [0.1, 0.9]][n % 2]) for n in range(20)]
    swapped = answer(20, 0, DECIDED, [0.05, 0.95])
    assert doubted_labels([*right, swapped, answer(21, 0, NEEDS_REVIEW, [0.3, 0.7])]) == {20: 1}
    assert not doubted_labels([*right, swapped, answer(20, 0, NEEDS_REVIEW, [0.51, 0.49], "other")])
    foreign = answer(20, 0, NEEDS_REVIEW, [0.05, 0.95], reasons=[Reason(code=UNCALIBRATED_SOURCE)])
    assert not doubted_labels([*right, foreign])
    assert not doubted_labels([answer(n, n % 2, DECIDED, [0.05, 0.95]) for n in range(20)])


def test_the_cases_where_two_models_differ_are_listed(tmp_path):
    first = [answer(number, 0, DECIDED, [0.9, 0.1], "old") for number in (1, 2, 3)]
    said = [(NEEDS_REVIEW, [0.6, 0.4]), (DECIDED, [0.8, 0.2]), (DECIDED, [0.1, 0.9])]
    evaluated(
        tmp_path, CLASSES, first + [answer(n, 0, *one, "new") for n, one in enumerate(said, 1)]
    )
    rows = rows_in(tmp_path / "differences.csv")
    assert [(row["slide"], row["old label"], row["new label"]) for row in rows] == [
        ("case 3", "benign", "malignant"),
        ("case 1", "benign", "benign"),
    ]
    assert len(page_in(tmp_path).select("#differences .tag")) == 4
    assert len(page_in(tmp_path).select("#differences td a")) == 2


@pytest.mark.servers
@WIDTHS
def test_the_page_fits_its_window(page, compared, width):
    page.set_viewport_size({"width": width, "height": 768})
    page.goto((compared[0] / "report.html").as_uri())
    page.eval_on_selector_all("details", "all => all.forEach((one) => (one.open = true))")
    page.get_by_role("link", name="Wrong and undecided cases").click()
    expect(page.locator(".cases img").first).to_be_in_viewport()
    fits(page)


@pytest.mark.servers
def test_of_two_thousand_cases_only_the_pictures_in_view_are_loaded(page, tmp_path):
    held_out = [answer(number, number % 2, NEEDS_REVIEW, [0.6, 0.4]) for number in range(2000)]
    evaluated(tmp_path, CLASSES, held_out)
    page.goto((tmp_path / "report.html").as_uri() + "#mistakes")
    expect(page.locator(".cases img")).to_have_count(2000)
    expect(page.locator(".cases img").first).to_have_js_property("naturalWidth", 240)
    assert len(page.asked) < 300


def test_a_perfect_roc_curve_runs_through_the_top_left_corner():
    roc = {"false_positive_rate": [0, 0, 1], "true_positive_rate": [0, 1, 1]}
    summary = {
        "roc": {"b": roc},
        "calibration": [],
        "error_coverage": {"coverage": [], "error": []},
    }
    chart = charts.level_charts({"auto": summary}, ["a", "b"])[0]
    assert chart.path(chart.lines[0]) == "0.0,240.0 0.0,0.0 240.0,0.0"


@pytest.mark.parametrize("values", [[3], [2, 5], [2, 5, 10, 20, 50, 100, 200, 480, 500]])
def test_the_chosen_dimension_is_marked_inside_the_chart(values):
    curve = SelectionCurve(values=values, scores=[0.25] * len(values), chosen=values[-1])
    chart = charts.selection_chart("knn3", [curve])
    assert chart.lines[0].marks == [(values[-1], 0.25)]
    assert all(0 <= chart.across.place(value) <= charts.SIDE for value in values)
