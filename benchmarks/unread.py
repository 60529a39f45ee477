"""On real fields: the sound tissue that is taken for unread, and the spoilt that is noticed.

Give the paths of any further cohorts' tables. No nuclei are found, so smooth cysts count as blur.
A disc of 300 µm is spoilt in each of some fields, which are first mirrored to make them larger.
"""

import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import DATA, print_header, print_row, read_csv
from secondread.arrays import ByteArray
from secondread.geometry import Frame, Window
from secondread.messages import from_frame
from secondread.outlines import Nuclei
from secondread.slides import Reading, open_path
from secondread.synthetic import spoiling
from secondread.v1.result_pb2 import Coverage
from secondread_gateway.pipeline.coverage import measure, seen_map
from secondread_gateway.verdicts import SCORED_FOR_A_DECISION, WIDEST_GAP_UM
from secondread_segmenter.measuring.measurements import measure_tile
from secondread_segmenter.measuring.sight import map_sight
from secondread_segmenter.tissue.detection import find_tissue

MPP, DISC_UM, SPOILT_FIELDS = 0.5, 300, 20
WAYS = {
    "Blur": spoiling.blurred,
    "Bubble": spoiling.under_bubble,
    "Black ink": spoiling.inked,
    "Clear blue ink": partial(spoiling.inked, colour="blue", clear=True),
    "Three layers": spoiling.folded,
}


def coverage_of(rgb: ByteArray) -> Coverage:
    """As shares of the tissue."""
    frame = Frame(rgb.shape[1], rgb.shape[0], MPP, MPP)
    whole, scanned = frame.whole(MPP), np.zeros(rgb.shape[:2], np.uint8)

    def overview(window: Window, strict: bool) -> Reading:
        small = cv2.resize(rgb, (window.width_px, window.height_px), interpolation=cv2.INTER_AREA)
        return Reading(np.asarray(small, np.uint8), np.zeros(small.shape[:2], np.uint8))

    tiles = []
    for tile in whole.tiles(1024):
        at = tile.within(whole)
        none = Nuclei.from_labels(scanned[at].astype(np.int32), tile)
        measured = measure_tile(lambda window: rgb[window.within(whole)], whole, tile, none)
        tiles.append(map_sight(rgb[at], scanned[at], MPP, measured).cover)
    seen = seen_map(find_tissue(overview, frame), tiles, ())
    return measure(seen, np.zeros(seen.cover.shape, np.bool_), 1, from_frame(frame))


def main() -> None:
    print_header("Cohort", "Fields", "Taken for blur", "For ink or folds", "Barred", *WAYS)
    tables = [DATA / name / "cohort.csv" for name in ("ucsb", "breakhis")]
    for table in (*tables, *map(Path, sys.argv[1:])):
        rows, sound, noticed = read_csv(table), [], []
        spoilt = np.linspace(0, len(rows) - 1, SPOILT_FIELDS).astype(int)
        for number, row in enumerate(rows):
            with open_path(table.parent / row["path"], float(row["mpp"])) as slide:
                rgb = slide.read(slide.frame.whole(MPP))
            sound.append(coverage_of(rgb))
            if number in spoilt:
                rgb = np.pad(rgb, ((400, 400), (400, 400), (0, 0)), "reflect")
                disc = spoiling.disc(rgb, rgb.shape[1] * MPP / 2, rgb.shape[0] * MPP / 2, DISC_UM)
                gaps_um = [coverage_of(way(rgb, disc)).largest_gap_um for way in WAYS.values()]
                noticed.append(np.array(gaps_um) >= WIDEST_GAP_UM)
        blur = np.mean([one.left_out_um2.get("blur", 0) for one in sound])
        rest = 1 - np.mean([one.scored_um2 for one in sound]) - blur
        barred = sum(
            one.scored_um2 < SCORED_FOR_A_DECISION or one.largest_gap_um >= WIDEST_GAP_UM
            for one in sound
        )
        counts = (f"{count} of {SPOILT_FIELDS}" for count in np.sum(noticed, axis=0))
        print_row(table.parent.name, len(rows), f"{blur:.2%}", f"{abs(rest):.2%}", barred, *counts)


if __name__ == "__main__":
    main()
