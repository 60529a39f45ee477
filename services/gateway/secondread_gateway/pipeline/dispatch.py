"""Which function does each kind of job. Each is imported when first needed, to start quickly."""

from secondread.v1.jobs_pb2 import Job, JobSpec
from secondread_gateway.jobs.ledger import Ledger
from secondread_gateway.models.lineage import require_training, training_of
from secondread_gateway.models.registry import Registry
from secondread_gateway.pipeline.run import Run


def perform(ledger: Ledger, registry: Registry, run: Run, spec: JobSpec) -> Job:
    if spec.HasField("analysis"):
        from secondread_gateway.pipeline.analysis import analyse

        return analyse(run, spec.analysis, registry.file(run.model))
    if spec.HasField("training"):
        from secondread_gateway.pipeline.training import train

        return train(run, spec.training)
    if spec.HasField("evaluation"):
        from secondread_gateway.pipeline.evaluation import cross_validate, evaluate_models

        if not run.model:
            return cross_validate(run, spec.evaluation)
        hashes = run.model, *spec.evaluation.other_models
        models = [(one, registry.file(one), training_of(ledger, registry, one)) for one in hashes]
        return evaluate_models(run, spec.evaluation, models)
    if spec.HasField("calibration"):
        from secondread_gateway.pipeline.training import calibrate

        trained_by = training_of(ledger, registry, run.model)
        return calibrate(run, spec.calibration, registry.file(run.model), trained_by)
    if spec.HasField("feature_export"):
        from secondread_gateway.pipeline.feature_table import export_features

        model = registry.file(run.model) if run.model else None
        return export_features(run, spec.feature_export, model)
    if spec.HasField("suggestion"):
        from secondread_gateway.pipeline.suggestions import suggest

        return suggest(run, spec.suggestion, registry.file(run.model))
    if spec.HasField("similarity_search"):
        from secondread_gateway.pipeline.similar import find_similar

        training = require_training(training_of(ledger, registry, run.model))
        return find_similar(run, spec.similarity_search, registry.file(run.model), training)
    from secondread_gateway.pipeline import steps

    if spec.HasField("segmentation"):
        return steps.segment(run, spec.segmentation)
    if spec.HasField("dearraying"):
        return steps.dearray(run, spec.dearraying)
    if spec.HasField("codebook_fitting"):
        return steps.make_codebook(run, spec.codebook_fitting)
    return steps.encode(run, spec.encoding)
