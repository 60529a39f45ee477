"""A cohort: the table of images that a model is trained or evaluated on."""

import os
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from secondread.client.annotations import read_regions
from secondread.client.files import naming
from secondread.client.maps import parse_corner, read_map
from secondread.client.sheets import read_sheets
from secondread.client.spellings import Classes, Spellings
from secondread.client.tables import (
    PATIENT_NAMES,
    Record,
    Table,
    column_key,
    find_table,
    folded,
    is_blank,
    yes_or_no,
)
from secondread.errors import Code, SecondreadError
from secondread.slides.resolution import check_given_mpp
from secondread.v1.common_pb2 import ArraySpec, CohortImage

_NAMES = {
    "path": ("path", "file_path", "image_path", "file", "file_name", "image"),
    "slide": ("slide", "slide_id"),
    "patient": PATIENT_NAMES,
    "regions": ("regions", "annotations"),
    "mpp": ("mpp", "µm_per_pixel", "um_per_pixel", "microns_per_pixel", "mpp_µm", "mpp_um"),
    "split": ("split",),
    "map": ("map",),
    "origin": ("origin",),
    "transpose": ("transpose",),
}
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_MPP = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?) ?(?:[\u03bcu]m(?:/px|/pixel)?)?")
_READER = re.compile(r"reader(?:[ _-].|\d)")


@dataclass(frozen=True)
class CohortRow:
    """An image's file or DICOM folder, and all that is sent about it but its hash."""

    path: Path
    image: CohortImage


def read_cohort(
    path: str | Path,
    label_column: str = "label",
    groups: Mapping[str, Sequence[str]] = {},
    mpp: float | None = None,
    labelled: bool = True,
) -> list[CohortRow]:
    """Read a CSV or Excel cohort, with the annotations and maps that it names.

    `groups` gives a class the labels that it stands for. `mpp` is for rows that give none. If not
    `labelled`, labels are neither needed nor read.
    """
    with naming(path):
        table = _find_cohort(Path(path), label_column, labelled)
        reader = _RowReader(table, Path(path).parent, label_column, Classes(groups), labelled)
        rows = []
        for record in table.records:
            with naming(record.place):
                rows.append(reader.read(record, mpp))
        if labelled:
            reader.classes.require_groups_used()
        return rows


def _find_cohort(path: Path, label_column: str, labelled: bool) -> Table:
    names = _NAMES | {"label": (label_column,)}
    table = find_table(read_sheets(path), names, lambda fields: "path" in fields)
    if table is None:
        raise SecondreadError(
            "The cohort has no column named path. Start it with a header row: path,label,patient"
        )
    if labelled and not table.fields & {"label", "map"}:
        raise SecondreadError(
            f"The cohort has no column named {label_column}. Its columns are "
            f"{', '.join(table.header)}. Name the one that holds the class with --label."
        )
    if not table.records:
        raise SecondreadError("The cohort has a header but no rows. Add a row for each image.")
    return table


