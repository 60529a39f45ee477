"""What a store knows of a model's training, and the model's file does not say."""

from secondread.errors import Code, SecondreadError
from secondread.v1.common_pb2 import CohortImage
from secondread.v1.jobs_pb2 import JobSpec
from secondread_gateway.jobs.ledger import Ledger
from secondread_gateway.models.registry import Registry


def training_of(ledger: Ledger, registry: Registry, model: str) -> JobSpec | None:
    """The request that trained a model, if this store has it, with its calibration cohorts."""
    cohort: list[CohortImage] = []
    while (job := registry.training_job(model)) and (spec := ledger.spec(job)):
        if spec.HasField("training"):
            spec.training.cohort.extend(cohort)
            return spec
        cohort += spec.calibration.cohort
        model = spec.calibration.model
    return None


def require_training(spec: JobSpec | None) -> JobSpec:
    if spec is None:
        raise SecondreadError(
            "This store has no record of the model's training, and a model holds no pictures. "
            "Ask where it was trained.",
            Code.NOT_READY,
        )
    return spec
