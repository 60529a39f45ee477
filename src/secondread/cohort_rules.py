"""What would put one image or one patient on both sides of a fold.

The client checks a table's rows with this before anything is sent, and the gateway checks every
request, since it has other callers.
"""

from collections.abc import Hashable

from secondread.errors import SecondreadError
from secondread.v1.common_pb2 import CohortImage


def spelling(label: str) -> str:
    """Labels that differ only in case and spaces are one class."""
    return " ".join(label.split()).casefold()


def patient_of(image: CohortImage) -> str:
    """Of an image that is not an array. With none given, its slide stands for its patient."""
    return image.patient or image.input.slide_id or image.input.sha256


class CohortRules:
    """Holds each row of a cohort against those before it. A `place` is such as "row 3"."""

    def __init__(self) -> None:
        self._places: dict[Hashable, str] = {}
        self._slides: dict[str, tuple[CohortImage, str]] = {}
        self._sides: dict[str, tuple[str, str]] = {}

    def check_image(self, identity: Hashable, name: str, place: str) -> None:
        if identity in self._places:
            raise SecondreadError(
                f"{name} is listed twice: it is also in {self._places[identity]}. List each image "
                "once, with all its regions in one file."
            )
        self._places[identity] = place

    def check_row(self, image: CohortImage, place: str) -> None:
        slide = image.input.slide_id or image.input.sha256
        first, earlier = self._slides.setdefault(slide, (image, place))
        differs = spelling(image.label) != spelling(first.label), image.patient != first.patient
        for what, different in zip(("label", "patient"), differs, strict=True):
            if different:
                raise SecondreadError(
                    f"Slide {slide!r} has the {what} {getattr(image, what)!r} here and "
                    f"{getattr(first, what)!r} in {earlier}. Give a slide one {what}, and "
                    "different slides different names."
                )
        cores = (entry.patient for entry in image.input.array.map.entries if not entry.control)
        for patient in cores if image.input.HasField("array") else [patient_of(image)]:
            side, earlier = self._sides.setdefault(patient, (image.split, place))
            if patient and side != image.split:
                raise SecondreadError(
                    f"Patient {patient!r} is in the {image.split} set here and in the other in "
                    f"{earlier}, which would flatter the results. Keep a patient on one side."
                )
