"""A study with a trap: a benign look-alike that, in training, is only ever seen beside a cancer."""

import hashlib
import json
from pathlib import Path

import shapely
from PIL import Image

from secondread import qupath
from secondread.messages import from_shape
from secondread.synthetic.anatomy import Focus, Tissue
from secondread.synthetic.cohorts import patient_name, write_table
from secondread.synthetic.tissue import field

_MPP = 0.5
_LOOK_ALIKE, _CANCER = Focus(96, 96, 150, Tissue.ATYPICAL), Focus(288, 96, 150)
_PATIENTS = {"training": 40, "review": 8, "final": 12}
_MARKED = 10


def write_study(folder: Path) -> None:
    """Write `slides/`, a table of each set of patients, and `marks/` for ten look-alikes.

    Patients are benign and malignant by turns. Every cancer has the look-alike beside it, and so
    does every benign patient outside the training set.
    """
    for name in "slides", "marks":
        (folder / name).mkdir(parents=True, exist_ok=True)
    first = 0
    for name, patients in _PATIENTS.items():
        rows = []
        for number in range(first + 1, (first := first + patients) + 1):
            malignant, image = number % 2 == 0, Path("slides", f"S{number:02d}.jpg")
            foci = [_LOOK_ALIKE, _CANCER] if malignant else [_LOOK_ALIKE] * (name != "training")
            drawn = field(False, number, width_px=768, height_px=384, patient=number, foci=foci)
            Image.fromarray(drawn.rgb).save(folder / image, quality=95, subsampling=0)
            if malignant and number <= 2 * _MARKED:
                _write_marks(folder / "marks" / f"{image.stem}.marks.geojson", folder / image)
            rows.append(
                {
                    "path": image,
                    "patient": patient_name(number),
                    "diagnosis": "malignant" if malignant else "benign",
                    "mpp": _MPP,
                    "source": "synthetic",
                }
            )
        write_table(folder / f"{name}.csv", rows)


def _write_marks(path: Path, image: Path) -> None:
    """What a report saves, once the look-alike has been marked benign."""
    middle = shapely.Point(_LOOK_ALIKE.x_um / _MPP, _LOOK_ALIKE.y_um / _MPP)
    outline = from_shape(middle.buffer(_LOOK_ALIKE.diameter_um / 2 / _MPP).envelope)
    marks = {
        "type": "FeatureCollection",
        "secondread": {"marks": 1, "slide_sha256": hashlib.sha256(image.read_bytes()).hexdigest()},
        "features": [qupath.annotation(outline, "look-alike", "benign", "#0072b2")],
    }
    path.write_text(json.dumps(marks))
