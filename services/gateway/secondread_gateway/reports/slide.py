"""A slide's report: the page, and everything beside it that the page and QuPath need."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from secondread.arrays import FloatArray
from secondread.v1.arrays_pb2 import DrawArrayRequest
from secondread.v1.result_pb2 import CoreResult, PatientResult, RegionResult, Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen
from secondread_gateway.reports import qupath, viewer, wording
from secondread_gateway.reports.pages import render
from secondread_gateway.reports.scenery import FOLDER, Box, Scenery, draw_scenery, outline

_PRINTED_REGIONS = 3
_CLOSE_UP_UM = 300


@dataclass(frozen=True)
class _CloseUp:
    """A region on paper: its outline, and a square `view` around it with the files to show."""

    region: RegionResult
    path: str
    view: Box
    layers: list[tuple[str, Box]]


def write_slide_report(
    run: Run,
    specimen: Specimen,
    result: Result,
    features: Mapping[int, FloatArray],
    nucleus_outlines: bool,
) -> None:
    """`features` holds each region's values of `FEATURES`, by its id."""
    scenery = draw_scenery(run, specimen)
    run.step("report", lambda: viewer.write_viewer(run, specimen, result, features, scenery))
    qupath.write_regions(run, specimen, result, features)
    if nucleus_outlines:
        qupath.write_nuclei(run, specimen)
    if result.cores:
        _draw_array(run, specimen, result)
    run.write(specimen.folder + "report.html", _page(result, scenery))


def _page(result: Result, scenery: Scenery) -> bytes:
    frame, coverage = result.frame, result.coverage
    whole = Box(0, 0, frame.width_px * frame.mpp_x, frame.height_px * frame.mpp_y)
    top = [region for region in result.regions[:_PRINTED_REGIONS] if region.rank]
    cores = [(wording.read_verdict(core, result.classes), core) for core in result.cores]
    patients = [(wording.read_verdict(one, result.classes), one) for one in result.patients]
    return render(
        "slide",
        result=result,
        reading=wording.read_verdict(result, result.classes),
        scored=coverage.tissue_um2 and int(100 * coverage.scored_um2 / coverage.tissue_um2 + 1e-6),
        left_out=Counter(dict(sorted(coverage.left_out_um2.items()))).most_common(),
        whole=whole,
        layers=scenery.still(whole),
        close_ups=[_close_up(region, result, scenery) for region in top],
        cores=cores,
        core_counts=Counter(reading for reading, _ in sorted(cores, key=_urgency)),
        patients=sorted(patients, key=_urgency),
        scripts=[FOLDER + name for name in viewer.SCRIPTS],
        wording=wording,
    )


def _urgency(row: tuple[wording.Reading, CoreResult | PatientResult]) -> tuple[int, int]:
    return row[0].urgency


def _close_up(region: RegionResult, result: Result, scenery: Scenery) -> _CloseUp:
    path, (x, y, width, height) = outline(region, result.frame)
    side = max(1.1 * width, 1.1 * height, _CLOSE_UP_UM)
    view = Box(x + (width - side) / 2, y + (height - side) / 2, side, side)
    return _CloseUp(region, path, view, scenery.still(view))


def _draw_array(run: Run, specimen: Specimen, result: Result) -> None:
    """A place that is empty in both the map and the slide has no result, and no ring."""
    places = {(p.core.block, p.core.row, p.core.column): p.core for p in specimen.places}
    readings = [wording.read_verdict(core, result.classes) for core in result.cores]
    request = DrawArrayRequest(
        slide=specimen.ref,
        cores=[places[core.block, core.row, core.column] for core in result.cores],
        colours=[reading.hex for reading in readings],
        legend={reading.hex: reading.title for reading in readings},
        output=run.output(specimen.folder + "array.png"),
    )
    run.segmenter.DrawArray(request)
