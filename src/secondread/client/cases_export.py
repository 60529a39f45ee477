"""Signed-out cases as a cohort's table, with a file for each slide's regions and marks."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from secondread import qupath
from secondread.client import outputs
from secondread.spreadsheet import write_csv
from secondread.v1.cases_pb2 import ExportCohortResponse
from secondread.v1.common_pb2 import CohortImage, DrawnRegion

_HEADER = ("path", "label", "patient", "slide", "mpp", "regions", "marks")
_GREY = "#808080"


@dataclass
class Exported:
    """`cases` are those in the table, by class. `left_out` are the others, by cause."""

    path: Path
    cases: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)


def write_cohort(pages: Iterable[ExportCohortResponse], folder: Path) -> Exported:
    """A cohort lists an image once, so a case that repeats one is left out."""
    exported, rows, seen = Exported(folder / "cohort.csv"), [], set[str]()
    for page in pages:
        exported.left_out.update(page.left_out)
        for _, of_one_case in groupby(page.cohort, lambda image: image.input.slide_id):
            images = list(of_one_case)
            hashes = {image.input.sha256 for image in images}
            if len(hashes) < len(images) or hashes & seen:
                exported.left_out["an image that is already in the cohort"] += 1
                continue
            seen |= hashes
            exported.cases[images[0].label] += 1
            rows += [_row(image, folder) for image in images]
    text = io.StringIO(newline="")
    write_csv(text, _HEADER, rows)
    outputs.save(exported.path, [text.getvalue().encode()])
    return exported


def _row(image: CohortImage, folder: Path) -> list[object]:
    given = image.input

    def saved(kind: str, regions: Sequence[DrawnRegion]) -> str:
        if not regions:
            return ""
        features = [qupath.annotation(r.polygons, r.name, r.label, _GREY) for r in regions]
        text = json.dumps({"type": "FeatureCollection", "features": features})
        name = f"{kind}/{given.sha256}.geojson"
        outputs.save(folder / name, [text.encode()])
        return name

    return [
        *(f"sha256:{given.sha256}", image.label, image.patient, given.slide_id, given.mpp or None),
        saved("regions", given.annotations.regions),
        saved("marks", image.marks),
    ]
