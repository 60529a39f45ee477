"""A case gathers its slides across jobs."""

import json
from itertools import permutations

import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from hypothesis import given
from hypothesis import strategies as st

from secondread.errors import Code
from secondread.v1 import cases_pb2 as pb
from secondread.v1 import jobs_pb2
from secondread_gateway.api.case_checks import MAX_SLIDES_IN_ALL
from tests.gateway.front_desk import Desk, MemoryStore, code_of, words
from tests.gateway.test_fhir import has_an_empty_element

CASE = "S27-0042"
THREE = ("UDH", "ADH", "DCIS")


@pytest.fixture
def desk():
    return Desk(MemoryStore(), web="https://desk.test/")


def verdict(desk):
    return words(desk.GetCase(accession=CASE).verdict)


def fhir(desk, **request):
    report = json.loads(desk.GetDiagnosticReport(**request).json)
    DiagnosticReport.model_validate(report)
    assert not has_an_empty_element(report)
    return report


@pytest.mark.parametrize(
    ("first", "second"),
    [("/", "/"), ("/1", "/1"), ("A/", "A/"), ("A/1", "A/2"), ("A/1", "B/1"), ("A/1", "/1")],
)
def test_a_second_slide_adds_to_the_case_wherever_its_verdict_is_given(desk, first, second):
    one, other = desk.read(CASE, "malignant", first), desk.read(CASE, "benign?", second)

    assert verdict(desk) == words(other.result) == "malignant"
    assert [words(slide) for slide in other.result.slides] == ["benign?"]
    assert [words(job.result) for job in desk.ListJobs(accession=CASE).jobs] == ["malignant"] * 2
    assert [words(job.result) for job in desk.ListCompletions().jobs] == ["malignant"] * 2
    assert [words(case.verdict) for case in desk.ListCases().cases] == ["malignant"]
    for request in {"id": one.id}, {"id": other.id}, {"accession": CASE}:
        report = fhir(desk, **request)
        assert report["conclusion"].startswith("Decided: malignant") and len(report["result"]) == 2


def test_the_report_of_an_earlier_job_follows_its_case_and_has_the_link(desk):
    earlier = desk.read(CASE, "benign")
    desk.read(CASE, "malignant")
    report = fhir(desk, id=earlier.id)
    assert report["conclusion"].startswith("Decided: malignant")
    link = desk.GetCase(accession=CASE).link
    assert report["presentedForm"][0]["url"] == link
    assert link.startswith("https://desk.test/cases/") and CASE not in link


def test_equal_ids_replace_a_slide_which_stays_visible_and_a_milder_one_is_flagged(desk):
    desk.read(CASE, "malignant", "A/1")
    for _ in range(2):  # A further rescan does not clear the flag.
        assert "result was worse" in desk.read(CASE, "benign", "A/1").notes[0]
        case = desk.GetCase(accession=CASE)
        assert words(case.verdict) == "benign?" and case.milder_replacement
    assert [(words(s.result), s.superseded_by) for s in case.slides] == [
        ("malignant", 2),
        ("benign", 3),
        ("benign", 0),
    ]
    assert case.urgency == pb.URGENCY_MILDER_REPLACEMENT
    assert "result was worse" in desk.issued()[-1].notes[0]
    assert "result was worse" in fhir(desk, accession=CASE)["conclusion"]


def test_a_rescan_that_mends_a_slide_is_not_flagged(desk):
    desk.read(CASE, "?", "A/1")
    desk.read(CASE, "benign", "A/1")
    assert verdict(desk) == "benign" and not desk.GetCase(accession=CASE).milder_replacement


def test_the_later_submission_replaces_whichever_finishes_last(desk):
    old, new = desk.submit(CASE, ids=["A/1"]), desk.submit(CASE, ids=["A/1"])
    desk.finish(new, "malignant")
    desk.finish(old, "benign")
    assert verdict(desk) == "malignant"


def test_a_rescan_that_overtakes_a_worse_scan_never_sends_a_mild_decision(desk):
    old, new = desk.submit(CASE, ids=["A/1"]), desk.submit(CASE, ids=["A/1"])
    desk.finish(new, "benign")
    desk.finish(old, "malignant")
    assert [words(result.verdict) for result in desk.issued()] == ["benign?"]
    assert "Needs review" in fhir(desk, accession=CASE)["conclusion"]
    desk.DeleteCase(id=old.id)  # It was another patient's.
    assert [words(result.verdict) for result in desk.issued()] == ["benign?", "benign"]


def test_two_images_with_equal_ids_in_one_job_both_count(desk):
    desk.finish(desk.submit(CASE, ids=["A/1", "A/1"]), "malignant", "benign")
    assert verdict(desk) == "malignant"


@pytest.mark.parametrize("fate", ["unreadable", "cancelled"])
def test_a_slide_that_was_not_read_replaces_nothing_and_bars_a_mild_decision(desk, fate):
    def fail(accession, image):
        job = desk.submit(accession, [image], ids=["A/1"])
        return desk.finish(job, fate) if fate == "unreadable" else desk.CancelJob(id=job.id)

    desk.read("other", "malignant", "A/1")
    fail("other", desk.slide())
    assert words(desk.GetCase(accession="other").verdict) == "malignant"

    desk.read(CASE, "benign")
    fail(CASE, image := desk.slide())
    assert verdict(desk) == "benign?" and len(fhir(desk, accession=CASE)["result"]) == 2
    desk.finish(desk.submit(CASE, [image]), "benign")
    assert verdict(desk) == "benign"


