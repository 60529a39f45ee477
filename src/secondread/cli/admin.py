"""Commands for those who run secondread: servers, models, jobs and the local store."""

import json
import secrets
import tempfile
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from secondread.cli import options as o
from secondread.cli.display import session, show_outcomes, show_table
from secondread.errors import Code, SecondreadError

if TYPE_CHECKING:
    from secondread.v1.jobs_pb2 import Job
    from secondread.v1.models_pb2 import Model

ModelName = Annotated[str, Argument(help="A model file, a model's hash, or starter.")]
JobId = Annotated[str, Argument(help="From `jobs list`.")]
Accession = Annotated[str, Option(help="The case.", metavar="ID")]


def serve(
    services: Annotated[list[str] | None, Argument(help="All five, if none is named.")] = None,
) -> None:
    """Run services, set up by SECONDREAD_* variables."""
    from secondread.serving import deployed
    from secondread.serving.service import SERVICES
    from secondread.serving.settings import Settings

    deployed.serve(services or SERVICES, Settings.from_environment())


def check(store: o.Store = None, server: o.Server = None) -> None:
    """Test an installation on a generated slide."""
    from secondread.synthetic import write_slide

    accession = f"check-{secrets.token_hex(8)}"
    with tempfile.TemporaryDirectory() as folder, session(server, store) as opened:
        slide = Path(folder, "generated.tiff")
        write_slide(slide, width_px=2304, height_px=2304, seed=secrets.randbits(30), lesions=1)
        try:
            (outcome,) = opened.analyze(slide, folder, model="starter", accession=accession)
        finally:
            opened.jobs.delete(accession)
    if outcome.error:
        show_outcomes([outcome])
    if not outcome.result.nuclei:
        raise SecondreadError("No nuclei were found in the generated slide.", Code.INTERNAL)
    print(f"All five services answered: {outcome.result.nuclei:,} nuclei in a generated slide.")


def _show_models(*models: "Model") -> None:
    def row(model: "Model") -> list[object]:
        manifest = model.manifest
        marks = {"default": model.is_default, "retired": model.retired}
        marks |= {"advisory": manifest.advisory, "synthetic": manifest.synthetic}
        state = ", ".join(name for name, on in marks.items() if on)
        return [model.sha256, manifest.recipe.method, ", ".join(manifest.classes), state]

    show_table([["model", "method", "classes", "state"], *map(row, models)])


def list_models(store: o.Store = None, server: o.Server = None) -> None:
    """List the models."""
    with session(server, store) as opened:
        _show_models(*opened.models.list())


def import_model(model: ModelName, store: o.Store = None, server: o.Server = None) -> None:
    """Add a model file."""
    with session(server, store) as opened:
        _show_models(opened.models.add(model))


def export(
    model: ModelName, out: o.OutFile, store: o.Store = None, server: o.Server = None
) -> None:
    """Write a model's file."""
    with session(server, store) as opened:
        opened.models.export(model, out)


def retire(model: ModelName, store: o.Store = None, server: o.Server = None) -> None:
    """Keep new jobs from using a model."""
    with session(server, store) as opened:
        _show_models(opened.models.retire(model))


def default(model: ModelName, store: o.Store = None, server: o.Server = None) -> None:
    """Choose the model for analyses that name none."""
    with session(server, store) as opened:
        _show_models(opened.models.make_default(model))


def _show_jobs(*jobs: "Job") -> None:
    from secondread.v1.jobs_pb2 import JobState
    from secondread.v1.result_pb2 import Status

    def row(job: "Job") -> list[object]:
        result = job.result
        verdict = f"{Status.Name(result.status)} {result.label}" if result.status else ""
        created = job.create_time.ToJsonString()[:19]
        return [job.id, created, job.kind, JobState.Name(job.state), job.accession, verdict]

    show_table([["job", "created (UTC)", "kind", "state", "accession", "verdict"], *map(row, jobs)])


def list_jobs(
    accession: Accession = "",
    limit: Annotated[int, Option(help="How many.", min=1)] = 20,
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """List jobs, newest first."""
    with session(server, store) as opened:
        _show_jobs(*islice(opened.jobs.list(accession), limit))


def fetch(job: JobId, out: o.OutFolder, store: o.Store = None, server: o.Server = None) -> None:
    """Download a job's artefacts from a server."""
    with session(server, store) as opened:
        opened.jobs.fetch(job, out)


def fhir(job: JobId, store: o.Store = None, server: o.Server = None) -> None:
    """Print an analysis as a FHIR R4 DiagnosticReport."""
    with session(server, store) as opened:
        print(json.dumps(opened.jobs.fhir(job), indent=1))


def cancel(job: JobId, store: o.Store = None, server: o.Server = None) -> None:
    """Stop a job."""
    with session(server, store) as opened:
        _show_jobs(opened.jobs.cancel(job))


def delete(
    job: Annotated[str, Argument(help="One job, in place of --accession.")] = "",
    accession: Accession = "",
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Delete a case or a job, with its slides and all that came from them."""
    if bool(job) == bool(accession):
        raise SecondreadError("Give either a job or --accession.")
    with session(server, store) as opened:
        removed = opened.jobs.delete(accession, job)
    print(f"Jobs deleted: {removed.jobs}. Slides deleted: {removed.slides}.")
    if removed.kept_for:
        print(f"Slides were kept for these jobs, which use them: {', '.join(removed.kept_for)}")


def show(store: o.Store = None) -> None:
    """Show what the local store's space goes to."""
    from secondread.client.connecting import cache_limit_bytes, local_store
    from secondread.store.usage import usage

    local = local_store(store)
    print(f"{local.root}; caches are kept under {cache_limit_bytes() / 1e9:g} GB")
    show_table([[kind, f"{size / 1e6:10,.1f} MB"] for kind, size in usage(local).items()])


def prune(
    keep_gb: Annotated[float, Option(help="Keep this much, the most recent.", min=0)] = 0,
    store: o.Store = None,
) -> None:
    """Remove what can be computed again. Models, jobs and your own files stay."""
    from secondread.client.connecting import local_store
    from secondread.store import usage

    print(f"Freed {usage.prune(local_store(store), round(keep_gb * 1e9)) / 1e6:,.1f} MB.")


MODEL_COMMANDS = (list_models, import_model, export, retire, default)
JOB_COMMANDS = (list_jobs, fetch, fhir, cancel, delete)
CACHE_COMMANDS = (show, prune)
