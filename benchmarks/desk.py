"""The desk over HTTPS, on a real gateway and MinIO: python -m benchmarks.desk [--small].

Twenty readers each load a page again as soon as it has come, which is far more than people do.
Meanwhile a case changes twice a second, so the gateway cannot answer from what it last read.
"""

import argparse
import ssl
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx2
import numpy as np

import secondread
from benchmarks.harness import print_header, print_row, seconds
from deploy.stack import Stack
from secondread.v1.cases_pb2 import ReviewCaseRequest
from secondread.v1.gateway_pb2_grpc import GatewayServiceStub
from secondread_gateway.jobs.indexes import KeyedHashes
from tests.gateway.many_cases import fill

READERS = 20
PAGES = {"to review": "/", "all": "/?view=all", "filtered": "/?view=all&status=decided"}
PAGES |= {"unmatched": "/unmatched", "the director's": "/director"}


def signed_in(stack: Stack, held: ExitStack) -> httpx2.Client:
    trust = ssl.create_default_context(cafile=stack.ca_file)
    web = stack.client_env["SECONDREAD_WEB"]
    client = held.enter_context(httpx2.Client(base_url=web, verify=trust, timeout=60))
    client.get(stack.link_file.read_text().strip(), follow_redirects=True).raise_for_status()
    return client


def load(path: str, times: int, reader: httpx2.Client) -> list[float]:
    return [seconds(lambda: reader.get(path).raise_for_status()) for _ in range(times)]


def keep_reviewing(stub: GatewayServiceStub, over: threading.Event) -> None:
    for number in range(1 << 30):
        review = {"label": "benign"}
        stub.ReviewCase(ReviewCaseRequest(accession=f"F-{number % 100}", review=review))
        if over.wait(0.5):
            return


def measure(folder: Path, cases: int, times: int) -> None:
    with Stack(folder, laboratory=True, services=[]) as stack, ExitStack() as held:
        stack.store().prepare()
        fill(stack.store(), cases)
        stack.start("gateway")
        stack.start("desk")
        address, token = stack["gateway"].address, stack.tokens["admin"]
        session = held.enter_context(
            secondread.connect(address, token=token, ca_file=stack.ca_file)
        )
        readers = [signed_in(stack, held) for _ in range(READERS)]
        pool, over = held.enter_context(ThreadPoolExecutor(READERS + 1)), threading.Event()
        held.callback(over.set)
        reviewing = pool.submit(keep_reviewing, session.connection.stub, over)
        case = f"/cases/{KeyedHashes(stack.store()).case('F-0')}"
        for name, path in (PAGES | {"a case": case}).items():
            alone_ms = 1000 * np.median(load(path, times, readers[0]))
            started = time.perf_counter()
            together = np.concatenate(list(pool.map(partial(load, path, times), readers)))
            rate = len(together) / (time.perf_counter() - started)
            spread = 1000 * np.percentile(together, [50, 95, 99])
            print_row(f"{cases:,}", name, *(f"{n:.0f}" for n in (alone_ms, *spread, rate)))
        over.set()
        reviewing.result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only to see that it runs")
    small = parser.parse_args().small
    print_header("Cases", "Page", "Alone, ms", "p50, ms", "p95, ms", "p99, ms", "Pages a second")
    for size in (100,) if small else (100, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), size, 1 if small else 20)
