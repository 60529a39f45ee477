"""The gateway on real processes and MinIO: python -m benchmarks.gateway [PART...] [--small].

latency  p50 and p99 with 50 clients, after 100 and after 10,000 finished jobs
methods  every method on a usual input and on one ten times the size, with peak memory
slide    a large generated slide, deployed against embedded, with equal threads
"""

import argparse
import hashlib
import itertools
import os
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import secondread
from benchmarks.gateway_cases import time_cases
from benchmarks.gateway_history import add_history
from benchmarks.gateway_models import time_encoders, time_training_patch
from benchmarks.harness import seconds
from deploy.processes import answers
from deploy.stack import BUCKET, Stack
from secondread.client.connection import Connection
from secondread.client.models import STARTER
from secondread.client.session import Session
from secondread.serving.capacity import usable_cores
from secondread.store.base import CHUNK_BYTES
from secondread.synthetic import write_slide
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.cases_pb2 import ListCaseResultsRequest
from secondread.v1.jobs_pb2 import SUCCEEDED, JobSpec
from secondread_gateway.jobs import indexes
from secondread_gateway.models.files import ModelFile

CLIENTS = 50
PAUSE_S = 2
PACED = f"submit, with pauses of {PAUSE_S} s on average"
SCANS = "scans"
SIDE_PX = 12_288  # Like a real slide, more than a process keeps decoded.
_numbers = itertools.count()


def connect(stack: Stack) -> Session:
    address, token = stack["gateway"].address, stack.tokens["admin"]
    return secondread.connect(address, token=token, ca_file=stack.ca_file)


def new_slide(folder: Path, side_px: int) -> Path:
    seed = next(_numbers)
    path = folder / f"{seed}.tiff"
    write_slide(path, width_px=side_px, height_px=side_px, seed=seed)
    return path


def case(slides: list[str], accession: str) -> pb.SubmitJobRequest:
    spec = JobSpec(accession=accession, analysis={"slides": [{"sha256": one} for one in slides]})
    return pb.SubmitJobRequest(request_id=f"order {next(_numbers)}", spec=spec)


def latency(folder: Path, small: bool) -> None:
    """No worker runs, so the cores go to the gateway, MinIO and the clients."""
    calls_each, sizes = (1, (100, 200)) if small else (10, (100, 10_000))
    settings = {"SECONDREAD_MAX_QUEUED": "100000"}
    with Stack(folder / "latency", settings, services=["gateway"]) as stack, ExitStack() as held:
        sessions = [held.enter_context(connect(stack)) for _ in range(CLIENTS)]
        for session in sessions:
            session.models.make_default("starter")
        stubs = [session.connection.stub for session in sessions]
        slide = sessions[0].connection.register(new_slide(folder, 256))
        store, rows = stack.store(), {}
        hashes, port = indexes.KeyedHashes(store), stack["gateway"].metrics_port
        old = [hashes.job(f"old order {number}") for number in range(1, 101)]
        calls: dict[str, Callable[[Any, int], object]] = {
            "status": lambda stub, n: stub.GetJob(pb.GetJobRequest(id=old[n % 100])),
            "list page of 20": lambda stub, n: stub.ListJobs(pb.ListJobsRequest()),
            "accession lookup": lambda stub, n: stub.ListJobs(
                pb.ListJobsRequest(accession=f"case {n % 100 + 1}")
            ),
            "metrics scrape": lambda stub, n: answers(port, "/metrics"),
            "takeover scan": lambda stub, n: list(indexes.waiting(store)),
            "submit": lambda stub, n: stub.SubmitJob(case([slide], f"new {n}")),
        }
        calls[PACED] = calls["submit"]
        chance = random.Random(0)

        def client(name: str, stub: Any) -> list[float]:
            taken = []
            for _ in range(calls_each):
                time.sleep(chance.uniform(0, 2 * PAUSE_S) * (name == PACED))
                taken.append(seconds(partial(calls[name], stub, next(_numbers))))
            return taken

        for done, size in itertools.pairwise((0, *sizes)):
            store.delete_all(indexes.QUEUE)
            add_history(stack, BUCKET, range(done + 1, size + 1))
            for name in calls:
                with ThreadPoolExecutor(CLIENTS) as pool:
                    taken = list(pool.map(partial(client, name), stubs))
                rows.setdefault(name, []).extend(np.percentile(taken, [50, 99]) * 1000)
    columns = (f"{p}, {size:,} jobs" for size in sizes for p in ("p50", "p99"))
    table([f"{CLIENTS} clients, ms", *columns], rows, ".0f")


