from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secondread.v1.classifier_pb2 import BagVerdict
from secondread.v1.result_pb2 import (
    CANNOT_ASSESS,
    DECIDED,
    NEEDS_REVIEW,
    OUT_OF_FOCUS,
    Coverage,
    Gap,
)
from secondread_gateway import verdicts
from secondread_gateway.verdicts import Verdict

CLASSES = ("mild", "middling", "worst")


@st.composite
def any_verdict(draw):
    label, confidence = draw(st.integers(0, 2)), draw(st.floats(0.4, 1))
    shares = [confidence if n == label else (1 - confidence) / 2 for n in range(3)]
    status = draw(st.sampled_from([DECIDED, NEEDS_REVIEW, CANNOT_ASSESS]))
    blank = status == CANNOT_ASSESS and draw(st.booleans())
    return Verdict(status) if blank else Verdict(status, label, shares)


@given(st.lists(any_verdict(), max_size=6), st.randoms())
def test_a_patient_is_decided_as_mild_only_if_every_core_is(cores, random):
    patient = verdicts.worst(cores, 3, "cores")
    assessed = [core.label for core in cores if core.status != CANNOT_ASSESS]

    assert (patient.status == CANNOT_ASSESS) == (not assessed)
    if assessed:
        assert patient.label == max(assessed)
    if patient.status == DECIDED and patient.label < 2:
        assert all(core.status == DECIDED for core in cores)
    if any((core.status, core.label) == (DECIDED, 2) for core in cores):
        assert (patient.status, patient.label) == (DECIDED, 2)
    shuffled = verdicts.worst(random.sample(cores, len(cores)), 3, "cores")
    assert (shuffled.status, shuffled.label) == (patient.status, patient.label)


@given(st.integers(0, 2), st.floats(0, 1), st.booleans(), st.integers(0, 2), st.booleans())
def test_what_was_not_measured_holds_back_all_but_the_worst(label, share, unread, failed, advisory):
    answer = BagVerdict(status=DECIDED, label=label, probabilities=[0.3, 0.3, 0.4])
    coverage = Coverage(tissue_um2=1, scored_um2=share)
    verdict = verdicts.qualified(answer, 3, coverage, unread, failed, advisory)

    whole = share >= 0.9 and not unread and not failed
    assert (verdict.status == DECIDED) == (not advisory and (whole or label == 2))
    assert bool(verdict.reasons) == (verdict.status != DECIDED)
    if label < 2 and (unread or share < 0.5):
        assert set(verdict.fields(CLASSES)) == {"status", "reasons", "possible"}
    if label < 2 and not whole:
        assert verdict.fields(CLASSES)["possible"][-1] == "worst"


def test_the_cause_named_is_the_one_that_took_the_tissue():
    coverage = Coverage(tissue_um2=10, left_out_um2={"blur": 7, "pen": 1})
    assert verdicts.of_nothing_scored([], coverage).reasons[0].code == OUT_OF_FOCUS


@pytest.mark.parametrize(
    ("width_um", "suspicious", "possible"),
    [(190, False, ["middling"]), (200, False, CLASSES[1:]), (40, True, CLASSES[1:])],
)
def test_a_wide_or_suspicious_gap_puts_the_worse_classes_back(width_um, suspicious, possible):
    answer = BagVerdict(status=DECIDED, label=1, probabilities=[0, 0.9, 0.1], possible=[1])
    gap = Gap(cause="fold", width_um=width_um, suspicious=suspicious)
    coverage = Coverage(tissue_um2=100, scored_um2=99, gaps=[gap])
    verdict = verdicts.qualified(answer, 3, coverage, False, 0, False)

    assert verdict.fields(CLASSES)["possible"] == list(possible)
    assert (verdict.status == DECIDED) == (len(possible) == 1)
    assert all("folded" in reason.message for reason in verdict.reasons)


@given(st.lists(st.sets(st.integers(0, 2), min_size=1), min_size=1, max_size=4))
def test_a_case_may_be_any_class_that_its_worst_slide_may_be(sets):
    slides = [Verdict(NEEDS_REVIEW, min(one), [0.4, 0.3, 0.3], possible=list(one)) for one in sets]
    case = verdicts.worst(slides, 3, "slides")
    assert case.not_ruled_out(3) == sorted({max(truth) for truth in product(*sets)})
