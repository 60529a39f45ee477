"""A cohort's images as labelled cases. The classifier is told numbers, never ids or names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from secondread.cards import PATIENTS_ASSUMED
from secondread.cohort_rules import CohortRules, patient_of, spelling
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_CLASSES
from secondread.v1 import classifier_pb2
from secondread.v1.common_pb2 import CohortImage, SlideInput
from secondread.v1.work_pb2 import SlideRegions
from secondread_gateway.pipeline.bags import Bag, bags_of
from secondread_gateway.pipeline.describing import find_tissue
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen

_KNOWN_ORDER = ("benign", "malignant")


@dataclass
class Case:
    """A slide or a core with its class. `images` are the cohort's rows of its bag's specimens."""

    bag: Bag
    images: list[CohortImage]
    patient_id: str
    patient: int
    label: int

    @property
    def image(self) -> CohortImage:
        return self.images[0]

    @property
    def name(self) -> str:
        slide = self.image.input.slide_id
        return f"{slide}, {self.bag.place.name}" if self.bag.place else slide

    def samples(self) -> Iterator[SlideRegions]:
        """Its regions as they are known before any nucleus is found."""
        place = self.bag.place
        for specimen in self.bag.specimens:
            regions = (r for r in specimen.survey.regions if not place or r.id == place.region_id)
            yield SlideRegions(slide=specimen.ref, regions=regions)

    def message(self) -> classifier_pb2.Bag:
        bag = self.bag.message()
        bag.patient, bag.label, bag.split = self.patient, self.label, self.image.split
        return bag


def for_training(images: Sequence[CohortImage]) -> list[CohortImage]:
    return [image for image in images if image.split != "test"]


def labelled(images: Sequence[CohortImage]) -> Iterator[tuple[CohortImage, str, str]]:
    """The row, the patient and the label of each image, or of each core of an array."""
    for image in images:
        if image.input.HasField("array"):
            entries = (entry for entry in image.input.array.map.entries if not entry.control)
            yield from ((image, entry.patient, entry.label) for entry in entries)
        else:
            yield image, patient_of(image), image.label


def patients_of(images: Sequence[CohortImage]) -> set[str]:
    return {patient for _, patient, _ in labelled(images)}


def ordered_classes(images: Sequence[CohortImage], given: Sequence[str]) -> list[str]:
    """The cohort's classes, mildest first. With two, `given` may name the worse one alone."""
    found: dict[str, str] = {}
    for _, _, label in labelled(images):
        found.setdefault(spelling(label), label.strip())
    if "" in found or not found:
        raise SecondreadError("Every slide, and every core but the controls, needs a label.")
    if len(found) > MAX_CLASSES:
        raise SecondreadError(
            f"The cohort has {len(found)} classes; the limit is {MAX_CLASSES}. Check --label, or "
            "join some with --group.",
            Code.TOO_LARGE,
        )
    names = ", ".join(found.values())
    if len(found) == 1:
        raise SecondreadError(
            f"The cohort has one class only ({names}). Add cases of another, or check --label."
        )
    order = [spelling(name) for name in given] or list(_KNOWN_ORDER)
    if len(order) == 1 and len(found) == 2:
        order = [*(name for name in found if name not in order), *order]
    if sorted(order) != sorted(found):
        raise SecondreadError(
            f"The cohort's classes are {names}. Say which is the worse with --positive CLASS or, "
            "for three or more, list them all from mildest to worst: --positive A,B,C."
        )
    return [found[name] for name in order]


def check_cohort(images: Sequence[CohortImage]) -> None:
    rules = CohortRules()
    for image in images:
        slide = image.input.slide_id
        if image.split not in ("", "train", "test") or bool(image.split) != bool(images[0].split):
            raise SecondreadError(f"Slide {slide}: a split is train or test, on every row or none.")
        if image.input.HasField("array") != images[0].input.HasField("array"):
            raise SecondreadError("A cohort is either arrays or slides. Make one for each.")
        if image.input.HasField("array") and not image.input.array.map.entries:
            raise SecondreadError(f"Array {slide} needs a map, to give its patients and labels.")
        if bool(image.input.embeddings) != bool(images[0].input.embeddings):
            raise SecondreadError(f"Slide {slide}: give embeddings on every row, or on none.")
        rules.check_image(image.input.sha256, f"An image of slide {slide}", f"slide {slide}")
        rules.check_row(image, f"an earlier row (slide {slide})")


def specimens_of(images: Sequence[CohortImage], drawn: bool) -> list[Specimen]:
    """Without `drawn`, drawn regions are ignored."""
    specimens = []
    for index, image in enumerate(images):
        given = SlideInput()
        given.CopyFrom(image.input)
        if not drawn and not given.HasField("array"):
            given.ClearField("annotations")
        specimens.append(Specimen(given, f"{index}/"))
    return specimens


def survey_images(run: Run, images: Sequence[CohortImage], drawn: bool) -> list[Specimen]:
    specimens = specimens_of(images, drawn)
    find_tissue(run, specimens)
    require_sound(specimens)
    return specimens


def read_cohort(
    run: Run, images: Sequence[CohortImage], classes: Sequence[str], drawn: bool = True
) -> tuple[list[Specimen], list[Case]]:
    """Survey the images, and group them into cases."""
    specimens = survey_images(run, images, drawn)
    numbers = {spelling(name): number for number, name in enumerate(classes)}
    patients: dict[str, int] = {}
    cases: dict[object, Case] = {}

    def add(key: object, bag: Bag, image: CohortImage, patient: str, label: str) -> None:
        if key in cases:
            cases[key].bag.specimens += bag.specimens
            cases[key].images.append(image)
        else:
            number = patients.setdefault(patient, len(patients))
            cases[key] = Case(bag, [image], patient, number, class_number(numbers, label))

    for image, specimen in zip(images, specimens, strict=True):
        for bag in bags_of(specimen):
            if bag.place is None:
                _, patient, label = next(labelled([image]))
                add(image.input.slide_id or image.input.sha256, bag, image, patient, label)
            elif bag.place.entry.patient:
                add(len(cases), bag, image, bag.place.entry.patient, bag.place.entry.label)
    if patients_assumed(cases.values()):
        run.notes.append(PATIENTS_ASSUMED)
    return specimens, list(cases.values())


def patients_assumed(cases: Iterable[Case]) -> bool:
    return all(case.patient_id == case.name or not case.name for case in cases)


def class_number(numbers: Mapping[str, int], label: str) -> int:
    if spelling(label) not in numbers:
        raise SecondreadError(
            f"The label {label!r} is not one of the classes ({', '.join(numbers)}). Correct it, "
            "or join classes with --group."
        )
    return numbers[spelling(label)]


def require_sound(specimens: Sequence[Specimen]) -> None:
    """A cohort is not quietly trained or measured on fewer images than it lists."""
    for specimen in specimens:
        try:
            specimen.require_whole()
        except SecondreadError as error:
            given = specimen.input
            raise error.about(f"Slide {given.slide_id} (image {given.sha256[:12]})") from None
