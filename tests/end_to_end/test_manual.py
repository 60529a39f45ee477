import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.servers
def test_the_manuals_commands_run_as_written(tmp_path):
    names = "first-steps.md", "python.md", "training.md"
    text = "".join((ROOT / "docs" / name).read_text() for name in names)
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "XDG_DATA_HOME": str(tmp_path / "data"),
    }
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        program = ["bash", "-e"] if language == "sh" else [sys.executable]
        subprocess.run([*program, "-c", block], cwd=tmp_path, env=variables, check=True)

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
