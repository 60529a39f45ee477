"""A gateway's jobs: `session.jobs`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from secondread.client.connection import Connection
from secondread.client.destination import Destination
from secondread.client.inputs import Location
from secondread.client.views import named
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.jobs_pb2 import Job


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._call, self._stub = connection, connection.call, connection.stub

    def list(self, accession: str = "") -> Iterator[Job]:
        """The jobs, newest first. A job's result is its case's verdict as it then stood.

        Args:
            accession: Only this case's jobs.

        Example:
            >>> all(job.state != "QUEUED" for job in session.jobs.list())
            True
        """
        request = pb.ListJobsRequest(accession=accession)
        while True:
            page = self._call(self._stub.ListJobs, request)
            yield from map(named, page.jobs)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def get(self, job_id: str) -> Job:
        """The job whose id is `job_id`, with its result."""
        return named(self._call(self._stub.GetJob, pb.GetJobRequest(id=job_id)))

    def cancel(self, job_id: str) -> Job:
        """Stop the job `job_id`. One that has finished stays as it is."""
        return named(self._call(self._stub.CancelJob, pb.CancelJobRequest(id=job_id)))

    def fetch(self, job_id: str, out: Location) -> Sequence[str]:
        """Download every file of the job `job_id` into the folder `out`, and give any notes.

        They take the place of what was last fetched there from a job of the same kind.
        """
        job = self.get(job_id)
        if not job.artefacts:
            return ["The job has no files: it has not finished, or they are no longer kept."]
        destination = Destination(Path(out), f"jobs fetch {job.kind}")
        destination.clear()
        destination.download(self._connection, job, Path(out))
        return destination.notes

    def fhir(self, job_id: str) -> Any:
        """The analysis `job_id` as a FHIR R4 DiagnosticReport, in dicts and lists."""
        request = pb.GetDiagnosticReportRequest(id=job_id)
        return json.loads(self._call(self._stub.GetDiagnosticReport, request).json)

    def delete(self, accession: str = "", job_id: str = "") -> pb.DeleteCaseResponse:
        """Remove the case `accession` or the job `job_id`, its slides and all made from them."""
        request = (
            pb.DeleteCaseRequest(id=job_id) if job_id else pb.DeleteCaseRequest(accession=accession)
        )
        return self._call(self._stub.DeleteCase, request)
