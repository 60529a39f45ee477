"""Expected slides, the wait, and the results that a laboratory's system is sent."""

import time

import pytest

from secondread.errors import Code
from secondread.v1 import cases_pb2 as pb
from tests.gateway.front_desk import Desk, MemoryStore, code_of, words

CASE = "S27-0042"


@pytest.fixture
def desk():
    return Desk(MemoryStore())


@pytest.fixture
def a_day_later(desk, monkeypatch):
    def wait():
        later = time.time() + 86_401
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: later)
            desk.ledger.cases.catch_up()

    return wait


def slide(ids, **fields):
    specimen_id, slide_id = ids.split("/")
    return {"specimen_id": specimen_id, "slide_id": slide_id, **fields}


def order(desk, *ids, patient="", **fields):
    given = {"slides": [slide(one) for one in ids], **fields}
    return desk.OpenCase(accession=CASE, order=given, patient_id=patient)


def sent(desk):
    return [(result.kind, result.complete, words(result.verdict)) for result in desk.issued()]


def test_three_ordered_slides_give_exactly_one_result_and_none_is_mild_before(desk):
    order(desk, "A/1", "A/2", "B/1", context=b"placer")
    for ids in "A/2", "B/1":
        desk.read(CASE, "benign", ids)
        case = desk.GetCase(accession=CASE)
        assert (case.state, words(case.verdict), sent(desk)) == (pb.CASE_WAITING, "?", [])
    assert [one.slide_id for one in case.missing] == ["1"]
    desk.read(CASE, "benign", "A/1")
    order(desk, "A/1", "A/2", "B/1")  # The order is sent again.
    assert sent(desk) == [(pb.RESULT_FIRST, True, "benign")]
    (result,) = desk.issued()
    assert (result.accession, result.orders[0].context, len(result.id)) == (CASE, b"placer", 20)


@pytest.mark.parametrize(("seen", "expected"), [("benign", "?"), ("malignant", "malignant")])
def test_the_wait_gives_one_incomplete_result_and_the_last_slide_a_correction(
    desk, a_day_later, seen, expected
):
    order(desk, "A/1", "A/2")
    desk.read(CASE, seen, "A/1")
    desk.ledger.cases.catch_up()
    assert not sent(desk)
    a_day_later()
    a_day_later()
    assert sent(desk) == [(pb.RESULT_INCOMPLETE, False, expected)]
    assert desk.ListCases().cases[0].state == pb.CASE_INCOMPLETE
    desk.read(CASE, "benign", "A/2")
    assert sent(desk)[1:] == [(pb.RESULT_CORRECTION, True, seen)]
    assert len({result.id for result in desk.issued(page_size=1)}) == 2


def test_an_order_whose_slides_never_come_is_answered_after_the_wait_that_is_set(desk):
    order(desk, slide_count=1)
    desk.UpdateCaseSettings(settings={"wait_s": 1e-6})
    assert sent(desk) == [(pb.RESULT_INCOMPLETE, False, "?")]


@pytest.mark.parametrize(
    ("ordered", "count", "came", "complete"),
    [
        (["A/1", "A/2"], 0, ["A/1", "A/1"], False),
        (["A/1", "A/2"], 0, ["A/1", "A/3"], False),
        (["A/1", "B/1"], 0, ["A/1", "/1"], False),
        (["A/1", "A/2"], 0, ["/1", "/2"], True),
        (["/1", "/2"], 0, ["1/1", "1/2"], True),
        (["A/", "B/"], 0, ["A/1", "A/2"], False),
        (["A/", "B/"], 0, ["A/1", "/"], True),
        (["A/", "A/"], 0, ["A/1"], False),
        ([], 2, ["A/1", "A/1"], False),
        ([], 2, ["/1", "/1"], False),
        ([], 2, ["/", "/"], True),
        (["A/1"], 2, ["A/1"], False),
        (["A/1"], 2, ["A/1", "A/2"], True),
    ],
)
def test_a_slide_fills_only_its_own_place(desk, ordered, count, came, complete):
    for _ in range(2):
        order(desk, *ordered, slide_count=count)
    for ids in came:
        desk.read(CASE, "benign", ids)
    assert (words(desk.GetCase(accession=CASE).verdict) == "benign") == complete


def test_one_image_sent_twice_is_not_two_of_the_slides_that_were_counted(desk):
    order(desk, slide_count=2)
    desk.finish(desk.submit(CASE, [desk.slide()] * 2), "benign", "benign")
    assert not sent(desk)


def test_only_breast_slides_in_h_and_e_are_expected_by_codes_that_can_be_set(desk):
    slides = [
        slide("A/1", stain=["X1", "Haematoxylin and eosin"], site=["Left breast"]),
        slide("A/2", stain=["HER2"], site=["Left breast"]),
        slide("B/1", stain=["he"], site=["LN", "Lymph node"]),
        slide("C/1"),
    ]
    case = desk.OpenCase(accession=CASE, order={"slides": slides})
    assert [one.skipped for one in case.orders[0].slides] == [False, True, True, False]
    assert case.expected_slides == 2 and "2 of the ordered slides" in case.notes[0]
    desk.UpdateCaseSettings(settings={"site_codes": ["L?", "ln"]})
    case = desk.OpenCase(accession="next", order={"slides": slides})
    assert [one.skipped for one in case.orders[0].slides] == [True, True, False, False]


