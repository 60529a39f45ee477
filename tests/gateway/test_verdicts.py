from hypothesis import given
from hypothesis import strategies as st

from secondread.v1.classifier_pb2 import BagVerdict
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, NEEDS_REVIEW, OUT_OF_FOCUS, Coverage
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
        assert set(verdict.fields(CLASSES)) == {"status", "reasons"}


def test_the_cause_named_is_the_one_that_took_the_tissue():
    coverage = Coverage(tissue_um2=10, left_out_um2={"blur": 7, "pen": 1})
    assert verdicts.of_nothing_scored([], coverage).reasons[0].code == OUT_OF_FOCUS


def test_a_slide_with_almost_no_nuclei_found_is_not_decided_mild():
    answer = BagVerdict(status=DECIDED, label=0, probabilities=[0.9, 0.1])
    for sparse_um2, status in (5, DECIDED), (9, NEEDS_REVIEW):
        coverage = Coverage(tissue_um2=10, scored_um2=10, sparse_um2=sparse_um2)
        assert verdicts.qualified(answer, 2, coverage, False, 0, False).status == status
