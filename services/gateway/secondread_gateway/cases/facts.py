"""What statistics read of a row, as plain values. Reading a message's fields is far slower."""

from typing import NamedTuple

from secondread.v1.records_pb2 import CaseRow, SlideFigures


class Outcome(NamedTuple):
    """Many cases share one, so they are counted by it."""

    status: int
    label: str
    concordance: int
    signed_out: bool
    opinion: int


class SlideFacts(NamedTuple):
    model: str
    scanner: str
    submit_time_s: int
    uncalibrated: bool
    suspicion: float | None
    score_percentile: float | None
    look_distance: float | None


class Facts(NamedTuple):
    outcome: Outcome
    turnaround_s: float | None
    models: tuple[str, ...]
    scanners: tuple[str, ...]
    slides: tuple[SlideFacts, ...]
    shadow: "Facts | None"


def facts_of(row: CaseRow) -> Facts:
    case, verdict = row.case, row.case.verdict
    signed_out = case.HasField("sign_out")
    return Facts(
        Outcome(verdict.status, verdict.label, case.concordance, signed_out, row.opinion),
        row.turnaround_s if row.HasField("turnaround_s") else None,
        tuple(case.models),
        tuple(case.scanners),
        tuple(map(_of_slide, row.slides)),
        facts_of(row.shadow) if row.HasField("shadow") else None,
    )


def _of_slide(slide: SlideFigures) -> SlideFacts:
    return SlideFacts(
        slide.model,
        slide.scanner,
        slide.submit_time_s,
        slide.uncalibrated,
        slide.suspicion if slide.HasField("suspicion") else None,
        slide.score_percentile if slide.HasField("score_percentile") else None,
        slide.look_distance if slide.HasField("look_distance") else None,
    )
