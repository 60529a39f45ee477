import doctest
import re
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

import secondread
from secondread import synthetic
from secondread.cli.app import app
from secondread.client import cases
from secondread.v1.jobs_pb2 import RUNNING


@pytest.fixture
def cli(tmp_path):
    def run(*arguments, status=0):
        done = CliRunner().invoke(app, [*map(str, arguments), "--store", str(tmp_path / "store")])
        assert done.exit_code == status, done.output
        return done.output

    return run


def test_a_case_goes_from_its_slides_to_a_discordant_diagnosis_and_its_reports(
    cli, model, field, tmp_path
):
    options = ["--model", model, "--mpp", 0.5, "--accession", "S27-1", "--out", tmp_path / "out"]
    cli("analyze", field("cancer.jpg", malignant=True), *options)
    second = cli("analyze", field("other.jpg", seed=2), *options)
    assert "The case: DECIDED, malignant" in second and "benign" in second.splitlines()[0]
    assert "benign" not in cli("jobs", "list", "--accession", "S27-1")
    assert "S27-1" not in cli("cases", "list", "--discordant")

    (tmp_path / "codes.csv").write_text("Code,Class\nM-7*,benign\nT-*,\n")
    assert "T-*: ignored" in cli("cases", "settings", "--codes", tmp_path / "codes.csv")
    cli("cases", "sign-out", "S27-1", "T-04000", "M-72000")
    listed = cli("cases", "list", "--discordant")
    assert re.search("S27-1 .* 2 of 2 +DECIDED, malignant +benign +DISCORDANT", listed)
    shown = cli("cases", "show", "S27-1")
    assert shown.startswith("S27-1: DECIDED, malignant") and "other" in shown

    (tmp_path / "fetched/1").mkdir(parents=True)
    (tmp_path / "fetched/1/regions.geojson").write_text("mine")
    *pages, note = cli("cases", "fetch", "S27-1", "--out", tmp_path / "fetched").splitlines()
    assert "kept" in note and (tmp_path / "fetched/1/regions.kept.geojson").read_text() == "mine"
    assert pages == [str(tmp_path / "fetched" / name / "report.html") for name in "12"]

    rescan = [*options, "--specimen", "A", "--slide-id", "1"]
    cli("analyze", tmp_path / "cancer.jpg", *rescan)
    assert "replaced one whose result was worse" in cli("analyze", field("re.jpg"), *rescan)

    def files(folder):
        found = (path for path in folder.rglob("[!.]*") if path.is_file())
        return {path.relative_to(folder): path.read_bytes() for path in found}

    assert files(tmp_path / "fetched" / "2") == files(tmp_path / "out" / "other")


def test_signed_out_cases_train_and_calibrate_a_model_with_a_bag_for_each(field, model, tmp_path):
    with secondread.connect(store=tmp_path / "store") as session:
        for number in range(6):
            worse, accession = number % 2 == 1, f"S27-{number}"
            slides = [field(f"{number}.jpg", worse, number, 256)]
            slides += [field(f"{number}b.jpg", False, 10 + number, 256)] * (number < 2)
            session.cases.order(accession, len(slides), patient=f"MRN-{number}")
            session.analyze(slides, tmp_path / "out", mpp=0.5, accession=accession, model="starter")
            case = session.cases.sign_out(accession, "malignant" if worse else "benign")
        outline = {"shell": {"x": [0, 200, 200, 0], "y": [0, 0, 200, 200]}}
        review = {"marks": [{"slide": 1, "polygons": [outline], "label": "malignant"}]}
        session.connection.stub.ReviewCase(cases.pb.ReviewCaseRequest(id=case.id, review=review))

        exported = session.cases.export(tmp_path / "cohort")
        assert exported.cases == {"benign": 3, "malignant": 3}
        text = exported.path.read_text()
        assert len(text.splitlines()) == 9 and "MRN" not in text and "S27" not in text
        session.train(exported.path, tmp_path / "own.model")
        manifest = session.models.add(tmp_path / "own.model").manifest
        assert dict(manifest.slides) == exported.cases and manifest.marked_regions == 1
        calibrated = session.calibrate(model, exported.path).manifest
        assert calibrated.sources[-1].patients == [3, 3]

        failed, tried = doctest.testmod(cases, extraglobs={"session": session})
        assert tried and not failed


def test_a_killed_analysis_is_shown_as_failed(cli, tmp_path):
    synthetic.write_slide(tmp_path / "slide.tiff", width_px=768, height_px=768, seed=1)
    arguments = [
        "analyze",
        "slide.tiff",
        "--out",
        "out",
        "--store",
        "store",
        "--accession",
        "S27-2",
    ]
    with (
        secondread.connect(store=tmp_path / "store") as session,
        subprocess.Popen([sys.executable, "-m", "secondread", *arguments], cwd=tmp_path) as process,
    ):
        while not any(job.state == RUNNING for job in session.jobs.list()):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert "FAILED" in cli("jobs", "list")
    assert "was stopped" in cli("cases", "show", "S27-2")
