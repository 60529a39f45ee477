"""Sign-out, discordance, reviews, blind mode, the shadow model, and what is made of them."""

import pytest
from prometheus_client import REGISTRY
from scipy.stats import binomtest

from secondread.errors import Code
from secondread.v1 import cases_pb2 as pb
from secondread.v1 import result_pb2
from secondread_gateway.cases import gauges
from secondread_gateway.jobs import indexes
from secondread_gateway.metrics import Bounded
from tests.gateway.front_desk import Desk, MemoryStore, code_of, words
from tests.gateway.test_cases import CASE, THREE, fhir

TRIANGLE = {"shell": {"x": [0, 9, 0], "y": [0, 0, 9]}}
TABLE = [
    {"code": "M-85002", "classes": ["DCIS", "malignant"]},
    {"code": "M-8*3", "classes": ["malignant"]},
    {"code": "M-7*", "classes": ["UDH", "benign"]},
    {"code": "T-*"},
]


@pytest.fixture
def desk():
    return Desk(MemoryStore())


def sign_out(desk, *codes, accession=CASE, **fields):
    return desk.SignOutCase(accession=accession, codes=codes, **fields)


@pytest.mark.parametrize(
    ("read", "signed", "concordance", "urgency"),
    [
        ("DCIS", "udh", pb.MODEL_WORSE, pb.URGENCY_POSSIBLE_MISS),
        ("ADH?", "UDH", pb.MODEL_WORSE, pb.URGENCY_POSSIBLE_MISS),
        ("DCIS", "ADH", pb.MODEL_WORSE, pb.URGENCY_DISCORDANT),
        ("UDH?", "DCIS", pb.MODEL_MILDER, pb.URGENCY_DISCORDANT),
        ("ADH", "ADH", pb.CONCORDANT, pb.URGENCY_DONE),
        ("?", "UDH", pb.CONCORDANCE_UNSPECIFIED, pb.URGENCY_DONE),
    ],
)
def test_a_diagnosis_is_compared_with_the_decision_or_leaning(
    desk, read, signed, concordance, urgency
):
    desk.read(CASE, read, classes=THREE)
    case = sign_out(desk, signed)
    assert (case.concordance, case.urgency) == (concordance, urgency)
    assert desk.ListCases(discordant=True).total == (urgency != pb.URGENCY_DONE)


def test_a_diagnosis_may_come_before_the_slides(desk):
    desk.OpenCase(accession=CASE, order={"slide_count": 1})
    sign_out(desk, "benign")
    desk.read(CASE, "malignant")
    assert desk.GetCase(accession=CASE).urgency == pb.URGENCY_POSSIBLE_MISS


def test_the_latest_amendment_counts_and_an_old_message_sent_again_does_not(desk):
    desk.read(CASE, "malignant")
    sign_out(desk, "benign", request_id="1")
    sign_out(desk, "malignant", request_id="2", person="Dr B")
    sign_out(desk, "benign", request_id="1")
    case = sign_out(desk, "benign", request_id="0", time={"seconds": 5})
    assert (case.sign_out.author, case.concordance) == ("Dr B", pb.CONCORDANT)
    assert len(case.sign_outs) == 3
    assert code_of(sign_out, desk, "malignant", request_id="1") == Code.CONFLICT


def test_codes_are_read_by_the_table_and_an_unknown_one_is_never_mild(desk):
    desk.read(CASE, "malignant")
    assert code_of(sign_out, desk, "bening") == Code.BAD_INPUT
    case = sign_out(desk, "benign", "M-85003", "T-04000", keep_unknown_codes=True)
    assert (case.sign_out.label, case.urgency) == ("", pb.URGENCY_SUSPICIOUS)
    desk.UpdateCaseSettings(settings={"diagnosis_codes": TABLE})
    assert desk.ListCases().cases[0].sign_out.label == "malignant"
    assert sign_out(desk, "m-85002", "M-72000").sign_out.label == "malignant"
    desk.read("three", "ADH", classes=THREE)
    assert sign_out(desk, "M-85002", accession="three").sign_out.label == "DCIS"


