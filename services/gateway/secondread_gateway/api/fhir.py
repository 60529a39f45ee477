"""A case as a FHIR R4 DiagnosticReport: preliminary, and marked as made by a machine."""

from collections.abc import Sequence
from typing import Any

from secondread.errors import Code, SecondreadError
from secondread.v1.cases_pb2 import SLIDE_RUNNING, Case
from secondread.v1.jobs_pb2 import Job
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, CaseResult, Result, Status
from secondread_gateway.cases import slides

_TERMS = "http://terminology.hl7.org/CodeSystem/"
_PATHOLOGY_STUDY = {
    "coding": [{"system": "http://loinc.org", "code": "11526-1", "display": "Pathology study"}],
    "text": "Second read of breast histopathology",
}
_CAUTION = "Made by research software, not a medical device, and not reviewed by a pathologist."
_SYNTHETIC = "The model was trained on generated images, so this says nothing about a patient."
_TRIAL = "This is a trial of a model on some slides, and not the verdict on the case."
_BLIND = "The second read is hidden until a pathologist has given theirs. Follow the link."


def of_case(case: Case, link: str, job_id: str = "") -> dict[str, Any]:
    """The report on every slide that counts. A blind case gives only its link until sign-out."""
    finished = [slide for slide in slides.counting(case.slides) if slide.state != SLIDE_RUNNING]
    if not finished:
        raise SecondreadError("No slide of this case has a result yet.", Code.NOT_READY)
    for slide in finished:  # One whose job failed has no ids in its result.
        ids = Result(specimen_id=slide.specimen_id, slide_id=slide.slide_id)
        ids.slide_sha256, ids.model_sha256 = slide.sha256, slide.model
        slide.result.MergeFrom(ids)
    job = Job(id=job_id or case.id, accession=case.accession, result=case.verdict)
    job.result.slides.extend(slide.result for slide in finished)
    job.finish_time.CopyFrom(case.results[-1].issue_time if case.results else case.update_time)
    report = diagnostic_report(job, case.notes)
    report["identifier"].append({"system": "urn:secondread:case", "value": case.id})
    if not job_id:
        del report["identifier"][0]
    if case.finished_slides < case.expected_slides:
        report["status"] = "partial"
    if link:
        report["presentedForm"] = [{"contentType": "text/html", "url": link, "title": "Evidence"}]
    if case.blind and not case.HasField("sign_out"):
        for element in ("contained", "result", "conclusionCode"):
            del report[element]
        report["conclusion"] = _BLIND
    return report


def diagnostic_report(job: Job, notes: Sequence[str] = ()) -> dict[str, Any]:
    """Only a decided class is ever coded: a leaning is in the text alone."""
    case = job.result
    made_by = [(slide.software_version, slide.model_sha256) for slide in case.slides]
    devices = {
        maker: f"secondread-{index + 1}" if index else "secondread"
        for index, maker in enumerate(dict.fromkeys(made_by))
    }
    observations = [
        _observation(index + 1, slide, devices[made_by[index]])
        for index, slide in enumerate(case.slides)
    ]
    accession = {"type": {"coding": [{"system": _TERMS + "v2-0203", "code": "ACSN"}]}}
    labels, sentences = [{"system": _TERMS + "v3-ObservationValue", "code": "AIAST"}], []
    if any(slide.synthetic for slide in case.slides):
        labels.append({"system": _TERMS + "v3-ActReason", "code": "HTEST"})
        sentences.append(_SYNTHETIC)
    if job.trial:
        sentences.append(_TRIAL)
    return {
        "resourceType": "DiagnosticReport",
        "id": job.id,
        "meta": {"security": labels},
        "contained": [*(_device(name, *maker) for maker, name in devices.items()), *observations],
        "identifier": [
            {"system": "urn:secondread:job", "value": job.id},
            *([accession | {"value": job.accession}] if job.accession.strip() else []),
        ],
        "status": "preliminary",
        "category": [{"coding": [{"system": _TERMS + "v2-0074", "code": "SP"}]}],
        "code": _PATHOLOGY_STUDY,
        "issued": job.finish_time.ToJsonString(),
        "result": [{"reference": f"#{observation['id']}"} for observation in observations],
        "conclusion": " ".join([*sentences, _words(case), *notes, _CAUTION]),
        "conclusionCode": [_concept(case)],
    }


def _device(name: str, software: str, model: str) -> dict[str, Any]:
    versions = {"software": software, "model SHA-256": model}
    return {
        "resourceType": "Device",
        "id": name,
        "deviceName": [{"name": "secondread", "type": "model-name"}],
        "version": [{"type": {"text": k}, "value": v} for k, v in versions.items() if v],
    }


def _observation(number: int, slide: Result, device: str) -> dict[str, Any]:
    identifiers = {"slide": slide.slide_id, "slide-sha256": slide.slide_sha256}
    observation: dict[str, Any] = {
        "resourceType": "Observation",
        "id": f"slide-{number}",
        "identifier": [
            {"system": f"urn:secondread:{kind}", "value": value}
            for kind, value in identifiers.items()
            if value.strip()
        ],
        "status": "preliminary",
        "code": _PATHOLOGY_STUDY,
        "device": {"reference": f"#{device}"},
        "note": [{"text": _words(slide)}],
    }
    if slide.specimen_id.strip():
        observation["specimen"] = {"identifier": {"value": slide.specimen_id}}
    if slide.status == CANNOT_ASSESS:
        absent = {"system": _TERMS + "data-absent-reason", "code": "not-performed"}
        return observation | {"dataAbsentReason": {"coding": [absent]}}
    shares = [
        {"code": {"text": f"Probability of {name}"}, "valueQuantity": {"value": round(share, 4)}}
        for name, share in sorted(slide.probabilities.items())
    ]
    return observation | {"valueCodeableConcept": _concept(slide), "component": shares}


def _concept(verdict: CaseResult | Result) -> dict[str, Any]:
    codings = [{"system": "urn:secondread:status", "code": Status.Name(verdict.status)}]
    if verdict.status == DECIDED:
        codings.append({"system": "urn:secondread:class", "code": " ".join(verdict.label.split())})
    return {"coding": codings}


def _words(verdict: CaseResult | Result) -> str:
    if verdict.status == CANNOT_ASSESS:
        opening = "Cannot assess."
    else:
        chance = f"{verdict.label} (probability {verdict.probabilities[verdict.label]:.2f})."
        opening = (
            f"Decided: {chance}" if verdict.status == DECIDED else f"Needs review; leans {chance}"
        )
    return " ".join([opening, *(reason.message for reason in verdict.reasons)])
