"""Training fields: squares of 512 pixels at 0.25 µm per pixel."""

import csv
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from secondread import synthetic
from secondread.arrays import ByteArray, IntArray

MPP = 0.25
SIZE_PX = 512


@dataclass(frozen=True)
class Field:
    """`rgb` is (512, 512, 3) and `labels` is (512, 512), with 0 for background."""

    rgb: ByteArray
    labels: IntArray

    def example(self) -> ByteArray:
        """(5, 512, 512): the colours, then the two maps that the network learns, from 0 to 255.

        The first is the inside of nuclei. The second is a hill for each nucleus: the distance to
        its own edge, over the greatest such distance.
        """
        hills = np.zeros(self.labels.shape, np.float32)
        for label in np.unique(self.labels[self.labels > 0]):
            mask = (self.labels == label).view(np.uint8)
            x, y, width, height = cv2.boundingRect(mask)
            box = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
            distance = cv2.distanceTransform(mask[box], cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            hills[box] += distance / distance.max()
        maps = np.stack([self.labels > 0, hills]) * 255
        return np.concatenate([self.rgb.transpose(2, 0, 1), maps.round().astype(np.uint8)])


def tnbc(data: Path, left_out: Collection[str]) -> list[list[Field]]:
    """The hand-labelled fields, as a list for each patient."""
    patients: dict[str, list[Field]] = {}
    for path in sorted((data / "nuclei/tnbc/images").glob("*.png")):
        patient = path.stem.split("_")[0]
        if patient not in left_out:
            labels = cv2.imread(str(path.parents[1] / "labels" / path.name), cv2.IMREAD_UNCHANGED)
            patients.setdefault(patient, []).append(Field(_read(path), labels.astype(np.int32)))
    return list(patients.values())


def generated(seed: int) -> Field:
    """A field of the project's own generator."""
    field = synthetic.field(
        seed % 2 == 1, seed, width_px=SIZE_PX, height_px=SIZE_PX, mpp=MPP, patient=seed
    )
    return Field(field.rgb, field.labels)


def unlabelled(cohort: Path, every: int) -> ByteArray:
    """(n, 3, 512, 512): squares that cover every so many images of a cohort. No label is read."""
    with cohort.open(newline="") as file:
        rows = list(csv.DictReader(file))[::every]
    squares = []
    for row in rows:
        zoom = float(row["mpp"]) / MPP
        rgb = _read(cohort.parent / row["path"])
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        tops, lefts = (
            np.linspace(0, side - SIZE_PX, round(side / SIZE_PX), dtype=int)
            for side in rgb.shape[:2]
        )
        squares += [rgb[y : y + SIZE_PX, x : x + SIZE_PX] for y in tops for x in lefts]
    return np.stack(squares).transpose(0, 3, 1, 2)


def _read(path: Path) -> ByteArray:
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
