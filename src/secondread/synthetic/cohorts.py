"""Cohorts: images of numbered patients, and the table that lists them."""

import csv
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from PIL import Image

from secondread.synthetic.anatomy import Tissue
from secondread.synthetic.slides import write_slide
from secondread.synthetic.tissue import field

PATIENTS_PER_SEED = 100_000


def write_cohort(
    folder: Path | str,
    *,
    patients: int = 12,
    slides_per_patient: int = 1,
    seed: int = 0,
    fields_per_slide: int = 1,
    width_px: int | None = None,
    height_px: int | None = None,
    mpp: float = 0.5,
    whole_slides: bool = False,
    lesions: int = 1,
    lesion_um: float = 384,
    signature: bool = False,
    atypical: bool = False,
    fat: float = 0,
) -> Path:
    """Write images and `cohort.csv` into `folder`, and return the table's path.

    Patients are benign and malignant by turns, and no two seeds share one. Images are JPEG fields
    of 512 pixels square, or with `whole_slides` pyramidal TIFFs of 2048, where a malignant slide is
    benign tissue with `lesions` planted in it (0 makes all of it malignant). With `signature`, each
    patient can be recognised from any field, which exposes a split that leaks patients. With
    `atypical` there is a third class, between the two. Half of the benign patients have a share
    `fat` of fat.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    width_px = width_px or (2048 if whole_slides else 512)
    height_px = height_px or width_px
    rows = []
    counts = patients, slides_per_patient, fields_per_slide
    for index, (number, slide, part) in enumerate(product(*map(range, counts))):
        turn, kind = divmod(number, 3 if atypical else 2)
        tissue, own_fat = Tissue(kind), fat * (turn % 2)
        planted = lesions if tissue == Tissue.MALIGNANT else 0
        patient, image_seed = (seed * PATIENTS_PER_SEED + 1 + n for n in (number, index))
        slide_name = f"{patient_name(patient)}-{slide + 1}"
        stem = slide_name if fields_per_slide == 1 else f"{slide_name}-{part + 1}"
        path = folder / f"{stem}.{'tiff' if whole_slides else 'jpg'}"
        if whole_slides:
            write_slide(
                path,
                width_px=width_px,
                height_px=height_px,
                mpp=mpp,
                seed=image_seed,
                lesions=planted,
                malignant=Tissue.BENIGN if planted else tissue,
                lesion_um=lesion_um,
                patient=patient,
                signature=signature,
                fat=own_fat,
            )
        else:
            drawn = field(
                tissue,
                image_seed,
                width_px=width_px,
                height_px=height_px,
                mpp=mpp,
                patient=patient,
                signature=signature,
                fat=own_fat,
            )
            Image.fromarray(drawn.rgb).save(path, quality=95, subsampling=0)
        rows.append(
            {
                "path": path.name,
                "label": tissue.name.lower(),
                "slide": slide_name,
                "patient": patient_name(patient),
                "mpp": mpp,
                "source": "synthetic",
            }
        )
    return write_table(folder / "cohort.csv", rows)


def patient_name(number: int) -> str:
    return f"synthetic-{number:03d}"


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
