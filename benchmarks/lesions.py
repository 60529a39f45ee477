"""Finding one lesion in much benign tissue, with no regions drawn."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.harness import cohort_rows, print_header, print_row, read_csv, scratch_session
from benchmarks.mosaics import CELL_UM, write_mosaic
from benchmarks.robustness import patient_folds
from secondread.client.session import Session
from secondread.synthetic import write_cohort
from secondread.synthetic.cohorts import write_table

TRIALS, CELLS, MPP = 10, 5, 0.5
SIZES_PX = (2304, 4096)


def real_mosaics(session: Session, folder: Path) -> None:
    """The model has seen none of the patients. A field ranks by the best region centred in it."""
    folds = list(patient_folds(cohort_rows("ucsb"), 3))
    for number, (train, _) in enumerate(folds):
        session.train(write_table(folder / "train.csv", train), folder / f"{number}.model")
    ranks = []
    for trial in range(TRIALS):
        rng, number = np.random.default_rng(trial), trial % len(folds)
        benign, malignant = (
            [row for row in folds[number][1] if row["label"] == label]
            for label in ("benign", "malignant")
        )
        place = tuple(rng.integers(CELLS, size=2).tolist())
        picks = {at: benign[rng.integers(len(benign))] for at in np.ndindex(CELLS, CELLS)}
        picks[place] = malignant[rng.integers(len(malignant))]
        write_mosaic(folder / "mosaic.tiff", CELLS, MPP, lambda x, y, picks=picks: picks[x, y])
        session.analyze(folder / "mosaic.tiff", folder, model=folder / f"{number}.model")
        rows = [row for row in read_csv(folder / "mosaic" / "regions.csv") if row["rank"]]
        cells = [tuple(int(float(row[axis]) * MPP // CELL_UM) for axis in "xy") for row in rows]
        fields = list(dict.fromkeys(cells))
        ranks.append(fields.index(place) + 1 if place in fields else CELLS**2)
    print(
        f"The malignant field is in the top three in {sum(rank <= 3 for rank in ranks)} of "
        f"{TRIALS} mosaics of {CELLS**2} fields. Its ranks are {ranks}."
    )


def generated_slides(session: Session, folder: Path) -> None:
    """Trained at the smallest size. Each malignant slide has one lesion of 384 µm."""
    slides = {"whole_slides": True, "width_px": SIZES_PX[0]}
    session.train(write_cohort(folder / "train", patients=40, seed=1, **slides), folder / "model")
    print_header(
        *("Side (pixels)", "Slides", "Decided", "Lesions decided benign", "Lesions leaning benign"),
        *("Benign decided malignant", "Benign leaning malignant"),
    )
    for size_px in SIZES_PX:
        slides["width_px"] = size_px
        cohort = write_cohort(folder / str(size_px), patients=12, seed=2, **slides)
        session.evaluate(cohort, folder, model=folder / "model")
        rows = read_csv(folder / "predictions.csv")
        counts = Counter((row["truth"], row["label"], row["status"] == "DECIDED") for row in rows)
        errors = [
            counts[truth, label, decided]
            for truth, label in (("malignant", "benign"), ("benign", "malignant"))
            for decided in (True, False)
        ]
        decided = sum(row["status"] == "DECIDED" for row in rows)
        print_row(slides["width_px"], len(rows), decided, *errors)


def main() -> None:
    parts = {"real": real_mosaics, "generated": generated_slides}
    with scratch_session() as (session, folder):
        for name in sys.argv[1:] or parts:
            parts[name](session, folder)


if __name__ == "__main__":
    main()
