"""A cohort: the labelled images that a model is trained or evaluated on."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from secondread.client.class_folders import SPLITS, class_sheet
from secondread.client.files import TableSource, is_path, naming
from secondread.client.folders import list_slides, stem_of
from secondread.client.marks import Drawn, Marks
from secondread.client.outputs import as_text
from secondread.client.rows import (
    RowFiles,
    mpp_of,
    resolution_notes,
    sheets_of,
    stored_hash,
    table_of,
)
from secondread.client.scratch import Scratch
from secondread.client.spellings import Classes, Spellings
from secondread.client.tables import Record, Table, column_key, folded, is_blank
from secondread.client.wording import some_of
from secondread.cohort_rules import CohortRules
from secondread.errors import SecondreadError
from secondread.slides import slide_files
from secondread.store.sources import content_hash
from secondread.v1.common_pb2 import ArraySpec, CohortImage

_NAMES = {"split": ("split",), "marks": ("marks", "corrections")}
_READER = re.compile(r"reader(?:[ _-].|\d)")
_KNOWN_TO_THE_GATEWAY = ("patient", "label", "slide")


@dataclass(frozen=True)
class CohortRow:
    """An image's file or DICOM folder, and all that is sent about it but its hash."""

    path: Path
    image: CohortImage
    embeddings: Path | None = None


class Cohort(list[CohortRow]):
    """The rows. `inputs` are all the files that they came from, and `notes` are for the user."""

    def __init__(self, classes: Classes) -> None:
        self.inputs: list[Path] = []
        self.notes: list[str] = []
        self.marks, self.scratch = Marks(classes), Scratch()
        self._classes, self._unused = classes, list[CohortRow]()

    @property
    def images(self) -> list[CohortImage]:
        return [row.image for row in self]

    def keep(self, split: str) -> None:
        """Drop the rows on the other side of the cohort's split, if it has one."""
        self._unused = [row for row in self if row.image.split not in ("", split)]
        self[:] = [row for row in self if row.image.split in ("", split)]
        if not self:
            raise SecondreadError(f"No row's split is {split}. Mark some so, or drop the column.")

    def settle_classes(self, marks: Sequence[Path] = (), further: Sequence[str] = ()) -> None:
        """Give the images their drawn classes. `marks` are files that need the images' hashes."""
        for row in self._unused if marks else ():  # A file may mark one of these.
            with naming(row.path):
                given = row.image.input
                given.sha256 = given.sha256 or content_hash(slide_files(row.path))
        images = [row.image for row in (*self, *self._unused)]
        self.marks.add_files(marks, images)
        self._classes.require_groups_used()
        cores = [entry for image in images for entry in image.input.array.map.entries]
        labels = {image.label for image in images} | {core.label for core in cores}
        labels.update(map(self._classes, further))
        self.notes += self.marks.settle(sorted(labels - {""}))
        if idle := [row.image.input.slide_id for row in self._unused if row.image.marks]:
            self.notes.append(f"Marks on test slides were not used: {some_of(idle)}.")


def read_cohort(
    source: TableSource,
    label_column: str = "label",
    groups: Mapping[str, Sequence[str]] = {},
    mpp: float | None = None,
    labelled: bool | None = True,
    *,
    by: Sequence[str] = (),
    readers: bool = False,
    marks: bool = False,
) -> Cohort:
    """Read a table, a DataFrame or a folder of classes, with the annotations and maps it names.

    `groups` gives a class the labels that it stands for. `mpp` is for rows that give none. If not
    `labelled`, labels are neither needed nor read; if it is None, they are read where given.

    Only what the job uses is read, and so sent: the columns in `by`, and the `reader_*` columns if
    `readers`. With `marks`, drawn classes are gathered, and the caller ends with `settle_classes`.
    """
    classes = Classes(groups)
    cohort = Cohort(classes)
    with naming(source):
        table, files = _open(source, label_column, labelled, cohort)
        reader = _RowReader(table, files, label_column, classes, labelled)
        columns = _subgroups(table, by)
        for record in table.records:
            with naming(record.place):
                row = reader.read(record, mpp, cohort.marks if marks else None)
                row.image.columns.update({name: record.cell(at) for name, at in columns.items()})
                reader.read_others(row.image, record, readers)
            cohort.append(row)
        if labelled and not marks:
            classes.require_groups_used()
    cohort.inputs = files.read
    return cohort


def _open(
    source: TableSource, label_column: str, labelled: bool | None, cohort: Cohort
) -> tuple[Table, RowFiles]:
    if is_path(source) and Path(source).is_dir():
        if label_column != "label":
            raise SecondreadError("A folder's classes are its subfolders, so leave out --label.")
        listing = list_slides(Path(source))
        sheet, notes = class_sheet(listing, labelled)
        sheets, files, cohort.notes = [sheet], RowFiles(Path(source)), notes + listing.notes
    else:
        sheets, files = sheets_of(source, cohort.scratch)
    table = table_of(sheets, _NAMES | {"label": (label_column,)}, "path,label,patient")
    if labelled and not table.fields & {"label", "map"}:
        raise SecondreadError(
            f"The cohort has no column named {label_column}. Its columns are "
            f"{', '.join(table.header)}. Name the one that holds the class with --label."
        )
    cohort.notes += resolution_notes(table)
    return table, files


