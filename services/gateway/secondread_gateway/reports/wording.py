"""How results read and what colour they have. Only a decided one ever looks like its class."""

from collections.abc import Sequence
from dataclasses import dataclass

from secondread.features import FEATURES
from secondread.v1 import result_pb2 as pb
from secondread.v1.common_pb2 import RegionKind

# From Okabe and Ito's palette, which colour-blind readers can tell apart, and a dark red.
_MILDEST, _LESS_BAD, _WORST = (0, 114, 178), (204, 121, 167), (163, 22, 28)
_LEANS_WORSE, _LEANS_MILD = (213, 94, 0), (240, 228, 66)
_UNASSESSED, _CONTROL = (0, 0, 0), (153, 153, 153)

TITLES = {feature.name: feature.title for feature in FEATURES} | {"textons": "Texture"}

_SIGNS = ("+", "+?", "×", "?", "–", "C")  # In order of urgency.
_PRINTED_SHARES = 3
_CAUSES = {
    "pen": "pen marks",
    "fold": "folds",
    "coverslip": "coverslip edge",
    "artefact": "ink, folds or damage",
}


@dataclass(frozen=True)
class Reading:
    """`tone` is a class in page.css. `urgency` sorts readings, the first to look at first."""

    title: str
    tone: str
    colour: tuple[int, int, int]
    urgency: tuple[int, int]

    @property
    def sign(self) -> str:
        """For a core in a picture, so that its colour is not all there is to go by."""
        return _SIGNS[self.urgency[0]]

    @property
    def hex(self) -> str:
        return "#" + bytes(self.colour).hex()


CONTROL = Reading("Control", "control", _CONTROL, (5, 0))


def read_verdict(
    verdict: pb.Result | pb.CoreResult | pb.PatientResult, classes: Sequence[str]
) -> Reading:
    if isinstance(verdict, pb.CoreResult) and verdict.control:
        return CONTROL
    if verdict.status not in (pb.DECIDED, pb.NEEDS_REVIEW):
        return Reading("Cannot assess", "unassessed", _UNASSESSED, (2, 0))
    severity = list(classes).index(verdict.label)
    if verdict.status == pb.NEEDS_REVIEW:
        if not severity:
            return Reading(f"Needs review, leans {verdict.label}", "review", _LEANS_MILD, (3, 0))
        leaning = worse_than_mildest(classes)
        return Reading(f"Needs review, leans {leaning}", "review", _LEANS_WORSE, (1, 0))
    if not severity:
        return Reading(verdict.label, "mildest", _MILDEST, (4, 0))
    milder = (len(classes) - 1 - severity) / max(len(classes) - 2, 1)
    red, green, blue = (round(a + milder * (b - a)) for a, b in zip(_WORST, _LESS_BAD, strict=True))
    return Reading(verdict.label, "worse", (red, green, blue), (0, -severity))


def read_region(region: pb.RegionResult, result: pb.Result) -> Reading:
    """A region is ranked, never decided. A low score means nothing if the slide was refused."""
    classes = result.classes
    if not region.rank:
        return Reading("Not scored", "unassessed", _UNASSESSED, (2, 0))
    if region.score >= 0.5:
        return Reading(f"Leans {worse_than_mildest(classes)}", "review", _LEANS_WORSE, (1, 0))
    if result.status == pb.CANNOT_ASSESS:
        return Reading("Cannot assess", "unassessed", _UNASSESSED, (2, 0))
    return Reading(f"Leans {classes[0]}", "review", _MILDEST, (3, 0))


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


def chance(probability: float) -> str:
    """Never 0% or 100%, which no model can know."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "<1%" if probability < 0.01 else ">99%"


def area(area_um2: float) -> str:
    return f"{area_um2 / 1e6:,.2f} mm²" if area_um2 >= 1e5 else f"{area_um2:,.0f} µm²"
