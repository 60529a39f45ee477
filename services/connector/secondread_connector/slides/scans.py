"""A scanned slide, wherever it lies, and the ids that it claims."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from secondread.errors import SecondreadError
from secondread_connector.gateway import Gateway


@dataclass(frozen=True)
class Claim:
    """Any but `slide_ids` may be empty. An order may know the slide by any one of those."""

    accession: str
    slide_ids: Sequence[str]
    specimen_id: str = ""
    patient_id: str = ""


@dataclass(frozen=True)
class Scan:
    """`claim` and `register` raise an error that says why the slide cannot be taken."""

    place: str
    """Tells it from the source's other slides."""
    name: str
    """For people."""
    version: str
    """Changes when any of its files does."""
    time: float
    claim: Callable[[], Claim]
    register: Callable[[Gateway], str]
    """Makes it known to the gateway, and gives its hash."""


class Source(Protocol):
    name: str

    def scans(self) -> Iterable[Scan]:
        """All that is there now. A source that cannot be listed whole raises."""


def claim_in_name(stem: str, pattern: re.Pattern[str]) -> Claim:
    """An LIS may know the slide by its part of the name, or by the whole name as a barcode."""
    found = pattern.fullmatch(stem)
    if not found or not found["slide"]:
        raise SecondreadError("Its name does not fit the pattern for slides (NAME_PATTERN).")
    groups = found.groupdict("")
    return Claim(groups.get("accession", ""), (found["slide"], stem), groups.get("specimen", ""))


def dicom_ids(header: Any) -> tuple[str, str, str]:
    """An instance's accession, slide id and patient id."""
    tags = "AccessionNumber", "ContainerIdentifier", "PatientID"
    accession, slide_id, patient_id = (str(header.get(tag) or "").strip() for tag in tags)
    return accession, slide_id, patient_id


def claim_in_dicom(instances: Iterable[tuple[str, str, str] | None]) -> Claim:
    ids = set(filter(None, instances))
    if not ids:
        raise SecondreadError("It is damaged, or the connector may not read it.")
    if len(ids) != 1:
        raise SecondreadError("Its DICOM instances disagree on the accession, slide or patient.")
    ((accession, slide_id, patient_id),) = ids
    if not slide_id:
        raise SecondreadError("It has no DICOM Container Identifier.")
    return Claim(accession, (slide_id,), patient_id=patient_id)
