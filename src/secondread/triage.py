"""How a verdict reads, what colour it has and how urgent it is, on every page and in every list.

Only a decided verdict ever looks like its class.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from secondread.v1 import result_pb2 as pb

Verdict = pb.Result | pb.CoreResult | pb.PatientResult | pb.CaseResult
Colour = tuple[int, int, int]

# From Okabe and Ito's palette, which colour-blind readers can tell apart, and a dark red. Its
# yellow is not used: in the heat map that is the most suspicious.
_MILDEST, _LESS_BAD, _WORST = (0, 114, 178), (204, 121, 167), (163, 22, 28)
_LEANS_WORSE, _LEANS_MILD = (213, 94, 0), (86, 180, 233)
_UNASSESSED, _CONTROL = (0, 0, 0), (153, 153, 153)

_SIGNS = ("+", "+?", "×", "?", "–", "C")  # In order of urgency.


@dataclass(frozen=True)
class Reading:
    """`tone` is "worse", "review", "unassessed", "mildest" or "control". Low `urgency` is first."""

    title: str
    tone: str
    colour: Colour
    urgency: tuple[int, int]

    @property
    def sign(self) -> str:
        """For a core in a picture, so that its colour is not all there is to go by."""
        return _SIGNS[self.urgency[0]]

    @property
    def hex(self) -> str:
        return "#" + bytes(self.colour).hex()


CONTROL = Reading("Control", "control", _CONTROL, (5, 0))
UNASSESSED = Reading("Cannot assess", "unassessed", _UNASSESSED, (2, 0))


def read_verdict(verdict: Verdict, classes: Sequence[str]) -> Reading:
    """What is unknown is more urgent than what leans to the mildest class."""
    if isinstance(verdict, pb.CoreResult) and verdict.control:
        return CONTROL
    if verdict.status not in (pb.DECIDED, pb.NEEDS_REVIEW):
        return UNASSESSED
    severity = list(classes).index(verdict.label)
    if verdict.status == pb.NEEDS_REVIEW:
        if among := narrowed(verdict, classes):
            return leaning(f"Needs review: {among}", severity)
        return leaning(f"Needs review, leans {verdict.label}", severity)
    tone, band = ("worse", 0) if severity else ("mildest", 4)
    return Reading(verdict.label, tone, class_colour(severity, len(classes)), (band, -severity))


def narrowed(verdict: Verdict, classes: Sequence[str]) -> str:
    """Such as "in situ or invasive", if some classes are ruled out and several are left."""
    return " or ".join(verdict.possible) if 1 < len(verdict.possible) < len(classes) else ""


def leaning(title: str, severity: int) -> Reading:
    colour, band = (_LEANS_WORSE, 1) if severity else (_LEANS_MILD, 3)
    return Reading(title, "review", colour, (band, -severity))


def class_colour(severity: int, classes: int) -> Colour:
    """Blue for the mildest class, and from pink to dark red for the others."""
    if not severity:
        return _MILDEST
    milder = (classes - 1 - severity) / max(classes - 2, 1)
    red, green, blue = (round(a + milder * (b - a)) for a, b in zip(_WORST, _LESS_BAD, strict=True))
    return red, green, blue


def suspicion(verdict: Verdict, classes: Sequence[str]) -> float | None:
    """The probability of anything worse than the mildest class, if the verdict has one."""
    return 1 - verdict.probabilities.get(classes[0], 0) if verdict.probabilities else None


def urgency(verdict: Verdict, classes: Sequence[str]) -> tuple[int, int, float]:
    """A key that sorts verdicts into the order in which to look at them."""
    return *read_verdict(verdict, classes).urgency, -(suspicion(verdict, classes) or 0)


def counted(readings: Iterable[Reading]) -> Counter[Reading]:
    """How many there are of each, the most urgent first."""
    return Counter(sorted(readings, key=lambda reading: reading.urgency))


def array_counts(result: pb.Result) -> Counter[Reading]:
    """The verdicts on an array's patients, or on its cores if it has no map."""
    verdicts = list[Verdict](result.patients or (c for c in result.cores if not c.control))
    return counted(read_verdict(verdict, result.classes) for verdict in verdicts)


def model_of(result: pb.Result) -> str:
    """Its name, and the start of its hash, since two models may share a name."""
    start = result.model_sha256[:12]
    return (
        f"{result.model_name} ({start})"
        if result.model_name and start
        else result.model_name or start
    )


def chance(probability: float | None) -> str:
    """As a percentage, but never 0% or 100%, which no model can know."""
    if probability is None:
        return ""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "<1%" if probability < 0.01 else ">99%"


def share_scored(coverage: pb.Coverage) -> str:
    """Rounded down, so that 100% means all. Empty if there is no tissue."""
    if not coverage.tissue_um2:
        return ""
    return f"{int(100 * coverage.scored_um2 / coverage.tissue_um2 + 1e-6)}%"
