"""What the whole-product benchmarks share: the public cohorts, timed commands and tables."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import secondread
from secondread.client.session import Session

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
ENCODER = ROOT / ".tools" / "default.encoder"
"""`make encoder` writes it."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def cohort_rows(name: str) -> list[dict[str, str]]:
    """A public cohort, with absolute paths."""
    return [
        row | {"path": str(DATA / name / row["path"])}
        for row in read_csv(DATA / name / "cohort.csv")
    ]


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@contextmanager
def scratch_session() -> Iterator[tuple[Session, Path]]:
    """For accuracy, where a warm cache does no harm: SECONDREAD_STORE is used if it is set."""
    with tempfile.TemporaryDirectory() as folder:
        store = os.environ.get("SECONDREAD_STORE") or Path(folder, "store")
        with secondread.connect(store=store) as session:
            yield session, Path(folder)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run_command(*arguments: object, variables: Mapping[str, str] | None = None) -> Cost:
    """Run the command line with a cold store of its own, unless `variables` name a server."""
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak starts at its parent's size, so a small process stands between.
        script = "import os,sys;pid=os.spawnv(os.P_NOWAIT,sys.argv[2],sys.argv[2:]);"
        script += "_,s,u=os.wait4(pid,0);print(u.ru_utime+u.ru_stime,u.ru_maxrss,"
        script += "file=open(sys.argv[1],'w'),flush=True);sys.exit(bool(s))"
        usage, program = Path(folder, "usage"), Path(sys.executable).with_name("secondread")
        environment = os.environ | {"SECONDREAD_STORE": f"{folder}/store", **(variables or {})}
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-SE", "-c", script, usage, program, *map(str, arguments)],
            env=environment,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        elapsed = time.perf_counter() - started
        cpu_seconds, peak_kib = map(float, usage.read_text().split())
    return Cost(elapsed, cpu_seconds, peak_kib / 1024)


def analyze_cold(
    slide: Path,
    threads: int,
    encoder: Path | None = None,
    model: object = "starter",
    **variables: str,
) -> Cost:
    """`analyze`, report included, in a store that holds nothing but the `encoder`."""
    with tempfile.TemporaryDirectory() as folder:
        variables |= {"SECONDREAD_STORE": f"{folder}/store", "SECONDREAD_THREADS": str(threads)}
        if encoder:
            run_command("encoders", "add", encoder, variables=variables)
        arguments = "analyze", slide, "--model", model, "--out", f"{folder}/out"
        cost = run_command(*arguments, variables=variables)
        if encoder and not any(Path(folder).glob("store/slides/*/cache/block-embedding")):
            sys.exit("The model did not use the encoder.")
    return cost


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def with_interval(level: Mapping[str, Mapping[str, Sequence[float]]], name: str) -> str:
    low, high = level["intervals"][name]
    return f"{level[name]:.3f} ({low:.2f}–{high:.2f})"
