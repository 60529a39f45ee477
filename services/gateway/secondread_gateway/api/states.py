"""An integration's own values, and the list of slides that have no certain case."""

import re
from collections.abc import Callable, Iterable

from secondread.errors import Code, SecondreadError
from secondread.serving.service import Call
from secondread.v1 import cases_pb2 as pb
from secondread_gateway.api import case_checks as checks
from secondread_gateway.api.audit import Audit
from secondread_gateway.api.cases import case_id_of
from secondread_gateway.api.paging import page_size
from secondread_gateway.cases.states import States
from secondread_gateway.jobs.ledger import Ledger

_UNMATCHED = "_unmatched"  # No caller can name this space.
_MAX_KEY_CHARACTERS = 1024
_MAX_VALUE_BYTES = 256 << 10
_MAX_CANDIDATES = 100


class Values:
    def __init__(self, states: States) -> None:
        self._states = states

    def get(self, request: pb.GetStateRequest, call: Call) -> pb.State:
        return self._states.get(_space(request.space), request.key)

    def put(self, request: pb.PutStateRequest, call: Call) -> pb.State:
        given = request.state
        checks.at_most(len(given.value), _MAX_VALUE_BYTES, "bytes in a value")
        checks.check_ids([given.accession])

        def edit(state: pb.State) -> list[str]:
            if request.HasField("if_version") and request.if_version != state.version:
                raise SecondreadError("The value has changed. Read it again.", Code.CONFLICT)
            state.value, state.accession = given.value, given.accession
            return [given.accession]

        return self._states.change(_space(given.space), _key(given.key), edit)

    def list(self, request: pb.ListStatesRequest, call: Call) -> pb.ListStatesResponse:
        size, token = page_size(request.page_size), _token(request.page_token)
        states, token = self._states.page(_space(request.space), size, token)
        return pb.ListStatesResponse(states=states, next_page_token=token)

    def delete(self, request: pb.DeleteStateRequest, call: Call) -> pb.DeleteStateResponse:
        self._states.delete(_space(request.space), request.key)
        return pb.DeleteStateResponse()


class UnmatchedSlides:
    def __init__(self, states: States, ledger: Ledger, audit: Audit) -> None:
        self._states, self._ledger, self._audit = states, ledger, audit

    def put(self, request: pb.PutUnmatchedSlideRequest, call: Call) -> pb.UnmatchedSlide:
        given = request.slide
        checks.at_most(given.ByteSize(), _MAX_VALUE_BYTES, "bytes in an unmatched slide's entry")
        checks.at_most(len(given.candidates), _MAX_CANDIDATES, "candidates")

        def edit(state: pb.State) -> list[str]:
            slide = pb.UnmatchedSlide.FromString(state.value)
            if not state.version:
                if request.only_if_listed:
                    raise _no_longer_waiting()
                slide.create_time.GetCurrentTime()
            slide.key, slide.source, slide.name = given.key, given.source, given.name
            slide.reason, slide.candidates[:] = given.reason, given.candidates
            return _stored(slide, state)

        return self._change(_key(given.key), edit)

    def assign(self, request: pb.AssignUnmatchedSlideRequest, call: Call) -> pb.UnmatchedSlide:
        given = request.assignment
        checks.check_ids([given.specimen_id, given.slide_id])
        if given.dismissed == bool(given.accession):
            raise SecondreadError("Either give the slide's accession, or dismiss it.")
        if given.accession:
            self._ledger.cases.get(case_id_of(self._ledger, given.accession))
        given.author = call.person or call.caller

        def edit(state: pb.State) -> list[str]:
            if not state.version:
                raise _no_longer_waiting()
            slide = _slide(state)
            slide.assignment.CopyFrom(given)
            return _stored(slide, state)

        self._audit.note(call, [self._ledger.hashes.state(request.key)], given.accession)
        return self._change(request.key, edit)

    def list(
        self, request: pb.ListUnmatchedSlidesRequest, call: Call
    ) -> pb.ListUnmatchedSlidesResponse:
        size, token = page_size(request.page_size), _token(request.page_token)
        states, token = self._states.page(_UNMATCHED, size, token)
        if states:
            self._audit.note_list(call, {"": [self._ledger.hashes.state(s.key) for s in states]})
        return pb.ListUnmatchedSlidesResponse(slides=map(_slide, states), next_page_token=token)

    def delete(
        self, request: pb.DeleteUnmatchedSlideRequest, call: Call
    ) -> pb.DeleteUnmatchedSlideResponse:
        self._states.delete(_UNMATCHED, request.key)
        return pb.DeleteUnmatchedSlideResponse()

    def _change(self, key: str, edit: Callable[[pb.State], Iterable[str]]) -> pb.UnmatchedSlide:
        state = self._states.change(_UNMATCHED, key, edit)
        if self._states.take_back_if_orphaned(_UNMATCHED, key):
            raise _no_longer_waiting()
        return _slide(state)


def _no_longer_waiting() -> SecondreadError:
    return SecondreadError("That slide is no longer waiting.", Code.NOT_FOUND)


def _slide(state: pb.State) -> pb.UnmatchedSlide:
    return pb.UnmatchedSlide.FromString(state.value)


def _stored(slide: pb.UnmatchedSlide, state: pb.State) -> list[str]:
    state.value = slide.SerializeToString()
    return [*slide.candidates, slide.assignment.accession]


def _space(space: str) -> str:
    if not re.fullmatch("[a-z0-9-]{1,40}", space):
        raise SecondreadError('A space is named with up to 40 of a-z, 0-9 and "-".')
    return space


def _key(key: str) -> str:
    checks.at_most(len(key), _MAX_KEY_CHARACTERS, "letters in a key")
    return key


def _token(token: str) -> str:
    if not re.fullmatch("([0-9a-f]{32})?", token):
        raise SecondreadError("That is not a page token. Send the one from the page before.")
    return token
