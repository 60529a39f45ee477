"""Agreement, the share decided, turnaround and drift, from the worklist's rows."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from secondread.v1 import cases_pb2 as pb
from secondread.v1.cases_pb2 import CaseStatistics, Share
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED
from secondread_gateway.cases.facts import Facts, Outcome, SlideFacts
from secondread_gateway.cases.worklist import Listed, matching

_Z = statistics.NormalDist().inv_cdf(0.975)


def of_cases(
    cases: Sequence[Listed], request: pb.GetCaseStatisticsRequest, person: str
) -> pb.GetCaseStatisticsResponse:
    query = pb.ListCasesRequest(
        states=[pb.CASE_COMPLETE, pb.CASE_INCOMPLETE], model=request.model, scanner=request.scanner
    )
    first, last = request.first_month, request.last_month or "9999"
    chosen = [
        one
        for _, one, hidden in matching(cases, query, person)
        if not hidden and first <= one.month <= last
    ]
    own = [one.facts for one in chosen]
    shadows = [case.shadow for case in own if case.shadow]
    return pb.GetCaseStatisticsResponse(
        overall=_figures("", own),
        by_model=_grouped(((key, case) for case in own for key in case.models), "model"),
        by_scanner=_grouped(((key, c) for c in own for key in c.scanners or [""]), "scanner"),
        by_month=_grouped((one.month, one.facts) for one in chosen),
        by_shadow_model=_grouped(((key, case) for case in shadows for key in case.models), "model"),
    )


def drift(slides: Sequence[SlideFacts]) -> CaseStatistics:
    """The figures that are over slides."""

    def mean(values: Iterable[float | None], less: float = 0) -> float | None:
        known = [value for value in values if value is not None]
        return statistics.fmean(known) - less if known else None

    return CaseStatistics(
        uncalibrated=share(sum([slide.uncalibrated for slide in slides]), len(slides)),
        mean_suspicion=mean([slide.suspicion for slide in slides]),
        score_drift=mean([slide.score_percentile for slide in slides], 0.5),
        look_drift=mean([slide.look_distance for slide in slides]),
    )


def share(count: int, total: int) -> Share:
    """With Wilson's interval. SciPy has it too, but would add a second to each gateway's start."""
    if not total:
        return Share()
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    low, high = max(centre - reach, 0), min(centre + reach, 1)
    return Share(count=count, total=total, value=count / total, low=low, high=high)


def _grouped(keyed: Iterable[tuple[str, Facts]], of_slides: str = "") -> list[CaseStatistics]:
    groups = defaultdict(list)
    for key, case in keyed:
        groups[key].append(case)
    return [_figures(key, groups[key], of_slides) for key in sorted(groups)]


def _figures(key: str, cases: Sequence[Facts], of_slides: str = "") -> CaseStatistics:
    """`of_slides` names the field in which a slide must have the group's key to count for it."""
    outcomes = Counter([case.outcome for case in cases])

    def count(holds: Callable[[Outcome], object]) -> int:
        return sum(times for outcome, times in outcomes.items() if holds(outcome))

    waits = sorted([case.turnaround_s for case in cases if case.turnaround_s is not None])
    labels = {outcome.label for outcome in outcomes} - {""}
    figures = CaseStatistics(
        key=key,
        cases=len(cases),
        decided=share(count(lambda one: one.status == DECIDED), len(cases)),
        cannot_assess=share(count(lambda one: one.status == CANNOT_ASSESS), len(cases)),
        agreement=share(
            count(lambda one: one.concordance == pb.CONCORDANT), count(lambda one: one.concordance)
        ),
        decided_agreement=share(
            count(lambda one: one.status == DECIDED and one.concordance == pb.CONCORDANT),
            count(lambda one: one.status == DECIDED and one.concordance),
        ),
        signed_out=count(lambda one: one.signed_out),
        model_worse=count(lambda one: one.concordance == pb.MODEL_WORSE),
        model_milder=count(lambda one: one.concordance == pb.MODEL_MILDER),
        reviewer_agreement=share(
            count(lambda one: one.opinion == pb.AGREE), count(lambda one: one.opinion)
        ),
        turnaround_median_s=statistics.median(waits) if waits else None,
        turnaround_p90_s=waits[math.ceil(0.9 * len(waits)) - 1] if waits else None,
        labels={x: sum(n for one, n in outcomes.items() if one.label == x) for x in labels},
    )
    slides = [s for c in cases for s in c.slides if not of_slides or getattr(s, of_slides) == key]
    figures.MergeFrom(drift(slides))
    return figures
