"""The desk's words for states, verdicts, shares and lengths of time."""

import time
from collections.abc import Sequence
from dataclasses import replace

from google.protobuf.timestamp_pb2 import Timestamp

from secondread import triage
from secondread.v1 import cases_pb2 as pb
from secondread.v1.result_pb2 import DECIDED

STATES = {
    pb.CASE_WAITING: "Waiting for slides",
    pb.CASE_INCOMPLETE: "Incomplete",
    pb.CASE_COMPLETE: "Complete",
    pb.CASE_CANCELLED: "Cancelled",
    pb.CASE_NOT_ELIGIBLE: "No H&E breast slide",
}
RESULTS = {
    pb.RESULT_FIRST: "Result issued",
    pb.RESULT_INCOMPLETE: "Incomplete result issued",
    pb.RESULT_CORRECTION: "Correction issued",
}
OPINIONS = {pb.AGREE: "agreed", pb.DISAGREE: "disagreed"}
DISCORDANCES = {pb.MODEL_WORSE: "the model says worse", pb.MODEL_MILDER: "the model says milder"}


def reading(verdict: triage.Verdict, classes: Sequence[str]) -> triage.Reading:
    """A class that only an earlier model of the case had is not shown as mild."""
    known = verdict.label in classes or not verdict.label
    found = triage.read_verdict(verdict, classes if known else ["", verdict.label])
    return replace(found, title=f"Decided: {found.title}") if verdict.status == DECIDED else found


def diagnosis(sign_out: pb.SignOut) -> str:
    return sign_out.label or ", ".join(sign_out.codes)


def slide_name(slide: pb.CaseSlide | pb.OrderedSlide) -> str:
    unnamed = f"Slide {slide.number}" if isinstance(slide, pb.CaseSlide) else "A slide"
    return " · ".join(filter(None, (slide.specimen_id, slide.slide_id or unnamed)))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{share:.0%}" if share in (0, 1) else triage.chance(share)


def duration(seconds: float) -> str:
    for unit, length_s, up_to_s in (("s", 1, 90), ("min", 60, 5400), ("h", 3600, 172_800)):
        if seconds < up_to_s:
            return f"{max(seconds, 0) / length_s:.0f} {unit}"
    return f"{seconds / 86_400:.0f} days"


def age(moment: Timestamp) -> str:
    return f"{duration(time.time() - moment.seconds)} ago"
