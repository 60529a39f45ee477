"""The words of a slide's report. Those for a verdict are in `secondread.triage`."""

from collections.abc import Sequence
from dataclasses import replace

from secondread import triage
from secondread.features import FEATURES
from secondread.v1 import result_pb2 as pb
from secondread.v1.common_pb2 import RegionKind

TITLES = {feature.name: feature.title for feature in FEATURES} | {"textons": "Texture"}

_PRINTED_SHARES = 3
_CAUSES = {
    "pen": "pen marks",
    "fold": "folds",
    "coverslip": "coverslip edge",
    "artefact": "ink, folds or damage",
}


def read_region(region: pb.RegionResult, result: pb.Result) -> triage.Reading:
    """A region is ranked, never decided. A low score means nothing if the slide was refused."""
    if not region.rank:
        return replace(triage.UNASSESSED, title="Not scored")
    if region.score >= 0.5:
        return triage.leaning(f"Leans {worse_than_mildest(result.classes)}", 1)
    if result.status == pb.CANNOT_ASSESS:
        return triage.UNASSESSED
    return triage.leaning(f"Leans {result.classes[0]}", 0)


def worse_than_mildest(classes: Sequence[str]) -> str:
    return classes[1] if len(classes) == 2 else f"worse than {classes[0]}"


def region_name(region: pb.RegionResult) -> str:
    if region.kind == RegionKind.IMAGE:
        return "Whole image"
    kind = "Region" if region.kind == RegionKind.DRAWN else RegionKind.Name(region.kind).title()
    return region.name or f"{kind} {region.id}"


def cause(name: str) -> str:
    """Why tissue was left out, from a key of `Coverage.left_out_um2` or a `ReasonCode`'s name."""
    return _CAUSES.get(name.lower(), name.lower().replace("_", " "))


def causes(reasons: Sequence[pb.Reason]) -> str:
    return ", ".join(dict.fromkeys(cause(pb.ReasonCode.Name(reason.code)) for reason in reasons))


def largest_shares(region: pb.RegionResult, classes: Sequence[str]) -> str:
    towards = classes[0], worse_than_mildest(classes)
    shares = [
        f"{TITLES[one.feature].lower()} {abs(one.share):.0%} ({towards[one.share > 0]})"
        for one in region.explanation.contributions[:_PRINTED_SHARES]
    ]
    return f"Largest shares of the score: {'; '.join(shares)}." if shares else ""


def area(area_um2: float) -> str:
    return f"{area_um2 / 1e6:,.2f} mm²" if area_um2 >= 1e5 else f"{area_um2:,.0f} µm²"
