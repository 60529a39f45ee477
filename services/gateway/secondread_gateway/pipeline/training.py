"""Training: one fold, with nothing held out."""

import hashlib
from collections import Counter

from secondread import __version__
from secondread.v1.jobs_pb2 import Job, Training
from secondread.v1.models_pb2 import Manifest
from secondread_gateway.jobs.ledger import TRAINED_MODEL
from secondread_gateway.models import recipes
from secondread_gateway.models.files import FORMAT, ModelFile
from secondread_gateway.pipeline.cohorts import ordered_classes, read_cohort, require_sound
from secondread_gateway.pipeline.fitting import fit_classifier, fit_without_labels
from secondread_gateway.pipeline.run import Run

_NAMED_IN_A_NOTE = 5


def train(run: Run, training: Training) -> Job:
    recipe = recipes.complete(training.recipe)
    images = [image for image in training.cohort if image.split != "test"]
    classes = ordered_classes(images, training.classes)
    specimens, cases = read_cohort(run, images, classes, drawn=not recipe.auto_regions)
    fitted = fit_without_labels(run, recipe, cases)
    fitted.describe(run, specimens)
    require_sound(specimens)
    if unusable := [case.name for case in cases if not case.bag.scorable]:
        names = "; ".join(unusable[:_NAMED_IN_A_NOTE])
        run.notes.append(
            f"{len(unusable)} of {len(cases)} cases had nothing to score and were left out, "
            f"among them {names}."
        )
    response = run.step("classifier", lambda: fit_classifier(run, recipe, classes, cases))
    fitted.classifier = response.part
    run.notes += response.notes
    patients = {(case.label, case.patient) for case in cases if case.bag.scorable}
    manifest = Manifest(
        format=FORMAT,
        software_version=__version__,
        classes=classes,
        recipe=fitted.recipe,
        advisory=training.advisory,
        synthetic=any(image.columns.get("source") == "synthetic" for image in images),
        patients=Counter(classes[label] for label, _ in patients),
        notes=response.notes,
        trained_on=sorted(image.input.sha256 for image in images),
    )
    data = ModelFile(manifest, fitted.parts(run)).encode()
    run.write(TRAINED_MODEL, data)
    return Job(model=hashlib.sha256(data).hexdigest())
