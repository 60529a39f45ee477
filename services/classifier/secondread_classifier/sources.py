"""A model decides only on slides like those that it was calibrated on.

A source is a scanner, a resolution and a look. Error rates are calibrated for each on its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from secondread.arrays import FloatArray
from secondread_classifier.looks import Look, Looks
from secondread_classifier.verdicts import Calibration, Cause, Doubt, Rules, leaning

SAME_RESOLUTION = 0.10
SAME_CORRECTION = 0.05
_REMEDY = "so it gives a leaning only. Add this source with `secondread calibrate`."


@dataclass(frozen=True)
class Origin:
    """An image's scanner, the resolution that it was read at, and the one that its file states.

    What the file does not state is empty, or 0.
    """

    scanner: str = ""
    mpp: float = 0.0
    stated_mpp: float = 0.0

    @property
    def correction(self) -> float:
        """The factor by which the file's resolution was overridden; 1 if hardly, or not at all."""
        factor = self.mpp / self.stated_mpp if self.stated_mpp else 1.0
        return factor if abs(factor - 1) > SAME_CORRECTION else 1.0

    def corrected_as(self, other: "Origin") -> bool:
        unstated = not self.stated_mpp
        return unstated or abs(self.correction / other.correction - 1) <= SAME_CORRECTION


@dataclass(frozen=True)
class Evidence:
    """What calibration needs of a bag. `pooled` and `top` are (steps,): its score, and its worst
    part's. `nuclei` has a count for each square, or for each whole region, which are of one `kind`.
    """

    pooled: FloatArray
    top: FloatArray
    origins: Sequence[Origin]
    looks: Looks
    nuclei: FloatArray
    kind: int = 0


@dataclass(frozen=True)
class Source:
    """`origin` has its finest resolution. `scorer` says which of the model's scorers reads it, and
    `mildness` is the percentiles of its slides' log probabilities of the mildest class.
    """

    origin: Origin
    coarsest_mpp: float
    look: Look
    scorer: int
    calibration: Calibration
    rules: Rules
    mildness: FloatArray

    def resolves(self, origin: Origin) -> bool:
        low, high = self.origin.mpp, self.coarsest_mpp
        return (1 - SAME_RESOLUTION) * low <= origin.mpp <= (1 + SAME_RESOLUTION) * high


@dataclass(frozen=True)
class Match:
    """A bag's source, or the doubt that says why it has none. `distance` is to the nearest look.

    `rivals` are the other sources that it could be from.
    """

    source: Source | None
    doubt: Doubt | None = None
    distance: float | None = None
    rivals: Sequence[Source] = ()


@dataclass(frozen=True)
class Verdict:
    """A bag is decided if it has no `doubts`. `possible` are the classes that are not ruled out.

    `percentile`, from 0 to 1, is how suspicious it is among its source's calibration slides.
    """

    label: int
    probabilities: FloatArray
    doubts: list[Doubt]
    possible: list[int]
    look_distance: float | None = None
    percentile: float | None = None
    assessed: bool = True

    def doubted(self, doubts: list[Doubt]) -> "Verdict":
        """With doubts under which the error rates may not hold, so that nothing is ruled out."""
        possible = list(range(len(self.probabilities))) if doubts else self.possible
        return replace(self, doubts=self.doubts + doubts, possible=possible)

    def refused(self, message: str) -> "Verdict":
        return replace(self, doubts=[], assessed=False).doubted([(Cause.UNFAMILIAR, message)])


def find_source(sources: Sequence[Source], origins: Sequence[Origin], looks: Looks) -> Match:
    """The source that has the scanner and the resolution of every image, and the nearest look.

    Of several that it looks like, one that was calibrated on enough patients comes first.
    """
    if not sources:
        message = f"The model does not record the slides that it was calibrated on, {_REMEDY}"
        return Match(None, (Cause.SOURCE, message))
    distances = {id(source): source.look.distance(looks) for source in sources}
    for origin in origins:
        sources, doubt = _narrowed(sources, origin)
        if doubt:
            return Match(None, doubt, min(distances.values())[0])
    alike = [source for source in sources if distances[id(source)][0] <= 1]
    ablest = max((source.rules.excludable.sum() for source in alike), default=0)
    sources = [source for source in alike if source.rules.excludable.sum() == ablest] or sources
    nearest = min(sources, key=lambda source: distances[id(source)][0])
    distance, difference = distances[id(nearest)]
    if not distance <= 1:
        message = f"It differs in {difference} from the slides the model was calibrated on, "
        return Match(None, (Cause.SOURCE, message + _REMEDY), distance)
    return Match(nearest, None, distance, [source for source in alike if source is not nearest])


def _narrowed(sources: Sequence[Source], origin: Origin) -> tuple[list[Source], Doubt | None]:
    """The sources that agree with an origin, or else the first thing that differs."""
    corrected = [source for source in sources if origin.corrected_as(source.origin)]
    resolved = [source for source in corrected if source.resolves(origin)]
    if scanned := [source for source in resolved if source.origin.scanner == origin.scanner]:
        return scanned, None
    if origin.correction != 1 and not corrected:
        message = (
            f"It was read at {origin.mpp:.3g} µm per pixel, but its file states "
            f"{origin.stated_mpp:.3g}, and the model was not trained with that correction. Leave "
            "out --mpp, or train or calibrate on slides corrected in the same way."
        )
        return [], (Cause.RESOLUTION, message)
    if not corrected:
        message = "The model was calibrated on slides whose stated resolution was corrected, "
        return [], (Cause.RESOLUTION, f"{message}and this one's was not. Give it with --mpp.")
    if not resolved:
        known = " and ".join(sorted({f"{source.origin.mpp:.3g}" for source in corrected}))
        message = f"It has {origin.mpp:.3g} µm per pixel and the model was calibrated at {known}, "
        return [], (Cause.SOURCE, message + _REMEDY)
    known = " and ".join(sorted({scanner_name(source.origin) for source in resolved}))
    message = f"It is from {scanner_name(origin)} and the model was calibrated on {known}, "
    return [], (Cause.SOURCE, message + _REMEDY)


def scanner_name(origin: Origin) -> str:
    return origin.scanner or "an unnamed scanner"


def rule_on(
    match: Match,
    classes: tuple[str, ...],
    chances_under: Callable[[Source | None], FloatArray],
    top: FloatArray,
) -> Verdict:
    """The verdict under the rules of the bag's source. With none, it is only a leaning.

    `chances_under` gives the bag's log probabilities as a source would have them.
    """
    logs = chances_under(match.source)
    label, chances = int(leaning(logs)), np.exp(logs)
    if match.source is None:
        assert match.doubt
        return Verdict(label, chances, [], [], match.distance).doubted([match.doubt])
    doubts, possible = match.source.rules.weigh(classes, logs, top)
    for rival in match.rivals:
        own = chances_under(rival)
        plausible = (rival.rules.patients > 0) & (own >= rival.rules.cutoffs)
        for other in sorted({int(leaning(own)), *np.flatnonzero(plausible).tolist()} - {*possible}):
            message = f"It could be from another source, where {classes[other]} is not ruled out."
            doubts, possible = [*doubts, (Cause.UNCERTAIN, message)], sorted([*possible, other])
    percentile = float(np.mean(match.source.mildness > logs[0]))
    return Verdict(label, chances, doubts, possible, match.distance, percentile)
