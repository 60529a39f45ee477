"""From a slide to its embeddings with the default encoder, beside LazySlide, on one thread each.

Both read the same grid of tiles of a mosaic of `ucsb` fields, once loaded and warm. secondread runs
10 of the network's 12 layers, so LazySlide is timed with all of them and also with those.
secondread's time includes hashing the file, pooling over 64 µm squares and storing the tables.
"""

import argparse
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.gigapixel import slide_of
from benchmarks.harness import ENCODER, ROOT, print_header, print_row
from secondread.blocks import SQUARE_UM
from secondread.encoders.files import EncoderFile
from secondread.serving.workspace import Workspace
from secondread.store import FolderStore
from secondread.store.sources import link_files
from secondread.v1.work_pb2 import DescribeRequest, SlideRef, Squares
from secondread_featurizer.stages.describe import describe

LAYERS = (12, 10)
BATCH_SQUARES = 32, 8  # Across and down: what an analysis asks for in one call.


def install_peer(folder: Path) -> None:
    """PyTorch is conda-forge's, because PyPI's torchvision brings CUDA with it."""
    if not (folder / "installed").exists():
        create = "micromamba", "create", "-qy", "-p", folder, "--override-channels"
        packages = "python=3.12", "pip", "pytorch-cpu", "torchvision=*=cpu*"
        subprocess.run([*create, "-c", "conda-forge", *packages], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "lazyslide==0.13.0"], check=True)
        (folder / "installed").touch()


def time_peer(folder: Path, *arguments: object) -> tuple[float, int]:
    """CPU-seconds and tiles."""
    script = Path(__file__).with_name("embeddings_peer.py")
    one_thread = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    command = [folder / "bin/python", "-I", script, *map(str, arguments)]
    seconds, tiles = subprocess.check_output(command, env=one_thread, text=True).split()[-2:]
    return float(seconds), int(tiles)


def time_secondread(store: FolderStore, part: str, path: Path, side_um: float) -> float:
    started, workspace = time.process_time(), Workspace(store)
    slide, count = SlideRef(sha256=link_files(store, [path])), math.ceil(side_um / SQUARE_UM)
    across, down = BATCH_SQUARES
    for top in range(0, count, down):
        for left in range(0, count, across):
            rows, columns = np.mgrid[top : min(top + down, count), left : min(left + across, count)]
            squares = Squares(side_um=SQUARE_UM, rows=rows.ravel(), columns=columns.ravel())
            request = DescribeRequest(slide=slide, block="embedding", squares=squares, part=part)
            describe(request, workspace)
    workspace.close_slides()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigapixels", type=float, default=0.4)
    parser.add_argument("--encoder", type=Path, default=ENCODER)
    parser.add_argument("--peer", type=Path, default=ROOT / ".tools/lazyslide")
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the slides.")
    options = parser.parse_args()
    install_peer(options.peer)
    cv2.setNumThreads(1)
    data = options.encoder.read_bytes()
    encoder = EncoderFile.decode(data).encoder
    with threadpool_limits(1), tempfile.TemporaryDirectory() as name:
        (small, small_cm2), (large, large_cm2) = (
            slide_of(size, options.keep or Path(name)) for size in (0.015, options.gigapixels)
        )
        store, side_um = FolderStore(Path(name, "store")), 1e4 * large_cm2**0.5
        part = Workspace(store).put_fitted(data)
        time_secondread(store, part, small, 1e4 * small_cm2**0.5)
        own_s = time_secondread(store, part, large, side_um)
        own_tiles = math.ceil(side_um / encoder.mpp / encoder.side_px) ** 2
        print_header("Tool", "Tiles", "CPU-seconds", "Per cm²", "Times secondread's, a tile")
        print_row("secondread", own_tiles, f"{own_s:.1f}", f"{own_s / large_cm2:.0f}", 1)
        for layers in LAYERS:
            seconds, tiles = time_peer(
                options.peer, encoder.source, layers, encoder.side_px, encoder.mpp, small, large
            )
            print_row(
                *(f"LazySlide, {layers} layers", tiles, f"{seconds:.1f}"),
                *(f"{seconds / large_cm2:.0f}", f"{seconds / tiles / (own_s / own_tiles):.1f}"),
            )


if __name__ == "__main__":
    main()
