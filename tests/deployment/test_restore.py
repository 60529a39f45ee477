"""The bucket is the whole state, so a copy of it is a backup."""

import pytest

import secondread
from deploy.stack import Stack
from secondread.synthetic import write_slide
from secondread.v1.jobs_pb2 import JobState

pytestmark = pytest.mark.servers


def connect(stack):
    token = stack.tokens["admin"]
    return secondread.connect(stack["gateway"].address, token=token, ca_file=stack.ca_file)


def contents(session, folder):
    """All that a caller can get: jobs, cases, models, and the bytes of their files."""
    jobs, models = list(session.jobs.list()), session.models.list()
    for job in jobs:
        session.jobs.fetch(job.id, folder / job.id)
    for model in models:
        session.models.export(model.sha256, folder / model.sha256)
    cases = {job.accession: [one.id for one in session.jobs.list(job.accession)] for job in jobs}
    files = {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    return jobs, models, cases, files


def test_copy_of_the_bucket_brings_back_every_job_and_model(tmp_path):
    slides = [tmp_path / f"{seed}.tiff" for seed in range(3)]
    for seed, slide in enumerate(slides):
        write_slide(slide, width_px=768, height_px=768, seed=seed)

    with Stack(tmp_path / "lost") as lost, connect(lost) as session:
        session.models.make_default("starter")
        for slide in slides[:2]:
            session.analyze(slide, tmp_path / "out", accession=f"case-{slide.stem}")
        before = contents(session, tmp_path / "before")
        lost.kill("gateway")
        bucket = lost.store()
        backup = {entry.key: bucket.get(entry.key) for entry in bucket.list("")}
    jobs, (model,), cases, files = before
    assert [job.state for job in jobs] == [JobState.SUCCEEDED] * 2
    assert model.is_default and all(cases.values()) and len(files) > 2

    with Stack(tmp_path / "new", services=()) as new:
        bucket = new.store()
        bucket.prepare()
        for key, data in backup.items():
            bucket.put(key, data)
        new.start("gateway", "segmenter", "featurizer", "texton", "classifier")
        with connect(new) as session:
            assert contents(session, tmp_path / "after") == before
            (outcome,) = session.analyze(slides[2], tmp_path / "out", accession="case-2")
            assert not outcome.error
            assert len(list(session.jobs.list())) == 3
