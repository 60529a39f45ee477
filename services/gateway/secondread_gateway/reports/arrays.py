"""A tissue array's part of a report: its picture, and its tables of cores and patients."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from secondread import triage
from secondread.v1.arrays_pb2 import DrawArrayRequest
from secondread.v1.result_pb2 import CoreResult, PatientResult, Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Place, Specimen
from secondread_gateway.reports.scenery import Box

_MARGIN = 0.15  # Around the outer cores, in diameters.


@dataclass(frozen=True)
class CoreRow:
    """`patient_anchor` is the id of its patient's row, or empty if it has no patient."""

    reading: triage.Reading
    result: CoreResult
    place: Place
    box: Box
    patient_anchor: str

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def anchor(self) -> str:
        """Its address in the viewer. A missing, damaged or control core has no region."""
        core = self.result
        if core.region_id:
            return f"region-{core.region_id}"
        return f"core-{core.block}-{core.row}-{core.column}"


@dataclass(frozen=True)
class PatientRow:
    """`cores` are those on this array."""

    reading: triage.Reading
    result: PatientResult
    anchor: str
    cores: list[CoreRow]


@dataclass(frozen=True)
class Array:
    """A place that is empty in both the map and the slide is not among the `cores`."""

    cores: list[CoreRow]
    patients: list[PatientRow]

    @classmethod
    def of(cls, specimen: Specimen, result: Result) -> "Array":
        classes = result.classes
        patients = sorted(result.patients, key=lambda one: triage.urgency(one, classes))
        anchors = {one.patient: f"patient-{number}" for number, one in enumerate(patients, 1)}
        places = {(p.core.block, p.core.row, p.core.column): p for p in specimen.places}
        cores, by_anchor = [], defaultdict(list)
        for one in result.cores:
            place = places[one.block, one.row, one.column]
            x, y, radius = place.core.x, place.core.y, place.core.radius
            box = Box.of_pixels(result.frame, x - radius, y - radius, 2 * radius, 2 * radius)
            anchor = "" if one.control else anchors.get(one.patient, "")
            cores.append(CoreRow(triage.read_verdict(one, classes), one, place, box, anchor))
            by_anchor[anchor].append(cores[-1])
        rows = [
            PatientRow(triage.read_verdict(one, classes), one, anchor, by_anchor[anchor])
            for one, anchor in zip(patients, anchors.values(), strict=True)
        ]
        return cls(cores, rows)

    @property
    def view(self) -> Box:
        """It holds every core."""
        xs, ys, widths, heights = zip(*(row.box for row in self.cores), strict=True)
        margin, width, height = _MARGIN * max(widths), max(widths), max(heights)
        return Box(
            min(xs) - margin,
            min(ys) - margin,
            max(xs) - min(xs) + width + 2 * margin,
            max(ys) - min(ys) + height + 2 * margin,
        )

    @property
    def counts(self) -> Counter[triage.Reading]:
        return triage.counted(row.reading for row in self.cores)


def write_array_picture(run: Run, specimen: Specimen, array: Array) -> None:
    titles = defaultdict(list)
    for reading in array.counts:
        titles[reading.hex].append(reading.title)
    request = DrawArrayRequest(
        slide=specimen.ref,
        cores=[row.place.core for row in array.cores],
        colours=[row.reading.hex for row in array.cores],
        legend={colour: "; ".join(names) for colour, names in titles.items()},
        output=run.output(specimen.folder + "array.png"),
    )
    run.segmenter.DrawArray(request)