def _subgroups(table: Table, by: Sequence[str]) -> dict[str, int]:
    """The place of each column that --by names."""
    places = {column_key(name): place for name, place in table.columns.items()}
    found = {}
    for name in by:
        if name in _KNOWN_TO_THE_GATEWAY and name not in table.others:
            continue
        if column_key(name) not in places:
            raise SecondreadError(
                f"--by {name} is not a column of the cohort. Choose from {', '.join(table.header)}."
            )
        found[name] = table.columns.get(name, places[column_key(name)])
    return found


class _RowReader:
    """Reads rows in order, and holds each against those before it."""

    def __init__(
        self,
        table: Table,
        files: RowFiles,
        label_column: str,
        classes: Classes,
        labelled: bool | None,
    ) -> None:
        self.classes, self._others = classes, table.others
        self._files, self._label_column, self._labelled = files, label_column, labelled
        self._slides, self._patients = Spellings(), Spellings()
        self._rules, self._names = CohortRules(), dict[str, tuple[Record, bool]]()
        self._has_splits = labelled and any(not is_blank(row["split"]) for row in table.records)
        self._has_patients = labelled is not False and any(
            not is_blank(row["patient"]) for row in table.records
        )

    def read(self, record: Record, mpp: float | None, marks: Marks | None) -> CohortRow:
        image = CohortImage()
        path = self._image(image, record)
        image.input.slide_id = self._slide(record, path)
        image.input.mpp = mpp_of(record) or mpp or 0
        if not is_blank(record["map"]):
            image.input.array.CopyFrom(self._array(record))
        elif self._labelled is not False:
            self._label(image, record)
        self._split(image, record)
        self._rules.check_row(image, record.place)
        self._outlines(image, record, marks)
        return CohortRow(path, image, self._files.optional(record, "embeddings"))

    def read_others(self, image: CohortImage, record: Record, readers: bool) -> None:
        for name, place in self._others.items():
            if name == "source" and record.cells[place] == "synthetic":
                image.columns[name] = "synthetic"  # It marks the model as a toy.
            elif readers and _READER.match(folded(name)) and not is_blank(record.cell(place)):
                image.readers[name] = self.classes(record.cell(place))

    def _image(self, image: CohortImage, record: Record) -> Path:
        identity: Hashable
        if identity := stored_hash(record):
            path, image.input.sha256 = Path(record["path"]), identity
        else:
            path = self._files.existing(record["path"])
            status = path.stat()
            identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
        self._rules.check_image(identity, path.name, record.place)
        return path

    def _outlines(self, image: CohortImage, record: Record, marks: Marks | None) -> None:
        """A report's marks are a few corrections, and so never the regions to score."""
        for column in ("regions", "marks") if marks else ("regions",):
            annotations, slide = self._files.annotations(record, column)
            if annotations is None:
                continue
            only_marks = column == "marks" or slide is not None
            if not only_marks:
                image.input.annotations.CopyFrom(annotations)
                for region in image.input.annotations.regions:
                    region.label = ""
            if marks and (only_marks or not image.input.HasField("array")):
                marks.add(Drawn(image, record[column], annotations, slide, only_marks))

    def _slide(self, record: Record, path: Path) -> str:
        named = not is_blank(record["slide"])
        slide = self._slides(as_text(record["slide"] if named else stem_of(path)))
        earlier, was_named = self._names.setdefault(slide, (record, named))
        if earlier is not record and not (named and was_named):
            raise SecondreadError(
                f"{path.name} and the image in {earlier.place} would both be slide {slide!r}. "
                "Name them in a slide column: the same name for fields of one slide, and "
                "different names for different slides."
            )
        return slide

    def _label(self, image: CohortImage, record: Record) -> None:
        slide = image.input.slide_id
        if (unlabelled := is_blank(record["label"])) and self._labelled:
            raise SecondreadError(
                f"{self._label_column} is blank. Give the slide's class, or delete the row."
            )
        if (nobody := is_blank(record["patient"])) and self._has_patients and self._labelled:
            raise SecondreadError(
                "The patient is blank, so this slide could be tested on the patient that trained "
                "the model. Give every row its patient."
            )
        image.label = "" if unlabelled else self.classes(as_text(record["label"]))
        image.patient = self._patients(slide if nobody else as_text(record["patient"]))

    def _array(self, record: Record) -> ArraySpec:
        array, _ = self._files.array(record, self._label_column)
        for entry in array.map.entries:
            if entry.control:
                continue
            if self._labelled and not entry.label:
                raise SecondreadError(
                    f"{record['map']} gives no {self._label_column} for block {entry.block}, row "
                    f"{entry.row}, column {entry.column}. Give the core's class, or mark it as a "
                    "control."
                )
            entry.patient = self._patients(entry.patient)
            entry.label = self.classes(entry.label) if self._labelled is not False else ""
        return array

    def _split(self, image: CohortImage, record: Record) -> None:
        if not self._has_splits:
            return
        if column_key(record["split"]) not in SPLITS:
            raise SecondreadError(
                f"The split is {record['split']!r}. Write train or test in every row, or delete "
                "the column to have folds made by patient."
            )
        image.split = SPLITS[column_key(record["split"])]
