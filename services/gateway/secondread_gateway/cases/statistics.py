"""Agreement, the share decided, turnaround and drift, from the worklist's rows."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from secondread.v1 import cases_pb2 as pb
from secondread.v1.cases_pb2 import CaseStatistics, Share
from secondread.v1.records_pb2 import CaseRow, SlideFigures
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED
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
    months = {one.case.id: one.month for one in chosen}
    own = [one.row for one in chosen]
    shadows = [row.shadow for row in own if row.HasField("shadow")]
    return pb.GetCaseStatisticsResponse(
        overall=_figures("", own, [slide for row in own for slide in row.slides]),
        by_model=_grouped(own, lambda row: row.case.models, "model"),
        by_scanner=_grouped(own, lambda row: row.case.scanners or [""], "scanner"),
        by_month=_grouped(own, lambda row: [months[row.case.id]]),
        by_shadow_model=_grouped(shadows, lambda row: row.case.models, "model"),
    )


def drift(slides: Sequence[SlideFigures]) -> CaseStatistics:
    """The figures that are over slides."""

    def mean(name: str, less: float = 0) -> float | None:
        values = [getattr(one, name) for one in slides if one.HasField(name)]  # type: ignore[arg-type]
        return statistics.fmean(values) - less if values else None

    return CaseStatistics(
        uncalibrated=share([slide.uncalibrated for slide in slides]),
        mean_suspicion=mean("suspicion"),
        score_drift=mean("score_percentile", 0.5),
        look_drift=mean("look_distance"),
    )


def share(outcomes: Sequence[bool]) -> Share:
    """With Wilson's interval. SciPy has it too, but would add a second to each gateway's start."""
    count, total = sum(outcomes), len(outcomes)
    if not total:
        return Share()
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    low, high = max(centre - reach, 0), min(centre + reach, 1)
    return Share(count=count, total=total, value=count / total, low=low, high=high)


def _grouped(
    cases: Iterable[CaseRow], keys: Callable[[CaseRow], Iterable[str]], of_slides: str = ""
) -> list[CaseStatistics]:
    """`of_slides` names the field in which a slide must have the group's key to count for it."""
    groups = defaultdict(list)
    for row in cases:
        for key in keys(row):
            groups[key].append(row)
    return [
        _figures(
            key,
            group,
            [
                s
                for row in group
                for s in row.slides
                if not of_slides or getattr(s, of_slides) == key
            ],
        )
        for key, group in sorted(groups.items())
    ]


def _figures(key: str, group: Sequence[CaseRow], slides: Sequence[SlideFigures]) -> CaseStatistics:
    cases = [row.case for row in group]
    outcomes = [(case.verdict.status, case.concordance) for case in cases]
    compared = [(status, found) for status, found in outcomes if found]
    waits = sorted(row.turnaround_s for row in group if row.HasField("turnaround_s"))
    figures = CaseStatistics(
        key=key,
        cases=len(cases),
        decided=share([status == DECIDED for status, _ in outcomes]),
        cannot_assess=share([status == CANNOT_ASSESS for status, _ in outcomes]),
        agreement=share([found == pb.CONCORDANT for _, found in compared]),
        decided_agreement=share(
            [f == pb.CONCORDANT for status, f in compared if status == DECIDED]
        ),
        signed_out=sum(case.HasField("sign_out") for case in cases),
        model_worse=sum(found == pb.MODEL_WORSE for _, found in compared),
        model_milder=sum(found == pb.MODEL_MILDER for _, found in compared),
        reviewer_agreement=share([row.opinion == pb.AGREE for row in group if row.opinion]),
        turnaround_median_s=statistics.median(waits) if waits else None,
        turnaround_p90_s=waits[math.ceil(0.9 * len(waits)) - 1] if waits else None,
        labels=Counter(label for case in cases if (label := case.verdict.label)),
    )
    figures.MergeFrom(drift(slides))
    return figures
