import hashlib
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.store import FolderStore, sources
from secondread.v1 import gateway_pb2 as pb
from secondread.v1 import jobs_pb2
from secondread_gateway.api import models, slides
from tests.gateway.front_desk import Desk, MemoryStore, code_of, model_file

SHA = "0" * 64


@pytest.fixture
def desk(store):
    return Desk(store)


def upload(desk, sha256, sizes, offset, chunks):
    first = pb.UploadSlideRequest(sha256=sha256, file_sizes=sizes, offset=offset)
    rest = (pb.UploadSlideRequest(data=chunk) for chunk in chunks)
    return desk.send("UploadSlide", itertools.chain([first], rest))


@given(st.lists(st.binary(min_size=1, max_size=40), min_size=1, max_size=3), st.data())
def test_an_upload_in_any_overlapping_pieces_gives_the_files_back(files, data):
    desk, whole = Desk(MemoryStore()), b"".join(files)
    sha256 = hashlib.sha256(whole).hexdigest()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slides, "_PIECE_BYTES", data.draw(st.integers(1, 20)))
        for tries in itertools.count():
            if (status := desk.GetUpload(sha256=sha256)).complete:
                break
            start = data.draw(st.integers(0, status.received_bytes))
            end = data.draw(st.integers(start, len(whole))) if tries < 5 else len(whole)
            chunks = [whole[at : min(at + 7, end)] for at in range(start, end, 7)]
            answer = upload(desk, sha256, list(map(len, files)), start, chunks)
            assert answer.complete == (end == len(whole)) and answer.received_bytes >= end
    openers = sources.openers(sources.registered(desk.store, sha256), desk.store, {})
    assert [opener().read() for opener in openers] == files
    assert not desk.stored("incoming/")


@pytest.mark.parametrize(
    ("sha256", "sizes", "offset", "data", "code"),
    [
        ("../index/key", [1], 0, b"x", Code.BAD_INPUT),
        ("A" * 64, [1], 0, b"x", Code.BAD_INPUT),
        (SHA, [], 0, b"", Code.BAD_INPUT),
        (SHA, [1, 0], 0, b"x", Code.BAD_INPUT),
        (SHA, [1], 0, b"xx", Code.BAD_INPUT),
        (SHA, [1], 0, b"x", Code.BAD_INPUT),
        (SHA, [9], 5, b"x", Code.NOT_READY),
        (SHA, [limits.MAX_UPLOAD_BYTES + 1], 0, b"x", Code.TOO_LARGE),
        (SHA, [1] * (limits.MAX_SLIDE_FILES + 1), 0, b"x", Code.TOO_LARGE),
    ],
)
def test_a_bad_upload_is_refused_and_leaves_nothing(desk, sha256, sizes, offset, data, code):
    assert code_of(upload, desk, sha256, sizes, offset, [data]) == code
    assert not desk.stored("incoming/") | desk.stored("slides/")


def test_an_endless_model_is_refused_at_the_limit(desk, monkeypatch):
    monkeypatch.setattr(models, "MAX_MODEL_BYTES", 1 << 20)
    endless = itertools.repeat(pb.ImportModelRequest(data=bytes(1000)))
    assert code_of(desk.send, "ImportModel", endless) == Code.TOO_LARGE


@pytest.mark.parametrize(
    "uri",
    [
        *("/etc/hostname", "file:///etc/hostname", "https://scans/a", "s3://other/a", "s3://scans"),
        *("s3://scans/", "s3://scans/../store/index/key", "s3://scans//a", "s3://scans/ "),
        *("s3://scans/a\0", "s3://scans/a\n", "index/key"),
    ],
)
def test_only_an_object_in_an_allowed_bucket_can_be_named(store, tmp_path, uri):
    desk = Desk(store, {"scans": FolderStore(tmp_path / "scans")})
    assert code_of(desk.RegisterSlide, uris=[uri]) == Code.FORBIDDEN
    assert code_of(desk.RegisterSlide, uris=["s3://scans/absent"]) == Code.NOT_FOUND


