"""What a run does to the files, and to the jobs, that are already there."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import secondread
from secondread import SecondreadError


def contents(folder):
    files = (path for path in folder.rglob("*") if ".secondread" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.is_file()}


@pytest.fixture
def listening(home):
    """A session, and the list of functions that hear of its jobs."""
    listeners = []

    def tell(name, job):
        for listener in listeners if job.id else ():
            listener(name, job)

    with secondread.connect(store=home / "store", progress=tell) as opened:
        yield opened, listeners


def interrupt(*_):
    raise KeyboardInterrupt


def test_no_run_deletes_a_file_that_it_did_not_write(session, model, field, tmp_path):
    slide, out = field("case.jpg"), tmp_path / "out"
    (out / "case" / "report").mkdir(parents=True)
    mine = {f"case/{name}": b"mine" for name in ("regions.geojson", "cores.csv", "report/a.txt")}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    assert session.analyze(slide, out, model=model)[0].error
    assert session.dearray(slide, out)[0].error
    assert mine.items() <= contents(out).items()

    (note,) = session.analyze(slide, out, model=model, mpp=0.5).notes
    assert "regions.kept.geojson" in note
    assert session.analyze(slide, out, model=model, mpp=0.5).notes == []
    (out / "case/regions.geojson").write_text("edited")
    assert session.analyze(slide, out, model=model)[0].error
    left = contents(out)
    assert (left["case/regions.geojson"], left["case/regions.kept.geojson"]) == (b"edited", b"mine")
    assert [name for name in left if name.startswith("case/report")] == ["case/report/a.txt"]


def test_an_interrupted_rerun_leaves_no_earlier_verdict(listening, model, field, tmp_path):
    (session, listeners), out = listening, tmp_path / "out"
    slides = [field("a.jpg"), field("b.jpg", seed=2)]
    options = {"model": model, "mpp": 0.5, "accession": "interrupted"}
    session.analyze(slides, out, **options)
    assert b"benign" in contents(out)["index.html"]
    shutil.copytree(out, unrecorded := tmp_path / "old", ignore=lambda *_: [".secondread"])
    listeners.append(interrupt)
    for folder in out, unrecorded:
        with pytest.raises(KeyboardInterrupt):
            session.analyze(slides, folder, **options)

    assert contents(out) == {}
    verdicts = "index.html", "summary.csv", "case.json", "a/result.json", "b/report.html"
    assert contents(unrecorded).keys().isdisjoint(verdicts)
    assert (unrecorded / "index.kept.html").exists()


def test_a_fetch_replaces_only_what_was_fetched(session, model, field, tmp_path):
    for accession, slides in ("two", ["a.jpg", "b.jpg"]), ("one", ["a.jpg"]):
        images = [field(name, seed=seed) for seed, name in enumerate(slides, 1)]
        session.analyze(images, model=model, mpp=0.5, accession=accession)
    (two,), (one,) = (session.jobs.list(accession) for accession in ("two", "one"))
    (out := tmp_path / "out" / "0").mkdir(parents=True)
    (out / "regions.geojson").write_text("mine")

    (note,) = session.jobs.fetch(two.id, out.parent)
    assert "regions.kept.geojson" in note and "1/report.html" in contents(out.parent)
    assert session.jobs.fetch(one.id, out.parent) == []
    assert contents(out)["regions.kept.geojson"] == b"mine" and (out / "report.html").exists()
    assert not (out.parent / "1").exists()


def test_a_failed_rerun_of_segment_leaves_no_earlier_nuclei(session, field, tmp_path):
    slide, out = field("a.jpg"), tmp_path / "out"
    session.segment(slide, out, mpp=0.5)
    assert contents(out).keys() == {"a.csv", "a.tif"}
    (failed,) = session.segment(slide, out)

    assert contents(out) == {}
    with pytest.raises(SecondreadError, match="--mpp"):
        failed.labels  # noqa: B018


def test_a_call_that_ends_or_is_interrupted_cancels_no_other(listening, model, field, monkeypatch):
    (session, listeners), started, others_ended = listening, threading.Event(), threading.Event()
    ids, cancelled, cancel = {}, [], session.connection.stub.CancelJob

    def hold(name, job):
        ids[name] = job.id
        if name == "slow":
            started.set()
            others_ended.wait(120)
        elif name == "stopped":
            interrupt()

    def spy(request, **options):
        cancelled.append(request.id)
        return cancel(request, **options)

    listeners.append(hold)
    monkeypatch.setattr(session.connection.stub, "CancelJob", spy)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(session.analyze, field("slow.jpg"), model=model, mpp=0.5)
        started.wait(120)
        session.segment(field("quick.jpg"), mpp=0.5)
        with pytest.raises(KeyboardInterrupt):
            session.segment(field("stopped.jpg"), mpp=0.5)
        others_ended.set()

        assert slow.result()[0].result.label == "benign"
    assert cancelled == [ids["stopped"]]
