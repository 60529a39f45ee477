import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from google.protobuf.json_format import MessageToDict

from secondread.v1.classifier_pb2 import SelectionCurve
from secondread.v1.jobs_pb2 import Evaluation
from secondread.v1.metrics_pb2 import ScoreRequest
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, NEEDS_REVIEW
from secondread_classifier.stages.score import score
from secondread_gateway.reports import charts
from secondread_gateway.reports.evaluation import write_evaluation_report
from tests.gateway.report_cases import MARKUP, running


def scored(classes, methods, truths, repeats=1, assessed=True):
    rng, request = np.random.default_rng(0), ScoreRequest(classes=classes)
    for method in methods:
        for repeat, (case, truth) in (
            (r, one) for r in range(repeats) for one in enumerate(truths)
        ):
            shares = rng.dirichlet(1 + 2 * np.eye(len(classes))[truth])
            status = DECIDED if shares.max() > 0.7 else NEEDS_REVIEW
            for level in ("slide", "patient"):
                request.outcomes.add(
                    method=method,
                    level=level,
                    case=case,
                    patient=case,
                    repeat=repeat,
                    truth=truth,
                    status=status if assessed else CANNOT_ASSESS,
                    label=shares.argmax(),
                    probabilities=shares if assessed else [],
                    subgroup=MARKUP if case % 4 else "other",
                    readers={MARKUP: truth, "reader_b": 0},
                )
    found = MessageToDict(score(request, None).metrics)
    return {method: found[method] for method in methods}


@pytest.fixture
def page_of(tmp_path):
    with running(tmp_path) as run:

        def page_of(classes, metrics, curves=None, **evaluation):
            run.notes.append(f"Overlap is unchecked. {MARKUP}")
            write_evaluation_report(run, Evaluation(**evaluation), classes, metrics, curves or {})
            assert [artefact.name for artefact in run.artefacts()] == ["report.html"]
            return BeautifulSoup(run.workspace.store.get(run.output("report.html")), "html.parser")

        yield page_of


def test_the_page_has_every_methods_figures_and_needs_no_other_file(page_of):
    classes, methods = ["normal", MARKUP, "invasive"], ["knn3", "bayes", "tree"]
    metrics = scored(classes, methods, [0, 1, 2] * 10, repeats=2)
    curve = SelectionCurve(setting="Isomap dimension", values=[2, 5], scores=[0.4, 0.3], chosen=5)
    page = page_of(classes, metrics, {"knn3": [curve]}, by="site", train_fraction=0.3, repeats=2)
    table = page.select_one("#slide .comparison").text
    for method in methods:
        summary = metrics[method]["slide"]
        for name in ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity"):
            low, high = summary["intervals"][name]
            assert f"{summary[name]:.3f} {low:.3f} to {high:.3f}" in table
    assert [len(page.select(f"#slide .{name}")) for name in ("chart", "confusion")] == [5, 3]
    difference = metrics["bayes"]["slide"]["paired"]["tree"]["auc"]["difference"]
    assert f"{difference:+.3f}" in page.select_one("#slide .paired").text
    assert MARKUP in page.select_one("#slide .subgroups").text
    kappa = metrics["tree"]["slide"]["readers"][MARKUP]["kappa"]
    assert f"{kappa:.3f}" in page.select_one("#slide .readers").text
    assert "Isomap dimension" in page.select_one("#selection").text
    assert "30%" in page.text
    assert "Overlap is unchecked." in page.select_one("#notes").text
    assert not page.select("script, img, link, [src]")


@pytest.mark.parametrize(("truths", "assessed"), [([1] * 5, True), ([0, 1], False), ([0], True)])
def test_undefined_figures_are_dashes(page_of, truths, assessed):
    classes = ["benign", "malignant"]
    page = page_of(classes, scored(classes, ["model"], truths, assessed=assessed), model="ab" * 32)
    assert "–" in page.select_one("#slide").text
    assert not re.search(r"\b(None|nan)\b", str(page))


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
