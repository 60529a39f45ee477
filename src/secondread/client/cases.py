"""A gateway's cases: `session.cases`."""

import json
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf.field_mask_pb2 import FieldMask

from secondread.client import outputs
from secondread.client.connection import Connection
from secondread.client.destination import Destination
from secondread.client.inputs import Location
from secondread.client.models import Models
from secondread.client.views import named
from secondread.v1 import cases_pb2 as pb
from secondread.v1.gateway_pb2 import GetDiagnosticReportRequest

if TYPE_CHECKING:
    from secondread.client.cases_export import Exported

_PAGE_SIZE = 100


class Cases:
    """A case is every slide that was analysed under one accession, whatever the job.

    Example:
        >>> _ = session.cases.order("S27-0900", slides=2)
        >>> case = session.cases.get("S27-0900")
        >>> case.state, case.expected_slides, case.verdict.status
        (CASE_WAITING, 2, CANNOT_ASSESS)
        >>> _ = session.jobs.delete("S27-0900")
    """

    def __init__(self, connection: Connection) -> None:
        self._connection, self._call, self._stub = connection, connection.call, connection.stub

    def list(self, discordant: bool = False, search: str = "") -> Iterator[pb.Case]:
        """The cases, most urgent first, without their slides.

        Args:
            discordant: Only those whose decision or leaning differs from the diagnosis.
            search: Only those whose accession holds this text.
        """
        request = pb.ListCasesRequest(discordant=discordant, search=search, page_size=_PAGE_SIZE)
        while True:
            page = self._call(self._stub.ListCases, request)
            yield from map(named, page.cases)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def get(self, accession: str, shadow: bool = False) -> pb.Case:
        """The case `accession`, with its slides and history; with `shadow`, by the shadow model."""
        request = pb.GetCaseRequest(accession=accession, shadow=shadow)
        return named(self._call(self._stub.GetCase, request))

    def order(self, accession: str, slides: int, patient: str = "") -> pb.Case:
        """Say how many slides a case has, so that it is not mild until all are in.

        Args:
            accession: The case.
            slides: How many to expect.
            patient: The patient's id, of which only a keyed hash is kept. An exported cohort
                uses it to keep a patient's cases in one fold.
        """
        order = pb.Order(slide_count=slides)
        request = pb.OpenCaseRequest(accession=accession, order=order, patient_id=patient)
        return named(self._call(self._stub.OpenCase, request))

    def sign_out(self, accession: str, diagnosis: str | Sequence[str]) -> pb.Case:
        """Store a case's diagnosis, or amend it.

        Args:
            accession: The case.
            diagnosis: A class, or a code from the table in `settings`. Of several, the worst
                counts.
        """
        codes = [diagnosis] if isinstance(diagnosis, str) else diagnosis
        request = pb.SignOutCaseRequest(
            accession=accession, codes=codes, request_id=str(uuid.uuid4())
        )
        return named(self._call(self._stub.SignOutCase, request))

    def fetch(self, accession: str, out: Location) -> tuple[Sequence[Path], Sequence[str]]:
        """Write the reports of the case `accession` under the folder `out`. Gives pages and notes.

        Each slide that counts has a folder, named for its number in the case. They take the place
        of what was last fetched there.
        """
        folder, request = outputs.prepare_folder(Path(out)), pb.FetchReportRequest()
        request.accession = accession
        with tempfile.TemporaryDirectory(dir=folder) as scratch, outputs.writing_to(folder):
            whole = self._connection.patiently(
                lambda: outputs.save(
                    Path(scratch, "zip"), (chunk.data for chunk in self._stub.FetchReport(request))
                )
            )
            destination = Destination(folder, "cases fetch")
            destination.clear()
            files = outputs.unpack(whole, folder / "zip", destination.publish)
        return [file for file in files if file.name == "report.html"], destination.notes

    def fhir(self, accession: str) -> Any:
        """The case `accession` as a FHIR R4 DiagnosticReport, in dicts and lists."""
        request = GetDiagnosticReportRequest(accession=accession)
        return json.loads(self._call(self._stub.GetDiagnosticReport, request).json)

    def statistics(
        self, first_month: str = "", last_month: str = ""
    ) -> pb.GetCaseStatisticsResponse:
        """Agreement, the share decided, turnaround and drift, by model, scanner and month.

        Args:
            first_month: As "2027-01".
            last_month: Inclusive.
        """
        request = pb.GetCaseStatisticsRequest(first_month=first_month, last_month=last_month)
        return self._call(self._stub.GetCaseStatistics, request)

    def export(self, out: Location) -> "Exported":
        """Write the signed-out cases to the folder `out`, as a cohort for `train` or `calibrate`.

        The slides stay in the store, and the cohort names them by hash.
        """
        from secondread.client.cases_export import write_cohort

        return write_cohort(self._exported(), outputs.prepare_folder(Path(out)))

    def settings(
        self,
        *,
        wait_s: float | None = None,
        stain_codes: Sequence[str] | None = None,
        site_codes: Sequence[str] | None = None,
        diagnosis_codes: Mapping[str, str | Sequence[str]] | None = None,
        blind: bool | None = None,
        shadow_model: Location | None = None,
    ) -> pb.CaseSettings:
        """Change the settings that are given, which needs the role admin, and give them all.

        Args:
            wait_s: From a case's latest order or slide to an incomplete result, in seconds.
            stain_codes: The laboratory's codes for H&E. In any code, * stands for any text.
            site_codes: Its codes for breast.
            diagnosis_codes: The whole table from its codes to a class, to several of which the
                first that a model has counts, or to none for a code that is to be ignored.
            blind: Hide the answer in cases that are opened from now on.
            shadow_model: A model that also reads every slide, or "" for none.
        """
        given: dict[str, Any] = {
            "wait_s": wait_s,
            "stain_codes": stain_codes,
            "site_codes": site_codes,
            "diagnosis_codes": None if diagnosis_codes is None else _table(diagnosis_codes),
            "blind": blind,
            "shadow_model": shadow_model and Models(self._connection).add(shadow_model).sha256,
        }
        if not (changes := {name: value for name, value in given.items() if value is not None}):
            return self._call(self._stub.GetCaseSettings, pb.GetCaseSettingsRequest())
        request = pb.UpdateCaseSettingsRequest(
            settings=pb.CaseSettings(**changes), update_mask=FieldMask(paths=changes)
        )
        return self._call(self._stub.UpdateCaseSettings, request)

    def _exported(self) -> Iterator[pb.ExportCohortResponse]:
        request = pb.ExportCohortRequest(page_size=_PAGE_SIZE)
        while True:
            yield (page := self._call(self._stub.ExportCohort, request))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token


def _table(codes: Mapping[str, str | Sequence[str]]) -> Iterable[pb.DiagnosisCode]:
    return [
        pb.DiagnosisCode(code=code, classes=filter(None, [to] if isinstance(to, str) else to))
        for code, to in codes.items()
    ]
