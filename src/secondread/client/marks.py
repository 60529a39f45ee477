"""Classes that were drawn on a cohort's slides, as labels for the patches inside them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from secondread.client.annotations import read_marks
from secondread.client.spellings import Classes
from secondread.client.wording import some_of
from secondread.errors import SecondreadError
from secondread.v1.common_pb2 import Annotations, CohortImage, DrawnRegion


@dataclass(frozen=True)
class Drawn:
    """One file's outlines. `slide` is the hash that it names, if a report saved it.

    A file that is `only_marks` was given for nothing else, so it must hold a usable class.
    """

    image: CohortImage
    file: object
    annotations: Annotations
    slide: str | None
    only_marks: bool


class Marks:
    """Gathers drawn classes, and gives them to their images once the cohort's are known."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._drawn: list[Drawn] = []

    def add(self, drawn: Drawn) -> None:
        for region in drawn.annotations.regions:
            region.label = region.label and self._classes(region.label)
        self._drawn.append(drawn)

    def add_files(self, paths: Iterable[Path], images: Sequence[CohortImage]) -> None:
        """Marks that reports saved, or folders of them. Each names one of the images' hashes."""
        by_hash = {image.input.sha256: image for image in images}
        for path in paths:
            files = sorted(path.glob("[!.]*.geojson")) if path.is_dir() else [path]
            if not files:
                raise SecondreadError(f"{path} holds no .geojson file of marks. Check the path.")
            for file in files:
                annotations, slide = read_marks(file)
                if not slide:
                    raise SecondreadError(
                        f"{file} was not saved from a report, so it does not say which slide it "
                        "marks. Name it in the cohort's marks column, in that slide's row."
                    )
                if slide not in by_hash:
                    raise SecondreadError(
                        f"{file} marks a slide that is not in the cohort. Add the slide to it."
                    )
                self.add(Drawn(by_hash[slide], file, annotations, slide, file == path))

    def settle(self, known: Sequence[str]) -> list[str]:
        """Give each image its marks of the `known` classes. The notes name the others."""
        unknown: Counter[str] = Counter()
        remedy = (
            f"The cohort's classes are {', '.join(known)}. To give one another name, use --group, "
            "as in --group malignant=Tumor."
        )
        given: dict[tuple[int, bytes], tuple[str, object]] = {}
        for drawn in self._drawn:
            _require_its_slide(drawn)
            regions = drawn.annotations.regions
            others = [region.label for region in regions if region.label not in known]
            if drawn.only_marks and len(others) == len(regions):
                found = some_of(sorted({*others} - {""})) or "none"
                raise SecondreadError(
                    f"{drawn.file}: No outline has a usable class (found: {found}). {remedy}"
                )
            unknown.update(label or "no class" for label in others if label or drawn.only_marks)
            for region in (region for region in regions if region.label in known):
                key = id(drawn.image), DrawnRegion(polygons=region.polygons).SerializeToString()
                if key not in given:
                    given[key] = region.label, drawn.file
                    drawn.image.marks.add(polygons=region.polygons, label=region.label)
                elif given[key][0] != region.label:
                    raise SecondreadError(
                        f"One outline is {given[key][0]} in {given[key][1]} and {region.label} in "
                        f"{drawn.file}. Keep the file that is right."
                    )
        names = some_of([f"{label} ({count:,})" for label, count in unknown.most_common()])
        return [f"Drawn classes that were not used as labels: {names}. {remedy}"] if names else []


def _require_its_slide(drawn: Drawn) -> None:
    if drawn.slide and drawn.image.input.sha256 not in ("", drawn.slide):
        raise SecondreadError(
            f"{drawn.file} was saved from the report of another image than "
            f"{drawn.image.input.slide_id}. Move it to that image's row."
        )
