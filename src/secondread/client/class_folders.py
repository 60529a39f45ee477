"""A folder with a subfolder for each class, as the table of a cohort."""

from collections.abc import Sequence
from pathlib import Path

from secondread.client.folders import Listing
from secondread.client.sheets import Sheet
from secondread.client.tables import folded
from secondread.client.wording import counted, some_of
from secondread.errors import SecondreadError

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_VALIDATION = {"val", "valid", "validation"}


def class_sheet(listing: Listing, labelled: bool | None) -> tuple[Sheet, list[str]]:
    """The table for `[SPLIT/]CLASS/[PATIENT/...]IMAGE`, and what it assumes about patients."""
    places = [path.relative_to(listing.folder) for path in listing.slides]
    has_splits = labelled is not False and _has_splits(places)
    rows, patients, alone = [["path", "slide", "patient", "label", "split"]], {}, 0
    for place, slide in zip(places, listing.names(), strict=True):
        folders = place.parts[has_splits:-1]
        if not folders and (listing.folder / place).is_dir():
            folders = place.parts[has_splits:]
        if not folders and labelled:
            raise SecondreadError(
                f"{place} is in no class's folder. Put each image in a subfolder named for its "
                "class, or give a table with the columns path and label."
            )
        if len(folders) > 1:
            patients[folded(folders[1])] = folders[1]
        else:
            alone += 1
        patient = folders[1] if len(folders) > 1 else slide
        split = place.parts[0] if has_splits else ""
        rows.append([str(place), slide, patient, "".join(folders[:1]), split])
    notes = [_assumption([*patients.values()], alone)] if labelled is not False else []
    return Sheet("", rows, list(map(str, places))), notes


def _has_splits(places: Sequence[Path]) -> bool:
    tops = {folded(place.parts[0]) for place in places if place.parts}
    if tops & (SPLITS.keys() | _VALIDATION) and not tops <= SPLITS.keys():
        raise SecondreadError(
            f"The folder holds {some_of(sorted(tops))}. Its subfolders are either classes, or "
            "train and test with the classes inside. Move the others into one of those."
        )
    return bool(tops & SPLITS.keys())


def _assumption(patients: Sequence[str], alone: int) -> str:
    said = ["Classes were taken from the folders' names."]
    if patients:
        said.append(
            f"Each folder inside a class was taken as a patient: {some_of(patients)}. "
            "Folders of one name are one patient."
        )
    if alone:
        said.append(
            f"{counted(alone, 'image')} directly in a class's folder counted as a patient each. "
            "If any share a patient, the model's figures and error rates are too good: put each "
            "patient's images in a folder inside the class's."
        )
    return " ".join(said)
