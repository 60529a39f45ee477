"""Evaluation: methods on outer folds of patients, or models on cases that they have not seen."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from secondread import cards
from secondread.cohort_rules import spelling
from secondread.errors import SecondreadError
from secondread.v1.classifier_pb2 import SelectionCurve, SplitRequest
from secondread.v1.common_pb2 import CohortImage
from secondread.v1.jobs_pb2 import Evaluation, Job, JobSpec
from secondread.v1.models_pb2 import Manifest, Recipe
from secondread.v1.result_pb2 import ErrorRates, Result
from secondread_gateway.models import recipes
from secondread_gateway.models.files import ModelFile
from secondread_gateway.pipeline import cohorts
from secondread_gateway.pipeline.bags import predict
from secondread_gateway.pipeline.cohorts import Case
from secondread_gateway.pipeline.fitting import Fitted, fit_classifier, fit_without_labels
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.scoring import write_scores
from secondread_gateway.reports.evaluation import protocol_of, write_evaluation_report
from secondread_gateway.reports.explaining import Contender, Explainer
from secondread_gateway.reports.mistakes import HeldOut


class _Trial:
    """A cohort, and what each contender has said of the cases that it held out."""

    def __init__(
        self, run: Run, evaluation: Evaluation, images: Sequence[CohortImage], classes: list[str]
    ) -> None:
        self.run, self.evaluation, self.classes = run, evaluation, classes
        drawn = not evaluation.recipe.auto_regions
        self.specimens, self.cases = cohorts.read_cohort(run, images, classes, drawn)
        self._held_out: list[HeldOut] = []
        self._explainer = Explainer(run, classes)

    def describe(self, fitted: Fitted) -> None:
        fitted.describe(self.run, self.specimens)
        cohorts.require_sound(self.specimens)

    def test(self, contender: Contender, numbers: Sequence[int], repeat: int = 0) -> None:
        """`numbers` are indices into the cases."""
        cases = [self.cases[number] for number in numbers]
        bags = [case.bag for case in cases]
        answers = predict(self.run, contender.classifier, bags, explain=False).verdicts
        verdicts = (
            bag.verdict(answer, len(self.classes), contender.advisory)
            for bag, answer in zip(bags, answers, strict=True)
        )
        rows = zip(numbers, cases, verdicts, strict=True)
        held_out = [HeldOut(contender.name, repeat, *row) for row in rows]
        self._explainer.explain(contender, held_out)
        self._held_out += held_out

    def finish(self, protocol: str, curves: Mapping[str, Sequence[SelectionCurve]]) -> Job:
        run, classes, held_out = self.run, self.classes, self._held_out
        metrics = write_scores(run, self.evaluation, classes, held_out)
        evidence = self._explainer.evidence
        write_evaluation_report(run, protocol, classes, metrics, curves, held_out, evidence)
        return Job()


def evaluate_models(
    run: Run, evaluation: Evaluation, models: Sequence[tuple[str, ModelFile, JobSpec | None]]
) -> Job:
    """Each model comes with its hash, and with its training's request if this store has that."""
    images = [image for image in evaluation.cohort if image.split != "train"]
    names = _names({sha256: model.manifest for sha256, model, _ in models})
    classes = list(models[0][1].manifest.classes)
    for sha256, model, trained_by in models:
        manifest, subject = model.manifest, f"Model {names[sha256]}"
        if [*map(spelling, manifest.classes)] != [*map(spelling, classes)]:
            raise SecondreadError(
                f"{subject} has the classes {', '.join(manifest.classes)}, and the first has "
                f"{', '.join(classes)}. Evaluate them apart, or train both on the same classes."
            )
        _refuse_overlap(
            run, subject if len(models) > 1 else "The model", images, manifest, trained_by
        )
        if manifest.patients_assumed:
            run.notes.append(f"{subject}: {cards.MODEL_PATIENTS_ASSUMED}")
    trial = _Trial(run, evaluation, images, classes)
    for sha256, model, _ in models:
        manifest, fitted = model.manifest, Fitted.load(run, model)
        trial.describe(fitted)
        contender = Contender(
            names[sha256],
            fitted.segmenter,
            fitted.classifier,
            manifest.advisory,
            Result(
                model_sha256=sha256,
                model_name=manifest.name,
                synthetic=manifest.synthetic,
                error_rates=_rates(manifest.recipe),
            ),
            f"Model {names[sha256]} was not trained on it.",
        )
        trial.test(contender, range(len(trial.cases)))
    listed = "; ".join(
        f"{name} ({sha[:12]})" if name != sha[:12] else name for sha, name in names.items()
    )
    return trial.finish(
        f"Model{'s' * (len(models) > 1)}: {listed}. No image here was trained on.", {}
    )