def test_a_case_with_no_eligible_slide_is_never_answered(desk, a_day_later):
    case = desk.OpenCase(accession=CASE, order={"slides": [slide("A/1", stain=["ER"])]})
    a_day_later()
    assert case.state == pb.CASE_NOT_ELIGIBLE and not sent(desk)


def test_slides_that_are_ordered_later_hold_the_case_open_again(desk):
    order(desk, "A/1")
    desk.read(CASE, "benign", "A/1")
    assert words(order(desk, "A/2").verdict) == "?" and len(sent(desk)) == 1
    desk.read(CASE, "malignant", "A/2")
    assert sent(desk)[1:] == [(pb.RESULT_CORRECTION, True, "malignant")]


def test_a_mild_result_is_withdrawn_if_a_slide_ordered_later_never_comes(desk, a_day_later):
    order(desk, "A/1")
    desk.read(CASE, "benign", "A/1")
    order(desk, "A/2")
    a_day_later()
    a_day_later()
    assert sent(desk)[1:] == [(pb.RESULT_CORRECTION, False, "?")]
    assert desk.ListCases().cases[0].urgency == pb.URGENCY_UNSURE
    desk.CancelOrder(accession=CASE, slide_ids=["2"])
    assert sent(desk)[2:] == [(pb.RESULT_CORRECTION, True, "benign")]


def test_the_default_codes_are_dicom_s_and_a_counterstain_is_not_h_and_e(desk):
    from pydicom.sr.codedict import codes

    sct = codes.SCT
    stains = [sct.HematoxylinAndEosinStainMethod, sct.WaterSolubleEosinStain, sct.HematoxylinStain]
    slides = [{"stain": [code.value]} for code in stains]
    slides += [{"site": [code.value]} for code in (sct.Breast, sct.LeftBreast, sct.RightBreast)]
    (stored,) = desk.OpenCase(accession=CASE, order={"slides": slides}).orders
    assert [number for number, one in enumerate(stored.slides) if one.skipped] == [2]


def test_cancelling_the_missing_slide_completes_the_case(desk):
    order(desk, "A/1", "A/2")
    desk.read(CASE, "benign", "A/1")
    for _ in range(2):
        desk.CancelOrder(accession=CASE, slide_ids=["2"])
    assert sent(desk) == [(pb.RESULT_FIRST, True, "benign")]


def test_a_cancelled_case_is_silent_and_an_old_order_does_not_bring_it_back(desk, a_day_later):
    order(desk, "A/1", time={"seconds": 100})
    desk.CancelOrder(accession=CASE, time={"seconds": 200})
    assert order(desk, "A/1", time={"seconds": 100}).state == pb.CASE_CANCELLED
    desk.read(CASE, "benign", "A/1")
    a_day_later()
    assert not sent(desk)
    order(desk, "A/1", time={"seconds": 300})
    assert desk.CancelOrder(accession=CASE, time={"seconds": 200}).state == pb.CASE_COMPLETE
    assert sent(desk) == [(pb.RESULT_FIRST, True, "benign")]


def test_another_patient_is_refused_and_the_id_is_not_kept(desk):
    assert code_of(desk.OpenCase, accession=CASE, patient_id="MRN-1") == Code.NOT_FOUND
    case = order(desk, "A/1", patient="MRN-1")
    assert code_of(order, desk, "A/2", patient="MRN-2") == Code.CONFLICT
    assert code_of(desk.OpenCase, accession=CASE, patient_id="MRN-2") == Code.CONFLICT
    assert desk.OpenCase(accession=CASE, patient_id="MRN-1") == case
    assert not [key for key in desk.stored() if b"MRN-1" in desk.store.get(key)]
    assert not desk.stored("unpublished/")


@pytest.mark.parametrize(
    ("method", "request_", "code"),
    [
        ("OpenCase", {"order": {}}, Code.BAD_INPUT),
        ("OpenCase", {"accession": "x" * 257, "order": {}}, Code.TOO_LARGE),
        ("OpenCase", {"accession": "x", "order": {"slide_count": 201}}, Code.TOO_LARGE),
        ("OpenCase", {"accession": "x", "order": {"slides": [slide("A/1")] * 2}}, Code.BAD_INPUT),
        ("OpenCase", {"accession": "x", "order": {"time": {"seconds": 2**60}}}, Code.BAD_INPUT),
        ("CancelOrder", {"accession": "x"}, Code.NOT_FOUND),
        ("GetCase", {"id": "not-an-id"}, Code.NOT_FOUND),
        ("SignOutCase", {"accession": "x", "codes": ["benign"]}, Code.NOT_FOUND),
        ("ListCases", {"page_token": "x"}, Code.BAD_INPUT),
        ("ListCases", {"month": "January"}, Code.BAD_INPUT),
        ("ListCaseResults", {"cursor": "-1"}, Code.BAD_INPUT),
        ("UpdateCaseSettings", {"settings": {"wait_s": float("nan")}}, Code.BAD_INPUT),
        ("UpdateCaseSettings", {"update_mask": {"paths": ["stain_codes"]}}, Code.BAD_INPUT),
        ("UpdateCaseSettings", {"update_mask": {"paths": ["colour"]}}, Code.BAD_INPUT),
        ("UpdateCaseSettings", {"settings": {"shadow_model": "0" * 64}}, Code.NOT_FOUND),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(desk, method, request_, code):
    assert code_of(getattr(desk, method), **request_) == code
    assert not desk.stored(("cases/", "unpublished/", "settings/"))
