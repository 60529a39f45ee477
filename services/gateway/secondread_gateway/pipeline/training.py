"""Making a model: training one on a whole cohort, or adding a cohort's sources to one."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, time

from secondread import __version__
from secondread.blocks import BLOCKS
from secondread.encoders.files import EncoderFile
from secondread.errors import SecondreadError
from secondread.v1.classifier_pb2 import CalibrateRequest, FitResponse
from secondread.v1.common_pb2 import CohortImage
from secondread.v1.jobs_pb2 import Calibration, Job, JobSpec, Training
from secondread.v1.models_pb2 import Manifest, Recipe
from secondread_gateway.jobs.ledger import TRAINED_MODEL
from secondread_gateway.models import recipes
from secondread_gateway.models.files import FORMAT, ModelFile
from secondread_gateway.pipeline import cohorts
from secondread_gateway.pipeline.cohorts import Case
from secondread_gateway.pipeline.fitting import Fitted, fit_classifier, fit_without_labels
from secondread_gateway.pipeline.marks import marked
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen

_NAMED_IN_A_NOTE = 5


def train(run: Run, training: Training) -> Job:
    recipe = recipes.complete(training.recipe)
    images = cohorts.for_training(training.cohort)
    classes = cohorts.ordered_classes(images, training.classes)
    specimens, cases = cohorts.read_cohort(run, images, classes, drawn=not recipe.auto_regions)
    fitted = fit_without_labels(run, recipe, cases)
    usable = _describe(run, fitted, specimens, cases)
    response = run.step("classifier", lambda: fit_classifier(run, recipe, classes, cases))
    patients = {(case.label, case.patient) for case in usable}
    manifest = Manifest(
        name=training.name,
        classes=classes,
        recipe=fitted.recipe,
        advisory=training.advisory,
        patients=Counter(classes[label] for label, _ in patients),
        slides=Counter(classes[case.label] for case in usable),
        trained_on=sorted(image.input.sha256 for image in images),
        held_out=response.held_out,
        marked_regions=_count_marks(run, images, usable, classes, recipe),
    )
    job = _finish(run, manifest, fitted, response, images, cases)
    run.notes += _unused_options(training.recipe, recipe, fitted)
    return job


def calibrate(
    run: Run, calibration: Calibration, model: ModelFile, trained_by: JobSpec | None
) -> Job:
    """`trained_by` is the training job's private record, if this store has it."""
    manifest, fitted = Manifest(), Fitted.load(run, model)
    manifest.CopyFrom(model.manifest)
    images = _unseen(run, cohorts.for_training(calibration.cohort), manifest, trained_by)
    drawn = not manifest.recipe.auto_regions
    specimens, cases = cohorts.read_cohort(run, images, manifest.classes, drawn)
    bags = [case.message() for case in _describe(run, fitted, specimens, cases)]
    request = CalibrateRequest(part=fitted.classifier, bags=bags)
    response = run.step("calibration", lambda: run.classifier.Calibrate(request))
    manifest.name = calibration.name or manifest.name
    used = {image.input.sha256 for image in images}
    manifest.calibrated_on[:] = sorted(used.union(manifest.calibrated_on))
    job = _finish(run, manifest, fitted, response, images, cases)
    run.notes.append(
        "The model is advisory, so it still gives only leanings."
        if manifest.advisory
        else "A source rests on one run's cases. To add patients, calibrate the original model "
        "again on these and the new ones together."
    )
    return job


def _describe(
    run: Run, fitted: Fitted, specimens: Sequence[Specimen], cases: Sequence[Case]
) -> list[Case]:
    """Gives the cases that have something to score."""
    fitted.describe(run, specimens)
    cohorts.require_sound(specimens)
    if unusable := [case.name for case in cases if not case.bag.scorable]:
        names = "; ".join(unusable[:_NAMED_IN_A_NOTE])
        run.notes.append(
            f"{len(unusable)} of {len(cases)} cases had nothing to score and were left out, "
            f"among them {names}."
        )
    return [case for case in cases if case.bag.scorable]


def _finish(
    run: Run,
    manifest: Manifest,
    fitted: Fitted,
    response: FitResponse,
    images: Sequence[CohortImage],
    cases: Sequence[Case],
) -> Job:
    """Complete the manifest, and write the model. Its date has no hour, so a rerun is the same."""
    fitted.classifier = response.part
    run.notes += response.notes
    manifest.format, manifest.software_version = FORMAT, __version__
    manifest.create_time.FromDatetime(datetime.combine(datetime.now(UTC), time(), UTC))
    manifest.synthetic |= any(image.columns.get("source") == "synthetic" for image in images)
    manifest.patients_assumed |= cohorts.patients_assumed(cases)
    manifest.notes.extend(response.notes)
    del manifest.sources[:]
    manifest.sources.extend(response.sources)
    parts = fitted.parts(run)
    if fitted.encoder:
        manifest.encoder.CopyFrom(EncoderFile.decode(parts["encoder"]).encoder)
    data = ModelFile(manifest, parts).encode()
    run.write(TRAINED_MODEL, data)
    return Job(model=hashlib.sha256(data).hexdigest())


def _count_marks(
    run: Run,
    images: Sequence[CohortImage],
    cases: Sequence[Case],
    classes: Sequence[str],
    recipe: Recipe,
) -> int:
    given = sum(len(image.marks) for image in images)
    used = len({mark for case in cases for mark in marked(case, classes)[1]})
    if given:
        why = "lie on no scored tissue" if recipe.square_um else "need --method auto"
        rest = f" The other {given - used} {why}." * (used < given)
        run.notes.append(f"{used} of {given} marked regions were used as patch labels.{rest}")
    return used


def _unused_options(asked: Recipe, recipe: Recipe, fitted: Fitted) -> list[str]:
    notes = []
    could_embed = any(BLOCKS[block.name].part == "encoder" for block in recipe.blocks)
    if could_embed and not (asked.encoder or fitted.encoder):
        notes.append(
            "No encoder was used. One would add a pretrained network's view of the tissue's "
            "architecture, which tells real lesions apart better. Run `secondread encoders add`, "
            "and train again."
        )
    if asked.HasField("sample_px") and recipe.square_um:
        notes.append("--sample-px is for whole regions. This method samples each square alike.")
    return notes


def _unseen(
    run: Run, images: Sequence[CohortImage], manifest: Manifest, trained_by: JobSpec | None
) -> list[CohortImage]:
    """A model is too sure of tissue that it was fitted to, which would spoil its error rates."""
    hashes, earlier = set(manifest.trained_on), trained_by.training.cohort if trained_by else ()
    known = cohorts.patients_of([one for one in (*earlier, *images) if one.input.sha256 in hashes])
    unseen = [image for image in images if known.isdisjoint(cohorts.patients_of([image]))]
    seen = "the model was trained on them, or on patients with the same ids"
    if not unseen:
        raise SecondreadError(
            f"None of the images can be used: {seen if images else 'their split is test'}. Give "
            "labelled cases of other patients."
        )
    if left_out := len(images) - len(unseen):
        run.notes.append(f"{left_out} of {len(images)} images were left out: {seen}.")
    return unseen
