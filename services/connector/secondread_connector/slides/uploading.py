"""Sending a slide to the gateway."""

from pathlib import Path

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from secondread.errors import SecondreadError
from secondread.slides import Slide, open_path
from secondread_connector.gateway import Gateway

_PERSONAL = (
    *("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName"),
    *("PatientBirthDate", "PatientBirthTime", "PatientAddress", "PatientTelephoneNumbers"),
)


def check_readable(slide: Slide) -> None:
    """With no resolution it may be a thumbnail, which must not replace its slide. Closes it."""
    with slide:
        _ = slide.frame


def upload(path: Path, mpp: float, gateway: Gateway) -> str:
    """Gives its hash. A slide that does not open may be half written, so it is not sent."""
    check_readable(open_path(path, mpp or None))
    return gateway.connection.register(path)


def upload_series(copies: Path, mpp: float, gateway: Gateway) -> str:
    """Upload a folder of our own copies of DICOM files, less the patient's name and birth date.

    Those are overwritten with spaces, which DICOM reads as empty, so nothing else moves.
    """
    for path in copies.iterdir():
        with path.open("r+b") as file:
            try:
                header = pydicom.dcmread(file, stop_before_pixels=True)
            except Exception:  # pydicom has no error type of its own for damage.
                raise SecondreadError("One of its DICOM files is damaged.") from None
            for element in (header.get_item(Tag(name), keep_deferred=True) for name in _PERSONAL):
                if isinstance(element, RawDataElement) and element.value:
                    file.seek(element.value_tell)
                    file.write(b" " * len(element.value))
    return upload(copies, mpp, gateway)
