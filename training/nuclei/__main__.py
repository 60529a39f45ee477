"""Train on labelled fields, label the cohorts with the result, and train on both."""

import argparse
from collections.abc import Collection
from pathlib import Path

import numpy as np
import torch

from training.nuclei import HELD_OUT_PATIENTS, VALIDATION_PATIENTS, fields
from training.nuclei.collage import collage
from training.nuclei.fit import Source, fit
from training.nuclei.self_labels import outlined, predict
from training.nuclei.unet import UNet, export


def source(group: list[fields.Field], share: float, strength: float = 1.0) -> Source:
    return Source(torch.from_numpy(np.stack([field.example() for field in group])), share, strength)


def labelled_sources(data: Path, left_out: Collection[str], collages: int) -> list[Source]:
    """Hand-labelled fields, collages of them, and generated fields."""
    patients = fields.tnbc(data, left_out)
    return [
        source([field for patient in patients for field in patient], 0.55),
        source([collage(patients[seed % len(patients)], seed) for seed in range(collages)], 0.4),
        source([fields.generated(1000 + seed) for seed in range(1 + collages // 16)], 0.05),
    ]


def cohort_sources(data: Path, network: UNet) -> list[Source]:
    """Fields of the two cohorts, model-labelled. Their stains vary already, so they change less."""
    ucsb = fields.unlabelled(data / "ucsb/cohort.csv", every=1)[::2]
    breakhis = fields.unlabelled(data / "breakhis/cohort.csv", every=6)[::9]
    return [
        source([outlined(square, predict(network, square)) for square in squares], share, 0.5)
        for squares, share in ((ucsb, 0.25), (breakhis, 0.08))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.nuclei", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--out", type=Path, default=Path("out/nuclei"), help="a folder")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, nargs=2, default=[2400, 3600], help="of each round")
    parser.add_argument("--batch", type=int, default=12)
    parser.add_argument("--collages", type=int, default=96)
    options = parser.parse_args()

    torch.manual_seed(0)
    network = UNet().to(options.device)
    left_out = (*HELD_OUT_PATIENTS, *VALIDATION_PATIENTS)
    sources = labelled_sources(options.data, left_out, options.collages)
    fit(network, sources, options.steps[0], options.batch, rate=6e-3)
    sources = labelled_sources(options.data, HELD_OUT_PATIENTS, options.collages)
    sources += cohort_sources(options.data, network)
    fit(network, sources, options.steps[1], options.batch, rate=4e-3)
    print("SHA-256:", export(network, options.out))


if __name__ == "__main__":
    main()
