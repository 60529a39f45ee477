"""What is refused before a job is acknowledged."""

import re

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides.resolution import check_given_mpp
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.jobs_pb2 import Evaluation, JobSpec
from secondread_gateway.models import recipes
from secondread_gateway.pipeline import cohorts


def check_hash(sha256: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise SecondreadError("A slide's id is its SHA-256: 64 lower-case hexadecimal digits.")
    return sha256


def slides_of(spec: JobSpec) -> list[SlideInput]:
    kind = spec.WhichOneof("kind")
    if kind is None:
        raise SecondreadError("The spec names no work. Set `analysis`, `training` or another kind.")
    work = getattr(spec, kind)
    if kind in ("training", "evaluation"):
        return [image.input for image in work.cohort]
    return list(work.slides) if kind in ("analysis", "codebook_fitting") else [work.slide]


def check_spec(request_id: str, spec: JobSpec) -> None:
    slides = slides_of(spec)
    most = limits.MAX_CASE_SLIDES if spec.HasField("analysis") else limits.MAX_COHORT_IMAGES
    _at_most(len(slides), most, "images in a job of this kind")
    if not slides:
        raise SecondreadError("The job has no slides.")
    _at_most(
        max(len(request_id), len(spec.accession)), limits.MAX_ID_CHARACTERS, "letters in an id"
    )
    for slide in slides:
        _check_slide(slide)
    if spec.HasField("training"):
        recipes.complete(spec.training.recipe)
        cohorts.check_cohort(spec.training.cohort)
        images = [image for image in spec.training.cohort if image.split != "test"]
        cohorts.ordered_classes(images, spec.training.classes)
    if spec.HasField("evaluation"):
        _check_evaluation(spec.evaluation)
    recipes.require_one_of(spec.segmentation.segmenter, recipes.SEGMENTERS, "--segmenter")
    recipes.check_codebook(spec.codebook_fitting.bank, spec.codebook_fitting.size)
    recipes.check_codebook(spec.encoding.bank, 0)


def _check_slide(slide: SlideInput) -> None:
    check_hash(slide.sha256)
    if slide.mpp:
        check_given_mpp(slide.mpp)
    longest = max(len(slide.slide_id), len(slide.specimen_id))
    _at_most(longest, limits.MAX_ID_CHARACTERS, "letters in an id")
    regions = slide.annotations.regions
    _at_most(len(regions), limits.MAX_REGIONS, "regions on a slide")
    polygons = [polygon for region in regions for polygon in region.polygons]
    vertices = sum(len(ring.x) for polygon in polygons for ring in (polygon.shell, *polygon.holes))
    _at_most(vertices, limits.MAX_VERTICES, "vertices on a slide")
    places = [(entry.block, entry.row, entry.column) for entry in slide.array.map.entries]
    if len(set(places)) < len(places) or not all(map(all, places)):
        raise SecondreadError("A map gives each place once, with block, row and column from 1.")
    _at_most(max(map(max, places), default=0), limits.MAX_ARRAY_SIDE, "rows or columns of cores")


def _check_evaluation(evaluation: Evaluation) -> None:
    cohorts.check_cohort(evaluation.cohort)
    if evaluation.model and (evaluation.methods or evaluation.recipe.preset):
        raise SecondreadError("Give either --model, or --method or --preset; not both.")
    if all(image.split == "train" for image in evaluation.cohort):
        raise SecondreadError("Every row's split is train. Mark some as test, or drop the column.")
    if not evaluation.model:
        cohorts.ordered_classes(evaluation.cohort, evaluation.classes)
        for method in evaluation.methods or [""]:
            recipes.complete(evaluation.recipe, method)
    _at_most(evaluation.repeats, limits.MAX_REPEATS, "repeats")
    if evaluation.folds == 1 or not 0 <= evaluation.train_fraction < 1:
        raise SecondreadError("--folds is 2 or more, and --train-fraction is between 0 and 1.")
    columns = {"patient", "label", "slide"}.union(*(image.columns for image in evaluation.cohort))
    recipes.require_one_of(evaluation.by, sorted(columns), "--by")


def _at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise SecondreadError(
            f"There may be at most {limit:,} {what}; this has {count:,}.", Code.TOO_LARGE
        )
