"""An evaluation's cases: those that a method got wrong or left undecided, and disagreements."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from secondread import triage
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, UNCALIBRATED_SOURCE, CaseResult
from secondread_gateway.pipeline.cohorts import Case
from secondread_gateway.verdicts import Verdict

_DOUBTED_BELOW = 0.2


class Fault(IntEnum):
    """What went wrong with a case, the worst first."""

    DECIDED_MILDER = 0
    DECIDED_WORSE = 1
    LEANS_MILDER = 2
    LEANS_WORSE = 3
    NOT_ASSESSED = 4
    LEANS_RIGHT = 5
    NONE = 6


@dataclass(frozen=True)
class HeldOut:
    """What one method said of one case. `number` is the case's, the same for every method."""

    method: str
    repeat: int
    number: int
    case: Case
    verdict: Verdict

    @property
    def key(self) -> tuple[str, int, int]:
        return self.method, self.repeat, self.number

    @property
    def fault(self) -> Fault:
        """A lost core is no method's doing."""
        status, said, truth = self.verdict.status, self.verdict.label, self.case.label
        if self.case.bag.lost or (status == DECIDED and said == truth):
            return Fault.NONE
        if status == DECIDED:
            return Fault.DECIDED_MILDER if said < truth else Fault.DECIDED_WORSE
        if status == CANNOT_ASSESS:
            return Fault.NOT_ASSESSED
        if said == truth:
            return Fault.LEANS_RIGHT
        return Fault.LEANS_MILDER if said < truth else Fault.LEANS_WORSE

    @property
    def of_label(self) -> float | None:
        """The probability that was given to the case's label."""
        shares = self.verdict.probabilities
        return shares[self.case.label] if shares else None

    @property
    def gravity(self) -> tuple[Fault, int, float]:
        """Lower is worse: by the fault, by how many classes it is out, and by its confidence."""
        return self.fault, -abs(self.verdict.label - self.case.label), self.of_label or 0

    @property
    def turned_away(self) -> bool:
        return any(reason.code == UNCALIBRATED_SOURCE for reason in self.verdict.reasons)

    def reading(self, classes: Sequence[str]) -> triage.Reading:
        return triage.read_verdict(CaseResult(**self.verdict.fields(classes)), classes)


@dataclass(frozen=True)
class Evidence:
    """A page that explains one image of a case, and a picture of its most suspicious region."""

    page: str
    picture: str
    suspicion: float


@dataclass(frozen=True)
class Mistake:
    """A case's worst answer from one method. `alike` of its `answers` had the same fault."""

    worst: HeldOut
    alike: int
    answers: int
    evidence: Sequence[Evidence]
    likelier_label: int | None

    @property
    def shown(self) -> Evidence:
        return max(self.evidence, key=lambda one: one.suspicion)


def mistakes_of(
    held_out: Sequence[HeldOut], evidence: Mapping[tuple[str, int], Sequence[Evidence]]
) -> dict[str, list[Mistake]]:
    """By method, the worst first. `evidence` is by method and case number."""
    answers, doubts = defaultdict(list), doubted_labels(held_out)
    for one in held_out:
        answers[one.method, one.number].append(one)
    found: dict[str, list[Mistake]] = {one.method: [] for one in held_out}
    for (method, number), repeats in answers.items():
        worst = min(repeats, key=lambda one: one.gravity)
        if worst.fault != Fault.NONE:
            alike = sum(one.fault == worst.fault for one in repeats)
            pages = evidence[method, number]
            found[method].append(Mistake(worst, alike, len(repeats), pages, doubts.get(number)))
    return {name: sorted(rows, key=lambda row: row.worst.gravity) for name, rows in found.items()}


def doubted_labels(held_out: Sequence[HeldOut]) -> dict[int, int]:
    """The cases whose labels look wrong, by number, each with the class that it looks like.

    Every answer must lean to that class, on average as surely as for the class's own cases. No
    label is doubted in a class that the methods cannot recognise, or on a slide from elsewhere.
    """
    answers = defaultdict(list)
    for one in held_out:
        if one.verdict.status != CANNOT_ASSESS and not one.turned_away:
            answers[one.number].append(one)
    means, own = {}, defaultdict(list)
    for number, group in answers.items():
        means[number] = np.mean([one.verdict.probabilities for one in group], axis=0)
        own[group[0].case.label].append(means[number][group[0].case.label])
    usual = {label: np.mean(shares) for label, shares in own.items()}
    doubted = {}
    for number, group in answers.items():
        truth, (said, *others) = group[0].case.label, {one.verdict.label for one in group}
        sure = means[number][said] >= usual.get(said, 1) and means[number][truth] < _DOUBTED_BELOW
        if said != truth and not others and sure and usual[truth] > 0.5:
            doubted[number] = said
    return doubted


def differences(held_out: Sequence[HeldOut]) -> list[list[HeldOut]]:
    """Each method's answer for the cases where they differ, in the first repeat where they do.

    Those that differ in class go before those that differ only in status, and the worst first.
    """
    answers = defaultdict(list)
    for one in held_out:
        answers[one.repeat, one.number].append(one)
    found: dict[int, list[HeldOut]] = {}
    for (_, number), group in answers.items():
        if len({(one.verdict.status, one.verdict.label) for one in group}) > 1:
            found.setdefault(number, group)

    def order(group: Sequence[HeldOut]) -> tuple[bool, tuple[Fault, int, float]]:
        return len({one.verdict.label for one in group}) == 1, min(one.gravity for one in group)

    return sorted(found.values(), key=order)