def test_a_case_is_not_mild_while_another_of_its_jobs_runs(desk):
    first, second = desk.submit(CASE), desk.submit(CASE)
    assert words(desk.finish(first, "benign").result) == verdict(desk) == "?"
    assert fhir(desk, id=first.id)["status"] == "partial" and not desk.issued()
    assert words(desk.finish(second, "benign").result) == "benign"


@pytest.mark.parametrize(
    ("two", "three", "expected"),
    [
        ("benign", "UDH", "UDH?"),
        ("benign", "ADH", "ADH?"),
        ("benign", "DCIS", "DCIS"),
        ("malignant", "ADH", "malignant"),
    ],
)
def test_models_with_other_classes_never_make_a_case_milder(two, three, expected):
    for order in permutations([(two, {}), (three, {"classes": THREE})]):
        desk = Desk(MemoryStore())
        for slide, fields in order:
            desk.read(CASE, slide, **fields)
        assert verdict(desk) == expected


@given(st.lists(st.sampled_from([*THREE, "UDH?", "ADH?", "DCIS?", "?"]), min_size=1, max_size=4))
def test_slides_in_separate_jobs_give_the_verdict_of_one_job_and_never_a_milder_one(slides):
    desk = Desk(MemoryStore())
    for slide in slides:
        desk.read(CASE, slide, classes=THREE)
    together = desk.finish(desk.submit("one", ids=["/"] * len(slides)), *slides, classes=THREE)
    found = verdict(desk)
    assert found == words(together.result)
    worst = max(slides, key=lambda slide: ["", *THREE].index(slide.removesuffix("?")))
    assert found.removesuffix("?") == worst.removesuffix("?")
    assert (found == "UDH") == (set(slides) == {"UDH"})


def test_a_trial_changes_no_case_and_is_not_among_the_completions(desk):
    real = desk.read(CASE, "malignant", "A/1")
    trial = desk.finish(desk.submit(CASE, ids=["A/1"], trial=True), "benign")
    assert desk.GetJob(id=trial.id).state == jobs_pb2.SUCCEEDED and words(trial.result) == "benign"
    assert verdict(desk) == "malignant" and len(desk.issued()) == 1
    assert desk.completed() == [real.id]
    assert fhir(desk, id=trial.id)["conclusion"].startswith("This is a trial")


def test_deleting_one_job_corrects_its_case_and_the_last_takes_the_case(desk):
    wrong, right = desk.read(CASE, "malignant"), desk.read(CASE, "benign")
    desk.DeleteCase(id=wrong.id)
    assert verdict(desk) == words(desk.issued()[-1].verdict) == "benign"
    desk.DeleteCase(id=right.id)
    assert code_of(desk.GetCase, accession=CASE) == Code.NOT_FOUND and not desk.ListCases().total


def test_deleting_a_case_leaves_its_accession_nowhere_and_issues_nothing(store):
    desk = Desk(store)
    desk.OpenCase(accession=CASE, order={"slide_count": 2, "context": CASE.encode()})
    desk.read(CASE, "benign")
    desk.read(CASE, "malignant")
    case = desk.SignOutCase(accession=CASE, codes=["benign"])
    desk.PutState(state={"space": "codes", "key": CASE, "value": b"1", "accession": CASE})
    desk.PutUnmatchedSlide(
        slide={"key": "k", "name": f"{CASE}.svs", "candidates": [CASE, "another"]}
    )
    entries = desk.stored("results/")
    assert not [key for key in desk.stored() if CASE in key]

    desk.DeleteCase(accession=CASE)
    assert not [key for key in desk.stored() if CASE.encode() in store.get(key)]
    assert desk.stored("results/") == entries and not desk.issued()
    assert not desk.stored("index/states/") and not desk.GetCaseStatistics().overall.cases
    assert code_of(desk.GetCase, id=case.id) == Code.NOT_FOUND
    desk.read(CASE, "benign")
    assert verdict(desk) == "benign" and not desk.GetCase(accession=CASE).sign_outs


def test_a_damaged_case_is_an_error_and_can_be_deleted_but_holds_up_no_other(desk):
    desk.read(CASE, "malignant")
    (key,) = desk.stored("cases/")
    desk.read("other", "benign")
    desk.store.put(key, b"")
    assert code_of(desk.GetCase, accession=CASE) == code_of(desk.submit, CASE) == Code.INTERNAL
    assert [result.accession for result in desk.issued()] == ["other"]
    assert desk.DeleteCase(accession=CASE).jobs == 1 and desk.ListCases().total == 1


def test_a_case_past_its_limit_of_slides_is_refused(desk):
    slide = desk.slide()
    for _ in range(5):
        desk.submit(CASE, [slide] * (MAX_SLIDES_IN_ALL // 5))
    assert code_of(desk.submit, CASE, [slide]) == Code.TOO_LARGE


@pytest.mark.parametrize("opened_by", ["job", "order"])
def test_a_secret_with_both_copies_damaged_is_recovered_or_refused(desk, opened_by):
    def flip(key, place):
        data = bytearray(desk.store.get(key))
        data[place] ^= 1
        desk.store.put(key, bytes(data))

    def found():
        return code_of(Desk(desk.store, default_model=False).GetCase, accession=CASE)

    desk.submit(CASE) if opened_by == "job" else desk.OpenCase(accession=CASE, order={})
    flip("index/key", 0)
    flip("index/key-copy", 6)  # In its checksum.
    assert found() is None
    flip("index/key-copy", -1)
    assert found() == Code.INTERNAL
