"""The peak memory of `analyze` with the default encoder, by the slide's size and the threads.

The slides are mosaics of `ucsb` fields, all tissue, at 0.25 µm per pixel.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.gigapixel import slide_of
from benchmarks.harness import ENCODER, analyze_cold, print_header, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    runs = ["0.4:2", "4:2", "1:32"]
    parser.add_argument("runs", nargs="*", default=runs, metavar="GIGAPIXELS:THREADS")
    parser.add_argument("--encoder", type=Path, default=ENCODER)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the slides.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = options.keep or Path(name)
        # Compiling the kernels takes memory of its own.
        analyze_cold(slide_of(0.004, folder)[0], 1, options.encoder, options.model)
        print_header("Gigapixels", "Threads", "Peak MiB", "CPU-seconds per cm²", "Seconds")
        for gigapixels, threads in (run.split(":") for run in options.runs):
            slide, area_cm2 = slide_of(float(gigapixels), folder)
            cost = analyze_cold(slide, int(threads), options.encoder, options.model)
            print_row(
                *(gigapixels, threads, f"{cost.peak_mib:,.0f}"),
                *(f"{cost.cpu_seconds / area_cm2:.0f}", f"{cost.seconds:.0f}"),
            )


if __name__ == "__main__":
    main()
