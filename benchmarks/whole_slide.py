"""The CPU time of `analyze`, report included, beside the first release and beside decoding.

The slide is a mosaic of `ucsb` fields, all tissue. Each side uses its own starter model, the same
libraries and threads, a cold store and warm kernels. Decoding is tifffile's, of every tile at full
resolution.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import tifffile

from benchmarks.gigapixel import slide_of
from benchmarks.harness import ENCODER, ROOT, analyze_cold, print_header, print_row

RELEASE = "46b44e0"


def unpack_release(folder: Path) -> str:
    """A `PYTHONPATH` under which the command line is that release's."""
    if not (folder / "src").exists():
        folder.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    path = os.pathsep.join(map(str, [folder / "src", *folder.glob("services/*")]))
    where = [sys.executable, "-c", "import secondread; print(secondread.__file__)"]
    found = subprocess.check_output(where, env=os.environ | {"PYTHONPATH": path}, text=True)
    assert found.startswith(str(folder)), "the installed version would be timed twice"
    return path


def decoding_seconds(slide: Path) -> float:
    started = time.process_time()
    with tifffile.TiffFile(slide) as tiff:
        for _ in tiff.pages.first.segments(maxworkers=1):
            pass
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigapixels", type=float, default=0.4)
    parser.add_argument("--mpp", type=float, nargs="+", default=[0.5, 0.25])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--encoder", type=Path, default=ENCODER)
    parser.add_argument("--models", nargs=2, default=["starter"] * 2, help="Without it, and with.")
    parser.add_argument("--keep", type=Path, help="A folder for the slides and the release.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, (plain, with_encoder) = (options.keep or Path(name)).resolve(), options.models
        analyze = partial(analyze_cold, threads=options.threads)
        sides = {
            RELEASE: partial(analyze, PYTHONPATH=unpack_release(folder / RELEASE)),
            "No encoder": partial(analyze, model=plain),
            "The default encoder": partial(analyze, model=with_encoder, encoder=options.encoder),
        }
        for side in sides.values():  # Compiles the kernels.
            side(slide_of(0.004, folder)[0])
        print_header(
            *("Slide", "Version", "CPU-seconds", "Per cm²", f"Against {RELEASE}"),
            *("Times decoding", "Peak MiB"),
        )
        for mpp in options.mpp:
            slide, area_cm2 = slide_of(options.gigapixels, folder, mpp)
            title = f"{area_cm2 * 100 / mpp**2:.0f} megapixels at {mpp} µm"
            decoding_s, costs = decoding_seconds(slide), {}
            for version, side in sides.items():
                cost = costs[version] = side(slide)
                cpu_s = cost.cpu_seconds
                print_row(
                    *(title, version, f"{cpu_s:.1f}", f"{cpu_s / area_cm2:.0f}"),
                    f"{cpu_s / costs[RELEASE].cpu_seconds:.2f}",
                    *(f"{cpu_s / decoding_s:.0f}", f"{cost.peak_mib:,.0f}"),
                )


if __name__ == "__main__":
    main()
