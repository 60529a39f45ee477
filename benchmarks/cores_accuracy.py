"""Core detection on the public arrays, and numbering on generated ones."""

import json
import runpy
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from secondread.synthetic import plan_array
from secondread_segmenter.cores.numbering import number_cores

SHARED = Path(__file__).resolve().parents[2] / "shared"
HELD_OUT = {"158868", "ABC_096_1_009_1", "ABC_099_1_009_1", "ABC_101_1_009_1", "ABC_107_1_010_1"}
"""The images that were not looked at while the detector was written."""

CASES = {
    "Inner row lost; no map": ("inner", None),
    "Inner row lost; map and --origin": ("inner", "origin"),
    "Inner row lost; map alone": ("inner", "map"),
    "Four blocks, inner row lost; map and --origin": ("blocks", "origin"),
    "Flipped or half-turned; map alone": ("turned", "map"),
    "Edge row lost; map and --origin": ("edge", "origin"),
}


def read_rgb(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def detect(rgb):
    cores = number_cores(rgb).cores
    return np.array([(core.x_px, core.y_px) for core in cores if core.status != "missing"])


def threshold_cores(rgb):
    """The peer: Otsu's threshold, connected components and a size filter."""
    grey = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), 2)
    _, mask = cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    _, _, stats, centres = cv2.connectedComponentsWithStats(mask)
    areas = stats[1:, cv2.CC_STAT_AREA]
    return centres[1:][areas > 0.2 * np.median(areas[areas > 50])]


def count_matches(shared, detector):
    """For each labelled image: cores matched, labelled and detected."""
    matches = runpy.run_path(str(shared / "tools/score_cores.py"))["matches"]
    counts = {}
    for path in sorted((shared / "data/tma/labels").glob("*.json")):
        truth = np.array([(core["x"], core["y"]) for core in json.loads(path.read_text())])
        found = detector(read_rgb(shared / f"data/tma/images/{path.stem}.png"))
        counts[path.stem] = matches(truth, found), len(truth), len(found)
    return counts


def scores(counts):
    """Precision, recall and F1."""
    hits, labelled, detected = np.sum(list(counts), axis=0)
    return hits / detected, hits / labelled, 2 * hits / (labelled + detected)


def hard_array(kind, seed):
    """Turned by up to 15 degrees, skewed by up to 4, jittered, and with 30% of its cores lost."""
    rng = np.random.default_rng(seed)
    rows, columns = (5, 6) if kind == "blocks" else rng.integers([6, 8], [11, 14]).tolist()
    lost_row = {"edge": rng.choice([1, rows]), "turned": 0}.get(kind, rng.integers(2, rows))
    half_turn, mirrored = [(1, 0), (0, 1), (1, 1)][seed % 3] if kind == "turned" else (0, 0)
    return plan_array(
        rows=rows,
        columns=columns,
        blocks=(2, 2) if kind == "blocks" else (1, 1),
        block_gap=rng.uniform(0.5, 0.75),
        mpp=30,
        seed=seed,
        rotation_deg=rng.uniform(-15, 15) + 180 * half_turn,
        skew_deg=rng.uniform(-4, 4),
        mirrored=mirrored,
        jitter=0.05,
        missing=0.3,
        missing_rows=[lost_row],
    )


def outcome(plan, numbering):
    """`right` if every core has its own place, `wrong` if any has another's."""
    if numbering.problem:
        return "refused"
    truth = {(c.block, c.row, c.column): c for c in plan.cores if c.status != "missing"}
    placed = [c for c in numbering.cores if c.status not in ("missing", "displaced", "unmapped")]
    for core in placed:
        true = truth.get(core.place)
        if true is None or np.hypot(core.x_px - true.x_px, core.y_px - true.y_px) > true.radius_px:
            return "wrong"
    return "right" if len(placed) == len(truth) else "incomplete"


def trial(kind, given, seed):
    plan = hard_array(kind, seed)
    places = [(core.block, core.row, core.column) for core in plan.cores] if given else []
    origin = "top-left" if given == "origin" else None
    return outcome(plan, number_cores(plan.paint(plan.whole), places, origin))


def main(trials=100):
    cv2.setNumThreads(1)
    print("| Detector | Images | Precision | Recall | F1 |\n| --- | --- | --- | --- | --- |")
    for name, detector in (("Otsu and components", threshold_cores), ("secondread", detect)):
        counts = count_matches(SHARED, detector)
        held_out = [counts[image] for image in HELD_OUT]
        for images, chosen in (("all 13", counts.values()), ("5 held out", held_out)):
            print(f"| {name} | {images} |", *(f"{score:.3f} |" for score in scores(chosen)))
    rgb = read_rgb(SHARED / "data/tma/extra/histoprep_tma_spots.jpeg")
    start = time.process_time()
    count = len(detect(rgb))
    print(f"\nThe H&E array: {count} of 94 cores, in {time.process_time() - start:.2f} CPU-s.\n")

    columns = "right", "incomplete", "refused", "wrong"
    print(f"| {trials} generated arrays each |", *(f"{name.title()} |" for name in columns))
    print("| --- " * (1 + len(columns)) + "|")
    for number, (case, (kind, given)) in enumerate(CASES.items(), start=1):
        outcomes = Counter(trial(kind, given, 1000 * number + seed) for seed in range(trials))
        print(f"| {case} |", *(f"{outcomes[name]} |" for name in columns), flush=True)


if __name__ == "__main__":
    main()
