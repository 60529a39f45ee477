"""`analyze`, report included, on slides of 0.4 and 1 gigapixels, from a file and from S3.

The slides are all tissue, at 0.25 µm per pixel, from the `ucsb` fields. "Single fields" are the
same fields as separate images at the same resolution, in one command, less its start-up.
"""

import argparse
import math
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness import Cost, cohort_rows, print_header, print_row, run_command
from benchmarks.mosaics import CELL_UM, write_mosaic
from deploy.stack import Stack
from secondread.serving.service import SERVICES, WORKERS

MPP = 0.25


def slide_of(gigapixels: float, folder: Path, mpp: float = MPP) -> tuple[Path, float]:
    """The slide, which is kept for the next run, and its area in square centimetres."""
    rows, cells = cohort_rows("ucsb"), round(math.sqrt(gigapixels * 1e9) * mpp / CELL_UM)
    picks = np.random.default_rng(0).integers(len(rows), size=(cells, cells))
    path = folder / f"mosaic-{cells}-{mpp}.tiff"
    if not path.exists():
        write_mosaic(folder / "partial", cells, mpp, lambda x, y: rows[picks[y, x]])
        (folder / "partial").rename(path)
    return path, (cells * CELL_UM / 1e4) ** 2


def single_fields(folder: Path) -> float:
    """Seconds for a square centimetre."""
    paths, areas_cm2 = [], []
    for index, row in enumerate(cohort_rows("ucsb")):
        scale = float(row["mpp"]) / MPP
        pixels = cv2.resize(cv2.imread(row["path"]), None, fx=scale, fy=scale)
        paths.append(folder / f"field-{index}.jpg")
        cv2.imwrite(str(paths[-1]), pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
        areas_cm2.append(pixels.size / 3 * (MPP / 1e4) ** 2)
    options = "--mpp", MPP, "--out", folder / "fields"
    run_command("analyze", paths[0], *options)
    first, every = (run_command("analyze", *some, *options).seconds for some in (paths[:1], paths))
    return (every - first) / sum(areas_cm2[1:])


def slide_bytes_fetched(stack: Stack, service: str) -> float:
    with urllib.request.urlopen(f"http://127.0.0.1:{stack[service].metrics_port}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == "secondread_slide_fetched_bytes")


def peak_mib(stack: Stack, service: str) -> float:
    status = Path(f"/proc/{stack.pid(service)}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def from_s3(
    folder: Path, analyze: tuple[Any, ...], area_cm2: float
) -> tuple[Cost, float, str, str]:
    """The cost with the upload, the highest peak, and what each service fetched and computed."""
    with Stack(folder) as stack:
        cost, size = run_command(*analyze, variables=stack.client_env), analyze[1].stat().st_size
        peak = max(cost.peak_mib, *(peak_mib(stack, name) for name in SERVICES))
        fetched = {name: slide_bytes_fetched(stack, name) / size for name in WORKERS[:3]}
        cpu = {
            name: sum(psutil.Process(stack.pid(name)).cpu_times()[:2]) / area_cm2
            for name in (*SERVICES, "minio")
        }
    return (
        *(cost, peak),
        ", ".join(f"{name} {share:.2f}" for name, share in fetched.items()),
        ", ".join(f"{name} {seconds:.0f}" for name, seconds in cpu.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigapixels", type=float, nargs="+", default=[0.4, 1])
    parser.add_argument("--slides", type=Path, help="A folder in which to keep the slides.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        slides = [slide_of(size, options.slides or folder) for size in options.gigapixels]
        fields_s = single_fields(folder)
        print(f"{psutil.cpu_count()} cores. Single fields: {fields_s / 60:.1f} min per cm².")
        print_header(
            *("From", "Gigapixels", "Seconds", "Minutes per cm²", "Against single fields"),
            "Against the file",
            *("Peak MiB of a process", "Fetched, in file sizes", "CPU-seconds per cm²"),
        )
        file_s = {}
        for source in "file", "S3":
            for index, (slide, area_cm2) in enumerate(slides):
                analyze = "analyze", slide, "--model", "starter", "--out", folder / "out"
                if source == "file":
                    cost = run_command(*analyze)
                    file_s[slide] = cost.seconds
                    peak, fetched, cpu = cost.peak_mib, "-", f"{cost.cpu_seconds / area_cm2:.0f}"
                else:
                    cost, peak, fetched, cpu = from_s3(folder / f"stack-{index}", analyze, area_cm2)
                print_row(
                    *(source, f"{area_cm2 * 1e8 / MPP**2 / 1e9:.2f}", f"{cost.seconds:.0f}"),
                    f"{cost.seconds / area_cm2 / 60:.1f}",
                    f"{fields_s * area_cm2 / cost.seconds:.0%}",
                    *(f"{cost.seconds / file_s[slide]:.2f}", f"{peak:,.0f}", fetched, cpu),
                )


if __name__ == "__main__":
    main()
