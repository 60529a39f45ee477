"""Files written by released formats. Never change one: add a folder for each new format."""

import json
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import secondread
from secondread.v1 import jobs_pb2
from secondread.v1.result_pb2 import Status

FORMATS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with secondread.connect(store=tmp_path_factory.mktemp("store")) as opened:
        yield opened


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize(
    "model",
    [path for folder in FORMATS for path in sorted(folder.glob("*.model"))],
    ids=lambda path: path.name,
)
def test_a_released_model_gives_the_verdict_that_it_gave(session, model, tmp_path):
    (outcome,) = session.analyze(model.parent / "field.jpg", tmp_path, model=model, mpp=0.5)
    status, label, probability = expected(model.parent)[model.name]

    assert (Status.Name(outcome.result.status), outcome.result.label) == (status, label)
    assert outcome.result.probabilities[label] == pytest.approx(probability, abs=0.02)


@pytest.mark.parametrize("folder", FORMATS, ids=lambda path: path.name)
def test_a_released_codebook_gives_the_histogram_that_it_gave(session, folder, tmp_path):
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
        assert opened.jobs.fhir(job.id)["status"] == "preliminary"
        assert opened.jobs.delete("case-1").jobs == 1
