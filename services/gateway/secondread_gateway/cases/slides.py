"""A case's slides, across its jobs: adding them, and which of them a rescan has replaced."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from secondread.v1 import cases_pb2, jobs_pb2
from secondread.v1.cases_pb2 import CaseSlide
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.jobs_pb2 import Job
from secondread.v1.records_pb2 import CaseRecord, JobRecord
from secondread.v1.result_pb2 import CANNOT_ASSESS, UNREADABLE, Reason, Result


def add(record: CaseRecord, analysis: JobRecord, inputs: Iterable[SlideInput]) -> bool:
    """Add a job's slides as running, and say whether they are new to the case.

    Format 1, whose jobs have no owner, never said that equal ids replace a slide. So none does.
    """
    job, may_replace = analysis.job, bool(analysis.owner)
    if any(slide.job == job.id for slide in record.case.slides):
        return False
    for index, given in enumerate(inputs):
        record.slides_added += 1
        record.case.slides.add(
            number=record.slides_added,
            specimen_id=given.specimen_id,
            slide_id=given.slide_id,
            sha256=given.sha256,
            job=job.id,
            index=index,
            state=cases_pb2.SLIDE_RUNNING,
            model=job.model,
            submit_time=job.create_time,
            may_replace=may_replace and bool(given.specimen_id.strip() and given.slide_id.strip()),
        )
    return True


def inputs_of(job: Job) -> list[SlideInput]:
    """The ids of a finished job's slides, for when its request is not at hand."""
    return [
        SlideInput(sha256=one.slide_sha256, specimen_id=one.specimen_id, slide_id=one.slide_id)
        for one in job.result.slides
    ]


def finish_job(record: CaseRecord, job: Job) -> None:
    """If the job has ended, give its slides their outcomes."""
    for slide in record.case.slides if job.HasField("finish_time") else ():
        if slide.job == job.id and slide.state == cases_pb2.SLIDE_RUNNING:
            finish(slide, job)


def finish(slide: CaseSlide, job: Job) -> None:
    """Give a slide the outcome of its job, which has ended."""
    if slide.index < len(job.result.slides):
        slide.result.CopyFrom(job.result.slides[slide.index])
        for evidence in ("regions", "cores", "patients", "references"):
            slide.result.ClearField(evidence)
        slide.result.coverage.ClearField("gaps")
        slide.scanner = slide.result.origin.scanner
    else:
        ended = "was cancelled." if job.state == jobs_pb2.CANCELLED else "failed."
        message = f"A slide was not read, since its job {ended} {job.error.message}".strip()
        reason = Reason(code=UNREADABLE, message=message)
        slide.result.CopyFrom(Result(status=CANNOT_ASSESS, reasons=[reason]))
    read = bool(slide.result.classes) and not slide.result.HasField("error")
    slide.state = cases_pb2.SLIDE_READ if read else cases_pb2.SLIDE_FAILED


def remove(record: CaseRecord, job_id: str) -> None:
    gone = {slide.number for slide in record.case.slides if slide.job == job_id}
    for slides in (record.case.slides, record.shadow_slides):
        for index in reversed(range(len(slides))):
            if slides[index].job == job_id or slides[index].number in gone:
                del slides[index]


def mark_replacements(slides: Sequence[CaseSlide]) -> None:
    """A slide that was read replaces those of earlier jobs with the same two ids.

    A failure replaces no result. It gives way to a later try at the same image. A slide that is
    still running is not yet replaced, since it may turn out worse.
    """
    by_ids: defaultdict[tuple[str, str], list[CaseSlide]] = defaultdict(list)
    failures: defaultdict[str, list[CaseSlide]] = defaultdict(list)
    for slide in slides:
        slide.superseded_by, slide.milder_replacement = 0, False
        if slide.state == cases_pb2.SLIDE_RUNNING:
            continue
        ids, replaced = (slide.specimen_id, slide.slide_id), [*failures[slide.sha256]]
        if slide.state == cases_pb2.SLIDE_READ and slide.may_replace:
            replaced += by_ids[ids]
        for earlier in (earlier for earlier in replaced if earlier.job != slide.job):
            earlier.superseded_by = earlier.superseded_by or slide.number
            slide.milder_replacement |= severity(slide.result) < severity(earlier.result)
        by_ids[ids].append(slide)
        if slide.state == cases_pb2.SLIDE_FAILED:
            failures[slide.sha256].append(slide)


def counting(slides: Iterable[CaseSlide]) -> list[CaseSlide]:
    return [slide for slide in slides if not slide.superseded_by]


def severity(result: Result) -> float:
    """From 0 for the mildest class, or none, to 1 for the worst, whatever the model's classes."""
    if not result.label:
        return 0
    return list(result.classes).index(result.label) / (len(result.classes) - 1)
