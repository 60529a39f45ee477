"""Ordering, showing, signing out and reviewing one case."""

import re
import secrets

from secondread.errors import Code, SecondreadError
from secondread.serving.service import Call, Policy
from secondread.v1 import cases_pb2 as pb
from secondread.v1.records_pb2 import CaseRecord
from secondread_gateway.api import case_checks as checks
from secondread_gateway.api.audit import Audit
from secondread_gateway.cases import assessment, orders, reviews, rows, settings
from secondread_gateway.cases.casebook import Edit, no_such_case, start
from secondread_gateway.jobs.ledger import Ledger
from secondread_gateway.models.registry import Registry


def link_to(case_id: str, policy: Policy) -> str:
    return policy.web and f"{policy.web.rstrip('/')}/cases/{case_id}"


def case_id_of(ledger: Ledger, accession: str, case_id: str = "") -> str:
    if accession:
        checks.check_ids([accession])
        return ledger.hashes.case(accession)
    if not case_id:
        raise SecondreadError("Name the case, by its accession or its id.")
    if not re.fullmatch("[0-9a-f]{32}", case_id):
        raise no_such_case()
    return case_id


class Cases:
    def __init__(self, policy: Policy, ledger: Ledger, registry: Registry, audit: Audit) -> None:
        self._policy, self._ledger, self._registry, self._audit = policy, ledger, registry, audit

    def open(self, request: pb.OpenCaseRequest, call: Call) -> pb.Case:
        case_id = case_id_of(self._ledger, request.accession)
        checks.check_order(request)
        patient = request.patient_id.strip() and self._ledger.hashes.patient(request.patient_id)
        if not request.HasField("order"):
            case = self._ledger.cases.get(case_id).case
            _check_patient(case, patient)
            return self._shown(case, call)
        request.order.time.CopyFrom(checks.time_or_now(request.order.time))

        def edit(record: CaseRecord, rules: pb.CaseSettings) -> None:
            start(record, case_id, request.accession, rules.blind)
            case = record.case
            _check_patient(case, patient)
            case.patient = case.patient or patient
            before = orders.expectation(case.orders, case.slides).short
            orders.add(case, request.order, rules)
            if orders.expectation(case.orders, case.slides).short > before:
                record.activity_time.GetCurrentTime()

        return self._changed(case_id, edit, call)

    def cancel(self, request: pb.CancelOrderRequest, call: Call) -> pb.Case:
        time, slide_ids = checks.time_or_now(request.time), set(request.slide_ids)

        def edit(record: CaseRecord, rules: pb.CaseSettings) -> None:
            chosen = [one for one in record.case.orders if request.order_id in ("", one.order_id)]
            if not chosen:
                raise SecondreadError("There is no such order to cancel.", Code.NOT_FOUND)
            for order in chosen:
                orders.cancel(order, slide_ids, time)

        return self._changed(case_id_of(self._ledger, request.accession), edit, call)

    def get(self, request: pb.GetCaseRequest, call: Call) -> pb.Case:
        casebook = self._ledger.cases
        record = casebook.current(case_id_of(self._ledger, request.accession, request.id))
        if not request.shadow:
            return self._shown(record.case, call)
        if not (self._policy.embedded or call.caller.startswith("admin.")):
            raise SecondreadError("This needs a token with the role admin.", Code.FORBIDDEN)
        case = assessment.as_shadow_read_it(record, settings.current(casebook.store))
        if case is None:
            raise SecondreadError("No shadow model has read all of this case.", Code.NOT_READY)
        return self._shown(case, call)

    def sign_out(self, request: pb.SignOutCaseRequest, call: Call) -> pb.Case:
        checks.check_sign_out(request)
        given = pb.SignOut(
            codes=filter(None, map(str.strip, request.codes)),
            author=call.person or call.caller,
            time=checks.time_or_now(request.time),
            request_id=request.request_id,
        )

        def edit(record: CaseRecord, rules: pb.CaseSettings) -> None:
            reviews.sign_out(self._existing(record), given, rules, request.keep_unknown_codes)

        return self._changed(case_id_of(self._ledger, request.accession, request.id), edit, call)

    def review(self, request: pb.ReviewCaseRequest, call: Call) -> pb.Case:
        given = request.review
        if not request.withdraw_marks_of:
            checks.check_review(given)
        given.author, given.id = call.person or call.caller, given.id or secrets.token_hex(16)
        given.time.GetCurrentTime()

        def edit(record: CaseRecord, rules: pb.CaseSettings) -> None:
            case = self._existing(record)
            if request.withdraw_marks_of:
                reviews.withdraw_marks(case, request.withdraw_marks_of, given.author)
            else:
                reviews.review(record, given, call.person)

        return self._changed(case_id_of(self._ledger, request.accession, request.id), edit, call)

    def _existing(self, record: CaseRecord) -> pb.Case:
        if not record.HasField("case"):
            raise no_such_case()
        self._name_classes(record.case)
        return record.case

    def _name_classes(self, case: pb.Case) -> None:
        """Before any result, they are those of the model that is to read it, if there is one."""
        if not case.classes:
            try:
                case.classes[:] = self._registry.get(next(iter(case.models), "")).manifest.classes
            except SecondreadError as error:
                if error.code not in (Code.NOT_READY, Code.NOT_FOUND):
                    raise

    def _changed(self, case_id: str, edit: Edit, call: Call) -> pb.Case:
        def checked(record: CaseRecord, rules: pb.CaseSettings) -> None:
            edit(record, rules)
            checks.check_size(record.case)

        record = self._ledger.cases.change(case_id, checked)
        if not record.HasField("case"):
            raise no_such_case()
        return self._shown(record.case, call)

    def _shown(self, case: pb.Case, call: Call) -> pb.Case:
        self._audit.note(call, [case.id], case.accession)
        self._name_classes(case)
        case.link = link_to(case.id, self._policy)
        if rows.is_hidden(case, rows.answered_by(case), call.person):
            rows.hide(case)
        return case


def _check_patient(case: pb.Case, patient: str) -> None:
    if patient and case.patient and patient != case.patient:
        raise SecondreadError(
            "This accession belongs to another patient id. Check both; if the case has the wrong "
            "one, have an admin delete it.",
            Code.CONFLICT,
        )
