"""A slide's report: the page, and everything beside it that the page and QuPath need."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

from secondread import triage
from secondread.arrays import FloatArray
from secondread.v1.result_pb2 import RegionResult, Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen
from secondread_gateway.reports import qupath, viewer, wording
from secondread_gateway.reports.arrays import Array, write_array_picture
from secondread_gateway.reports.heat import HEAT_FILE
from secondread_gateway.reports.pages import render, write_bundle
from secondread_gateway.reports.scenery import FOLDER, Box, draw_scenery, outline
from secondread_gateway.reports.viewer import Subject

_PRINTED_REGIONS = 3
_CLOSE_UP_UM = 300


@dataclass(frozen=True)
class Setting:
    """Where a page finds what it shares with others, and what it says of why it was made."""

    pictures: str = FOLDER
    scripts: str = FOLDER
    index: tuple[str, str] = ("../index.html", "All slides")
    preface: str = ""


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
    folder = specimen.folder
    scenery = run.step("report", lambda: draw_scenery(run, specimen))
    array = Array.of(specimen, result) if result.cores else None
    subject = Subject(result, features, scenery, specimen.heat, array)
    tissue = chain(viewer.script_files(), viewer.tissue_files(subject))
    write_bundle(run, f"{folder}{FOLDER}viewer", tissue)
    write_bundle(run, f"{folder}{FOLDER}answer", viewer.answer_files(subject))
    qupath.write_regions(run, specimen, result, features)
    if nucleus_outlines:
        qupath.write_nuclei(run, specimen)
    if array:
        write_array_picture(run, specimen, array)
    blind = render("viewer", "slide", result=result, setting=Setting(), scripts=viewer.SCRIPTS)
    run.write(folder + "blind.html", blind)
    run.write(folder + "report.html", page(subject, Setting()))


def page(subject: Subject, setting: Setting) -> bytes:
    result, frame = subject.result, subject.result.frame
    whole = Box.of_pixels(frame, 0, 0, frame.width_px, frame.height_px)
    top = [region for region in result.regions[:_PRINTED_REGIONS] if region.rank]
    gaps = result.coverage.gaps
    return render(
        "slide",
        "slide",
        result=result,
        setting=setting,
        reading=triage.read_verdict(result, result.classes),
        left_out=Counter(dict(sorted(result.coverage.left_out_um2.items()))).most_common(),
        widest=max(range(len(gaps)), key=lambda index: gaps[index].width_um, default=None),
        gap_paths=[outline(gap.polygons, frame)[0] for gap in gaps],
        whole=whole,
        layers=subject.scenery.still(whole),
        heat=subject.heat and (FOLDER + HEAT_FILE, subject.heat[1]),
        close_ups=[_close_up(region, subject) for region in top],
        pins=subject.pins[:_PRINTED_REGIONS],
        array=subject.array,
        scripts=viewer.SCRIPTS,
        wording=wording,
        triage=triage,
    )


def _close_up(region: RegionResult, subject: Subject) -> _CloseUp:
    path, box = outline(region.polygons, subject.result.frame)
    view = box.square(_CLOSE_UP_UM)
    return _CloseUp(region, path, view, subject.scenery.still(view))