def methods(folder: Path, small: bool) -> None:
    rows: dict[str, list[float]] = {}
    with (
        Stack(folder / "methods", {"SECONDREAD_ALLOWED_BUCKETS": SCANS}) as stack,
        connect(stack) as session,
    ):
        gateway = psutil.Process(stack.pid("gateway"))
        stack.store(SCANS).prepare()
        session.models.make_default("starter")
        session.analyze(new_slide(folder, 512), folder / "warm")

        def measure(method: str, usual: str, request: Any) -> Any:
            over, sizes = threading.Event(), [gateway.memory_info().rss]

            def sample() -> None:
                while not over.wait(0.01):
                    sizes.append(gateway.memory_info().rss)

            threading.Thread(target=sample, daemon=True).start()
            started = time.perf_counter()
            answer = getattr(session.connection.stub, method)(request)
            for _ in answer if isinstance(answer, Iterator) else ():
                pass
            taken_ms = (time.perf_counter() - started) * 1000
            over.set()
            rows.setdefault(f"{method} | {usual}", []).extend([taken_ms, max(sizes) / 1e6])
            return answer

        for scale in (1, 10):
            _transfers(measure, stack, scale, 1 if small else 50)
            _jobs(measure, session.connection, stack, folder, scale, 256 if small else 1024)
            _models(measure, session.connection, scale)
            time_encoders(measure, session.connection.stub, folder, scale)
            time_training_patch(measure, session, folder, scale, 256 if small else 1024)
    timed = {name.partition(" ")[0] for name in rows}
    untimed = set(pb.DESCRIPTOR.services_by_name["GatewayService"].methods_by_name) - timed
    table(["Method", "Usual input", "ms", "Peak MB", "Ten times: ms", "Peak MB"], rows, ".0f")
    assert not untimed, f"not timed: {', '.join(sorted(untimed))}"


def _pieces(data: bytes) -> Iterator[bytes]:
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


def _transfers(measure: Callable[..., Any], stack: Stack, scale: int, usual_mb: int) -> None:
    data = os.urandom(scale * usual_mb * 1_000_000)
    sha256, usual = hashlib.sha256(data).hexdigest(), f"a slide of {usual_mb} MB"
    first = pb.UploadSlideRequest(sha256=sha256, file_sizes=[len(data)])
    rest = (pb.UploadSlideRequest(data=piece) for piece in _pieces(data))
    assert measure("UploadSlide", usual, itertools.chain([first], rest)).complete
    measure("GetUpload", usual, pb.GetUploadRequest(sha256=sha256))
    stack.store(SCANS).put("slide", data[1:])
    measure("RegisterSlide", usual, pb.RegisterSlideRequest(uris=[f"s3://{SCANS}/slide"]))


