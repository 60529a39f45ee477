"""A tissue array's part of a report: its picture, and its tables of cores and patients."""

from collections import Counter
from dataclasses import dataclass

from secondread.triage import Reading, read_verdict
from secondread.v1.arrays_pb2 import Core, DrawArrayRequest
from secondread.v1.result_pb2 import CoreResult, PatientResult, Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen
from secondread_gateway.reports.scenery import Box


@dataclass(frozen=True)
class Array:
    """`view` holds every core. A place that is empty in both the map and the slide is not one."""

    cores: list[tuple[Reading, CoreResult, Core]]
    patients: list[tuple[Reading, PatientResult]]
    view: Box

    @classmethod
    def of(cls, specimen: Specimen, result: Result) -> "Array":
        found = {(p.core.block, p.core.row, p.core.column): p.core for p in specimen.places}
        cores = [
            (read_verdict(one, result.classes), one, found[one.block, one.row, one.column])
            for one in result.cores
        ]
        patients = [(read_verdict(one, result.classes), one) for one in result.patients]
        patients.sort(
            key=lambda row: (row[0].urgency, row[1].probabilities.get(result.classes[0], 0))
        )
        frame, margin_px = result.frame, 1.3 * max(core.radius for *_, core in cores)
        xs, ys = [core.x for *_, core in cores], [core.y for *_, core in cores]
        view = Box(
            (min(xs) - margin_px) * frame.mpp_x,
            (min(ys) - margin_px) * frame.mpp_y,
            (max(xs) - min(xs) + 2 * margin_px) * frame.mpp_x,
            (max(ys) - min(ys) + 2 * margin_px) * frame.mpp_y,
        )
        return cls(cores, patients, view)

    @property
    def counts(self) -> Counter[Reading]:
        return Counter(sorted((row[0] for row in self.cores), key=lambda reading: reading.urgency))


def write_array_picture(run: Run, specimen: Specimen, array: Array) -> None:
    request = DrawArrayRequest(
        slide=specimen.ref,
        cores=[core for *_, core in array.cores],
        colours=[reading.hex for reading, *_ in array.cores],
        legend={reading.hex: reading.title for reading in array.counts},
        output=run.output(specimen.folder + "array.png"),
    )
    run.segmenter.DrawArray(request)
