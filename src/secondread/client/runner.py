"""What the session's verbs share: a job for each slide of a batch, or one job for a cohort."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from secondread.client import outputs
from secondread.client.connection import Connection
from secondread.client.inputs import Location
from secondread.errors import Code, SecondreadError
from secondread.messages import to_error
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.jobs_pb2 import Job, JobSpec, Progress
from secondread.v1.result_pb2 import CaseResult, Result

if TYPE_CHECKING:
    from secondread.client.cohort import CohortRow

Item = TypeVar("Item")
Done = TypeVar("Done")
Tell = Callable[[str, Job], None]

_NOT_THE_SLIDE = (Code.UNAUTHENTICATED, Code.FORBIDDEN, Code.UNAVAILABLE)
_SIDE_BY_SIDE = min((os.cpu_count() or 1) + 1, 16)


@dataclass
class Outcome:
    """What became of one slide. One that fails has `error`, and does not stop the others."""

    path: Path
    name: str
    output: Path | None = None
    """Its report, label image, folder of cores or table of histograms."""
    result: Result = field(default_factory=Result)
    """Of `analyze`, with the top regions only; result.json has them all."""
    case: CaseResult | None = None
    """With an accession, the verdict on all the slides together."""
    notes: Sequence[str] = ()
    error: SecondreadError | None = None


class Runner:
    def __init__(self, connection: Connection, tell: Tell) -> None:
        self.connection, self._tell = connection, tell

    def map(self, work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
        """Side by side. An interruption cancels the jobs that are running."""
        pool = ThreadPoolExecutor(_SIDE_BY_SIDE)
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self.connection.cancel_followed()

    def each(self, outcomes: Sequence[Outcome], work: Callable[[Outcome], None]) -> None:
        def attempt(outcome: Outcome) -> None:
            try:
                work(outcome)
            except SecondreadError as error:
                if error.code in _NOT_THE_SLIDE:
                    raise
                outcome.error = error

        self.map(attempt, outcomes)

    def slide(self, outcome: Outcome, template: SlideInput) -> SlideInput:
        sha256 = self.connection.register(outcome.path)
        slide = SlideInput(sha256=sha256, slide_id=outputs.as_text(outcome.name))
        slide.MergeFrom(template)
        return slide

    def job(self, name: str, spec: JobSpec) -> AbstractContextManager[Job]:
        return self.connection.job(spec, partial(self._tell, name))

    def register(self, rows: Sequence["CohortRow"], name: str) -> None:
        """Fill in each row's hash."""

        def register(index: int) -> None:
            self._tell(name, Job(progress=Progress(step="images", done=index, total=len(rows))))
            try:
                rows[index].image.input.sha256 = self.connection.register(rows[index].path)
            except SecondreadError as error:
                raise (
                    error if error.code in _NOT_THE_SLIDE else error.about(rows[index].path)
                ) from None

        self.map(register, range(len(rows)))

    @contextmanager
    def cohort_job(self, name: str, spec: JobSpec, rows: Sequence["CohortRow"]) -> Iterator[Job]:
        """A job that has succeeded. An error about one image names its file."""
        with self.job(name, spec) as job:
            if job.HasField("error"):
                paths = {row.image.input.sha256[:12]: row.path for row in rows}
                raise _with_path(to_error(job.error), paths)
            yield job


def outcomes_for(slides: Location | Sequence[Location]) -> list[Outcome]:
    paths = [Path(slide) for slide in ([slides] if isinstance(slides, Location) else slides)]
    return [Outcome(*pair) for pair in zip(paths, outputs.stems(paths), strict=True)]


def require_success(job: Job) -> None:
    if job.HasField("error"):
        raise to_error(job.error)


def _with_path(error: SecondreadError, paths: Mapping[str, Path]) -> SecondreadError:
    match = re.match(r"Slide .*? \(image (\w{12})\): ", error.message)
    if match is None or match[1] not in paths:
        return error
    return SecondreadError(error.message[match.end() :], error.code).about(paths[match[1]])
