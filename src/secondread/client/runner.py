"""What the session's verbs share: a job for each slide of a batch, or one job for a cohort."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from secondread.client import outputs
from secondread.client.connection import Connection
from secondread.client.files import TableSource
from secondread.client.inputs import Groups, Location, groups_of
from secondread.client.outcomes import Outcome
from secondread.client.wording import counted
from secondread.errors import Code, SecondreadError
from secondread.messages import to_error
from secondread.slides import open_path
from secondread.slides.resolution import check_given_mpp
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.jobs_pb2 import Job, JobSpec, Progress

if TYPE_CHECKING:
    from secondread.client.cohort import Cohort, CohortRow

Item = TypeVar("Item")
Done = TypeVar("Done")
Tell = Callable[[str, Job], None]

_NOT_THE_SLIDE = (Code.UNAUTHENTICATED, Code.FORBIDDEN, Code.UNAVAILABLE)
_SIDE_BY_SIDE = min((os.cpu_count() or 1) + 1, 16)


@dataclass
class _Call:
    """The jobs of one `Runner.map`, so that its end stops no other call's."""

    jobs: set[str] = field(default_factory=set)
    ended: threading.Event = field(default_factory=threading.Event)


_CALL: ContextVar[_Call] = ContextVar("call")


class Runner:
    def __init__(
        self, connection: Connection, tell: Tell, fallback_mpp: float | None = None
    ) -> None:
        self.connection, self._tell, self._fallback_mpp = connection, tell, fallback_mpp

    def map(self, work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
        """Side by side. A failure or an interruption cancels the jobs that `work` started."""
        call = _Call()
        pool = ThreadPoolExecutor(_SIDE_BY_SIDE, initializer=_CALL.set, initargs=(call,))
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            call.ended.set()
            self.connection.cancel(call.jobs.copy())

    def each(self, outcomes: Sequence[Outcome], work: Callable[[Outcome], None]) -> None:
        def attempt(outcome: Outcome) -> None:
            with failing([outcome]):
                work(outcome)

        self.map(attempt, outcomes)

    def slide(self, outcome: Outcome) -> SlideInput:
        """Register a slide of a batch, and give what a job is told of it."""
        if outcome.error:
            raise outcome.error
        outcome.notes += self._register(outcome.path, outcome.embeddings, outcome.given)
        return outcome.given

    def job(self, name: str, spec: JobSpec) -> AbstractContextManager[Job]:
        call = _CALL.get(_Call())

        def tell(job: Job) -> None:
            call.jobs.add(job.id)
            if call.ended.is_set():
                raise SecondreadError("The job was cancelled.", Code.CANCELLED)
            self._tell(name, job)

        return self.connection.job(spec, tell)

    def cohort(
        self,
        source: TableSource,
        written: Sequence[Path],
        *,
        label: str = "label",
        group: Groups = None,
        mpp: float | None = None,
        labelled: bool | None = True,
        by: Sequence[str] = (),
        readers: bool = False,
        marks: Iterable[Location] | None = None,
        classes: Sequence[str] = (),
        split: str = "",
    ) -> "Cohort":
        """Read a cohort and register its images, once sure that `written` can be written.

        A job that uses drawn classes gives `marks`: the further files of them, if any. They may
        be of a model's `classes` as well as of the cohort's. A job that reads one side of a split
        names it, and the other is not sent. The rest is as for `read_cohort`.
        """
        from secondread.client.cohort import read_cohort

        mpp, uses_marks = mpp if mpp is None else check_given_mpp(mpp), marks is not None
        cohort = read_cohort(
            source, label, groups_of(group), mpp, labelled, by=by, readers=readers, marks=uses_marks
        )
        if split:
            cohort.keep(split)
        cohort.inputs += (files := [Path(file) for file in marks or ()])
        outputs.spare_inputs(written, cohort.inputs)
        for folder in {path.parent for path in written}:
            outputs.prepare_folder(folder)
        cohort.notes += self.register(cohort, "cohort")
        if uses_marks:
            cohort.settle_classes(files, classes)
        return cohort

    def register(self, rows: Sequence["CohortRow"], name: str) -> list[str]:
        """Fill in each row's hash. Gives notes for the user."""

        def register(index: int) -> list[str]:
            self._tell(name, Job(progress=Progress(step="images", done=index, total=len(rows))))
            row = rows[index]
            try:
                return self._register(row.path, row.embeddings, row.image.input)
            except SecondreadError as error:
                raise (error if error.code in _NOT_THE_SLIDE else error.about(row.path)) from None

        notes = [note for notes in self.map(register, range(len(rows))) for note in notes]
        return [f"{counted(notes.count(note), 'image')}: {note}" for note in dict.fromkeys(notes)]

    def _register(self, path: Path, embeddings: Path | None, given: SlideInput) -> list[str]:
        if embeddings:
            given.embeddings = self.connection.register_files([embeddings])
        if given.sha256:
            return []
        given.sha256 = self.connection.register(path)
        if given.mpp or self._fallback_mpp is None:
            return []
        fallback = f"SECONDREAD_MPP ({self._fallback_mpp:g})"
        if _states_resolution(path):
            return [f"The file's own resolution was used, and not {fallback}."]
        given.mpp = check_given_mpp(self._fallback_mpp)
        return [f"The file states no usable resolution, so {fallback} was used."]

    @contextmanager
    def cohort_job(self, name: str, spec: JobSpec, rows: Sequence["CohortRow"]) -> Iterator[Job]:
        """A job that has succeeded. An error about one image names its file."""
        with self.job(name, spec) as job:
            if job.HasField("error"):
                paths = {row.image.input.sha256[:12]: row.path for row in rows}
                raise _with_path(to_error(job.error), paths)
            yield job


@contextmanager
def failing(outcomes: Sequence[Outcome]) -> Iterator[None]:
    """An error that concerns only these slides becomes theirs, and the batch goes on."""
    try:
        yield
    except SecondreadError as error:
        if error.code in _NOT_THE_SLIDE:
            raise
        for outcome in outcomes:
            outcome.error = error


def require_success(job: Job) -> None:
    if job.HasField("error"):
        raise to_error(job.error)


def _with_path(error: SecondreadError, paths: Mapping[str, Path]) -> SecondreadError:
    match = re.match(r"Slide .*? \(image (\w{12})\): ", error.message)
    if match is None or match[1] not in paths:
        return error
    return SecondreadError(error.message[match.end() :], error.code).about(paths[match[1]])


def _states_resolution(path: Path) -> bool:
    """A file that cannot be opened counts as stating one, and its job says what is wrong."""
    try:
        slide = open_path(path)
    except SecondreadError:
        return True
    with slide, suppress(SecondreadError):
        return bool(slide.frame)
    return False