def test_no_field_can_name_an_object_of_the_store(desk):
    job = desk.finish(desk.submit())
    assert next(desk.FetchArtefact(id=job.id, name="0/result.json")).data == b"{}"
    for name in ("../../spec", "../../../../index/key", "", "0/"):
        assert code_of(desk.FetchArtefact, id=job.id, name=name) == Code.NOT_FOUND
    for method in (desk.GetJob, desk.CancelJob, desk.DeleteCase, desk.GetDiagnosticReport):
        assert code_of(method, id=f"../jobs/{job.id}") == Code.NOT_FOUND
    assert code_of(desk.ExportModel, sha256=f"../records/{desk.model}") == Code.NOT_FOUND
    assert code_of(desk.ListJobs, page_token="../key") == Code.BAD_INPUT
    assert code_of(desk.ListCompletions, cursor="../index") == Code.BAD_INPUT


def analysis(count=1, **slide):
    return {"analysis": {"slides": [{"sha256": SHA, **slide}] * count}}


def cohort(**fields):
    labels = {SHA: "benign", "f" * 64: "malignant"}
    return [{"input": {"sha256": key}, "label": label, **fields} for key, label in labels.items()]


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({}, Code.BAD_INPUT),
        (analysis(0), Code.BAD_INPUT),
        (analysis(), Code.NOT_READY),
        (analysis(mpp=float("nan")), Code.BAD_INPUT),
        (analysis(mpp=-1), Code.BAD_INPUT),
        (analysis(mpp=40), Code.BAD_INPUT),
        (analysis(array={"map": {"entries": [{"row": 1, "column": 1}]}}), Code.BAD_INPUT),
        (analysis(limits.MAX_CASE_SLIDES + 1), Code.TOO_LARGE),
        (analysis(slide_id="x" * 257), Code.TOO_LARGE),
        (analysis() | {"accession": "x" * 257}, Code.TOO_LARGE),
        (analysis(annotations={"regions": [{}] * (limits.MAX_REGIONS + 1)}), Code.TOO_LARGE),
        (
            analysis(annotations={"regions": [{"polygons": [{"shell": {"x": [0] * 500_001}}]}]}),
            Code.TOO_LARGE,
        ),
        ({"segmentation": {"slide": {"sha256": SHA}, "segmenter": "best"}}, Code.BAD_INPUT),
        ({"training": {"cohort": [{"input": {"sha256": SHA}}]}}, Code.BAD_INPUT),
        ({"training": {"cohort": cohort(), "recipe": {"miss_rate": 0.4}}}, Code.NOT_READY),
        ({"training": {"cohort": cohort(), "recipe": {"miss_rate": 0.6}}}, Code.BAD_INPUT),
        ({"evaluation": {"cohort": cohort(split="test"), "model": SHA}}, Code.NOT_READY),
        ({"evaluation": {"cohort": cohort(split="train"), "model": SHA}}, Code.BAD_INPUT),
    ],
)
def test_a_job_that_cannot_run_is_refused_before_it_is_recorded(desk, spec, code):
    assert code_of(desk.SubmitJob, request_id="order", spec=spec) == code
    assert not desk.stored("jobs/") | desk.stored("queue/") | desk.stored("index/cases/")


def test_a_job_keeps_the_model_that_it_was_acknowledged_with(store):
    desk = Desk(store, default_model=False)
    slides, first, second = [desk.slide()], desk.add_model("1").sha256, desk.add_model("2").sha256
    with pytest.raises(SecondreadError, match="no default model"):
        desk.submit("", slides)
    desk.SetDefaultModel(sha256=first)
    assert desk.submit("", slides, "order").model == first
    desk.SetDefaultModel(sha256=second)
    desk.RetireModel(sha256=first)
    assert desk.submit("", slides, "order").model == first
    assert desk.submit("", slides, "another order").model == second


