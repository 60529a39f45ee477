"""Results on their way to the LIS. Each is in the store until the LIS has accepted it."""

import logging
import time
from collections.abc import Callable
from itertools import islice

from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_PAGE_SIZE
from secondread.serving.logs import log
from secondread.v1.cases_pb2 import IssuedResult, ListCaseResultsRequest
from secondread_connector import metrics
from secondread_connector.backoff import Backoff
from secondread_connector.gateway import Gateway
from secondread_connector.lis import mllp
from secondread_connector.lis.reading import Group, Refusal, read_header, read_message
from secondread_connector.lis.results import addressees, result_message
from secondread_connector.settings import Settings

_LONGEST_WAIT_S = 300
_STRAY_ANSWERS = 8


class Outbox:
    """A result that the LIS refuses holds back its own case's corrections, and nothing else."""

    def __init__(self, gateway: Gateway, settings: Settings) -> None:
        self._gateway, self._settings = gateway, settings
        self._cursor = gateway.get("progress", "results").value.decode()
        self._waiting = {
            state.key: IssuedResult.FromString(state.value) for state in gateway.states("outbox")
        }
        self._retries: dict[str, Backoff] = {}

    def step(self, leading: Callable[[], bool]) -> None:
        try:
            self._collect()
            self._count()
            if self._settings.lis_address:
                self._send_due(leading)
        finally:
            self._count()

    def _collect(self) -> None:
        """The cursor moves after the copies are stored, and before any is sent."""
        gateway = self._gateway
        while True:
            request = ListCaseResultsRequest(cursor=self._cursor, page_size=MAX_PAGE_SIZE)
            page = gateway.call(gateway.stub.ListCaseResults, request)
            if page.cursor == self._cursor:
                return
            for result in page.results:
                if addressees(result, self._settings.name):
                    gateway.put("outbox", result.id, result.SerializeToString(), result.accession)
                    self._waiting[result.id] = result
            gateway.put("progress", "results", page.cursor.encode())
            self._cursor = page.cursor

    def _send_due(self, leading: Callable[[], bool]) -> None:
        held = set()
        for result in sorted(self._waiting.values(), key=lambda result: result.number):
            retry = self._retries.setdefault(
                result.id, Backoff(self._settings.poll_s, _LONGEST_WAIT_S)
            )
            if result.case_id in held or not (retry.due and leading()):
                held.add(result.case_id)
            # One that is no longer stored has been deleted with its case.
            elif not self._gateway.get("outbox", result.id).version or self._send(result):
                self._gateway.delete("outbox", result.id)
                del self._waiting[result.id], self._retries[result.id]
            else:
                retry.failed()
                held.add(result.case_id)

    def _send(self, result: IssuedResult) -> bool:
        """Whether the LIS accepted it. Some close after each message, so each has a connection."""
        try:
            with mllp.calling_lis(self._settings) as (send, answers):
                send(result_message(result, self._settings))
                try:
                    codes = (self._code(one, result.id) for one in islice(answers, _STRAY_ANSWERS))
                    code = next(filter(None, codes), "")
                except (TimeoutError, ConnectionError):  # It may be this result that upsets it.
                    code = ""
        except OSError as error:
            cause = getattr(error, "reason", None) or type(error).__name__
            log("lis unreachable", logging.WARNING, cause=cause)
            raise SecondreadError("The LIS cannot be reached.", Code.UNAVAILABLE) from None
        outcome = metrics.OUTCOMES.get(code[1:], "unanswered")
        metrics.RESULTS_SENT.labels(outcome).inc()
        log("result sent", result=result.id, case=result.case_id, outcome=outcome)
        return outcome == "accepted"

    def _code(self, answer: bytes, control_id: str) -> str:
        """The code of an acknowledgement of this very message, or nothing."""
        try:
            fields = Group(read_message(answer, read_header(answer, "8859/1")).segments)
            return fields.text("MSA-1") if fields.text("MSA-2") == control_id else ""
        except Refusal:
            return ""

    def _count(self) -> None:
        issued = [result.issue_time.seconds for result in self._waiting.values()]
        metrics.UNSENT.set(len(issued))
        metrics.OLDEST_UNSENT.set(time.time() - min(issued) if issued else 0)
