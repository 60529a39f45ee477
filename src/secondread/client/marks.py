"""Classes that were drawn on a cohort's slides, as labels for the patches inside them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from secondread.client.annotations import read_marks
from secondread.client.spellings import Classes
from secondread.client.wording import some_of
from secondread.errors import SecondreadError
from secondread.v1.common_pb2 import Annotations, CohortImage


class Marks:
    """Gathers drawn classes, and gives them to their images once the cohort's are known."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._drawn: list[tuple[CohortImage, Annotations, object, str | None]] = []

    def add(
        self, image: CohortImage, drawn: Annotations, only_marks: object, slide: str | None
    ) -> None:
        """`only_marks` names a file that is there for nothing else, so that it must give some.

        `slide` is the hash of the slide that the file says it was drawn on.
        """
        for region in drawn.regions:
            region.label = region.label and self._classes(region.label)
        self._drawn.append((image, drawn, only_marks, slide))

    def add_files(self, files: Iterable[Path], images: Sequence[CohortImage]) -> None:
        """Marks that reports saved. Each names its slide's hash, which `images` must have."""
        by_hash = {image.input.sha256: image for image in images}
        for file in files:
            drawn, slide = read_marks(file)
            if not slide:
                raise SecondreadError(
                    f"{file} was not saved from a report, so it does not say which slide it "
                    "marks. Name it in the cohort's marks column, in that slide's row."
                )
            if slide not in by_hash:
                raise SecondreadError(
                    f"{file} marks a slide that is not in the cohort. Add the slide to it."
                )
            self.add(by_hash[slide], drawn, file, slide)

    def settle(self, known: Sequence[str]) -> list[str]:
        """Give each image its marks of the `known` classes. The notes name the others."""
        unknown: Counter[str] = Counter()
        remedy = (
            f"The cohort's classes are {', '.join(known)}. To use another name for one, join them, "
            f"as in --group {''.join(known[-1:])}=Tumor."
        )
        for image, drawn, only_marks, slide in self._drawn:
            if slide and image.input.sha256 not in ("", slide):
                raise SecondreadError(
                    f"{only_marks} was saved from the report of another image than "
                    f"{image.input.slide_id}. Move it to that image's row."
                )
            usable = [region for region in drawn.regions if region.label in known]
            others = [region.label for region in drawn.regions if region.label not in known]
            if only_marks and not usable:
                found = some_of(sorted({*others} - {""})) or "none"
                raise SecondreadError(
                    f"{only_marks}: No outline has a usable class (found: {found}). {remedy}"
                )
            unknown.update(label or "no class" for label in others if label or only_marks)
            have = {mark.SerializeToString() for mark in image.marks}
            for region in usable:
                region.name = ""
                if region.SerializeToString() not in have:
                    image.marks.append(region)
        names = [f"{label} ({count:,})" for label, count in unknown.most_common()]
        return [f"Drawn classes that were not used as labels: {some_of(names)}. {remedy}"] * any(
            names
        )
