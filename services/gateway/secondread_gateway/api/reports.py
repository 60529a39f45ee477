"""Fetching what jobs made: an artefact, one file of a viewer, whole reports, and FHIR."""

import json
from collections.abc import Iterator

from secondread.errors import Code, SecondreadError
from secondread.serving.service import Call, Policy
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.cases_pb2 import SLIDE_READ, FetchReportFileRequest, FetchReportRequest
from secondread.v1.records_pb2 import JobRecord
from secondread_gateway.api import fhir
from secondread_gateway.api.audit import Audit
from secondread_gateway.api.cases import case_id_of, link_to
from secondread_gateway.cases import rows, slides
from secondread_gateway.jobs import bundles
from secondread_gateway.jobs.ledger import Ledger, has_case, is_settled

_BLIND_PAGE = "blind.html"


class Reports:
    def __init__(self, policy: Policy, ledger: Ledger, audit: Audit) -> None:
        self._policy, self._ledger, self._audit, self._store = policy, ledger, audit, ledger.store

    def artefact(self, request: pb.FetchArtefactRequest, call: Call) -> Iterator[pb.Chunk]:
        record = self._job(request.id, call)
        bundles.holder_of(record, request.name)
        return _chunks(bundles.read(self._store, record, request.name))

    def file(self, request: FetchReportFileRequest, call: Call) -> Iterator[pb.Chunk]:
        case = self._ledger.cases.get(case_id_of(self._ledger, "", request.case_id)).case
        slide = next((one for one in case.slides if one.number == request.slide), None)
        if slide is None:
            raise SecondreadError("The case has no such slide.", Code.NOT_FOUND)
        record, folder = self._ledger.get(slide.job), f"{slide.index}/"
        holder = bundles.holder_of(record, folder + request.name).removeprefix(folder)
        if rows.is_hidden(case, rows.answered_by(case), call.person):
            bundled = holder != request.name and not holder.endswith(bundles.ANSWER)
            # A report with no blind page has its answer among the viewer's files.
            has_page = any(one.name == folder + _BLIND_PAGE for one in record.job.artefacts)
            if holder not in (_BLIND_PAGE, "report/overview.jpg") and not (bundled and has_page):
                raise _hidden()
        if request.name.startswith("report/"):
            self._audit.note_once_a_minute(call, slide.job, case.accession)
        else:
            self._audit.note(call, [slide.job], case.accession)
        return _chunks(bundles.read(self._store, record, folder + request.name))

    def whole(self, request: FetchReportRequest, call: Call) -> Iterator[pb.Chunk]:
        if request.id:
            record = self._job(request.id, call)
            folders = [(record, n, str(n)) for n in range(len(record.job.result.slides))]
        else:
            case_id = case_id_of(self._ledger, request.accession, request.case_id)
            case = self._ledger.cases.get(case_id).case
            if rows.is_hidden(case, rows.answered_by(case), call.person):
                raise _hidden()
            read = [one for one in slides.counting(case.slides) if one.state == SLIDE_READ]
            jobs = {job: self._ledger.get(job) for job in {slide.job for slide in read}}
            folders = [(jobs[slide.job], slide.index, str(slide.number)) for slide in read]
            self._audit.note(call, jobs, case.accession)
        if not folders or not all(record.job.artefacts for record, _, _ in folders):
            raise SecondreadError("There is no report yet, or it has expired.", Code.NOT_READY)
        return _chunks(bundles.unbundled(self._store, folders))

    def diagnostic(self, request: pb.GetDiagnosticReportRequest, call: Call) -> pb.DiagnosticReport:
        """Asked for by a job, it is still of the whole case, so that no part passes for it."""
        if request.accession:
            case = self._ledger.cases.current(case_id_of(self._ledger, request.accession)).case
            self._audit.note(call, [case.id], case.accession)
            report = fhir.of_case(case, link_to(case.id, self._policy))
        else:
            record = self._job(request.id, call)
            if not record.job.HasField("result"):
                raise SecondreadError(
                    "Only an analysis that has succeeded has a report.", Code.NOT_READY
                )
            if has_case(record) and (found := self._ledger.cases.find(record.case_key)):
                report = fhir.of_case(found.case, link_to(found.case.id, self._policy), request.id)
            else:
                report = fhir.diagnostic_report(record.job)
        return pb.DiagnosticReport(json=json.dumps(report, ensure_ascii=False))

    def _job(self, job_id: str, call: Call) -> JobRecord:
        record = self._ledger.get(job_id)
        self._audit.note(call, [job_id], record.job.accession)
        return record if is_settled(record) else JobRecord()


def _chunks(pieces: Iterator[bytes]) -> Iterator[pb.Chunk]:
    return (pb.Chunk(data=piece) for piece in pieces)


def _hidden() -> SecondreadError:
    return SecondreadError("The model's answer is hidden until you give yours.", Code.FORBIDDEN)
