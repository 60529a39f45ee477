"""Tissue arrays, with their maps and the truth about every core."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from secondread.arrays import ByteArray, FloatArray
from secondread.geometry import Window
from secondread.synthetic.anatomy import Patient, Tissue
from secondread.synthetic.cohorts import PATIENTS_PER_SEED, patient_name, write_table
from secondread.synthetic.pyramids import write_pyramid
from secondread.synthetic.tissue import photograph, stain

Place = tuple[int, int]


@dataclass(frozen=True)
class PlannedCore:
    """A core that the map lists. Blocks, rows and columns count from 1; pixels are level-0.

    `status` is `ok`, `missing`, `too_little_tissue`, `fold` or `blur`.
    """

    block: int
    row: int
    column: int
    x_px: float
    y_px: float
    radius_px: float
    status: str
    patient: int
    malignant: bool

    @property
    def patient_name(self) -> str:
        return patient_name(self.patient)

    @property
    def label(self) -> str:
        return "malignant" if self.malignant else "benign"


@dataclass(frozen=True)
class ArrayPlan:
    """An array's cores and its size. The paths are set once it is written."""

    cores: list[PlannedCore]
    whole: Window
    seed: int
    path: Path = Path()
    map_path: Path = Path()

    def paint(self, window: Window) -> ByteArray:
        """(height, width, 3): any window of `whole`."""
        density = np.zeros((window.height_px, window.width_px, 3), np.float32)
        for index, core in enumerate(self.cores):
            reach = round(1.15 * core.radius_px) + 2
            box = Window(round(core.x_px), round(core.y_px), 0, 0, window.mpp).padded(reach)
            part = box.clipped(window)
            if core.status != "missing" and part.width_px and part.height_px:
                seed = self.seed * PATIENTS_PER_SEED + index
                density[part.within(window)] += _core_density(core, part, seed)
        return photograph(density, window, self.seed)


def plan_array(
    *,
    rows: int,
    columns: int,
    blocks: Place = (1, 1),
    mpp: float = 8.0,
    core_um: float = 600,
    spacing: float = 1.45,
    block_gap: float = 0.7,
    seed: int = 0,
    rotation_deg: float = 0,
    skew_deg: float = 0,
    mirrored: bool = False,
    jitter: float = 0.02,
    missing: float = 0,
    missing_rows: Collection[int] = (),
    missing_columns: Collection[int] = (),
    empty: Collection[Place] | None = None,
    artefacts: Mapping[Place, str] | None = None,
    cores_per_patient: int = 1,
) -> ArrayPlan:
    """Lay out `blocks` (down, across) of `rows` by `columns` cores each.

    Centres are `spacing` diameters apart. `block_gap` (the extra room between blocks) and `jitter`
    (a standard deviation) are shares of that distance. The array is `mirrored` left to right, then
    turned clockwise. Nuclei are drawn at 2.5 µm per pixel and finer.

    Places are (row, column) from 1, counted across the whole array. Those in `empty` never had a
    core and are not in the map: by default a notch at the end of the last row, which fixes the
    orientation. A share `missing` of the others, and whole `missing_rows` and `missing_columns`,
    are in the map but lost from the slide. `artefacts` gives places a status of their own.
    """
    rng = np.random.default_rng([7, seed])
    all_rows, all_columns = rows * blocks[0], columns * blocks[1]
    if empty is None:
        empty = [(all_rows, all_columns - back) for back in range(min(3, (all_columns - 1) // 2))]
    places = product(range(1, all_rows + 1), range(1, all_columns + 1))
    listed = [place for place in places if place not in empty]
    block, within = np.divmod(np.array(listed) - 1, [rows, columns])
    y, x = (np.array(listed) + block_gap * block + rng.normal(0, jitter, block.shape)).T
    x = (-x if mirrored else x) + y * np.tan(np.radians(skew_deg))
    pitch_px = spacing * core_um / mpp
    centres = (x + 1j * y) * np.exp(1j * np.radians(rotation_deg)) * pitch_px
    centres += (1 + 1j) * pitch_px - complex(centres.real.min(), centres.imag.min())
    lost = rng.permutation(len(listed)) < round(missing * len(listed))
    malignant = rng.permutation(-(-len(listed) // cores_per_patient)) % 2 == 1

    cores = []
    for i, (row, column) in enumerate(listed):
        gone = lost[i] or row in missing_rows or column in missing_columns
        cores.append(
            PlannedCore(
                block=int(block[i, 0] * blocks[1] + block[i, 1] + 1),
                row=int(within[i, 0] + 1),
                column=int(within[i, 1] + 1),
                x_px=float(centres[i].real),
                y_px=float(centres[i].imag),
                radius_px=core_um / mpp / 2 * rng.uniform(0.95, 1.03),
                status=(artefacts or {}).get((row, column), "missing" if gone else "ok"),
                patient=seed * PATIENTS_PER_SEED + 1 + i // cores_per_patient,
                malignant=bool(malignant[i // cores_per_patient]),
            )
        )
    size = round(centres.real.max() + pitch_px), round(centres.imag.max() + pitch_px)
    return ArrayPlan(cores, Window(0, 0, *size, mpp), seed)


def write_array(path: Path | str, *, rows: int, columns: int, **options: Any) -> ArrayPlan:
    """Write a pyramidal TIFF and, beside it, its map `STEM-map.csv`. See `plan_array`."""
    path = Path(path)
    plan = plan_array(rows=rows, columns=columns, **options)
    write_pyramid(path, plan.whole, plan.paint)
    entries = [
        {"block": c.block, "row": c.row, "column": c.column}
        | {"patient": c.patient_name, "label": c.label}
        for c in plan.cores
    ]
    map_path = write_table(path.with_name(f"{path.stem}-map.csv"), entries)
    return replace(plan, path=path, map_path=map_path)


def _core_density(core: PlannedCore, window: Window, seed: int) -> FloatArray:
    sigma_px = max(core.radius_px / 12, 2) if core.status == "blur" else 0
    outer = window.padded(round(3 * sigma_px))
    density, _ = stain(
        outer, seed, Patient.numbered(core.patient), lambda *_: Tissue(core.malignant), 0, ()
    )
    heading, *phases = np.random.default_rng([8, seed]).uniform(0, 2 * np.pi, 3)
    x = np.arange(outer.width_px) + outer.x_px + 0.5 - core.x_px
    y = np.arange(outer.height_px)[:, None] + outer.y_px + 0.5 - core.y_px
    points = ((x + 1j * y) * np.exp(1j * heading) / core.radius_px).astype(np.complex64)
    turn = np.angle(points)
    edge = 1 + 0.025 * np.cos(2 * turn + phases[0]) + 0.012 * np.cos(5 * turn + phases[1])
    thickness = np.clip((edge - np.abs(points)) * core.radius_px + 0.5, 0, 1).astype(np.float32)
    if core.status == "too_little_tissue":
        thickness[points.real < 0.45] = 0
    if core.status == "fold":
        thickness[np.abs(points.real - 0.15 * points.imag**2) < 0.22] *= 3.5
    density *= thickness[..., None]
    if sigma_px:
        density = np.asarray(cv2.GaussianBlur(density, (0, 0), sigma_px), np.float32)
    return density[window.within(outer)]
