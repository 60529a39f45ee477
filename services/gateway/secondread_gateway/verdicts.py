"""The rules that come after the classifier: what was not measured is never benign.

Classes are numbered from the mildest. A doubt about the tissue can hide something worse, so it
holds back every class but the worst.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from secondread.v1 import result_pb2 as pb
from secondread.v1.classifier_pb2 import BagVerdict
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, NEEDS_REVIEW, Coverage, Reason

SCORED_FOR_A_DECISION = 0.9
SCORED_FOR_A_LEANING = 0.5
MOST_SPARSE = 0.75

_NOTHING_SCORED = {
    pb.NO_TISSUE: "No tissue was found. Check the image, and any regions drawn on it.",
    pb.TOO_FEW_NUCLEI: "There are too few nuclei to measure. Check the resolution and the stain.",
    pb.OUT_OF_FOCUS: "The tissue is out of focus. Scan it again.",
    pb.UNLIKE_TRAINING_DATA: "The stain or the tissue is unlike the training data.",
    pb.ARTEFACT: "The tissue is inked, folded or damaged.",
    pb.UNREADABLE: "Part of the file could not be read. Copy it again, or scan it again.",
}


@dataclass(frozen=True)
class Verdict:
    """The probabilities are kept even when it cannot be assessed, for a forced call."""

    status: "pb.Status.ValueType"
    label: int = 0
    probabilities: Sequence[float] = ()
    reasons: Sequence[Reason] = ()

    def doubted(
        self, code: "pb.ReasonCode.ValueType", message: str, status: "pb.Status.ValueType"
    ) -> "Verdict":
        reasons = [*self.reasons, Reason(code=code, message=message)]
        return replace(self, status=max(self.status, status), reasons=reasons)

    def fields(self, classes: Sequence[str]) -> dict[str, Any]:
        """For any result message."""
        if self.status == CANNOT_ASSESS:
            return {"status": self.status, "reasons": self.reasons}
        return {
            "status": self.status,
            "label": classes[self.label],
            "probabilities": dict(zip(classes, self.probabilities, strict=True)),
            "reasons": self.reasons,
        }


def cannot_assess(code: "pb.ReasonCode.ValueType", message: str = "") -> Verdict:
    reason = Reason(code=code, message=message or _NOTHING_SCORED[code])
    return Verdict(CANNOT_ASSESS, reasons=[reason])


def of_lost_core(status: str) -> Verdict:
    if status == "missing":
        return cannot_assess(pb.MISSING_CORE, "The core is missing from the slide.")
    return cannot_assess(pb.ARTEFACT, f"The core was left out: {status.replace('_', ' ')}.")


def of_nothing_scored(causes: Sequence["pb.ReasonCode.ValueType"], coverage: Coverage) -> Verdict:
    """Name what took most of the tissue, or else the commonest cause among the regions."""
    lost_um2 = coverage.left_out_um2
    if pb.UNREADABLE not in causes and sum(lost_um2.values()) > coverage.tissue_um2 / 2:
        most = max(sorted(lost_um2), key=lost_um2.__getitem__)
        named = {"blur": pb.OUT_OF_FOCUS, **{n.lower(): v for n, v in pb.ReasonCode.items()}}
        return cannot_assess(named.get(most, pb.ARTEFACT))
    known = Counter(cause for cause in causes if cause in _NOTHING_SCORED)
    return cannot_assess(known.most_common(1)[0][0] if known else pb.NO_TISSUE)


def qualified(
    answer: BagVerdict,
    classes: int,
    coverage: Coverage,
    unreadable: bool,
    drawn_failed: int,
    advisory: bool,
) -> Verdict:
    verdict = Verdict(answer.status, answer.label, list(answer.probabilities), list(answer.reasons))
    share = coverage.scored_um2 / coverage.tissue_um2 if coverage.tissue_um2 else 0
    if verdict.label < classes - 1:
        if unreadable:
            verdict = verdict.doubted(pb.UNREADABLE, _NOTHING_SCORED[pb.UNREADABLE], CANNOT_ASSESS)
        if drawn_failed:
            message = f"{drawn_failed} of the drawn regions could not be scored."
            verdict = verdict.doubted(pb.INCOMPLETE, message, NEEDS_REVIEW)
        if share < SCORED_FOR_A_DECISION:
            causes = ", ".join(sorted(coverage.left_out_um2)).replace("_", " ") or "not reached"
            message = f"Only {int(share * 100)}% of the tissue was scored (left out: {causes})."
            status = CANNOT_ASSESS if share < SCORED_FOR_A_LEANING else NEEDS_REVIEW
            verdict = verdict.doubted(pb.INCOMPLETE, message, status)
        if coverage.sparse_um2 > MOST_SPARSE * coverage.tissue_um2:
            message = (
                f"{coverage.sparse_um2 / coverage.tissue_um2:.0%} of the tissue has too few nuclei "
                "for a score. That may be fat, or cells too pale to find."
            )
            verdict = verdict.doubted(pb.INCOMPLETE, message, NEEDS_REVIEW)
    if advisory and verdict.status != CANNOT_ASSESS:
        message = (
            "This model has not seen your laboratory's slides, so it gives a leaning only. Train "
            "on your own cases for decisions."
        )
        verdict = verdict.doubted(pb.ADVISORY_MODEL, message, NEEDS_REVIEW)
    return verdict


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
        return chosen.doubted(pb.INCOMPLETE, message, NEEDS_REVIEW)
    return chosen
