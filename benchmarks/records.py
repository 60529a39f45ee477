"""The commands and Python calls on stored records, in a usual store and one ten times the size.

The usual store has 1,000 cases, 2 models and 2 encoders. The case and job in hand have 2 slides.
"""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import secondread
from benchmarks.harness import print_header, print_row, run_command, seconds
from secondread.client.models import STARTER
from secondread.client.session import Session
from secondread.store import FolderStore
from secondread.synthetic import write_slide
from secondread_gateway.models.files import ModelFile
from tests.encoders.small import encoder_file
from tests.gateway.many_cases import fill

Step = tuple[str, Callable[[], object] | None]
"""A command's words, and the Python call that does the same, if there is one."""


def model_file(folder: Path, number: int) -> Path:
    model, path = ModelFile.decode(STARTER.read_bytes()), folder / f"{number}.model"
    model.manifest.name = f"model-{number}"
    path.write_bytes(model.encode())
    return path


def prepare(session: Session, folder: Path, scale: int) -> str:
    """Fill the store, and give the id of the job in hand."""
    slides = [folder / f"{number}.tiff" for number in range(2 * scale)]
    for seed, path in enumerate(slides):
        write_slide(path, width_px=512, height_px=512, seed=seed)
    session.analyze(slides, folder / "analysed", model="starter", accession="A")
    for number in range(1, 2 * scale):
        session.models.add(model_file(folder, number))
        session.encoders.add(encoder_file(folder / f"{number}.encoder", number))
    fill(FolderStore(folder / "store"), 1000 * scale)
    return next(iter(session.jobs.list("A"))).id


def steps(session: Session, folder: Path, job: str, scale: int) -> Iterator[Step]:
    models, encoders, jobs, cases = session.models, session.encoders, session.jobs, session.cases
    model, encoder = model_file(folder, 0), encoder_file(folder / "0.encoder", 0)
    yield "--help", None
    yield "check", None
    yield f"models import {model}", lambda: models.add(model)
    yield "models list", models.list
    yield "models show model-0", lambda: models.card("model-0")
    yield f"models export model-0 --out {folder}/m", lambda: models.export("model-0", folder / "m")
    yield "models default model-0", lambda: models.make_default("model-0")
    yield "models retire model-1", lambda: models.retire("model-1")
    yield f"encoders add {encoder} --name e", lambda: encoders.add(encoder, name="e")
    yield "encoders list", encoders.list
    yield "encoders default e", lambda: encoders.make_default("e")
    yield "encoders remove e", lambda: encoders.remove("e")
    yield "jobs list", lambda: list(jobs.list())
    yield f"jobs fetch {job} --out {folder}/j", lambda: jobs.fetch(job, folder / "j")
    yield f"jobs fhir {job}", lambda: jobs.fhir(job)
    yield f"jobs cancel {job}", lambda: jobs.cancel(job)
    yield "cases list", lambda: list(cases.list())
    yield "cases show A", lambda: cases.get("A")
    yield f"cases order B --slides {2 * scale}", lambda: cases.order("B", 2 * scale)
    yield "cases sign-out A benign", lambda: cases.sign_out("A", ["benign"])
    yield f"cases fetch A --out {folder}/c", lambda: cases.fetch("A", folder / "c")
    yield f"cases export --out {folder}/e", lambda: cases.export(folder / "e")
    yield "cases settings --wait 60", lambda: cases.settings(wait_s=60)
    yield "cache show", None
    yield "cache prune", None
    yield "jobs delete --accession A", lambda: jobs.delete("A")


def measure(scale: int, in_python: bool) -> dict[str, str]:
    """Seconds, by command. Steps change the store, so each interface has its own."""
    taken = {}
    with tempfile.TemporaryDirectory() as name:
        folder, variables = Path(name), {"SECONDREAD_STORE": f"{name}/store"}
        with secondread.connect(store=folder / "store") as session:
            for command, call in steps(session, folder, prepare(session, folder, scale), scale):
                words = shlex.split(command)
                if in_python:
                    cell = f"{seconds(call):.3f}" if call else ""
                else:
                    cell = f"{run_command(*words, variables=variables).seconds:.2f}"
                taken[" ".join(words[:2])] = cell
    return taken


if __name__ == "__main__":
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    columns = [measure(scale, in_python) for in_python in (False, True) for scale in (1, 10)]
    print_header("Command", "Command line, s", "Ten times", "Python, s", "Ten times")
    for command in columns[0]:
        print_row(f"`{command}`", *(column[command] for column in columns))
