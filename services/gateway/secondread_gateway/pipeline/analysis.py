"""An analysis: the slides of one case, a model, and a verdict with its evidence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from secondread import __version__
from secondread.cards import MODEL_PATIENTS_ASSUMED
from secondread.messages import from_error
from secondread.v1 import result_pb2
from secondread.v1.classifier_pb2 import PredictResponse
from secondread.v1.featurizer_pb2 import ExportNucleiRequest
from secondread.v1.jobs_pb2 import Analysis, Job
from secondread.v1.models_pb2 import Manifest
from secondread.v1.result_pb2 import CaseResult, ErrorRates, Result
from secondread_gateway import verdicts
from secondread_gateway.models.files import ModelFile
from secondread_gateway.pipeline import exports
from secondread_gateway.pipeline.bags import bags_of, predict
from secondread_gateway.pipeline.describing import find_tissue
from secondread_gateway.pipeline.fitting import Fitted
from secondread_gateway.pipeline.results import slide_result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen, each, guarded
from secondread_gateway.reports.slide import write_slide_report

_TOP_REGIONS = 5
_KNOWN_IMAGE = (
    "This image was in the model's training set, so the verdict says nothing of how it does on "
    "new cases."
)


def analyse(run: Run, analysis: Analysis, model: ModelFile) -> Job:
    manifest, fitted = model.manifest, Fitted.load(run, model)
    classes = list(manifest.classes)
    specimens = [Specimen(slide, f"{index}/") for index, slide in enumerate(analysis.slides)]
    find_tissue(run, specimens)
    fitted.describe(run, specimens, draw=True)
    each(run, "table of nuclei", specimens, lambda specimen: _export_nuclei(run, specimen))

    def judge(specimen: Specimen) -> PredictResponse:
        bags = bags_of(specimen)
        return run.step("verdict", lambda: predict(run, fitted.classifier, bags, explain=True))

    mapped = [one for one in specimens if one.input.array.map.entries]
    judged = {one.folder: guarded(one, judge, one) for one in mapped}
    patients = _cores_by_patient(mapped, judged, manifest)

    recipe, learnt_from = manifest.recipe, {*manifest.trained_on, *manifest.calibrated_on}
    rates = ErrorRates(miss_rate=recipe.miss_rate, false_alarm_rate=recipe.false_alarm_rate)

    def identity(specimen: Specimen) -> Result:
        known = specimen.input.sha256 in learnt_from
        return Result(
            classes=classes,
            accession=run.accession,
            specimen_id=specimen.input.specimen_id,
            slide_id=specimen.input.slide_id,
            slide_sha256=specimen.input.sha256,
            model_sha256=run.model,
            software_version=__version__,
            synthetic=manifest.synthetic,
            model_name=manifest.name,
            error_rates=None if manifest.advisory else rates,
            in_training_set=known,
            notes=[MODEL_PATIENTS_ASSUMED] * manifest.patients_assumed + [_KNOWN_IMAGE] * known,
        )

    def conclude(specimen: Specimen) -> tuple[Result, verdicts.Verdict]:
        bags = bags_of(specimen)
        answers = judged.pop(specimen.folder, None) or judge(specimen)
        result, verdict = slide_result(
            specimen, bags, answers, classes, manifest.advisory, patients
        )
        result.MergeFrom(identity(specimen))
        features = exports.region_features(run, specimen)
        exports.write_regions_csv(run, specimen, result, features)
        exports.write_squares_csv(run, specimen, result)
        write_slide_report(run, specimen, result, features, analysis.nucleus_outlines)
        return result, verdict

    summaries, found = [], []
    for specimen in specimens:
        result, verdict = guarded(specimen, conclude, specimen) or _failure(specimen, classes)
        if specimen.error:
            result.MergeFrom(identity(specimen))
        exports.write_result_json(run, specimen, result)
        del result.regions[_TOP_REGIONS:], result.coverage.gaps[_TOP_REGIONS:], result.references[:]
        summaries.append(Result.FromString(result.SerializeToString()))  # Lets the rest be freed.
        found.append(verdict)
    case = verdicts.worst(found, len(classes), "slides")
    return Job(result=CaseResult(**case.fields(classes), slides=summaries))


def _cores_by_patient(
    mapped: Sequence[Specimen], judged: Mapping[str, PredictResponse | None], manifest: Manifest
) -> dict[str, list[verdicts.Verdict]]:
    """A patient may have cores on several arrays, and one of those may have failed."""
    patients = defaultdict(list)
    for specimen in mapped:
        bags, answers = bags_of(specimen), judged[specimen.folder]
        if answers is None:
            for entry in (entry for entry in specimen.input.array.map.entries if not entry.control):
                patients[entry.patient].append(_failure(specimen, ())[1])
            continue
        for bag, answer in zip(bags, answers.verdicts, strict=True):
            verdict = bag.verdict(answer, len(manifest.classes), manifest.advisory)
            patients[bag.place.entry.patient if bag.place else ""].append(verdict)
    return {patient: cores for patient, cores in patients.items() if patient}


def _failure(specimen: Specimen, classes: Sequence[str]) -> tuple[Result, verdicts.Verdict]:
    assert specimen.error
    verdict = verdicts.cannot_assess(result_pb2.UNREADABLE, specimen.error.message)
    return Result(**verdict.fields(classes), error=from_error(specimen.error)), verdict


def _export_nuclei(run: Run, specimen: Specimen) -> None:
    run.featurizer.ExportNuclei(
        ExportNucleiRequest(
            slide=specimen.ref,
            tiles=specimen.measured,
            regions=specimen.regions,
            output=run.output(specimen.folder + "nuclei.parquet"),
        )
    )
