"""Commands for those who run secondread: servers, jobs and the local store."""

import json
import secrets
import tempfile
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from secondread.cli import options as o
from secondread.cli.display import printable, session, show_outcomes, show_table
from secondread.errors import Code, SecondreadError

if TYPE_CHECKING:
    from secondread.client.session import Session
    from secondread.v1.jobs_pb2 import Job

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
            outcomes = opened.analyze(slide, folder, model="starter", accession=accession)
        finally:
            opened.jobs.delete(accession)
    if (outcome := outcomes[0]).error:
        show_outcomes(outcomes)
    if not outcome.result.nuclei:
        raise SecondreadError("No nuclei were found in the generated slide.", Code.INTERNAL)
    print(f"All five services answered: {outcome.result.nuclei:,} nuclei in a generated slide.")


def _show_jobs(opened: "Session", *jobs: "Job") -> None:
    from secondread.client.wording import model_words, status_words

    names = {model.sha256: model.manifest.name for model in opened.models.list()}

    def row(job: "Job") -> list[object]:
        created, kind = job.create_time.ToJsonString()[:19], job.kind + " (trial)" * job.trial
        model = model_words(names.get(job.model, ""), job.model)
        verdict = status_words(job.result) if job.result.status else ""
        return [job.id, created, kind, job.state, job.accession, model, verdict]

    header = ["job", "created (UTC)", "kind", "state", "accession", "model", "verdict at the time"]
    show_table([header, *map(row, jobs)])


def list_jobs(
    accession: Accession = "",
    limit: Annotated[int, Option(help="How many.", min=1)] = 20,
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """List jobs, newest first."""
    with session(server, store) as opened:
        _show_jobs(opened, *islice(opened.jobs.list(accession), limit))
        if accession:
            _show_case(opened, accession)


def _show_case(opened: "Session", accession: str) -> None:
    from secondread.client.wording import status_words

    try:
        verdict = opened.cases.get(accession).verdict
    except SecondreadError as error:
        if error.code != Code.NOT_FOUND:  # Trials make no case.
            raise
    else:
        if verdict.status:
            print(printable(f"The case is now {status_words(verdict)}. See `cases show`."))


def fetch(job: JobId, out: o.OutFolder, store: o.Store = None, server: o.Server = None) -> None:
    """Download a job's artefacts from a server."""
    with session(server, store) as opened:
        for note in opened.jobs.fetch(job, out):
            print(printable(note))


def fhir(job: JobId, store: o.Store = None, server: o.Server = None) -> None:
    """Print an analysis as a FHIR R4 DiagnosticReport."""
    with session(server, store) as opened:
        print(json.dumps(opened.jobs.fhir(job), indent=1))


def cancel(job: JobId, store: o.Store = None, server: o.Server = None) -> None:
    """Stop a job."""
    with session(server, store) as opened:
        _show_jobs(opened, opened.jobs.cancel(job))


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


JOB_COMMANDS = (list_jobs, fetch, fhir, cancel, delete)
CACHE_COMMANDS = (show, prune)
