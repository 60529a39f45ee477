import pytest

from secondread.errors import Code
from tests.gateway.front_desk import Desk, code_of


@pytest.fixture
def desk(store):
    return Desk(store)


def test_a_value_is_swapped_only_from_the_version_that_was_read(desk):
    def put(value, version):
        state = {"space": "lis", "key": "S27/cursor", "value": value}
        return desk.PutState(state=state, if_version=version)

    assert not desk.GetState(space="lis", key="S27/cursor").version
    first = put(b"1", "")
    assert code_of(put, b"2", "") == Code.CONFLICT
    second = put(b"2", first.version)
    assert code_of(put, b"3", first.version) == Code.CONFLICT
    assert desk.GetState(space="lis", key="S27/cursor") == second
    assert not [key for key in desk.stored() if "S27" in key]
    desk.DeleteState(space="lis", key="S27/cursor")
    assert not desk.stored("state/")


def test_a_space_is_listed_in_pages_and_a_case_takes_only_its_own_values(desk):
    for key, accession in [("a", "one"), ("b", "one"), ("b", "two"), ("c", "")]:
        desk.PutState(state={"space": "lis", "key": key, "accession": accession})
    desk.PutState(state={"space": "other", "key": "d"})
    desk.DeleteCase(accession="one")
    first = desk.ListStates(space="lis", page_size=1)
    rest = desk.ListStates(space="lis", page_token=first.next_page_token)
    assert sorted(state.key for state in (*first.states, *rest.states)) == ["b", "c"]
    assert code_of(desk.ListStates, space="_unmatched") == Code.BAD_INPUT
    assert code_of(desk.PutState, state={"space": "a", "value": bytes(2**19)}) == Code.TOO_LARGE


def test_an_unmatched_slide_keeps_its_time_and_what_a_person_decided(desk):
    listed = desk.PutUnmatchedSlide(slide={"key": "k", "name": "scan.svs", "reason": "No order."})
    assignment = {"accession": "case"}
    assert code_of(desk.AssignUnmatchedSlide, key="k", assignment=assignment) == Code.NOT_FOUND
    desk.OpenCase(accession="case", order={})
    desk.AssignUnmatchedSlide(key="k", assignment=assignment, person="Dr A")
    desk.PutUnmatchedSlide(slide={"key": "k", "name": "scan.svs", "reason": "Still none."})
    (slide,) = desk.ListUnmatchedSlides().slides
    assert (slide.create_time, slide.reason) == (listed.create_time, "Still none.")
    assert (slide.assignment.accession, slide.assignment.author) == ("case", "Dr A")
    desk.DeleteUnmatchedSlide(key="k")
    assert not desk.ListUnmatchedSlides().slides and not desk.stored("index/states/")
    assert code_of(desk.AssignUnmatchedSlide, key="k", assignment=assignment) == Code.NOT_FOUND


@pytest.mark.parametrize("deleted", ["before", "between the read and the swap"])
def test_an_unmatched_slide_deleted_with_its_case_is_not_brought_back(desk, monkeypatch, deleted):
    slide = {"key": "k", "name": "S1.svs", "candidates": ["S1"]}
    desk.PutUnmatchedSlide(slide=slide)

    def swap_as_minio_does(key, data, token):
        monkeypatch.undo()
        desk.DeleteCase(accession="S1")
        desk.store.put(key, data)
        return True

    if deleted == "before":
        desk.DeleteCase(accession="S1")
    else:
        monkeypatch.setattr(desk.store, "swap", swap_as_minio_does)
    assert code_of(desk.PutUnmatchedSlide, slide=slide, only_if_listed=True) == Code.NOT_FOUND
    assert not desk.stored("state/")
