"""The words of a slide's report. Those for a verdict are in `secondread.triage`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from secondread import triage
from secondread.blocks import BLOCKS
from secondread.features import FEATURES
from secondread.v1 import result_pb2 as pb
from secondread.v1.common_pb2 import RegionKind

NAMED = {one.name: one for one in chain(FEATURES, *(block.columns for block in BLOCKS.values()))}
"""Every feature that an explanation may name: a region's, or a square's."""

_PRINTED_SHARES = 3
_CAUSES = {
    "pen": "ink",
    "fold": "folds",
    "coverslip": "coverslip edge",
    "incomplete": "not all scored",
    "uncalibrated_source": "from another source",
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


def patient_causes(patient: pb.PatientResult, cores: Sequence[pb.CoreResult]) -> str:
    """What kept each core from a decision. A patient's own reason says only that some were."""
    counts = Counter(causes(core.reasons) for core in cores if core.reasons)
    found = [f"{count(number, 'core')}: {why}" for why, number in counts.items()]
    if patient.cores > len(cores):
        found.append("see the other arrays")
    return "; ".join(found) or causes(patient.reasons)


def error_rates(result: pb.Result) -> str:
    if not result.HasField("error_rates"):
        return "This is the model's call. It can be wrong."
    rates, classes = result.error_rates, result.classes
    worse = f"{classes[1]} patients" if len(classes) == 2 else "the patients of each worse class"
    return (
        f"The model is set to decide at most {100 * rates.miss_rate:.3g}% of {worse} as milder "
        f"than they are, and {100 * rates.false_alarm_rate:.3g}% of {classes[0]} patients as worse."
    )


def title(feature: str) -> str:
    """A block that has no named features has one share, under its own name."""
    if feature in NAMED:
        return NAMED[feature].title
    return {"textons": "Texture"}.get(feature, feature.replace("_", " ").capitalize())


def sources_of_score(region: pb.RegionResult) -> str:
    explanation = region.explanation
    if not (explanation.contributions or explanation.appearance_share):
        return ""
    named = 100 - round(100 * explanation.appearance_share)
    return f"Of the score, {named}% is from named features and {100 - named}% from appearance."


def largest_shares(region: pb.RegionResult, classes: Sequence[str]) -> str:
    towards = classes[0], worse_than_mildest(classes)
    shares = [
        f"{title(one.feature).lower()} {abs(one.share):.0%} ({towards[one.share > 0]})"
        for one in region.explanation.contributions[:_PRINTED_SHARES]
    ]
    return f"Largest shares of the score: {'; '.join(shares)}." if shares else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def area(area_um2: float) -> str:
    if not area_um2:
        return "none"
    return f"{area_um2 / 1e6:,.2f} mm²" if area_um2 >= 1e4 else f"{area_um2:,.0f} µm²"


def length(length_um: float) -> str:
    return f"{length_um / 1000:,.1f} mm" if length_um >= 1000 else f"{length_um:.0f} µm"