class _RowReader:
    """Reads rows in order, and holds each against those before it."""

    def __init__(
        self, table: Table, folder: Path, label_column: str, classes: Classes, labelled: bool
    ) -> None:
        self.classes = classes
        self._folder, self._label_column, self._labelled = folder, label_column, labelled
        self._slides, self._patients = Spellings(), Spellings()
        self._first: dict[Hashable, tuple[object, Record]] = {}
        self._has_splits = any(not is_blank(row["split"]) for row in table.records)
        self._has_patients = any(not is_blank(row["patient"]) for row in table.records)

    def read(self, record: Record, mpp: float | None) -> CohortRow:
        path = self._existing(record["path"])
        status = path.stat()
        identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
        if earlier := self._differs(("image", identity), record.number, record):
            raise SecondreadError(f"{path.name} is also in {earlier.place}. List each image once.")
        image = CohortImage()
        image.input.slide_id = self._slide(record, path)
        image.input.mpp = (mpp or 0) if is_blank(record["mpp"]) else _parse_mpp(record["mpp"])
        if not is_blank(record["regions"]):
            image.input.annotations.CopyFrom(read_regions(self._existing(record["regions"])))
        if not is_blank(record["map"]):
            image.input.array.CopyFrom(self._array(record))
        elif self._labelled:
            self._label(image, record)
        if self._labelled:
            self._split(image, record)
        for name, text in record.others.items():
            if not _READER.match(folded(name)):
                image.columns[name] = text
            elif self._labelled and not is_blank(text):
                image.readers[name] = self.classes(text)
        return CohortRow(path, image)

    def _differs(self, subject: Hashable, value: object, record: Record) -> Record | None:
        """The earlier row that gave `subject` another value, if there is one."""
        first_value, first_record = self._first.setdefault(subject, (value, record))
        return None if first_value == value else first_record

    def _existing(self, text: str) -> Path:
        if not text:
            raise SecondreadError("The path is blank. Name the image, or delete the row.")
        # The table may come from Windows, and macOS names files with their accents split off.
        text = text.replace("\\", "/")
        for name in text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text):
            if os.path.exists(self._folder / name):  # noqa: PTH110 (Path.exists can raise)
                return self._folder / name
        raise SecondreadError(
            f"There is no file {self._folder / text}. Paths are relative to the table's folder.",
            Code.NOT_FOUND,
        )

    def _slide(self, record: Record, path: Path) -> str:
        named = not is_blank(record["slide"])
        slide = self._slides(
            record["slide"] if named else path.name if path.is_dir() else path.stem
        )
        if earlier := self._differs(("name", slide), None if named else record.number, record):
            raise SecondreadError(
                f"{path.name} and the image in {earlier.place} would both be slide {slide!r}. "
                "Name them in a slide column: the same name for fields of one slide, and "
                "different names for different slides."
            )
        return slide

    def _label(self, image: CohortImage, record: Record) -> None:
        slide = image.input.slide_id
        if is_blank(record["label"]):
            raise SecondreadError(
                f"{self._label_column} is blank. Give the slide's class, or delete the row."
            )
        if self._has_patients and is_blank(record["patient"]):
            raise SecondreadError(
                "The patient is blank, so this slide could be tested on the patient that trained "
                "the model. Give every row its patient."
            )
        image.label = self.classes(record["label"])
        image.patient = self._patients(record["patient"] if self._has_patients else slide)
        for field, value in ("label", image.label), ("patient", image.patient):
            if earlier := self._differs((field, slide), value, record):
                raise SecondreadError(
                    f"Slide {slide!r} has the {field} {record[field]!r} here and "
                    f"{earlier[field]!r} in {earlier.place}. Give a slide one {field}, and "
                    "different slides different names."
                )

    def _array(self, record: Record) -> ArraySpec:
        array_map = read_map(self._existing(record["map"]), self._label_column)
        for entry in array_map.entries:
            if entry.control:
                continue
            if self._labelled and not entry.label:
                raise SecondreadError(
                    f"{record['map']} gives no {self._label_column} for block {entry.block}, row "
                    f"{entry.row}, column {entry.column}. Give the core's class, or mark it as a "
                    "control."
                )
            entry.patient = self._patients(entry.patient)
            entry.label = self.classes(entry.label) if self._labelled else ""
        return ArraySpec(
            map=array_map,
            origin=parse_corner(record["origin"]),
            transpose=yes_or_no(record["transpose"], "transpose"),
        )

    def _split(self, image: CohortImage, record: Record) -> None:
        if not self._has_splits:
            return
        if column_key(record["split"]) not in _SPLITS:
            raise SecondreadError(
                f"The split is {record['split']!r}. Write train or test in every row, or delete "
                "the column to have folds made by patient."
            )
        image.split = _SPLITS[column_key(record["split"])]
        patients = [image.patient, *(entry.patient for entry in image.input.array.map.entries)]
        for patient in filter(None, patients):
            if earlier := self._differs(("split", patient), image.split, record):
                raise SecondreadError(
                    f"Patient {patient!r} is in the {image.split} set here and in the other in "
                    f"{earlier.place}, which would flatter the results. Keep a patient on one side."
                )


def _parse_mpp(text: str) -> float:
    match = _MPP.fullmatch(folded(text))
    if match is None:
        raise SecondreadError(f"mpp is {text!r}. Give micrometres per pixel, such as 0.25.")
    return check_given_mpp(float(match[1].replace(",", ".")))
