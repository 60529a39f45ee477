"""A case's way through the deployed services."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from PIL import Image

import secondread
from secondread import rpc, synthetic
from secondread.errors import Code, SecondreadError
from secondread.serving.service import SERVICES
from secondread.v1 import gateway_pb2 as pb
from secondread.v1 import jobs_pb2, result_pb2
from tests.deployment.gateway_lab import (
    PRIVATE,
    RECIPE,
    ROOT,
    SCANS,
    analysis,
    events,
    eventually,
    metric,
    new_accession,
    new_image,
    refusal,
    scrape,
)

pytest_plugins = ["tests.deployment.gateway_lab"]
pytestmark = pytest.mark.servers


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_every_file_written_equals_the_embedded_one(lab, lab_cohort, lab_model, tmp_path):
    slide = tmp_path / "slide.tiff"
    synthetic.write_slide(slide, width_px=1300, height_px=700, seed=3, lesions=1, lesion_um=128)
    held_out = synthetic.write_cohort(tmp_path / "test", patients=4, width_px=224, seed=1)
    array = synthetic.write_array(tmp_path / "array.tiff", rows=2, columns=3).path
    for name, connect in {
        "deployed": lab.session,
        "embedded": lambda: secondread.connect(store=tmp_path / "store", threads=1),
    }.items():
        with connect() as session:
            (outcome,) = session.analyze(slide, tmp_path / name / "a", model=lab_model)
            session.segment(slide, tmp_path / name / "s", segmenter="stain")
            session.evaluate(held_out, tmp_path / name / "e", model=lab_model)
            others = session.dearray(array, tmp_path / name / "d")
            codebook = session.textons.fit(held_out, tmp_path / name / "codebook", size=8)
            image = next(held_out.parent.glob("*.jpg"))
            others += session.textons.encode(image, tmp_path / name, codebook=codebook, mpp=0.5)
        assert outcome.result.nuclei and not any(other.error for other in others)
    deployed, embedded = files_in(tmp_path / "deployed"), files_in(tmp_path / "embedded")
    assert Path("a/slide/result.json") in deployed
    assert deployed.keys() == embedded.keys()
    assert [name for name in deployed if deployed[name] != embedded[name]] == []


def test_a_model_trained_deployed_equals_the_embedded_one(lab, lab_cohort, lab_model, tmp_path):
    with lab.session() as session:
        session.train(lab_cohort, tmp_path / "deployed.model", **RECIPE)
    assert (tmp_path / "deployed.model").read_bytes() == lab_model.read_bytes()


def test_the_walk_through_runs_as_written(lab, tmp_path):
    page = (ROOT / "docs/integration.md").read_text()
    section = page.split("## Walk-through")[1].split("\n## ")[0]
    script = "".join(re.findall("```bash\n(.*?)```", section, re.DOTALL))
    assert (ROOT / "examples/node/node_modules").is_dir(), "run npm install, as the page says"
    for name in ("protos", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = [Path(sys.executable).parent, ROOT / ".tools/bin", os.environ["PATH"]]
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | lab.stack.client_env | {"PATH": os.pathsep.join(map(str, path))},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    printed = [json.loads(text) for text in re.findall(r"^\{$.*?^\}$", done.stdout, re.M | re.S)]
    ordered, upload, *_, job, feed, fhir, signed, listed, deleted, audit, from_node = printed
    assert ordered["state"] == "CASE_WAITING"
    assert upload["complete"] and job["state"] == "SUCCEEDED"
    assert job["result"]["slides"][0]["slideId"] == "A1"
    assert json.loads(fhir["json"])["id"] == listed["cases"][0]["id"] == ordered["id"]
    assert feed["cursor"] and [result["kind"] for result in signed["results"]] == ["RESULT_FIRST"]
    assert signed["signOut"]["label"] == "benign" and deleted == {"jobs": 1, "slides": 1}
    assert audit["records"][-1]["method"] == "DeleteCase"
    assert (from_node["accession"], from_node["status"]) == ("S27-0043", job["result"]["status"])
    shutil.unpack_archive(tmp_path / f"{from_node['id']}.zip", tmp_path / "reports")
    for folder in (tmp_path / "reports/1", tmp_path / "reports/0"):
        needed = set(re.findall(r'"(report/[^"]+)"', (folder / "report.html").read_text()))
        assert "report/overview.jpg" in needed and all((folder / n).is_file() for n in needed)


def test_a_case_comes_back_with_its_ids_and_a_damaged_slide_fails_alone(lab, tmp_path):
    (tmp_path / "damaged.png").write_bytes(new_image(tmp_path).read_bytes()[:5000])
    slides = lab.slide(), lab.caller.register(tmp_path / "damaged.png")
    accession = new_accession()
    job = lab.caller.finished(lab.caller.submit(*slides, accession=accession))
    sound, damaged = job.result.slides
    assert (job.state, job.accession) == (jobs_pb2.SUCCEEDED, accession)
    for number, result in enumerate(job.result.slides):
        assert (result.accession, result.slide_id) == (accession, f"{PRIVATE}-{number}")
        assert (result.specimen_id, result.slide_sha256) == (f"{PRIVATE} A", slides[number])
        assert result.model_sha256 == lab.caller.model
        assert result.software_version == secondread.__version__
    assert sound.nuclei and not sound.HasField("error")
    assert damaged.status == result_pb2.CANNOT_ASSESS and "damaged" in damaged.error.message
    assert (job.result.status, job.result.label) != (result_pb2.DECIDED, "benign")
    with lab.session() as session:
        assert len(DiagnosticReport.model_validate(session.jobs.fhir(job.id)).result) == 2


def test_blank_glass_is_a_valid_fhir_report_with_no_class(lab, tmp_path):
    Image.new("RGB", (224, 224), (243, 242, 244)).save(tmp_path / "glass.png")
    job = lab.caller.finished(lab.caller.submit(lab.caller.register(tmp_path / "glass.png")))
    with lab.session() as session:
        report = DiagnosticReport.model_validate(session.jobs.fhir(job.id))
    assert [coding.code for coding in report.conclusionCode[0].coding] == ["CANNOT_ASSESS"]


def test_an_upload_resumes_after_a_broken_connection(lab, tmp_path):
    data, stub = os.urandom(21 << 20), lab.caller.stub
    sha256, status = hashlib.sha256(data).hexdigest(), pb.GetUploadRequest()
    status.sha256, calls = sha256, []

    def cut_short():
        yield pb.UploadSlideRequest(sha256=sha256, file_sizes=[len(data)])
        for start in range(0, 10 << 20, 1 << 20):
            yield pb.UploadSlideRequest(data=data[start : start + (1 << 20)])
        eventually(lambda: calls and stub.GetUpload(status).received_bytes)
        calls[0].cancel()

    calls.append(stub.UploadSlide.future(cut_short()))
    eventually(calls[0].cancelled)
    assert 8 << 20 <= stub.GetUpload(status).received_bytes <= 10 << 20
    offset = stub.GetUpload(status).received_bytes
    rest = pb.UploadSlideRequest(
        sha256=sha256, file_sizes=[len(data)], offset=offset, data=data[offset:]
    )
    assert stub.UploadSlide(iter([rest])).complete
    assert lab.store.get(f"slides/{sha256}/source/upload") == data


def test_a_corrupt_start_is_found_when_the_client_resumes_and_is_then_forgotten(lab, tmp_path):
    path = new_image(tmp_path)
    data = path.read_bytes()
    sha256 = hashlib.sha256(data).hexdigest()
    wrong = pb.UploadSlideRequest(sha256=sha256, file_sizes=[len(data)], data=bytes(1000))
    assert lab.caller.stub.UploadSlide(iter([wrong])).received_bytes == 1000
    with pytest.raises(SecondreadError, match="do not match their SHA-256"):
        lab.caller.register(path)
    assert not [key for key in lab.contents() if sha256 in key]
    assert lab.caller.register(path) == sha256


def test_a_corrupt_upload_of_several_parts_leaves_nothing(lab):
    data = os.urandom(18 << 20)
    sha256 = hashlib.sha256(data).hexdigest()
    requests = [
        pb.UploadSlideRequest(sha256=sha256, file_sizes=[len(data)], data=data[: 9 << 20]),
        pb.UploadSlideRequest(data=bytes(9 << 20)),
    ]
    assert refusal(lab.caller.stub.UploadSlide, iter(requests)) == "INVALID_ARGUMENT"
    lab.store.abort_writes(f"slides/{sha256}/")  # Its empty marker waits for the next walk.
    assert not [key for key in lab.contents() if sha256 in key]


def test_a_message_past_the_limit_is_refused(lab):
    request = pb.ImportModelRequest(data=bytes(rpc.MAX_REQUEST_BYTES + 1))
    with pytest.raises(grpc.RpcError) as raised:
        lab.caller.stub.ImportModel(iter([request]))
    assert rpc.from_status(raised.value).code == Code.TOO_LARGE


def test_a_slide_in_an_allowed_bucket_is_read_in_place_and_outlives_its_case(lab, tmp_path):
    scans, path, stub = lab.stack.store(SCANS), new_image(tmp_path), lab.caller.stub
    key = f"2027/{PRIVATE} é+%.png"
    scans.put(key, path.read_bytes())
    sha256 = stub.RegisterSlide(pb.RegisterSlideRequest(uris=[f"s3://{SCANS}/{key}"])).sha256
    assert sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    job = lab.caller.finished(lab.caller.submit(sha256))
    assert job.result.slides[0].nuclei
    assert not list(lab.store.list(f"slides/{sha256}/source/"))

    scans.put(key, b"another slide")
    changed = lab.caller.finished(lab.caller.submit(sha256, accession=job.accession))
    assert changed.result.slides[0].status == result_pb2.CANNOT_ASSESS
    assert "changed or moved" in changed.result.slides[0].error.message
    assert stub.DeleteCase(pb.DeleteCaseRequest(accession=job.accession)).slides == 1
    assert scans.get(key) == b"another slide"

    for uri in ("s3://secondread/index/key", f"s3://{SCANS}/../secondread/index/key", str(path)):
        request = pb.RegisterSlideRequest(uris=[uri])
        assert refusal(stub.RegisterSlide, request) == "PERMISSION_DENIED"


def test_a_new_deployment_has_no_default_model(lab, tmp_path):
    with lab.only_gateway({"SECONDREAD_STORE": "s3://new-deployment"}) as caller:
        spec = analysis([caller.register(new_image(tmp_path))], "", "")
        request = pb.SubmitJobRequest(spec=spec)
        assert refusal(caller.stub.SubmitJob, request) == "FAILED_PRECONDITION"


def test_deleting_a_case_leaves_nothing_even_of_what_a_worker_writes_afterwards(lab):
    caller, own, shared = lab.caller, lab.slide(), lab.slide()
    other = caller.finished(caller.submit(shared))
    done = caller.finished(caller.submit(own, shared))
    late = lab.slide()
    with lab.proxy.holding(lambda r: r.method == "PUT" and late in r.path) as hold:
        running = caller.submit(late, accession=done.accession)
        eventually(lambda: hold.requests)
        deleted = caller.stub.DeleteCase(pb.DeleteCaseRequest(accession=done.accession))
        assert deleted == pb.DeleteCaseResponse(jobs=2, slides=2, kept_for=[other.id])
    eventually(lambda: events(lab.stack["segmenter"], job=running.id))
    eventually(lambda: events(lab.stack["gateway"], job=running.id, event="job given up"))

    traces = [
        key for key in lab.contents() if re.search(f"{own}|{late}|{done.id}|{running.id}", key)
    ]
    assert set(traces) == {
        *(f"slides/{sha256}/record" for sha256 in (own, late)),
        *(
            key
            for job in (done, running)
            for key in (f"jobs/{job.id}/record", f"deletions/{job.id}")
        ),
    }
    assert not any(PRIVATE.encode() in lab.store.get(key) for key in traces)
    assert refusal(caller.stub.GetJob, pb.GetJobRequest(id=done.id)) == "NOT_FOUND"
    assert caller.get(other) == other and lab.store.exists(f"slides/{shared}/source/upload")
    audit = caller.stub.ListAuditRecords(pb.ListAuditRecordsRequest(accession=done.accession))
    methods = [record.method for record in audit.records]
    assert methods == ["SubmitJob", "WatchJob", "SubmitJob", "DeleteCase"]
    assert {record.caller for record in audit.records} == {"admin.local"}


def test_logs_and_metrics_tell_of_each_job_and_of_no_patient(lab, lab_model, tmp_path):
    (tmp_path / f"{PRIVATE}.tiff").write_bytes(f"II*\0{PRIVATE}".encode() * 50)
    with lab.session() as session:
        paths, accession = [new_image(tmp_path), tmp_path / f"{PRIVATE}.tiff"], new_accession()
        session.analyze(paths, tmp_path / "out", model=lab_model, mpp=0.5, accession=accession)
        (job,) = session.jobs.list(accession)
    assert refusal(lab.caller.stub.GetJob, pb.GetJobRequest(id=PRIVATE)) == "NOT_FOUND"

    for name in SERVICES:
        process = lab.stack[name]
        assert events(process, job=job.id, event="call", code="OK")
        assert PRIVATE not in process.log.read_text() + scrape(process)
        assert metric(process, "secondread_calls_total", service=name, code="OK")
        assert metric(process, "secondread_call_seconds_sum", service=name)
        for gauge in ("calls_in_flight", "megapixels_total", "nuclei_total"):
            assert metric(process, f"secondread_{gauge}", service=name) is not None
    assert not [entry for entry in lab.store.list("") if PRIVATE in entry.key]
    assert metric(lab.stack["segmenter"], "secondread_nuclei_total")
    assert metric(lab.stack["texton"], "secondread_megapixels_total")
    gateway = lab.stack["gateway"]
    assert metric(gateway, "secondread_calls_total", code="NOT_FOUND")
    assert metric(gateway, "secondread_results_total", status="CANNOT_ASSESS")
    assert metric(gateway, "secondread_turnaround_seconds_sum", kind="analysis")
    assert metric(gateway, "secondread_stored_bytes", kind="uploads") is not None
