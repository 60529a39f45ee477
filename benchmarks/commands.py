"""Every command that reads slides, on a usual input and on one ten times the size.

Each command has a cold result cache and warm compiled kernels. The Python and gRPC times are in a
process that has already loaded its libraries, where later commands find their nuclei cached; gRPC
is the same call on five servers and MinIO. `similar` needs the store that trained its model.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import secondread
from benchmarks.harness import print_header, print_row, run_command, seconds
from deploy.stack import Stack
from secondread import synthetic
from secondread.client.session import Session


@dataclass(frozen=True)
class Task:
    title: str
    verb: str
    source: Path
    options: dict[str, object]
    first: tuple[object, ...] = ()
    """What comes before the source."""

    def arguments(self, out: Path) -> list[object]:
        names = {"methods": "method"}
        options = (x for k, v in self.options.items() for x in (f"--{names.get(k, k)}", v))
        return [*self.verb.split("."), *self.first, self.source, "--out", out, *options]

    def call(self, session: Session, out: Path) -> None:
        verb: object = session
        for name in self.verb.split("."):
            verb = getattr(verb, name)
        done = verb(*self.first, self.source, out, **self.options)
        if isinstance(done, list) and done[0].error:
            raise done[0].error


def tasks(folder: Path, scale: int, seed: int) -> Iterator[Task]:
    folder.mkdir()
    side_px, slide = round(700 * scale**0.5), folder / "slide.tiff"
    synthetic.write_slide(slide, width_px=side_px, height_px=side_px, seed=seed, extent=1.3)
    cohort = synthetic.write_cohort(folder, patients=10 * scale, seed=seed, width_px=384)
    side = round(6 * scale**0.5)
    array = synthetic.write_array(folder / "array.tiff", rows=side, columns=side, seed=seed)
    image, patients = f"{side_px**2 / 1e6:.1f} megapixels", f"{10 * scale} patients"
    codebook = folder.parent / "codebook"
    yield Task(image, "analyze", slide, {"model": "starter"})
    yield Task(image, "segment", slide, {})
    yield Task(f"{len(array.cores)} cores", "dearray", array.path, {})
    yield Task(patients, "train", cohort, {})
    yield Task(patients, "evaluate", cohort, {"methods": "auto"})
    model = folder / "lab.model"
    run_command("train", cohort, "--out", model)
    others = synthetic.write_cohort(
        folder / "b", patients=10 * scale, seed=-seed % 99, width_px=384
    )
    yield Task(patients, "calibrate", others, {}, (model,))
    yield Task(patients, "features", cohort, {})
    yield Task(patients, "suggest", cohort, {"model": model})
    yield Task(image, "similar", slide, {"model": model})
    yield Task(patients, "textons.fit", cohort, {"size": 500})
    if not codebook.exists():
        run_command("textons", "fit", cohort, "--size", 500, "--out", codebook)
    yield Task(image, "textons.encode", slide, {"codebook": codebook})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only to check that it runs")
    small = parser.parse_args().small
    with tempfile.TemporaryDirectory() as name, Stack(Path(name, "stack")) as stack:
        folder, variables = Path(name), stack.client_env
        outs = (folder / f"out-{number}.csv" for number in range(1000))
        used = {"SECONDREAD_STORE": str(folder / "store")}
        server = variables["SECONDREAD_SERVER"]
        credentials = {"token": stack.tokens["admin"], "ca_file": stack.ca_file}
        with (
            secondread.connect(store=folder / "store") as local,
            secondread.connect(server, **credentials) as remote,
        ):
            for task in () if small else tasks(folder / "warm-up", 1, seed=1):
                task.call(local, next(outs))
                task.call(remote, next(outs))
            print_header(
                "Command", "Input", "Command line (s)", "Peak MiB", "Python (s)", "gRPC (s)"
            )
            for scale in (1,) if small else (1, 10):
                for task in tasks(folder / str(scale), scale, seed=1 + scale):
                    store = used if task.verb == "similar" else None
                    cost = run_command(*task.arguments(next(outs)), variables=store)
                    times = (seconds(partial(task.call, s, next(outs))) for s in (local, remote))
                    print_row(
                        *(f"`{task.verb.replace('.', ' ')}`", task.title, f"{cost.seconds:.2f}"),
                        *(f"{cost.peak_mib:.0f}", *(f"{one:.2f}" for one in times)),
                    )


if __name__ == "__main__":
    main()
