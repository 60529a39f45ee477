"""Train a teacher on labelled fields, label the cohorts with it, and train the student on both."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch

from training.nuclei import HELD_OUT_PATIENTS, fields, networks
from training.nuclei.collage import collage
from training.nuclei.fit import Source, fit, model_labelled


def labelled_sources(data: Path, left_out: list[str], collages: int, device: str) -> list[Source]:
    """Hand-labelled fields, collages of them, and generated fields."""
    patients = fields.tnbc(data, left_out)
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(0,)) as pool:
        groups = [
            [field for patient in patients for field in patient],
            pool.map(collage, (patients * collages)[:collages], range(collages)),
            pool.map(fields.generated, range(1000, 1001 + collages // 16)),
        ]
        examples = [np.stack(list(pool.map(fields.Field.example, group))) for group in groups]
    return [
        Source(torch.from_numpy(group).to(device), share)
        for group, share in zip(examples, (0.55, 0.4, 0.05), strict=True)
    ]


def cohort_sources(data: Path, teacher: networks.UNet, device: str) -> list[Source]:
    """Fields of the two cohorts, model-labelled. Their stains vary already, so they change less."""
    sources = []
    for name, every, share in (("ucsb", 1, 0.45), ("breakhis", 3, 0.2)):
        squares = torch.from_numpy(fields.unlabelled(data / name / "cohort.csv", every))
        sources.append(Source(model_labelled(teacher, squares.to(device)), share, strength=0.5))
    return sources


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.nuclei", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--out", type=Path, required=True, help="the ONNX file to write")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--teacher-steps", type=int, default=4000)
    parser.add_argument("--student-steps", type=int, default=12000)
    parser.add_argument("--batch", type=int, default=64, help="the student takes twice as many")
    parser.add_argument("--collages", type=int, default=640)
    parser.add_argument("--leave-out", nargs="*", default=[], help="TNBC patients, to validate on")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    left_out = [*HELD_OUT_PATIENTS, *options.leave_out]
    sources = labelled_sources(options.data, left_out, options.collages, options.device)
    teacher, student = networks.teacher(), networks.student()
    fit(teacher, sources, options.teacher_steps, options.batch, rate=2e-3)
    sources += cohort_sources(options.data, teacher, options.device)
    fit(student, sources, options.student_steps, 2 * options.batch, rate=6e-3)
    networks.export(student, options.out)


if __name__ == "__main__":
    main()
