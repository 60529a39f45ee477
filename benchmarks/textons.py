"""Texton encoding and codebook fitting beside `fftconvolve` and scikit-learn, on one thread.

Codebooks are fitted on `ucsb` and used on another laboratory's breast slide, which is the harder
case for a search that prunes. Both sides label every pixel of all three maps.
"""

import argparse
import os
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import shapely
from scipy.signal import fftconvolve
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_info, threadpool_limits

from secondread.geometry import Window
from secondread.rasters import bounds_um
from secondread.serving.workspace import Workspace
from secondread.store import FolderStore
from secondread.store.sources import link_files
from secondread.synthetic import write_slide
from secondread.v1.texton_pb2 import EncodeRequest, FitCodebookRequest
from secondread.v1.work_pb2 import Region, SlideRef, SlideRegions
from secondread_texton.banks import RADIUS_PX, bank_named
from secondread_texton.codebook import Codebook
from secondread_texton.filtering import BLOCK_PX, responses_in
from secondread_texton.histograms import collect_responses
from secondread_texton.kmeans import kmeans
from secondread_texton.maps import MAPS, MPP, three_maps
from secondread_texton.sampling import read_points, sample_points
from secondread_texton.stages.codebook import fit_codebook
from secondread_texton.stages.encode import encode
from secondread_texton.stages.slides import open_source

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SIZE, SIDE_PX, CROP_PX = 4000, 1200, 2 * BLOCK_PX


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def region(window):
    return Region(outline=shapely.box(*bounds_um(window)).wkb)


def training_regions(store):
    """Every fourth `ucsb` field, whole."""
    samples, workspace = [], Workspace(store)
    for path in sorted((DATA / "ucsb" / "images").iterdir())[::4]:
        ref = SlideRef(sha256=link_files(store, [path]), mpp=0.33)
        with workspace.slide(ref) as slide:
            samples.append(SlideRegions(slide=ref, regions=[region(slide.frame.whole(MPP))]))
    workspace.close_slides()
    return samples


def breast_slide(store):
    path = DATA / "slides" / "CropBreastSlide.tiff"
    return SlideRef(sha256=link_files(store, [path]), mpp=MPP)


def training_responses(workspace, samples, bank, count):
    blocks = []
    for sample in samples:
        outline = shapely.from_wkb(sample.regions[0].outline)
        with open_source(workspace, sample.slide) as source:
            for batch in sample_points(outline, source.whole, count // MAPS // len(samples)):
                pieces = [read_points(source.read, source.whole, points) for points in batch]
                blocks.append(collect_responses(bank, False, source.stain, pieces))
    return np.concatenate(blocks)


def stock_labels(rgb, bank, model):
    labels = []
    for padded in three_maps(rgb):
        responses = bank.pool(fftconvolve(padded[None], bank.kernels, "valid", axes=(1, 2)))
        labels.append(model.predict(responses.reshape(len(responses), -1).T))
    return np.reshape(labels, (MAPS, *responses.shape[1:]))


def our_labels(rgb, bank, centres):
    codebook, side = Codebook.of(bank, False, centres), len(rgb) - 2 * RADIUS_PX
    labels = np.empty((MAPS, side, side), np.int32)
    starts = range(0, side, BLOCK_PX)
    blocks = responses_in(bank, three_maps(rgb), np.ones((side, side), bool))
    for (y, x, index), block in zip(product(starts, starts, range(MAPS)), blocks, strict=True):
        square = labels[index, y : y + BLOCK_PX, x : x + BLOCK_PX]
        square[:] = codebook.nearest(*block).reshape(square.shape)
    return labels


def stock_model(centres):
    model = KMeans(len(centres), init=centres, n_init=1, max_iter=1).fit(centres)
    model.cluster_centers_ = centres
    return model


def row(task, stock_s, our_s, check):
    stock, ratio = ("", "") if stock_s is None else (f"{stock_s:.2f}", f"{stock_s / our_s:.1f}x")
    print(f"| {task} | {stock} | {our_s:.2f} | {ratio} | {check} |", flush=True)


def compare_encoding(rgb, bank, centres, side_px, with_stock=True):
    rgb = rgb[: side_px + 2 * RADIUS_PX, : side_px + 2 * RADIUS_PX].copy()
    task = f"Encode {side_px} x {side_px}, `{bank.name}`"
    our_s, ours = timed(our_labels, rgb, bank, centres)
    if with_stock:
        stock_s, stock = timed(stock_labels, rgb, bank, stock_model(centres))
        row(task, stock_s, our_s, f"{np.mean(ours == stock):.4%} of pixels the same")
    else:
        row(task, None, our_s, "")


def sampled_cost(store, workspace, folder):
    """CPU-s per megapixel of a slide in fields of 350 µm, reading and stain estimate included."""
    side_px = 4900
    write_slide(folder / "slide.tiff", width_px=side_px, height_px=side_px, extent=1.3)
    ref = SlideRef(sha256=link_files(store, [folder / "slide.tiff"]))
    samples = training_regions(store)
    fit = FitCodebookRequest(samples=samples, bank="lm", size=128, normalise=True)
    part = fit_codebook(fit, workspace).part
    fields = [region(window) for window in Window(0, 0, side_px, side_px, MPP).tiles(700)]
    request = EncodeRequest(slide=ref, regions=fields, part=part, sample_px=8192)
    return timed(encode, request, workspace)[0] / (side_px**2 / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--samples", type=int, default=60_000, help="responses, before glass is dropped"
    )
    parser.add_argument("--quick", action="store_true", help="run the stock side on crops only")
    options = parser.parse_args()
    if "OPENBLAS_CORETYPE" in os.environ:  # It would hold the stock side to an older processor.
        del os.environ["OPENBLAS_CORETYPE"]
        os.execv(sys.executable, sys.orig_argv)
    cv2.setNumThreads(1)
    kinds = {
        pool["architecture"] for pool in threadpool_info() if "scipy_openblas" in pool["prefix"]
    }
    print(f"K = {SIZE:,}; one thread; BLAS kernels for {', '.join(kinds)}.\n")
    print("| Task | Stock, CPU-s | secondread, CPU-s | Speed-up | Check |\n" + "| --- " * 5 + "|")
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        store = FolderStore(Path(folder) / "store")
        workspace, fields = Workspace(store), training_regions(store)
        with workspace.slide(breast_slide(store)) as slide:
            rgb = slide.read(Window(400, 160, SIDE_PX, SIDE_PX, MPP).padded(RADIUS_PX))
        for bank in map(bank_named, ("lm", "gabor", "schmid", "mr8")):
            samples = training_responses(workspace, fields, bank, options.samples)
            our_labels(rgb[:64, :64].copy(), bank, kmeans(samples[:500], 20, 0))  # Load kernels.
            our_s, centres = timed(kmeans, samples, SIZE, 0)
            in_full = bank.name == "lm" and not options.quick
            compare_encoding(rgb, bank, centres, SIDE_PX, with_stock=in_full)
            if in_full:
                stock_s, stock = timed(partial(KMeans(SIZE, random_state=0).fit, samples))
                ratio = -stock_model(centres).score(samples) / stock.inertia_
                check = f"inertia {ratio - 1:+.2%}"
                row(f"Fit on {len(samples):,} responses, `lm`", stock_s, our_s, check)
            else:
                compare_encoding(rgb, bank, centres, CROP_PX)
        cost = sampled_cost(store, workspace, Path(folder))
        workspace.close_slides()
    print(f"\nSampled textons, on a generated slide: {cost:.3f} CPU-s per megapixel.")


if __name__ == "__main__":
    main()
