"""Encoding throughput in process, on one Ray worker and on two. It needs two idle cores.

It runs in a network namespace that has only loopback, so it needs Linux's `unshare` and `ip`.
"""

import argparse
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

from benchmarks.textons import SIDE_PX, SIZE, breast_slide, region, training_regions
from secondread.geometry import Window
from secondread.serving.workspace import Workspace
from secondread.store import FolderStore
from secondread.v1.texton_pb2 import EncodeRequest, FitCodebookRequest
from secondread_texton.maps import MPP
from secondread_texton.stages.codebook import fit_codebook
from secondread_texton.stages.encode import encode
from secondread_texton.tasks import disconnect

ADDRESS = "127.0.0.1:6379"
PAPER_CORES = 100_000


def start_node(stack, *arguments):
    command = [sys.executable, "-m", "secondread_texton.cluster", *arguments]
    node = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    stack.callback(node.terminate)
    if not node.stdout.readline().startswith(b"ready"):
        sys.exit("A Ray node did not start.")


def encode_cores(folder, address, codebook, cores):
    """Seconds on the clock, and the histograms. Each call has a store of its own."""
    store = FolderStore(Path(tempfile.mkdtemp(dir=folder)))
    workspace = Workspace(store, ray_address=address)
    request = EncodeRequest(
        slide=breast_slide(store),
        regions=[region(Window(400 + i, 160, SIDE_PX, SIDE_PX, MPP)) for i in range(cores)],
        part=workspace.put_fitted(codebook),
    )
    start = time.perf_counter()
    table = encode(request, workspace).table
    seconds = time.perf_counter() - start
    workspace.close_slides()
    return seconds, workspace.table(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=10, help="1200 x 1200 regions to encode")
    cores = parser.parse_args().cores
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        script = 'ip link set lo up && exec "$@"'
        os.execvp("unshare", ["unshare", "-rn", "sh", "-c", script, "sh", *sys.orig_argv])
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    cv2.setNumThreads(1)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        store = FolderStore(Path(folder) / "store")
        workspace = Workspace(store)
        fit = FitCodebookRequest(samples=training_regions(store), bank="lm", size=SIZE)
        codebook = workspace.store.get(fit_codebook(fit, workspace).part)
        workspace.close_slides()
        runs = {"In process": encode_cores(folder, "", codebook, cores)}
        start_node(stack, "head")
        for name in ("One Ray worker", "Two Ray workers"):
            start_node(stack, "worker", "--cpus", "1")
            encode_cores(folder, ADDRESS, codebook, 2)  # Each worker loads its kernels.
            runs[name] = encode_cores(folder, ADDRESS, codebook, cores)
        disconnect()
    print(
        "| Where | Seconds a core | Against one worker | Same histograms "
        f"| Hours for {PAPER_CORES:,} cores (projected) |\n" + "| --- " * 5 + "|"
    )
    for name, (seconds, table) in runs.items():
        each, same = seconds / cores, "yes" if table.equals(runs["In process"][1]) else "NO"
        gain = runs["One Ray worker"][0] / seconds
        print(f"| {name} | {each:.2f} | {gain:.2f}x | {same} | {each * PAPER_CORES / 3600:.0f} |")


if __name__ == "__main__":
    main()
