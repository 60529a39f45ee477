"""A table of slides to read: a row for each, with its resolution, regions, name and patient."""

import os
from collections import Counter
from pathlib import Path

from secondread.client.files import TableSource, naming
from secondread.client.folders import stem_of
from secondread.client.outcomes import Outcome, Outcomes
from secondread.client.rows import (
    RowFiles,
    mpp_of,
    resolution_notes,
    sheets_of,
    stored_hash,
    table_of,
)
from secondread.client.scratch import Scratch
from secondread.client.spellings import Spellings
from secondread.client.tables import Record, folded, is_blank
from secondread.errors import SecondreadError

_NAMES = {"specimen": ("specimen", "specimen_id")}


def read_slide_table(source: TableSource, batch: Outcomes, scratch: Scratch) -> None:
    """Add the rows to `batch`. A cell that makes no sense stops it; an absent image fails alone.

    Rows that name one slide are its fields. Each has its own result, and they have one patient.
    """
    with naming(source):
        sheets, files = sheets_of(source, scratch)
        records = (table := table_of(sheets, _NAMES, "path,mpp,patient")).records
        batch.notes += resolution_notes(table)
        uses = Counter(folded(_text(record, "slide")) for record in records)
        spelling, patients = Spellings(), dict[str, str]()
        has_patients = any(_text(record, "patient") for record in records)
        for record in records:
            with naming(record.place):
                outcome, slide = _read(record, files), _text(record, "slide")
                outcome.patient = spelling(_text(record, "patient"))
                if has_patients and not (outcome.patient or outcome.given.HasField("array")):
                    raise SecondreadError(
                        "The patient is blank, so this slide would be left out of its patient's "
                        "verdict. Give every row its patient."
                    )
                if slide and uses[folded(slide)] == 1:
                    outcome.name, outcome.given.specimen_id = slide, _text(record, "specimen")
                elif slide:
                    outcome.patient = outcome.patient or spelling(slide)
                    if not folded(outcome.name).startswith(folded(slide)):
                        outcome.name = f"{slide}_{outcome.name}"
                    if patients.setdefault(folded(slide), outcome.patient) != outcome.patient:
                        raise SecondreadError(
                            f"Slide {slide!r} has another patient in an earlier row. Give a slide "
                            "one patient, and different slides different names."
                        )
            batch.append(outcome)
    batch.inputs.update(map(os.path.realpath, files.read))


def _read(record: Record, files: RowFiles) -> Outcome:
    sha256 = stored_hash(record)
    path = Path(record["path"]) if sha256 else files.find(record["path"])
    outcome = Outcome(path, sha256[:12] or stem_of(path))
    outcome.given.sha256, outcome.given.mpp = sha256, mpp_of(record)
    outcome.embeddings = files.optional(record, "embeddings")
    drawn, marked_slide = files.annotations(record, "regions")
    if drawn and marked_slide is None:
        outcome.given.annotations.CopyFrom(drawn)
    if not is_blank(record["map"]):
        array, outcome.map_columns = files.array(record)
        outcome.given.array.CopyFrom(array)
    return outcome


def _text(record: Record, field: str) -> str:
    return "" if is_blank(record[field]) else record[field]
