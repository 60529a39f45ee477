import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def follow(tmp_path, *names):
    """Run the pages' commands and programs in order, and give what they print."""
    text = "".join((ROOT / "docs" / name).read_text() for name in names)
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "XDG_DATA_HOME": str(tmp_path / "data"),
    }
    printed = ""
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        program = ["bash", "-e"] if language == "sh" else [sys.executable]
        printed += subprocess.check_output(
            [*program, "-c", block], cwd=tmp_path, env=variables, text=True
        )
    return printed


@pytest.mark.servers
def test_the_tutorials_correction_removes_most_false_alarms(tmp_path):
    printed = follow(tmp_path, "tutorial.md")

    def rows(name):
        return list(csv.DictReader((tmp_path / name).read_text().splitlines()))

    def not_decided_rightly(model):
        answers = [row for row in rows("final/predictions.csv") if row["method"] == model]
        assert len(answers) == 12
        return [r["truth"] for r in answers if (r["status"], r["label"]) != ("DECIDED", r["truth"])]

    mistakes = {row["slide"]: row for row in rows("review/mistakes.csv")}
    assert {row["truth"] for row in mistakes.values()} == {"benign"}
    assert (tmp_path / "review" / mistakes["S41"]["explanation"]).exists()
    assert len(re.findall(r"^S\d+ +malignant ", printed, re.MULTILINE)) >= 2
    assert "10 of 10 marked regions" in printed and re.search(r"^first +slide +8", printed, re.M)
    before, after = not_decided_rightly("first"), not_decided_rightly("second")
    assert before.count("benign") >= 5 and "malignant" not in after
    assert len(after) < before.count("benign") / 2
    assert len(rows("final/differences.csv")) >= 3


@pytest.mark.servers
def test_the_manuals_commands_run_as_written(tmp_path):
    follow(tmp_path, "first-steps.md", "python.md", "training.md")

    made = [
        "results/synthetic-slide/report.html",
        "evaluation/metrics.json",
        "data/secondread/store",
    ]
    assert all((tmp_path / path).exists() for path in [*made, "textons/histograms.parquet"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