def _jobs(
    measure: Callable[..., Any],
    connection: Connection,
    stack: Stack,
    folder: Path,
    scale: int,
    side_px: int,
) -> None:
    stub, accession, usual = connection.stub, f"scale {scale}", "a case of 2 slides"
    sides_px = [round(side_px * scale**0.5), *[256] * (2 * scale - 1)]
    slides = [connection.register(new_slide(folder, side)) for side in sides_px]
    job = measure("SubmitJob", usual, case(slides, accession))
    *_, job = stub.WatchJob(pb.WatchJobRequest(id=job.id))
    assert job.state == SUCCEEDED
    for method in ("GetJob", "WatchJob", "GetDiagnosticReport"):
        measure(method, usual, getattr(pb, f"{method}Request")(id=job.id))
    report = pb.FetchArtefactRequest(id=job.id, name="0/report.html")
    measure("FetchArtefact", f"the report on {side_px} pixels square", report)
    time_cases(measure, stub, stack.store(), accession, scale)
    measure("CancelJob", usual, pb.CancelJobRequest(id=stub.SubmitJob(case(slides, accession)).id))
    measure("DeleteCase", usual, pb.DeleteCaseRequest(accession=accession))

    slides, size = [connection.register(new_slide(folder, 256))], 10 * scale
    cursor = stub.ListCompletions(pb.ListCompletionsRequest(page_size=100)).cursor
    for number in range(size):
        stub.CancelJob(pb.CancelJobRequest(id=stub.SubmitJob(case(slides, str(number))).id))
        stub.SetDefaultModel(pb.SetDefaultModelRequest(sha256=job.model))  # For an audit record.
    since = pb.ListCompletionsRequest(cursor=cursor, page_size=size)
    measure("ListJobs", "a page of 10", pb.ListJobsRequest(page_size=size))
    measure("ListCompletions", "a page of 10", since)
    measure("ListCaseResults", "a page of 10", ListCaseResultsRequest(page_size=size))
    measure("ListAuditRecords", "a page of 10", pb.ListAuditRecordsRequest(page_size=size))


def _models(measure: Callable[..., Any], connection: Connection, scale: int) -> None:
    stub, starter = connection.stub, ModelFile.decode(STARTER.read_bytes())

    def model(size: int) -> Iterator[pb.ImportModelRequest]:
        data = ModelFile(
            starter.manifest, starter.parts | {"classifier": os.urandom(size)}
        ).encode()
        return iter([pb.ImportModelRequest(data=piece) for piece in _pieces(data)])

    default, usual = stub.GetModel(pb.GetModelRequest()).sha256, "a model of 2 MB"
    sha256 = measure("ImportModel", usual, model(scale * 2_000_000)).sha256
    for method in ("GetModel", "ExportModel", "SetDefaultModel", "RetireModel"):
        measure(method, usual, getattr(pb, f"{method}Request")(sha256=sha256))
    stub.SetDefaultModel(pb.SetDefaultModelRequest(sha256=default))
    for _ in range(5 * scale - len(stub.ListModels(pb.ListModelsRequest()).models)):
        stub.ImportModel(model(100))
    measure("ListModels", "5 models", pb.ListModelsRequest())


def slide(folder: Path, small: bool) -> None:
    """From the file to the written results, so the deployed time holds the upload and download.

    Both sides are warm, and nothing is cached for the slide.
    """
    side_px, threads = 1024 if small else SIDE_PX, usable_cores()
    warm, large = new_slide(folder, 1024), new_slide(folder, side_px)
    times: dict[str, list[float]] = {"embedded": [], "deployed": []}
    with (
        Stack(folder / "slide", {"SECONDREAD_THREADS": str(threads)}) as stack,
        connect(stack) as deployed,
        secondread.connect(store=folder / "store", threads=threads) as embedded,
    ):
        for path in (warm, large, large):
            for name, session in zip(times, (embedded, deployed), strict=True):
                analyze = partial(session.analyze, model="starter", accession="case")
                times[name].append(seconds(partial(analyze, path, folder / name)))
                session.jobs.delete("case")
    results = {(folder / name / large.stem / "result.json").read_bytes() for name in times}
    assert len(results) == 1, "the results differ"
    best = [min(taken[1:]) for taken in times.values()]
    row = f"{side_px**2 / 1e6:.0f} megapixels, {threads} threads, best of 2"
    table(
        ["Slide", "Embedded, s", "Deployed, s", "Ratio"], {row: [*best, best[1] / best[0]]}, ".2f"
    )


def table(header: list[str], rows: dict[str, list[float]], style: str) -> None:
    body = ([name, *(format(value, style) for value in row)] for name, row in rows.items())
    for cells in (header, ["---"] * len(header), *body):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (latency, methods, slide)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="all three, if none is named")
    parser.add_argument("--small", action="store_true", help="only to check that it runs")
    options = parser.parse_args()
    if set(options.parts) - parts.keys():
        parser.error(f"a part is one of {', '.join(parts)}")
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options.small)


if __name__ == "__main__":
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    main()
