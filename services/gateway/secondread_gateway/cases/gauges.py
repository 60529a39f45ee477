"""Metrics over all cases. They come from the worklist, so every gateway gives the same."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from prometheus_client import Gauge

from secondread.v1 import cases_pb2 as pb
from secondread_gateway.cases.statistics import drift
from secondread_gateway.cases.worklist import Listed
from secondread_gateway.metrics import MODELS, SCANNERS

_DRIFT_WINDOW_S = 7 * 86_400
_SOURCE = ["model", "scanner"]

CASES = Gauge("secondread_cases", "Cases in the store.", ["state"])
DISCORDANT = Gauge(
    "secondread_discordant_cases",
    "Cases whose decision or leaning differs from the signed-out diagnosis.",
    ["direction", "reviewed"],
)
SLIDES = Gauge("secondread_drift_slides", "Slides of cases in the last 7 days.", _SOURCE)
SCORE_DRIFT = Gauge(
    "secondread_score_drift", "Their mean rank among calibration's scores, less 0.5.", _SOURCE
)
LOOK_DRIFT = Gauge(
    "secondread_look_drift", "Their mean distance from a calibrated look; 1 is the limit.", _SOURCE
)
UNCALIBRATED = Gauge(
    "secondread_uncalibrated_ratio", "The share of them from an uncalibrated source.", _SOURCE
)


def show(cases: Sequence[Listed]) -> None:
    states = Counter(one.case.state for one in cases)
    for name, state in pb.CaseState.items()[1:]:
        CASES.labels(name.removeprefix("CASE_").lower()).set(states[state])
    outcomes = Counter((one.case.concordance, one.case.reviewed) for one in cases)
    for direction in (pb.MODEL_WORSE, pb.MODEL_MILDER):
        for reviewed in (False, True):
            labels = pb.Concordance.Name(direction).lower(), str(reviewed).lower()
            DISCORDANT.labels(*labels).set(outcomes[direction, reviewed])
    _show_drift(cases)


def _show_drift(cases: Sequence[Listed]) -> None:
    since, by_source = time.time() - _DRIFT_WINDOW_S, defaultdict(list)
    for case in (one.facts for one in cases if one.case.update_time.seconds > since):
        for slide in (slide for slide in case.slides if slide.submit_time_s > since):
            by_source[MODELS.label(slide.model), SCANNERS.label(slide.scanner)].append(slide)
    figures = {source: drift(slides) for source, slides in by_source.items()}
    for gauge in (SLIDES, SCORE_DRIFT, LOOK_DRIFT, UNCALIBRATED):
        gauge.clear()
    for source, found in figures.items():
        SLIDES.labels(*source).set(found.uncalibrated.total)
        UNCALIBRATED.labels(*source).set(found.uncalibrated.value)
        if found.HasField("score_drift"):
            SCORE_DRIFT.labels(*source).set(found.score_drift)
        if found.HasField("look_drift"):
            LOOK_DRIFT.labels(*source).set(found.look_drift)
