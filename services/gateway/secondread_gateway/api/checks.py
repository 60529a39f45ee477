"""What is refused before a job is acknowledged."""

import re
from collections.abc import Sequence

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides.resolution import check_given_mpp
from secondread.v1.common_pb2 import DrawnRegion, SlideInput
from secondread.v1.jobs_pb2 import Evaluation, JobSpec, Training
from secondread_gateway.models import recipes
from secondread_gateway.models.registry import Registry
from secondread_gateway.pipeline import cohorts

_NAME_LETTERS = 80


def check_hash(sha256: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise SecondreadError("A slide's id is its SHA-256: 64 lower-case hexadecimal digits.")
    return sha256


def slides_of(spec: JobSpec) -> list[SlideInput]:
    kind = spec.WhichOneof("kind")
    if kind is None:
        raise SecondreadError("The spec names no work. Set `analysis`, `training` or another kind.")
    work = getattr(spec, kind)
    if hasattr(work, "cohort"):
        return [image.input for image in work.cohort]
    return list(work.slides) if hasattr(work, "slides") else [work.slide]


def files_of(spec: JobSpec) -> list[str]:
    """The hash of each upload that the job reads."""
    pairs = ((slide.sha256, slide.embeddings) for slide in slides_of(spec))
    return list(dict.fromkeys(sha256 for pair in pairs for sha256 in pair if sha256))


def admit(spec: JobSpec, registry: Registry) -> str:
    """Refuse a model or an encoder that is not usable. Gives the job's model, if it has one."""
    work = getattr(spec, spec.WhichOneof("kind") or "")
    if hasattr(work, "recipe") and work.recipe.encoder:
        registry.encoders.chosen(work.recipe.encoder)
    for other in spec.evaluation.other_models:
        registry.usable(other)
    if not hasattr(work, "model") or (hasattr(work, "recipe") and not work.model):
        return ""
    return registry.usable(work.model).sha256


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
    for image in getattr(getattr(spec, spec.WhichOneof("kind") or ""), "cohort", ()):
        _check_outlines(image.marks)
    if spec.HasField("training"):
        _check_training(spec.training)
    if spec.HasField("evaluation"):
        _check_evaluation(spec.evaluation)
    if spec.HasField("calibration"):
        cohorts.check_cohort(spec.calibration.cohort)
    recipes.complete(spec.feature_export.recipe)
    _at_most(len(spec.training.name or spec.calibration.name), _NAME_LETTERS, "letters in a name")
    _at_most(spec.suggestion.count, limits.MAX_SUGGESTIONS, "suggestions")
    _at_most(spec.similarity_search.count, limits.MAX_SIMILAR_PATCHES, "similar patches")
    recipes.require_one_of(spec.segmentation.segmenter, recipes.SEGMENTERS, "--segmenter")
    recipes.check_codebook(spec.codebook_fitting.bank, spec.codebook_fitting.size)
    recipes.check_codebook(spec.encoding.bank, 0)


def _check_slide(slide: SlideInput) -> None:
    check_hash(slide.sha256)
    if slide.embeddings:
        check_hash(slide.embeddings)
    if slide.mpp:
        check_given_mpp(slide.mpp)
    longest = max(len(slide.slide_id), len(slide.specimen_id))
    _at_most(longest, limits.MAX_ID_CHARACTERS, "letters in an id")
    _check_outlines(slide.annotations.regions)
    places = [(entry.block, entry.row, entry.column) for entry in slide.array.map.entries]
    if len(set(places)) < len(places) or not all(map(all, places)):
        raise SecondreadError("A map gives each place once, with block, row and column from 1.")
    _at_most(max(map(max, places), default=0), limits.MAX_ARRAY_SIDE, "rows or columns of cores")


def _check_outlines(regions: Sequence[DrawnRegion]) -> None:
    _at_most(len(regions), limits.MAX_REGIONS, "regions on a slide")
    polygons = [polygon for region in regions for polygon in region.polygons]
    vertices = sum(len(ring.x) for polygon in polygons for ring in (polygon.shell, *polygon.holes))
    _at_most(vertices, limits.MAX_VERTICES, "vertices on a slide")


def _check_training(training: Training) -> None:
    recipe = recipes.complete(training.recipe)
    if training.recipe.encoder not in ("", recipe.encoder):
        raise SecondreadError("--encoder needs --method auto, and --features that include it.")
    cohorts.check_cohort(training.cohort)
    cohorts.ordered_classes(cohorts.for_training(training.cohort), training.classes)


def _check_evaluation(evaluation: Evaluation) -> None:
    cohorts.check_cohort(evaluation.cohort)
    models = [evaluation.model, *evaluation.other_models]
    _at_most(len(models), limits.MAX_COMPARED_MODELS, "models in a comparison")
    if evaluation.other_models and (not all(models) or len(set(models)) < len(models)):
        raise SecondreadError("Name each model to compare, and each only once.")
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
    for column in (evaluation.by, *evaluation.other_by):
        recipes.require_one_of(column, sorted(columns), "--by")


def _at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise SecondreadError(
            f"There may be at most {limit:,} {what}; this has {count:,}.", Code.TOO_LARGE
        )
