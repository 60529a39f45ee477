"""The rules that come after the classifier: what was not measured is never benign.

Classes are numbered from the mildest. A doubt about the tissue can hide something worse, so it
holds back every class but the worst.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from secondread.v1 import result_pb2 as pb
from secondread.v1.classifier_pb2 import BagVerdict
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, NEEDS_REVIEW, Coverage, Gap, Reason

SCORED_FOR_A_DECISION = 0.9
SCORED_FOR_A_LEANING = 0.5
WIDEST_GAP_UM = 200.0
"""Unread tissue in which a circle this wide fits could hide a lesion."""

_NOTHING_SCORED = {
    pb.NO_TISSUE: "No tissue was found. Check the image, and any regions drawn on it.",
    pb.TOO_FEW_NUCLEI: "There are too few nuclei to measure. Check the resolution and the stain.",
    pb.OUT_OF_FOCUS: "The tissue is out of focus. Scan it again.",
    pb.UNLIKE_TRAINING_DATA: "The stain or the tissue is unlike the training data.",
    pb.ARTEFACT: "The tissue is inked, folded or damaged.",
    pb.UNREADABLE: "Part of the file could not be read. Copy it again, or scan it again.",
}
_CAUSES = {
    "pen": (pb.ARTEFACT, "under ink"),
    "fold": (pb.ARTEFACT, "folded"),
    "coverslip": (pb.ARTEFACT, "under a coverslip's edge"),
    "artefact": (pb.ARTEFACT, "in a region spoilt by ink or folds"),
    "blur": (pb.OUT_OF_FOCUS, "blurred, or under a bubble"),
    "not_scanned": (pb.UNREADABLE, "absent from the file"),
    "unreadable": (pb.UNREADABLE, "damaged in the file"),
    "too_few_nuclei": (pb.TOO_FEW_NUCLEI, "too sparse or too small for this model to score"),
    "unlike_training_data": (pb.UNLIKE_TRAINING_DATA, "unlike the training data"),
    "not_scored": (pb.ARTEFACT, "not scored"),
}


@dataclass(frozen=True)
class Verdict:
    """The probabilities are kept even when it cannot be assessed, for a forced call."""

    status: "pb.Status.ValueType"
    label: int = 0
    probabilities: Sequence[float] = ()
    reasons: Sequence[Reason] = ()
    possible: Sequence[int] = ()
    """The classes that are not ruled out, if it is not decided. Empty stands for all."""

    def not_ruled_out(self, classes: int) -> list[int]:
        if self.status == DECIDED:
            return [self.label]
        if self.status == CANNOT_ASSESS or not self.possible:
            return list(range(classes))
        return sorted({self.label, *self.possible})

    def incomplete(
        self,
        code: "pb.ReasonCode.ValueType",
        message: str,
        classes: int,
        status: "pb.Status.ValueType" = NEEDS_REVIEW,
    ) -> "Verdict":
        """Doubted for what was not read, which may be of any worse class."""
        possible = range(self.not_ruled_out(classes)[0], classes)
        return replace(self.doubted(code, message, status), possible=tuple(possible))

    def doubted(
        self, code: "pb.ReasonCode.ValueType", message: str, status: "pb.Status.ValueType"
    ) -> "Verdict":
        reasons = [*self.reasons, Reason(code=code, message=message)]
        return replace(self, status=max(self.status, status), reasons=reasons)

    def fields(self, classes: Sequence[str]) -> dict[str, Any]:
        """For any result message."""
        possible = [classes[label] for label in self.not_ruled_out(len(classes))]
        always = {"status": self.status, "reasons": self.reasons, "possible": possible}
        if self.status == CANNOT_ASSESS:
            return always
        return {
            **always,
            "label": classes[self.label],
            "probabilities": dict(zip(classes, self.probabilities, strict=True)),
        }


def cannot_assess(code: "pb.ReasonCode.ValueType", message: str = "") -> Verdict:
    reason = Reason(code=code, message=message or _NOTHING_SCORED[code])
    return Verdict(CANNOT_ASSESS, reasons=[reason])


def of_lost_core(status: str) -> Verdict:
    if status == "missing":
        return cannot_assess(pb.MISSING_CORE, "The core is missing from the slide.")
    return cannot_assess(pb.ARTEFACT, f"The core was left out: {status.replace('_', ' ')}.")


def of_doubtful_scene(verdict: Verdict) -> Verdict:
    message = (
        "The file has several scenes, and the regions were laid on the first. If they were drawn "
        "on another, move them by its `x_px` and `y_px` in the result, or give no regions."
    )
    return replace(verdict.doubted(pb.INCOMPLETE, message, NEEDS_REVIEW), possible=())


def of_nothing_scored(causes: Sequence["pb.ReasonCode.ValueType"], coverage: Coverage) -> Verdict:
    """Name what took most of the tissue, or else the commonest cause among the regions."""
    lost_um2 = coverage.left_out_um2
    if pb.UNREADABLE not in causes and sum(lost_um2.values()) > coverage.tissue_um2 / 2:
        most = max(sorted(lost_um2), key=lost_um2.__getitem__)
        return cannot_assess(_CAUSES[most][0])
    known = Counter(cause for cause in causes if cause in _NOTHING_SCORED)
    return cannot_assess(known.most_common(1)[0][0] if known else pb.NO_TISSUE)


def bars_a_mild_class(gap: Gap) -> bool:
    return gap.width_um >= WIDEST_GAP_UM or gap.suspicious


def qualified(
    answer: BagVerdict,
    classes: int,
    coverage: Coverage,
    unreadable: bool,
    drawn_failed: int,
    advisory: bool,
) -> Verdict:
    probabilities, reasons = list(answer.probabilities), list(answer.reasons)
    verdict = Verdict(answer.status, answer.label, probabilities, reasons, tuple(answer.possible))
    if verdict.label < classes - 1:
        for code, message, status in _doubts(coverage, unreadable, drawn_failed):
            verdict = verdict.incomplete(code, message, classes, status)
    if advisory and verdict.status != CANNOT_ASSESS:
        message = (
            "This model has not seen your laboratory's slides, so it gives a leaning only. Train "
            "on your own cases for decisions."
        )
        verdict = replace(verdict.doubted(pb.ADVISORY_MODEL, message, NEEDS_REVIEW), possible=())
    return verdict


def _doubts(
    coverage: Coverage, unreadable: bool, drawn_failed: int
) -> Iterator[tuple["pb.ReasonCode.ValueType", str, "pb.Status.ValueType"]]:
    if unreadable:
        yield pb.UNREADABLE, _NOTHING_SCORED[pb.UNREADABLE], CANNOT_ASSESS
    if drawn_failed:
        message = f"{drawn_failed} of the drawn regions could not be scored."
        yield pb.INCOMPLETE, message, NEEDS_REVIEW
    share = coverage.scored_um2 / coverage.tissue_um2 if coverage.tissue_um2 else 0
    if share < SCORED_FOR_A_DECISION:
        causes = ", ".join(sorted(coverage.left_out_um2)).replace("_", " ") or "not reached"
        message = f"Only {int(share * 100)}% of the tissue was scored (left out: {causes})."
        yield (
            pb.INCOMPLETE,
            message,
            CANNOT_ASSESS if share < SCORED_FOR_A_LEANING else NEEDS_REVIEW,
        )
    barring = [gap for gap in coverage.gaps if bars_a_mild_class(gap)]
    for cause in dict.fromkeys(gap.cause for gap in barring):
        gap = next(gap for gap in barring if gap.cause == cause)
        why = (
            "What shows in or beside it is suspicious"
            if gap.suspicious
            else "It could hide a lesion"
        )
        message = (
            f"Tissue {gap.width_um:,.0f} µm across, at x {gap.x:.0f}, y {gap.y:.0f}, is "
            f"{_CAUSES[cause][1]}. {why}."
        )
        yield pb.INCOMPLETE, message, NEEDS_REVIEW


def worst(verdicts: Sequence[Verdict], classes: int, parts: str) -> Verdict:
    """The verdict on a patient or a case. `parts` is "cores" or "slides"."""

    def gravity(verdict: Verdict) -> tuple[bool, bool, int, bool, float]:
        decided_worst = verdict.status == DECIDED and verdict.label == classes - 1
        suspicion = 1 - verdict.probabilities[0] if verdict.probabilities else 0
        assessed = verdict.status != CANNOT_ASSESS
        return assessed, bool(verdict.probabilities), verdict.label, decided_worst, suspicion

    if not verdicts:
        return cannot_assess(pb.NO_TISSUE)
    chosen = max(verdicts, key=gravity)
    others = sum(verdict.status != DECIDED for verdict in verdicts if verdict is not chosen)
    if others and chosen.label < classes - 1 and chosen.status != CANNOT_ASSESS:
        message = f"{others} more of its {parts} could not be decided."
        chosen = chosen.doubted(pb.INCOMPLETE, message, NEEDS_REVIEW)
    # The worst part is no milder than the mildest that any one part can be.
    sets = [verdict.not_ruled_out(classes) for verdict in verdicts]
    least = max(one[0] for one in sets)
    return replace(chosen, possible=sorted({n for one in sets for n in one if n >= least}))
