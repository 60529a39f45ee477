"""Finding small lesions with no regions drawn, and still deciding large benign slides."""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import cohort_rows, print_header, print_row, read_csv, scratch_session
from benchmarks.mosaics import CELL_UM, write_mosaic
from benchmarks.robustness import patient_folds
from secondread.arrays import ByteArray
from secondread.client.session import Session
from secondread.synthetic import Focus, Tissue, field, write_cohort, write_slide
from secondread.synthetic.cohorts import write_table
from secondread.v1.models_pb2 import Model
from secondread.v1.result_pb2 import DECIDED, Result

TRIALS, CELLS, MPP = 10, 5, 0.5
FIELDS, NEW_PATIENT = 20, 41_000
GRADES = ("benign", "atypical", "malignant")
FOCI = {
    2: [(Tissue.BENIGN, Tissue.MALIGNANT)],
    3: [(Tissue.BENIGN, Tissue.ATYPICAL), (Tissue.ATYPICAL, Tissue.MALIGNANT)],
}
AREAS_MM2 = (10, 10, 10, 10, 10, 10, 20, 20, 50, 50)
_TISSUE_SHARE = 0.72  # Of a generated slide's area.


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


def small_foci(session: Session, folder: Path) -> None:
    """Fields of 480 µm from new patients, with and without a focus of 80 µm at a random place."""
    print_header("Classes", "Focus", "In", "Fields", "Decided milder", "Decided without it")
    for classes, pairs in FOCI.items():
        model = _generated_model(session, folder, classes)
        for host, focus in pairs:
            decided = []
            for planted in (True, False):
                fields = [_field(host, focus, NEW_PATIENT + n, planted) for n in range(FIELDS)]
                outcomes = session.analyze(fields, model=model, mpp=MPP)
                milder = GRADES[: GRADES.index(focus.name.lower())]
                decided.append(sum(_decided(one.result) in milder for one in outcomes))
            print_row(classes, focus.name.lower(), host.name.lower(), FIELDS, *decided)


def benign_slides(session: Session, folder: Path) -> None:
    """Slides from new patients, read by the model that `small_foci` tries on two classes."""
    model = _generated_model(session, folder, 2)
    print_header("Tissue (mm²)", "Fat", "Status", "Label", "Reasons")
    decided = 0
    for number, area_mm2 in enumerate(AREAS_MM2):
        side_px, fat = round(1000 * (area_mm2 / _TISSUE_SHARE) ** 0.5 / MPP), 0.8 * (number % 2)
        path, size = folder / "benign.tiff", {"width_px": side_px, "height_px": side_px}
        write_slide(path, seed=NEW_PATIENT + number, patient=NEW_PATIENT + number, fat=fat, **size)
        (outcome,) = session.analyze(path, model=model)
        result = outcome.result
        decided += _decided(result) == "benign"
        reasons = " ".join(reason.message for reason in result.reasons)
        print_row(
            f"{result.coverage.tissue_um2 / 1e6:.0f}", fat, result.status, result.label, reasons
        )
    print(f"\n{decided} of {len(AREAS_MM2)} benign slides are decided benign.")


def _generated_model(session: Session, folder: Path, classes: int) -> Model:
    """Trained on one field from each of twenty patients of a class, as `make run` is."""
    cohort = write_cohort(folder / str(classes), patients=20 * classes, atypical=classes == 3)
    return session.train(cohort, positive=GRADES if classes == 3 else ())


def _field(host: Tissue, focus: Tissue, seed: int, planted: bool) -> ByteArray:
    x_um, y_um = np.random.default_rng(seed).uniform(40, 440, 2)
    foci = [Focus(x_um, y_um, 80, focus)] * planted
    return field(host, seed, width_px=960, height_px=960, patient=seed, foci=foci).rgb


def _decided(result: Result) -> str:
    return result.label if result.status == DECIDED else ""


def main() -> None:
    parts = {"real": real_mosaics, "foci": small_foci, "benign": benign_slides}
    with scratch_session() as (session, folder):
        for name in sys.argv[1:] or parts:
            parts[name](session, folder)


if __name__ == "__main__":
    main()
