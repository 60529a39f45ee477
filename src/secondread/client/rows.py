"""What cohorts and tables of slides share: a row names an image, and says how to read it."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from secondread.client.annotations import read_marks
from secondread.client.files import TableSource, is_frame, is_path
from secondread.client.maps import MapColumns, parse_corner, read_map_and_columns
from secondread.client.scratch import Scratch, is_pixels
from secondread.client.sheets import Sheet, read_sheets
from secondread.client.tables import (
    PATIENT_NAMES,
    Names,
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
from secondread.v1.common_pb2 import Annotations, ArraySpec

NAMES = {
    "path": ("path", "file_path", "image_path", "slide_path", "file", "file_name", "image"),
    "slide": ("slide", "slide_id"),
    "patient": PATIENT_NAMES,
    "regions": ("regions", "annotations"),
    "mpp": (
        *("mpp", "µm_per_pixel", "um_per_pixel", "microns_per_pixel", "mpp_µm", "mpp_um"),
        *("µm/px", "um/px", "µm/pixel", "um/pixel", "mpp_µm/px", "mpp_um/px"),
        *("resolution_µm/px", "resolution_um/px", "resolution_µm", "resolution_um"),
    ),
    "map": ("map",),
    "origin": ("origin",),
    "transpose": ("transpose",),
    "embeddings": ("embeddings",),
}
_MPP = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?) ?(?:[\u03bcu]m(?:/px|/pixel)?)?")
_LIKE_MPP = re.compile("resolution|mpp|pixelsize|spacing")
_STORED = re.compile("sha256:([0-9a-f]{64})")


@dataclass
class RowFiles:
    """Reads the files that rows name, relative to `folder`. `read` lists those that were used."""

    folder: Path
    read: list[Path] = field(default_factory=list)

    def find(self, text: str) -> Path:
        """Where the file is or, if there is none, where it should be."""
        if not text:
            raise SecondreadError("The path is blank. Name the image, or delete the row.")
        # The table may come from Windows, and macOS names files with their accents split off.
        forward = text.replace("\\", "/")
        for name in text, forward, *(unicodedata.normalize(n, forward) for n in ("NFC", "NFD")):
            if os.path.exists(self.folder / name):  # noqa: PTH110 (Path.exists can raise)
                return self.folder / name
        return self.folder / forward

    def existing(self, text: str) -> Path:
        if not os.path.exists(path := self.find(text)):  # noqa: PTH110
            raise SecondreadError(
                f"There is no file {path}. Paths are relative to the table's folder.",
                Code.NOT_FOUND,
            )
        self.read.append(path)
        return path

    def optional(self, record: Record, column: str) -> Path | None:
        return None if is_blank(record[column]) else self.existing(record[column])

    def annotations(self, record: Record, column: str) -> tuple[Annotations | None, str | None]:
        """As `read_marks` gives them."""
        path = self.optional(record, column)
        return read_marks(path) if path else (None, None)

    def array(self, record: Record, label_column: str = "label") -> tuple[ArraySpec, MapColumns]:
        array_map, columns = read_map_and_columns(self.existing(record["map"]), label_column)
        origin = parse_corner(record["origin"])
        transpose = yes_or_no(record["transpose"], "transpose")
        return ArraySpec(map=array_map, origin=origin, transpose=transpose), columns


def sheets_of(source: TableSource, scratch: Scratch) -> tuple[list[Sheet], RowFiles]:
    """A DataFrame's paths are relative to the working folder, and its cells may hold pixels."""
    if is_frame(source):
        return read_sheets(_with_files(source, scratch)), RowFiles(Path())
    if not is_path(source):
        raise SecondreadError("Give a table's file, a folder or a pandas DataFrame.")
    return read_sheets(source), RowFiles(Path(source).parent, [Path(source)])


def table_of(sheets: list[Sheet], names: Names, header: str) -> Table:
    """`header` is an example of one, for a table that has none."""
    table = find_table(sheets, {**NAMES, **names}, lambda fields: "path" in fields)
    if table is None:
        raise SecondreadError(
            f"The table has no column named path. Start it with a header row: {header}"
        )
    if not table.records:
        raise SecondreadError("The table has a header but no rows. Add a row for each image.")
    return table


def resolution_notes(table: Table) -> list[str]:
    """A column named `resolution` may hold a magnification or a size, so it is never guessed at."""
    likely = [name for name in table.others if _LIKE_MPP.search(column_key(name))]
    if "mpp" in table.fields or not likely:
        return []
    return [f"The column {likely[0]} was not used. If it gives µm per pixel, name it mpp."]


def stored_hash(record: Record) -> str:
    """The hash, if the row names a slide that the store already has, as `sha256:HASH`."""
    return match[1] if (match := _STORED.fullmatch(record["path"])) else ""


def mpp_of(record: Record) -> float:
    """Zero if the cell is blank."""
    if is_blank(text := record["mpp"]):
        return 0
    if (match := _MPP.fullmatch(folded(text))) is None:
        raise SecondreadError(f"mpp is {text!r}. Give micrometres per pixel, such as 0.25.")
    return check_given_mpp(float(match[1].replace(",", ".")))


def _with_files(frame: Any, scratch: Scratch) -> Any:
    frame = frame.copy(deep=False)
    for column, (_, cells) in enumerate(frame.items()):
        if cells.dtype == object and any(map(_is_image, cells)):
            paths = [
                scratch.image(cell, f"image-{number}") if _is_image(cell) else cell
                for number, cell in enumerate(cells, 1)
            ]
            frame.isetitem(column, paths)
    return frame


def _is_image(cell: object) -> bool:
    """A column of vectors, such as embeddings, is not one of images."""
    return is_pixels(cell) and getattr(cell, "ndim", 3) > 1
