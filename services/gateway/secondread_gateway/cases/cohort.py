"""Signed-out cases, with their marked regions, as the rows of a cohort."""

from collections.abc import Mapping, Sequence

from secondread.errors import Code, SecondreadError
from secondread.store import Store, sources
from secondread.store.records import job_key, load
from secondread.v1 import cases_pb2 as pb
from secondread.v1.common_pb2 import CohortImage, DrawnRegion, SlideInput
from secondread.v1.jobs_pb2 import JobSpec
from secondread_gateway.cases import slides


def images_of(store: Store, case: pb.Case) -> tuple[list[CohortImage], str]:
    """A signed-out case's rows, or else why it has none.

    A diagnosis belongs to the case, so its slides are one bag. With a slide left out the lesion
    may not be in that bag, so then there is none.
    """
    counting = slides.counting(case.slides)
    inputs = _inputs(store, [slide for slide in counting if slide.state == pb.SLIDE_READ])
    if cause := _why_no_bag(case, counting, inputs):
        return [], cause
    images: dict[bytes, CohortImage] = {}  # An image that was sent twice is in the bag once.
    for number, given in inputs.items():
        given.slide_id, given.specimen_id = case.id, ""
        image = CohortImage(input=given, patient=case.patient or case.id, label=case.sign_out.label)
        images.setdefault(given.SerializeToString(), image).marks.extend(
            DrawnRegion(label=mark.label, polygons=mark.polygons)
            for review in case.reviews
            for mark in review.marks
            if mark.slide == number and mark.label
        )
    return list(images.values()), ""


def _why_no_bag(
    case: pb.Case, counting: Sequence[pb.CaseSlide], inputs: Mapping[int, SlideInput]
) -> str:
    if not case.sign_out.label:
        return "a diagnosis code that is not in the table"
    if case.state != pb.CASE_COMPLETE or any(one.state != pb.SLIDE_READ for one in counting):
        return "a slide that is missing or unread"
    if any(slide.number not in inputs for slide in counting):
        return "a tissue array, or a slide that is no longer kept"
    return ""


def _inputs(store: Store, read: Sequence[pb.CaseSlide]) -> dict[int, SlideInput]:
    """How each slide was read, by its number, if it can be read again."""
    specs = {job: load(store, job_key(job, "spec"), JobSpec) for job in {one.job for one in read}}
    return {
        slide.number: given
        for slide in read
        if (spec := specs[slide.job])
        and not (given := spec.analysis.slides[slide.index]).HasField("array")
        and _is_kept(store, slide.sha256)
    }


def _is_kept(store: Store, sha256: str) -> bool:
    try:
        sources.registered(store, sha256)
    except SecondreadError as error:
        if error.code != Code.NOT_READY:
            raise
        return False
    return True
