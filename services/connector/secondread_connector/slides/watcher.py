"""Takes a source's slides once they have stopped changing, and gives each to its case."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_ID_CHARACTERS
from secondread.serving.logs import as_error, log
from secondread.v1.cases_pb2 import SLIDE_FAILED, Assignment, Case
from secondread.v1.gateway_pb2 import SubmitJobRequest
from secondread_connector import metrics
from secondread_connector.backoff import Backoff
from secondread_connector.gateway import Gateway
from secondread_connector.settings import Settings
from secondread_connector.slides.matching import Match, assigned, match
from secondread_connector.slides.orders import cases_with_slide, digest
from secondread_connector.slides.scans import Claim, Scan, Source
from secondread_connector.slides.unmatched import UnmatchedList

_DONE, _LISTED = b"done", b"listed"
_LONGEST_WAIT_S = 3600
_REST_PER_LISTING = 10  # A large source is listed less often, so that listing costs little.
_NOT_THE_SLIDE = (Code.UNAVAILABLE, Code.BUSY, Code.UNAUTHENTICATED)
_ONLY_SPECIMEN = "1"  # A rescan replaces a slide only if both have a specimen id.


@dataclass
class _Pending:
    scan: Scan
    retry: Backoff
    first_seen: float = field(default_factory=time.monotonic)
    listed: bool = False
    claim: Claim | None = None
    assignment: Assignment = field(default_factory=Assignment)


class Watcher:
    """Each version of a scan has a mark in the store, under a hash that names nothing.

    The mark outlives its case, so a deleted case is neither read again nor listed again.
    """

    def __init__(self, source: Source, task: str, gateway: Gateway, settings: Settings) -> None:
        self._source, self._gateway, self._settings = source, gateway, settings
        self._unmatched = UnmatchedList(gateway, source.name, task)
        self._pending: dict[str, _Pending] = {}
        self._done: set[str] = set()
        self._listed_at, self._next_listing = 0.0, 0.0

    def hasten(self, ordered: set[str]) -> None:
        """Try again at once those whose accession or slide id has one of these digests."""
        for pending in list(self._pending.values()):
            claim = pending.claim
            if claim and not ordered.isdisjoint(map(digest, [claim.accession, *claim.slide_ids])):
                pending.retry.hasten()

    def step(self, leading: Callable[[], bool]) -> None:
        self._unmatched.refresh()
        try:
            if time.monotonic() >= self._next_listing:
                self._look()
            for key in self._unmatched.slides.keys() - self._pending.keys():
                if key not in self._done:  # If it comes back, as a share may, it is listed again.
                    self._gateway.delete("scans", key)
                self._unmatched.remove(key)
            # Oldest first, so that of two scans of one slide the newer is the one that counts.
            for key, pending in sorted(self._pending.items(), key=lambda item: item[1].scan.time):
                entry = self._unmatched.slides.get(key)
                if entry and entry.assignment != pending.assignment:
                    pending.assignment = entry.assignment
                    pending.retry.hasten()
                settled = self._listed_at - pending.first_seen >= self._settings.settle_s
                if settled and pending.retry.due and leading():
                    self._try(key, pending)
        finally:
            self._unmatched.count()

    def _look(self) -> None:
        started, source, settings = time.monotonic(), self._source, self._settings
        scans = {digest(source.name, scan.place, scan.version): scan for scan in source.scans()}
        self._next_listing = started + _REST_PER_LISTING * (time.monotonic() - started)
        self._done &= scans.keys()
        self._pending = {key: one for key, one in self._pending.items() if key in scans}
        for key in scans.keys() - self._done - self._pending.keys():
            mark = self._gateway.get("scans", key).value
            if mark == _DONE:
                self._done.add(key)
            else:
                retry = Backoff(settings.poll_s, _LONGEST_WAIT_S)
                self._pending[key] = _Pending(scans[key], retry, listed=mark == _LISTED)
        self._listed_at = started

    def _try(self, key: str, pending: _Pending) -> None:
        pending.retry.failed()  # First, so that an order that comes meanwhile hastens it.
        accessions: list[str] = []
        try:
            outcome = self._take(pending, accessions)
        except Exception as failure:
            error = as_error(failure)
            if error.code in _NOT_THE_SLIDE:
                raise error from None
            self._list(key, pending, error.message, accessions)
            return
        self._gateway.put("scans", key, _DONE)
        self._done.add(key)
        del self._pending[key]
        metrics.SLIDES.labels(outcome).inc()
        if key in self._unmatched.slides:
            self._unmatched.remove(key)

    def _list(self, key: str, pending: _Pending, reason: str, accessions: Sequence[str]) -> None:
        """One that was listed and no longer is has been deleted with its case, and stays off."""
        entry = self._unmatched.slides.get(key)
        if entry.reason != reason if entry else not pending.listed:
            name = pending.scan.name.encode(errors="replace").decode()[-MAX_ID_CHARACTERS:]
            self._unmatched.put(key, name, reason, accessions)
        if not pending.listed:
            self._gateway.put("scans", key, _LISTED)
            pending.listed = True

    def _take(self, pending: _Pending, accessions: list[str]) -> str:
        """Gives the outcome. The cases that it may belong to are added to `accessions`."""
        assignment = pending.assignment
        if assignment.dismissed:
            return "dismissed"
        if assignment.accession:
            case = self._gateway.case(assignment.accession)
            if case is None:
                raise SecondreadError("The case that it was assigned to has been deleted.")
            accessions.append(case.accession)
            slide_id = assignment.slide_id or f"assigned-{digest(pending.scan.place)[:8]}"
            found = assigned(case, assignment.specimen_id, slide_id)
        else:
            claim = pending.claim = pending.scan.claim()  # An archive may have corrected its ids.
            cases = self._cases(claim)
            accessions += [claim.accession] if claim.accession else [c.accession for c in cases]
            found = match(claim, cases)
            self._gateway.check_patient(found.case.accession, claim.patient_id)
        if found.skipped:
            return "skipped"
        self._submit(found, pending.scan.register(self._gateway))
        return "submitted"

    def _cases(self, claim: Claim) -> Sequence[Case]:
        if claim.accession:
            return [case] if (case := self._gateway.case(claim.accession)) else []
        if not self._settings.unique_slide_ids:
            raise SecondreadError("It names no accession (see UNIQUE_SLIDE_IDS).")
        return cases_with_slide(self._gateway, claim.slide_ids[0])

    def _submit(self, found: Match, sha256: str) -> None:
        """The same bytes for the same slide are the same job, unless that has failed."""
        request = SubmitJobRequest()
        request.spec.accession = found.case.accession
        slide = request.spec.analysis.slides.add(
            sha256=sha256,
            specimen_id=found.specimen_id or _ONLY_SPECIMEN,
            slide_id=found.slide_id,
            mpp=self._settings.mpp,
        )
        opened = found.case.create_time.ToJsonString()
        failed = [s.job for s in found.case.slides if (s.sha256, s.state) == (sha256, SLIDE_FAILED)]
        ids = found.case.id, opened, slide.specimen_id, slide.slide_id
        request.request_id = digest(*ids, sha256, str(slide.mpp), *failed)
        job = self._gateway.call(self._gateway.stub.SubmitJob, request)
        log("slide submitted", job=job.id, case=found.case.id)
