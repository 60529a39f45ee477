"""What becomes of decided slides when the stain, orientation, compression or resolution changes.

Every slide is judged by a model that has not seen its patient: three folds of `ucsb`, and a fresh
generated cohort. Only the generated one has enough patients to decide both classes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import cohort_rows, print_header, print_row, read_csv, scratch_session
from secondread.arrays import ByteArray
from secondread.client.session import Session
from secondread.stains import OPTICAL_DENSITY, unmixing_matrix
from secondread.synthetic import write_cohort
from secondread.synthetic.cohorts import write_table

Rows = Sequence[Mapping[str, str]]


def restained(rgb: ByteArray, haematoxylin: float, eosin: float) -> ByteArray:
    unmixing = unmixing_matrix()
    change = unmixing @ np.diag([haematoxylin, eosin, 1]) @ np.linalg.inv(unmixing)
    return np.clip(255 * np.exp(-OPTICAL_DENSITY[rgb] @ change), 0, 255).round().astype(np.uint8)


def jpeg(rgb: ByteArray, quality: int) -> ByteArray:
    _, data = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)


CHANGES: dict[str, tuple[Callable[[ByteArray], ByteArray], float]] = {
    "Haematoxylin +25%, eosin -25%": (lambda rgb: restained(rgb, 1.25, 0.75), 1),
    "Haematoxylin -25%, eosin +25%": (lambda rgb: restained(rgb, 0.75, 1.25), 1),
    "A quarter turn": (np.rot90, 1),
    "JPEG quality 70": (lambda rgb: jpeg(rgb, 70), 1),
    "Resolution stated 10% high": (lambda rgb: rgb, 1.1),
    "Resolution stated 10% low": (lambda rgb: rgb, 0.9),
}


def changed(rows: Rows, name: str, folder: Path) -> Iterator[dict[str, object]]:
    edit, factor = CHANGES[name]
    for index, row in enumerate(rows):
        rgb = edit(cv2.imread(row["path"], cv2.IMREAD_COLOR_RGB))
        cv2.imwrite(str(folder / f"{index}.png"), rgb[..., ::-1])
        yield {**row, "path": folder / f"{index}.png", "mpp": float(row["mpp"]) * factor}


def tally(session: Session, folder: Path, train: Rows, test: Rows) -> Counter[tuple[str, str]]:
    def judge(rows: Sequence[Mapping[str, object]]) -> list[dict[str, str]]:
        session.evaluate(write_table(folder / "test.csv", rows), folder, model=folder / "model")
        return read_csv(folder / "predictions.csv")

    session.train(write_table(folder / "train.csv", train), folder / "model")
    before, counts = judge(test), Counter[tuple[str, str]]()
    for name in CHANGES:
        for old, new in zip(before, judge(list(changed(test, name, folder))), strict=True):
            if old["status"] == "DECIDED":
                turned = (old["label"], new["label"]) == ("malignant", "benign")
                counts[name, "decided"] += 1
                counts[name, "stayed"] += new["status"] == "DECIDED"
                counts[name, "decided benign"] += turned and new["status"] == "DECIDED"
                counts[name, "leaning benign"] += turned and new["status"] != "DECIDED"
    return counts


def patient_folds(rows: Rows, folds: int) -> Iterator[tuple[Rows, Rows]]:
    patients = sorted({row["patient"] for row in rows})
    for fold in range(folds):
        held_out = patients[fold::folds]
        yield (
            [row for row in rows if row["patient"] not in held_out],
            [row for row in rows if row["patient"] in held_out],
        )


def generated(folder: Path, patients: int, seed: int) -> Rows:
    rows = read_csv(write_cohort(folder, patients=patients, seed=seed))
    return [row | {"path": str(folder / row["path"])} for row in rows]


def main() -> None:
    print_header(
        *("Cohort", "Change", "Decided before", "Still decided"),
        *("Malignant to decided benign", "Malignant to leaning benign"),
    )
    with scratch_session() as (session, folder):
        splits = {
            "`ucsb`": list(patient_folds(cohort_rows("ucsb"), 3)),
            "generated": [(generated(folder / "a", 40, 1), generated(folder / "b", 30, 2))],
        }
        for cohort, folds in splits.items():
            counts = sum((tally(session, folder, *fold) for fold in folds), Counter())
            for name in CHANGES:
                kinds = "decided", "stayed", "decided benign", "leaning benign"
                print_row(cohort, name, *(counts[name, kind] for kind in kinds))


if __name__ == "__main__":
    main()
