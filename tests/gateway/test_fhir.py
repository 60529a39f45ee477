import json

import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from hypothesis import given
from hypothesis import strategies as st

from secondread.errors import Code
from secondread.v1 import result_pb2
from secondread.v1.jobs_pb2 import Job
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, NEEDS_REVIEW, CaseResult, Result
from secondread_gateway.api.fhir import diagnostic_report
from tests.gateway.front_desk import Desk, code_of

VERDICTS = {
    DECIDED: {"label": "benign", "probabilities": {"benign": 0.97, "malignant": 0.03}},
    NEEDS_REVIEW: {
        "label": "benign",
        "probabilities": {"benign": 0.6, "malignant": 0.4},
        "reasons": [{"code": result_pb2.UNCERTAIN, "message": "Both classes are plausible."}],
    },
    CANNOT_ASSESS: {"reasons": [{"code": result_pb2.NO_TISSUE, "message": "No tissue."}]},
}


def report_on(status, accession="S27-0042", slide_id="A1", synthetic=False):
    slide = Result(
        status=status,
        slide_id=slide_id,
        specimen_id=slide_id,
        slide_sha256="1" * 64,
        model_sha256="2" * 64,
        software_version="1.0",
        synthetic=synthetic,
        **VERDICTS[status],
    )
    result = CaseResult(status=status, slides=[slide, slide], **VERDICTS[status])
    job = Job(id="0" * 32, accession=accession, result=result, finish_time={"seconds": 1})
    return diagnostic_report(job)


def has_an_empty_element(value):
    """FHIR's JSON forbids them, and the validator lets some through."""
    children = value.values() if isinstance(value, dict) else value
    nested = isinstance(value, dict | list) and any(map(has_an_empty_element, children))
    return nested or value in ("", [], {}, None)


@pytest.mark.parametrize("status", VERDICTS)
def test_each_status_is_a_valid_preliminary_report_marked_as_machine_made(status):
    report = DiagnosticReport.model_validate_json(json.dumps(report_on(status)))
    device, *observations = report.contained
    assert {report.status, *(one.status for one in observations)} == {"preliminary"}
    assert [tag.code for tag in report.meta.security] == ["AIAST"]
    assert "not reviewed by a pathologist" in report.conclusion
    assert [version.value for version in device.version] == ["1.0", "2" * 64]
    assert [one.reference for one in report.result] == [f"#{one.id}" for one in observations]
    assert report.identifier[1].value == "S27-0042"


@pytest.mark.parametrize(
    ("status", "codes"),
    [
        (DECIDED, ["DECIDED", "benign"]),
        (NEEDS_REVIEW, ["NEEDS_REVIEW"]),
        (CANNOT_ASSESS, ["CANNOT_ASSESS"]),
    ],
)
def test_only_a_decided_class_is_coded(status, codes):
    report = report_on(status)
    assert [coding["code"] for coding in report["conclusionCode"][0]["coding"]] == codes
    assert ('"code": "benign"' in json.dumps(report)) == (status == DECIDED)
    assert ("dataAbsentReason" in report["contained"][1]) == (status == CANNOT_ASSESS)


def test_a_model_trained_on_generated_images_gives_a_report_marked_as_test_data():
    report = DiagnosticReport.model_validate(report_on(DECIDED, synthetic=True))
    assert [tag.code for tag in report.meta.security] == ["AIAST", "HTEST"]
    assert report.conclusion.startswith("The model was trained on generated images")


@given(st.sampled_from(list(VERDICTS)), st.text(max_size=8), st.text(max_size=8))
def test_any_ids_give_a_valid_report(status, accession, slide_id):
    report = report_on(status, accession, slide_id)
    DiagnosticReport.model_validate(report)
    assert not has_an_empty_element(report)


def test_an_unfinished_or_cancelled_job_has_no_report(store):
    desk = Desk(store)
    job = desk.submit()
    assert code_of(desk.GetDiagnosticReport, id=job.id) == Code.NOT_READY
    desk.CancelJob(id=job.id)
    assert code_of(desk.GetDiagnosticReport, id=job.id) == Code.NOT_READY