def cross_validate(run: Run, evaluation: Evaluation) -> Job:
    classes = cohorts.ordered_classes(evaluation.cohort, evaluation.classes)
    trial = _Trial(run, evaluation, evaluation.cohort, classes)
    request = SplitRequest(
        classes=classes,
        bags=[case.message() for case in trial.cases],
        folds=evaluation.folds,
        train_fraction=evaluation.train_fraction,
        repeats=evaluation.repeats or 1,
        seed=evaluation.recipe.seed,
    )
    folds = run.classifier.Split(request).folds
    curves: dict[str, list[SelectionCurve]] = defaultdict(list)
    for number, fold in enumerate(folds, 1):
        place = f"fold {number} of {len(folds)}"
        run.phase = f"{place}: "
        train = [trial.cases[index] for index in fold.train]
        for rivals in _sharing_parts(evaluation):
            for contender, curve in _fit(trial, rivals, train, place):
                trial.test(contender, fold.test, fold.repeat)
                if curve.values:
                    curves[contender.name].append(curve)
    run.phase = ""
    return trial.finish(protocol_of(evaluation), curves)


def _fit(
    trial: _Trial, rivals: Sequence[Recipe], train: Sequence[Case], fold: str
) -> list[tuple[Contender, SelectionCurve]]:
    """One fold of methods that share their descriptors."""
    run = trial.run
    fitted = fit_without_labels(run, rivals[0], train)
    trial.describe(fitted)
    toy = any(case.image.columns.get("source") == "synthetic" for case in train)

    def fit(recipe: Recipe) -> tuple[Contender, SelectionCurve]:
        method, response = recipe.method, fit_classifier(run, recipe, trial.classes, train)
        about = Result(model_name=f"{method}, {fold}", error_rates=_rates(recipe), synthetic=toy)
        origin = f"This is {method} as fitted in {fold}, without this patient."
        contender = Contender(method, fitted.segmenter, response.part, False, about, origin)
        return contender, response.curve

    return run.map("classifiers", fit, rivals)


def _sharing_parts(evaluation: Evaluation) -> list[list[Recipe]]:
    groups = defaultdict(list)
    for method in dict.fromkeys(evaluation.methods or [""]):
        recipe = recipes.complete(evaluation.recipe, method)
        groups[recipes.descriptors_of(recipe)].append(recipe)
    return list(groups.values())


def _rates(recipe: Recipe) -> ErrorRates:
    return ErrorRates(miss_rate=recipe.miss_rate, false_alarm_rate=recipe.false_alarm_rate)


def _names(manifests: Mapping[str, Manifest]) -> dict[str, str]:
    """By hash. A name that two models share is followed by the start of the hash."""
    uses = Counter(manifest.name for manifest in manifests.values())
    return {
        sha256: name if name and uses[name] == 1 else f"{name} {sha256[:12]}".strip()
        for sha256, name in ((sha256, one.name) for sha256, one in manifests.items())
    }


def _refuse_overlap(
    run: Run,
    subject: str,
    images: Sequence[CohortImage],
    manifest: Manifest,
    trained_by: JobSpec | None,
) -> None:
    remedy = "Use other cases, or cross-validate with --method in place of --model."
    learnt_from = {*manifest.trained_on, *manifest.calibrated_on}
    if seen := [image.input.slide_id for image in images if image.input.sha256 in learnt_from]:
        raise SecondreadError(
            f"{subject} was trained on {len(seen)} of these images, among them one of slide "
            f"{seen[0]}. {remedy}"
        )
    if trained_by is None:
        run.notes.append(
            "Patient overlap with the training data is unchecked: this store has no record "
            f"of the training of {subject[0].lower()}{subject[1:]}."
        )
        return
    known = cohorts.patients_of(cohorts.for_training(trained_by.training.cohort))
    if shared := known & cohorts.patients_of(images):
        raise SecondreadError(
            f"{subject} was trained on {len(shared)} of these patients, among them {min(shared)}. "
            f"{remedy}"
        )