def test_a_review_takes_a_case_off_the_top_until_it_changes(desk):
    desk.read(CASE, "malignant")
    for _ in range(2):
        case = desk.ReviewCase(accession=CASE, review={"id": "1", "label": "benign"}, person="Dr A")
    (review,) = case.reviews
    assert (review.author, review.opinion, case.urgency) == ("Dr A", pb.DISAGREE, pb.URGENCY_DONE)
    assert sign_out(desk, "benign").urgency == pb.URGENCY_POSSIBLE_MISS
    assert desk.ReviewCase(accession=CASE, review={"opinion": pb.AGREE}).urgency == pb.URGENCY_DONE
    assert "Dr A" in {record.person for record in desk.ListAuditRecords(accession=CASE).records}


@pytest.mark.parametrize(
    "review",
    [
        {},
        {"label": "cancer"},
        {"marks": [{"slide": 2, "polygons": [TRIANGLE]}]},
        {"marks": [{"slide": 1}]},
        {"marks": [{"slide": 1, "polygons": [{"shell": {"x": [0, 1, 2], "y": [0, 1, 1e99]}}]}]},
    ],
)
def test_a_review_that_makes_no_sense_is_refused(desk, review):
    desk.read(CASE, "malignant")
    assert code_of(desk.ReviewCase, accession=CASE, review=review) == Code.BAD_INPUT


def test_blind_mode_hides_the_answer_from_each_person_until_they_give_theirs(desk):
    desk.UpdateCaseSettings(settings={"blind": True})
    desk.read("earlier", "benign")
    desk.read(CASE, "malignant", "A/1")
    desk.read(CASE, "malignant?", "A/1")
    assert code_of(desk.ReviewCase, accession=CASE, review={"opinion": 1}, person="A")
    revealed = desk.ReviewCase(accession=CASE, review={"label": "benign"}, person="A")
    assert words(revealed.verdict) == "malignant?" and revealed.reviews[0].blind
    assert revealed.urgency == pb.URGENCY_SUSPICIOUS

    hidden, listed = desk.GetCase(accession=CASE, person="B"), desk.ListCases(person="B")
    assert [case.accession for case in listed.cases] == ["earlier", CASE]
    assert {case.urgency for case in listed.cases} == {pb.URGENCY_UNSURE}
    for shown in (hidden, *listed.cases):
        shown.ClearField("classes")
    for shown in (hidden, listed, *desk.issued(), fhir(desk, accession=CASE)):
        assert "malignant" not in str(shown) and "benign" not in str(shown)
    assert not desk.ListCases(person="B", label="malignant").total
    assert not desk.GetCaseStatistics(person="B").overall.cases
    assert not sign_out(desk, "benign", person="B").hidden


def test_a_shadow_model_reads_every_case_and_shows_only_in_its_own_figures(desk):
    shadow = desk.add_model("candidate").sha256
    desk.UpdateCaseSettings(settings={"shadow_model": shadow})
    real = desk.read(CASE, "benign")
    (marker,) = indexes.waiting(desk.store)
    twin = desk.finish(desk.ledger.get(marker.job_id).job, "malignant")
    assert (marker.lane, twin.model) == ("research", shadow)
    sign_out(desk, "malignant")

    lists = desk.ListCases(), desk.ListJobs(), desk.ListJobs(accession=CASE), desk.ListCompletions()
    for shown in (*lists, *desk.issued(), desk.GetCase(accession=CASE), fhir(desk, id=real.id)):
        assert shadow not in str(shown) and twin.id not in str(shown)
    assert words(desk.GetCase(accession=CASE).verdict) == "benign" and len(desk.issued()) == 1
    figures = desk.GetCaseStatistics()
    assert [(one.key, one.agreement.count) for one in figures.by_shadow_model] == [(shadow, 1)]
    assert figures.overall.agreement.count == 0
    request = pb.GetCaseRequest(accession=CASE, shadow=True)
    assert words(desk.send("GetCase", request).verdict) == "malignant"
    assert code_of(desk.send, "GetCase", request, caller="submit.lis") == Code.FORBIDDEN
    assert desk.DeleteCase(id=real.id).slides == 1 and desk.ledger.find(twin.id).deleted


