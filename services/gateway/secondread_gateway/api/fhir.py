"""An analysis as a FHIR R4 DiagnosticReport: preliminary, and marked as made by a machine."""

from typing import Any

from secondread.v1.jobs_pb2 import Job
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, CaseResult, Result, Status

_TERMS = "http://terminology.hl7.org/CodeSystem/"
_PATHOLOGY_STUDY = {
    "coding": [{"system": "http://loinc.org", "code": "11526-1", "display": "Pathology study"}],
    "text": "Second read of breast histopathology",
}
_CAUTION = "Made by research software, not a medical device, and not reviewed by a pathologist."
_SYNTHETIC = "The model was trained on generated images, so this says nothing about a patient."


def diagnostic_report(job: Job) -> dict[str, Any]:
    """Only a decided class is ever coded: a leaning is in the text alone."""
    case, first = job.result, job.result.slides[0]
    device = {
        "resourceType": "Device",
        "id": "secondread",
        "deviceName": [{"name": "secondread", "type": "model-name"}],
        "version": [
            {"type": {"text": "software"}, "value": first.software_version},
            {"type": {"text": "model SHA-256"}, "value": first.model_sha256},
        ],
    }
    observations = [_observation(number, slide) for number, slide in enumerate(case.slides, 1)]
    accession = {"type": {"coding": [{"system": _TERMS + "v2-0203", "code": "ACSN"}]}}
    labels, sentences = [{"system": _TERMS + "v3-ObservationValue", "code": "AIAST"}], []
    if first.synthetic:
        labels.append({"system": _TERMS + "v3-ActReason", "code": "HTEST"})
        sentences.append(_SYNTHETIC)
    return {
        "resourceType": "DiagnosticReport",
        "id": job.id,
        "meta": {"security": labels},
        "contained": [device, *observations],
        "identifier": [
            {"system": "urn:secondread:job", "value": job.id},
            *([accession | {"value": job.accession}] if job.accession.strip() else []),
        ],
        "status": "preliminary",
        "category": [{"coding": [{"system": _TERMS + "v2-0074", "code": "SP"}]}],
        "code": _PATHOLOGY_STUDY,
        "issued": job.finish_time.ToJsonString(),
        "result": [{"reference": f"#{observation['id']}"} for observation in observations],
        "conclusion": " ".join([*sentences, _words(case), _CAUTION]),
        "conclusionCode": [_concept(case)],
    }


def _observation(number: int, slide: Result) -> dict[str, Any]:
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
        "device": {"reference": "#secondread"},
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
