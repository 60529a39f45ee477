"""The slides that a command is given: files, folders, tables or arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from secondread.client import outputs
from secondread.client.destination import RECORDS
from secondread.client.files import TableSource, is_frame, is_path, naming
from secondread.client.folders import is_image, list_slides, stem_of
from secondread.client.inputs import Location, checking_options
from secondread.client.outcomes import Outcome, Outcomes
from secondread.client.scratch import Scratch, is_pixels
from secondread.errors import SecondreadError
from secondread.slides.resolution import check_given_mpp

if TYPE_CHECKING:
    from secondread.client.annotations import RegionSource

Slides: TypeAlias = "TableSource | np.ndarray | Iterable[Any] | Mapping[str, Any]"

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
_NOT_FOR_A_SLIDE = (
    "",
    ".",
    "..",
    "summary.csv",
    "patients.csv",
    "case.json",
    "index.html",
    RECORDS,
)
_LONGEST_STEM_BYTES = 251  # A name has 255 at most, with its suffix.


@dataclass
class SlideOptions:
    """What a command says of its slides, where a table's row does not."""

    mpp: float | None = None
    regions: "RegionSource | None" = None
    array: bool = False
    map: "TableSource | None" = None
    origin: str | None = None
    transpose: bool = False
    embeddings: Location | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, str) and not value:
                setattr(self, name, None)


def read_batch(slides: Slides, out: Location | None, options: SlideOptions) -> Outcomes:
    """An outcome for each slide, yet to be filled in. With no `out`, a temporary folder is used."""
    scratch = Scratch()
    batch = Outcomes(scratch.folder / "out" if out is None else Path(out))
    for number, (name, item) in enumerate(_items(slides), 1):
        start = len(batch)
        if is_pixels(item):
            if options.mpp is None and not options.array:
                raise SecondreadError(
                    "An array of pixels does not state its resolution. Give mpp: micrometres per "
                    "pixel, about 0.25 at 40x and 0.5 at 20x."
                )
            batch.append(Outcome(scratch.image(item, f"image-{number}"), f"image-{number}"))
        elif is_frame(item) or _is_table(item):
            from secondread.client.slide_tables import read_slide_table

            read_slide_table(item, batch, scratch)
        elif os.path.isdir(item):  # noqa: PTH112 (Path.is_dir can raise)
            _add_folder(Path(item), batch)
        else:
            batch.append(Outcome(Path(item), Path(item).stem))
        for outcome in batch[start:] if name else ():
            outcome.name = name if len(batch) == start + 1 else f"{name}_{outcome.name}"
    if not batch:
        return batch
    _name_apart(batch)
    _apply(options, batch)
    for outcome in batch:
        outcome.scratch, outcome.given.slide_id = scratch, outputs.as_text(outcome.name)
    batch.inputs.update(os.path.realpath(outcome.path) for outcome in batch)
    return batch


def _items(slides: Slides) -> Iterator[tuple[str, Any]]:
    """Each thing given, with the name that the caller chose for it, if any."""
    is_one = is_path(slides) or is_frame(slides)
    if is_one or (is_pixels(slides) and getattr(slides, "ndim", 3) != 4):
        pairs: Iterable[tuple[object, Any]] = [("", slides)]
    elif isinstance(slides, Mapping):
        pairs = slides.items()
    else:
        pairs = (("", item) for item in (slides if isinstance(slides, Iterable) else [slides]))
    for name, item in pairs:
        if not (is_path(item) or is_frame(item) or is_pixels(item)):
            raise SecondreadError(
                f"A slide cannot be given as {type(item).__name__}. Give a file, a folder, a "
                "table, a DataFrame or an array of pixels."
            )
        yield str(name), item


def _is_table(path: Location) -> bool:
    return Path(path).suffix.lower() in _TABLES and not is_image(Path(path))


def _add_folder(folder: Path, batch: Outcomes) -> None:
    """A folder with no slide fails as a slide would, and the others go on."""
    try:
        listing = list_slides(folder, batch.out)
    except SecondreadError as error:
        batch.append(Outcome(folder, stem_of(folder), error=error))
    else:
        batch += map(Outcome, listing.slides, listing.names())
        batch.notes += listing.notes


def _name_apart(batch: Sequence[Outcome]) -> None:
    """Make each name fit for a folder. Many file systems ignore case, so this does too."""
    first: dict[str, Outcome] = {}
    for outcome in batch:
        name = outcome.name.replace("/", "_").replace("\0", "_")
        name += "_" * (name.casefold() in _NOT_FOR_A_SLIDE)
        outcome.name = name = os.fsdecode(os.fsencode(name)[:_LONGEST_STEM_BYTES])
        if (earlier := first.setdefault(name.casefold(), outcome)) is not outcome:
            raise SecondreadError(
                f"{earlier.path} and {outcome.path} would both be written as {name}. Rename one, "
                "name them in a table's slide column, or run them with different --out folders."
            )


def _apply(options: SlideOptions, batch: Outcomes) -> None:
    _apply_files(options, batch)
    with checking_options():
        mpp = 0 if options.mpp is None else check_given_mpp(options.mpp)
    arrays = options.array or options.origin or options.transpose
    for outcome in batch:
        given = outcome.given
        given.mpp = given.mpp or mpp
        if arrays or given.HasField("array"):
            from secondread.client.maps import parse_corner

            given.array.origin = given.array.origin or parse_corner(options.origin or "")
            given.array.transpose |= options.transpose
        for entry in given.array.map.entries:
            if entry.label:  # No job on a batch reads it.
                place = entry.block, entry.row, entry.column
                outcome.map_columns[place] = {"label": entry.label} | outcome.map_columns.get(
                    place, {}
                )
                entry.label = ""
        for region in given.annotations.regions:
            region.label = ""


def _apply_files(options: SlideOptions, batch: Outcomes) -> None:
    (outcome, *others), given = batch, batch[0].given
    for name, source, taken in (
        ("regions", options.regions, given.HasField("annotations")),
        ("map", options.map, given.array.HasField("map")),
        ("embeddings", options.embeddings, outcome.embeddings),
    ):
        if source is not None and (others or taken):
            raise SecondreadError(
                f"--{name} describes one slide. For several, or for a table, name each slide's "
                f"own file in a table with the columns path and {name}."
            )
        if isinstance(source, str | Path):
            batch.inputs.add(os.path.realpath(source))
    if options.regions is not None:
        from secondread.client.annotations import read_regions

        given.annotations.CopyFrom(read_regions(options.regions))
    if options.map is not None:
        from secondread.client.maps import read_map_and_columns

        array_map, outcome.map_columns = read_map_and_columns(options.map)
        given.array.map.CopyFrom(array_map)
    if options.embeddings is not None:
        with naming(options.embeddings):
            if not os.path.isfile(options.embeddings):  # noqa: PTH113
                raise SecondreadError("There is no such file. Check the path.")
        outcome.embeddings = Path(options.embeddings)