def test_statistics_and_gauges_count_cases_by_scanner_with_intervals_and_drift(desk):
    odd = {
        "origin": {"scanner": "New"},
        "reasons": [{"code": result_pb2.UNCALIBRATED_SOURCE}],
        "score_percentile": 0.9,
        "look_distance": 2,
    }
    usual = {"origin": {"scanner": "Old"}, "score_percentile": 0.5}
    for number, verdict in enumerate(["benign", "benign", "malignant", "?", "malignant?"]):
        desk.read(str(number), verdict, **(odd if number == 4 else usual))
        sign_out(desk, "benign", accession=str(number))
    figures = desk.GetCaseStatistics()
    overall, (new, old) = figures.overall, figures.by_scanner
    assert (overall.cases, overall.decided.count, overall.model_worse) == (5, 3, 2)
    assert (old.agreement.count, old.agreement.total, old.score_drift) == (2, 3, 0)
    wilson = binomtest(2, 3).proportion_ci(method="wilson")
    assert (old.agreement.low, old.agreement.high) == pytest.approx(wilson)
    assert (new.score_drift, new.look_drift, new.uncalibrated.value) == pytest.approx((0.4, 2, 1))
    assert [one.cases for one in (*figures.by_month, *figures.by_model)] == [5, 5]
    assert not desk.GetCaseStatistics(last_month="2001-01").overall.cases

    gauges.show(desk.ledger.cases.worklist.all())
    value, source = REGISTRY.get_sample_value, {"model": desk.model[:12], "scanner": "New"}
    assert (
        value("secondread_discordant_cases", {"direction": "model_worse", "reviewed": "false"}) == 2
    )
    assert value("secondread_score_drift", source) == pytest.approx(0.4)
    leaning = {"status": "NEEDS_REVIEW", "label": "malignant", **source}
    assert value("secondread_slide_verdicts_total", leaning) == 1


def test_a_label_takes_a_bounded_number_of_short_values():
    labels = Bounded(2, 3)
    assert [*map(labels.label, ["aaaa", "b", "c", "b"])] == ["aaa", "b", "other", "b"]


def test_an_exported_case_is_one_bag_of_the_slides_that_count_with_its_marks(desk):
    for accession in (CASE, "second", "unfinished"):
        desk.OpenCase(accession=accession, order={"slide_count": 2}, patient_id="MRN-1")
        desk.read(accession, "benign", "A/1")
        desk.read(accession, "benign", "A/1" if accession == "unfinished" else "A/2")
        sign_out(desk, "malignant", accession=accession)
    desk.read(CASE, "benign", "A/1")
    desk.read("not signed out", "benign")
    marks = [{"slide": 3, "polygons": [TRIANGLE], "label": "malignant"}]
    desk.ReviewCase(accession=CASE, review={"id": "kept", "marks": marks})
    desk.ReviewCase(accession=CASE, review={"id": "slip", "marks": marks})
    assert code_of(desk.ReviewCase, accession=CASE, withdraw_marks_of="slip", person="Another")
    case = desk.ReviewCase(accession=CASE, withdraw_marks_of="slip")

    exported = desk.ExportCohort()
    bag = [image for image in exported.cohort if image.input.slide_id == case.id]
    assert [image.input.sha256 for image in bag] == [slide.sha256 for slide in case.slides[1:]]
    assert [[mark.label for mark in image.marks] for image in bag] == [[], ["malignant"]]
    assert [(one.patient, one.label) for one in exported.cohort] == [
        (case.patient, "malignant")
    ] * 4
    assert dict(exported.left_out) == {"a slide that is missing or unread": 1}
    assert CASE not in str(exported) and "MRN-1" not in str(exported)
    first = desk.ExportCohort(page_size=2)
    rest = desk.ExportCohort(page_token=first.next_page_token)
    assert [*first.cohort, *rest.cohort] == list(exported.cohort) and not rest.next_page_token
