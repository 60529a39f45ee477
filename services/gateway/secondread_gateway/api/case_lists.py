"""The methods that are over many cases: the worklist, the feed, statistics, export and settings."""

import bisect
import heapq
import re
import threading
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter

from secondread.errors import SecondreadError
from secondread.serving.service import Call, Policy
from secondread.v1 import cases_pb2 as pb
from secondread.v1.common_pb2 import CohortImage
from secondread_gateway.api import case_checks as checks
from secondread_gateway.api.audit import Audit
from secondread_gateway.api.cases import link_to
from secondread_gateway.api.paging import cursor_number, page_size
from secondread_gateway.cases import cohort, rows, settings, statistics
from secondread_gateway.cases.worklist import Listed, Placed, matching
from secondread_gateway.jobs.ledger import Ledger
from secondread_gateway.models.registry import Registry

_MOST_ANSWERS = 64


class _Answers:
    """Lists and figures of one state of the cases, remembered since readers ask the same."""

    def __init__(self, cases: Sequence[Listed]) -> None:
        self.cases, self._personal = cases, any(one.blind for one in cases)
        self._found = lru_cache(_MOST_ANSWERS)(
            lambda asked, person: matching(cases, pb.ListCasesRequest.FromString(asked), person)
        )
        self._counted = lru_cache(_MOST_ANSWERS)(
            lambda asked, person: statistics.of_cases(
                cases, pb.GetCaseStatisticsRequest.FromString(asked), person
            )
        )
        self._counting = threading.Lock()  # So that those who ask together count once.

    def matching(self, request: pb.ListCasesRequest, person: str) -> list[Placed]:
        request.page_size, request.page_token = 0, ""
        return self._found(request.SerializeToString(), person if self._personal else "")

    def statistics(
        self, request: pb.GetCaseStatisticsRequest, person: str
    ) -> pb.GetCaseStatisticsResponse:
        with self._counting:
            return self._counted(request.SerializeToString(), person if self._personal else "")


class CaseLists:
    def __init__(self, policy: Policy, ledger: Ledger, registry: Registry, audit: Audit) -> None:
        self._policy, self._ledger, self._registry, self._audit = policy, ledger, registry, audit
        self._store = ledger.store
        self._answers = _Answers([])

    def worklist(self, request: pb.ListCasesRequest, call: Call) -> pb.ListCasesResponse:
        checks.check_month(request.month)
        after, size = _token(request.page_token), page_size(request.page_size)
        found = self._current().matching(request, call.person)
        start = bisect.bisect(found, after, key=itemgetter(0))
        page = found[start : start + size + 1]
        response = pb.ListCasesResponse(
            cases=[listed.case for _, listed, _ in page[:size]],
            next_page_token=page[size - 1][0] if len(page) > size else "",
            total=len(found),
        )
        for case, (_, _, hidden) in zip(response.cases, page, strict=False):
            case.link = link_to(case.id, self._policy)
            if hidden:
                rows.hide(case)
        self._audit.note_list(call, {case.accession: [case.id] for case in response.cases})
        return response

    def results(self, request: pb.ListCaseResultsRequest, call: Call) -> pb.ListCaseResultsResponse:
        cursor = cursor_number(request.cursor)
        self._catch_up()
        found = self._ledger.cases.results_since(cursor, page_size(request.page_size))
        response = pb.ListCaseResultsResponse(
            cursor=str(cursor + len(found)) if found else request.cursor
        )
        for case, index in filter(None, found):
            result = case.results[index]
            result.case_id, result.accession = case.id, case.accession
            result.link = link_to(case.id, self._policy)
            result.orders.extend(case.orders)
            for order in result.orders:
                order.ClearField("slides")
            if case.blind:
                rows.hide_result(result)
            response.results.append(result)
        self._audit.note_list(call, {one.accession: [one.case_id] for one in response.results})
        return response

    def statistics(
        self, request: pb.GetCaseStatisticsRequest, call: Call
    ) -> pb.GetCaseStatisticsResponse:
        checks.check_month(request.first_month, request.last_month)
        self._audit.note(call, [])
        return self._current().statistics(request, call.person)

    def export(self, request: pb.ExportCohortRequest, call: Call) -> pb.ExportCohortResponse:
        after, size = _token(request.page_token), page_size(request.page_size)
        signed = (one for one in self._all() if one.case.HasField("sign_out"))
        ids = heapq.nsmallest(size + 1, (one.case.id for one in signed if one.case.id > after))

        def exported(case_id: str) -> tuple[pb.Case, list[CohortImage], str] | None:
            record = self._ledger.cases.find(case_id)
            return (record.case, *cohort.images_of(self._store, record.case)) if record else None

        found = list(filter(None, self._store.each(exported, ids[:size])))
        self._audit.note_list(call, {case.accession: [case.id] for case, _, _ in found})
        return pb.ExportCohortResponse(
            cohort=[image for _, images, _ in found for image in images],
            next_page_token=ids[size - 1] if len(ids) > size else "",
            classes=dict.fromkeys(n for case, images, _ in found if images for n in case.classes),
            left_out=Counter(cause for _, _, cause in found if cause),
        )

    def settings(self, request: pb.GetCaseSettingsRequest, call: Call) -> pb.CaseSettings:
        return settings.current(self._store)

    def update_settings(self, request: pb.UpdateCaseSettingsRequest, call: Call) -> pb.CaseSettings:
        """The cases that they bear on follow. If that is cut short, sending it again goes on."""
        given = request.settings
        fields = list(request.update_mask.paths or (field.name for field, _ in given.ListFields()))
        checks.check_settings(given)
        if "shadow_model" in fields and given.shadow_model:
            self._registry.usable(given.shadow_model)
        self._audit.note(call, filter(None, [given.shadow_model]))
        rules = settings.change(self._store, given, fields)

        def affected(one: Listed) -> bool:
            signed = one.case.sign_out
            now = settings.diagnosis(signed.codes, one.case.classes, rules)
            waits = one.due is not None and "wait_s" in fields
            return waits or now != (signed.label, list(signed.unknown_codes))

        self._store.each(
            self._ledger.cases.refresh, [o.case.id for o in self._all() if affected(o)]
        )
        return rules

    def _current(self) -> _Answers:
        cases, answers = self._all(), self._answers
        if answers.cases is not cases:
            answers = self._answers = _Answers(cases)
        return answers

    def _all(self) -> Sequence[Listed]:
        self._catch_up()
        return self._ledger.cases.worklist.all()

    def _catch_up(self) -> None:
        """An embedded gateway has no thread that watches the waits."""
        if self._policy.embedded:
            self._ledger.cases.catch_up()


def _token(token: str) -> str:
    if not re.fullmatch("(([0-9]{21})?[0-9a-f]{32})?", token):
        raise SecondreadError("That is not a page token. Send the one from the page before.")
    return token
