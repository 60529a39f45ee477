"""Files written by released formats. Never change one: `write.py` adds a new format's folder."""

import json
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import secondread
from secondread import synthetic
from secondread.v1 import jobs_pb2

FORMATS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with secondread.connect(store=tmp_path_factory.mktemp("store")) as opened:
        yield opened


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Sixteen new patients, and two more who are kept for testing."""
    folder = tmp_path_factory.mktemp("new")
    table = synthetic.write_cohort(folder, patients=18, seed=9, width_px=320)
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:17]))
    return table


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def models_in(*folders):
    paths = [path for folder in folders for path in sorted(folder.glob("*.model"))]
    return pytest.mark.parametrize("model", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


@models_in(*FORMATS)
def test_a_released_model_gives_the_verdict_that_it_gave(session, model):
    """But for format 1, which knows no sources and so only leans."""
    result = session.analyze(model.parent / "field.jpg", model=model, mpp=0.5)[0].result
    status, label, probability = expected(model.parent)[model.name]

    assert result.label == label
    assert result.probabilities[label] == pytest.approx(probability, abs=0.02)
    if model.parent == FORMATS[0]:
        assert result.status == "NEEDS_REVIEW"
        assert "UNCALIBRATED_SOURCE" in [reason.code for reason in result.reasons]
    else:
        assert result.status == status


@models_in(FORMATS[0])
def test_a_model_of_format_1_decides_again_once_it_is_calibrated(session, cohort, model):
    calibrated = session.calibrate(model, cohort)
    cancer = max(cohort.parent.glob("*.jpg"))
    before, after = (
        session.analyze(cancer, model=one, mpp=0.5)[0].result for one in (model, calibrated)
    )

    assert [list(source.patients) for source in calibrated.manifest.sources] == [[8, 8]]
    assert "UNCALIBRATED_SOURCE" in [reason.code for reason in before.reasons]
    assert "UNCALIBRATED_SOURCE" not in [reason.code for reason in after.reasons]
    if expected(model.parent)[model.name][0] == "DECIDED":  # The others are too weak for that.
        assert (after.status, after.label) == ("DECIDED", "malignant")


def test_a_released_codebook_gives_the_histogram_that_it_gave(session, tmp_path):
    folder = FORMATS[0]  # Codebooks have had one format.
    session.textons.encode(folder / "field.jpg", tmp_path, codebook=folder / "codebook", mpp=0.5)
    (histogram,) = pq.read_table(tmp_path / "histograms.parquet")["histogram"].to_pylist()

    assert histogram == pytest.approx(expected(folder)["codebook"], abs=0.002)


@pytest.mark.parametrize("folder", FORMATS, ids=lambda path: path.name)
def test_a_released_store_keeps_its_jobs_and_models(folder, tmp_path):
    with zipfile.ZipFile(folder / "store.zip") as archive:
        archive.extractall(tmp_path / "store")
    with secondread.connect(store=tmp_path / "store") as opened:
        (listed,) = opened.jobs.list("case-1")
        job = opened.jobs.get(listed.id)
        exported = opened.models.export(job.model, tmp_path / "model")

        assert job.state == jobs_pb2.SUCCEEDED
        assert job.result.label == expected(folder)["auto.model"][1]
        assert exported.read_bytes() == (folder / "auto.model").read_bytes()
        if folder == FORMATS[0]:
            assert job.result.status == "DECIDED"  # A stored result never changes.
        else:
            held = opened.encoders.add(folder / "small.encoder")
            assert opened.encoders.list() == [held] and held.is_default
        assert opened.jobs.fhir(job.id)["status"] == "preliminary"
        assert opened.jobs.delete("case-1").jobs == 1