def test_a_retired_model_can_be_exported_and_nothing_else(desk):
    assert [model.is_default for model in desk.ListModels().models] == [True]
    assert desk.RetireModel(sha256=desk.model).retired
    assert desk.add_model().retired
    assert b"".join(chunk.data for chunk in desk.ExportModel(sha256=desk.model)) == model_file()
    assert code_of(desk.GetModel) == Code.NOT_READY
    assert code_of(desk.SetDefaultModel, sha256=desk.model) == Code.NOT_READY
    assert code_of(desk.submit, model=desk.model) == Code.NOT_READY


def test_a_file_that_is_no_model_is_refused(desk):
    request = pb.ImportModelRequest(data=model_file()[:-9])
    assert code_of(desk.send, "ImportModel", iter([request])) == Code.BAD_INPUT
    assert len(desk.ListModels().models) == 1


@given(st.lists(st.sampled_from(["A", "a", "A ", "A/1", ""]), max_size=12), st.integers(1, 5))
def test_pages_give_each_job_once_and_newest_first(accessions, size):
    desk = Desk(MemoryStore())
    jobs = [desk.submit(accession) for accession in accessions]
    for accession in ("", "A"):
        pages = [desk.ListJobs(accession=accession, page_size=size)]
        while token := pages[-1].next_page_token:
            pages.append(desk.ListJobs(accession=accession, page_size=size, page_token=token))
        expected = [job for job in reversed(jobs) if accession in ("", job.accession)]
        assert [job for page in pages for job in page.jobs] == expected


def test_completions_come_in_the_order_of_finishing_and_a_cursor_waits_for_more(desk):
    first, second, third = (desk.submit() for _ in range(3))
    desk.finish(third)
    desk.CancelJob(id=first.id)
    assert desk.completed(page_size=1) == [third.id, first.id]
    page = desk.ListCompletions()
    assert page.jobs[0].result.label == "malignant" and not page.jobs[0].result.slides
    desk.finish(second)
    assert [job.id for job in desk.ListCompletions(cursor=page.cursor).jobs] == [second.id]


def test_cancelling_leaves_a_finished_job_as_it_is(desk):
    queued, done = desk.submit(), desk.finish(desk.submit())
    assert desk.CancelJob(id=queued.id).state == jobs_pb2.CANCELLED
    assert desk.CancelJob(id=done.id) == done
    assert [job.state for job in desk.WatchJob(id=queued.id)] == [jobs_pb2.CANCELLED]
    assert not desk.stored("queue/")


def test_each_access_to_a_case_leaves_a_record_that_holds_no_accession(desk):
    job = desk.finish(desk.submit("S27-0042"))
    desk.GetJob(id=job.id)
    desk.ListJobs()
    desk.ListCompletions()
    list(desk.WatchJob(id=job.id))
    desk.FetchArtefact(id=job.id, name="0/result.json")
    desk.GetDiagnosticReport(id=job.id)
    desk.CancelJob(id=job.id)
    desk.DeleteCase(accession="S27-0042")
    page = desk.ListAuditRecords(accession="S27-0042", page_size=5)
    rest = desk.ListAuditRecords(accession="S27-0042", page_token=page.next_page_token)
    records = [*page.records, *rest.records]
    assert [record.method for record in records] == [
        *("SubmitJob", "GetJob", "ListJobs", "ListCompletions", "WatchJob", "FetchArtefact"),
        *("GetDiagnosticReport", "CancelJob", "DeleteCase"),
    ]
    assert all((record.caller, record.ids) == ("admin.test", [job.id]) for record in records)
    assert not any(b"S27" in key.encode() + desk.store.get(key) for key in desk.stored())


def test_two_stores_file_one_accession_under_different_hashes():
    first, second = (Desk(MemoryStore()).ledger.hashes.case("S27-0042") for _ in range(2))
    assert first != second
