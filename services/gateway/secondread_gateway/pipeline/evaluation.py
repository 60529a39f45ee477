"""Evaluation: methods on outer folds of patients, or a model on cases that it has not seen."""

from collections import defaultdict
from collections.abc import Sequence

from secondread.errors import SecondreadError
from secondread.v1.classifier_pb2 import SelectionCurve, SplitRequest
from secondread.v1.common_pb2 import CohortImage
from secondread.v1.jobs_pb2 import Evaluation, Job, JobSpec
from secondread.v1.models_pb2 import Recipe
from secondread_gateway.models import recipes
from secondread_gateway.models.files import ModelFile
from secondread_gateway.pipeline import cohorts
from secondread_gateway.pipeline.bags import predict
from secondread_gateway.pipeline.cohorts import Case
from secondread_gateway.pipeline.fitting import Fitted, fit_classifier, fit_without_labels
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.scoring import HeldOut, write_scores
from secondread_gateway.pipeline.specimens import Specimen


def evaluate_model(
    run: Run, evaluation: Evaluation, model: ModelFile, trained_by: JobSpec | None
) -> Job:
    """`trained_by` is the training job's private record, if this store has it."""
    manifest = model.manifest
    images = [image for image in evaluation.cohort if image.split != "train"]
    _refuse_overlap(run, images, set(manifest.trained_on), trained_by)
    classes, fitted = list(manifest.classes), Fitted.load(run, model)
    drawn = not evaluation.recipe.auto_regions
    specimens, cases = cohorts.read_cohort(run, images, classes, drawn)
    fitted.describe(run, specimens)
    cohorts.require_sound(specimens)
    held_out = _hold_out(run, "model", 0, fitted.classifier, cases, classes, manifest.advisory)
    write_scores(run, evaluation, classes, held_out, {})
    return Job()


def cross_validate(run: Run, evaluation: Evaluation) -> Job:
    classes = cohorts.ordered_classes(evaluation.cohort, evaluation.classes)
    drawn = not evaluation.recipe.auto_regions
    specimens, cases = cohorts.read_cohort(run, evaluation.cohort, classes, drawn)
    request = SplitRequest(
        classes=classes,
        bags=[case.message() for case in cases],
        folds=evaluation.folds,
        train_fraction=evaluation.train_fraction,
        repeats=evaluation.repeats or 1,
        seed=evaluation.recipe.seed,
    )
    folds = run.classifier.Split(request).folds
    held_out: list[HeldOut] = []
    curves: dict[str, list[SelectionCurve]] = defaultdict(list)
    for number, fold in enumerate(folds, 1):
        run.phase = f"fold {number} of {len(folds)}: "
        train, test = ([cases[index] for index in side] for side in (fold.train, fold.test))
        for rivals in _sharing_parts(evaluation):
            for method, curve, outcomes in _compete(
                run, rivals, classes, specimens, train, test, fold.repeat
            ):
                held_out += outcomes
                if curve.values:
                    curves[method].append(curve)
    run.phase = ""
    write_scores(run, evaluation, classes, held_out, curves)
    return Job()


def _compete(
    run: Run,
    rivals: Sequence[Recipe],
    classes: Sequence[str],
    specimens: Sequence[Specimen],
    train: Sequence[Case],
    test: Sequence[Case],
    repeat: int,
) -> list[tuple[str, SelectionCurve, list[HeldOut]]]:
    """One fold of methods that share a segmenter and a codebook."""
    fit_without_labels(run, rivals[0], train).describe(run, specimens)
    cohorts.require_sound(specimens)

    def attempt(recipe: Recipe) -> tuple[str, SelectionCurve, list[HeldOut]]:
        response = fit_classifier(run, recipe, classes, train)
        outcomes = _hold_out(run, recipe.method, repeat, response.part, test, classes, False)
        return recipe.method, response.curve, outcomes

    return run.map("classifiers", attempt, rivals)


def _sharing_parts(evaluation: Evaluation) -> list[list[Recipe]]:
    groups = defaultdict(list)
    for method in dict.fromkeys(evaluation.methods or [""]):
        recipe = recipes.complete(evaluation.recipe, method)
        groups[recipe.bank, recipe.size, recipe.sample_px, recipe.normalise].append(recipe)
    return list(groups.values())


def _hold_out(
    run: Run,
    method: str,
    repeat: int,
    classifier: str,
    cases: Sequence[Case],
    classes: Sequence[str],
    advisory: bool,
) -> list[HeldOut]:
    answers = predict(run, classifier, [case.bag for case in cases], explain=False).verdicts
    return [
        HeldOut(method, repeat, case, case.bag.verdict(answer, len(classes), advisory))
        for case, answer in zip(cases, answers, strict=True)
    ]


def _refuse_overlap(
    run: Run, images: Sequence[CohortImage], trained_on: set[str], trained_by: JobSpec | None
) -> None:
    remedy = "Use other cases, or cross-validate with --method in place of --model."
    if seen := [image.input.slide_id for image in images if image.input.sha256 in trained_on]:
        raise SecondreadError(
            f"The model was trained on {len(seen)} of these images, among them one of slide "
            f"{seen[0]}. {remedy}"
        )
    if trained_by is None:
        run.notes.append(
            "Patient overlap with the training data is unchecked: this store has no record "
            "of the model's training."
        )
        return
    training = [image for image in trained_by.training.cohort if image.split != "test"]
    known = {patient for _, patient, _ in cohorts.labelled(training)}
    if shared := known & {patient for _, patient, _ in cohorts.labelled(images)}:
        raise SecondreadError(
            f"The model was trained on {len(shared)} of these patients, among them {min(shared)}. "
            f"{remedy}"
        )
