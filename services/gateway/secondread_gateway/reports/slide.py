"""A slide's report: the page, and everything beside it that the page and QuPath need."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from secondread import triage
from secondread.arrays import FloatArray
from secondread.v1.result_pb2 import RegionResult, Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen
from secondread_gateway.reports import qupath, viewer, wording
from secondread_gateway.reports.arrays import Array, write_array_picture
from secondread_gateway.reports.pages import render
from secondread_gateway.reports.scenery import FOLDER, Box, Scenery, draw_scenery, outline, pins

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
    array = Array.of(specimen, result) if result.cores else None
    if array:
        write_array_picture(run, specimen, array)
    run.write(specimen.folder + "report.html", _page(result, scenery, array))


def _page(result: Result, scenery: Scenery, array: Array | None) -> bytes:
    frame, coverage = result.frame, result.coverage
    whole = Box(0, 0, frame.width_px * frame.mpp_x, frame.height_px * frame.mpp_y)
    top = [region for region in result.regions[:_PRINTED_REGIONS] if region.rank]
    return render(
        "slide",
        result=result,
        reading=triage.read_verdict(result, result.classes),
        scored=coverage.tissue_um2 and int(100 * coverage.scored_um2 / coverage.tissue_um2 + 1e-6),
        left_out=Counter(dict(sorted(coverage.left_out_um2.items()))).most_common(),
        whole=whole,
        layers=scenery.still(whole),
        close_ups=[_close_up(region, result, scenery) for region in top],
        pins=pins(result)[:_PRINTED_REGIONS],
        array=array,
        scripts=[FOLDER + name for name in viewer.SCRIPTS],
        wording=wording,
        triage=triage,
    )


def _close_up(region: RegionResult, result: Result, scenery: Scenery) -> _CloseUp:
    path, (x, y, width, height) = outline(region, result.frame)
    side = max(1.1 * width, 1.1 * height, _CLOSE_UP_UM)
    view = Box(x + (width - side) / 2, y + (height - side) / 2, side, side)
    return _CloseUp(region, path, view, scenery.still(view))
