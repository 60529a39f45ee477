"""The viewer's scripts and data.

A page that is opened from a folder may not fetch files, but it may run them. So data comes as
scripts that call `receive(name, data)`. Whatever tells the model's answer has a name that starts
with "answer-", so that a server can hold it back from a blind reader.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from secondread import triage
from secondread.arrays import FloatArray
from secondread.features import FEATURES
from secondread.v1.result_pb2 import Gap, ReasonCode, RegionResult, Result
from secondread_gateway.pipeline.patch_heat import HeatMap
from secondread_gateway.reports import wording
from secondread_gateway.reports.arrays import Array, CoreRow
from secondread_gateway.reports.heat import HEAT_FILE, RAMP, draw_heat, pins
from secondread_gateway.reports.pages import STATIC
from secondread_gateway.reports.scenery import SHRINKS, Box, Scenery, outline

SCRIPTS = (
    *("openseadragon.min.js", "data.js", "nuclei.js", "heat.js", "stage.js", "why.js"),
    *("marks.js", "listing.js", "report.js"),
)

_REGIONS_A_FILE = 1000
_PLOTS_WITHOUT_SHARES = 6
_COLUMNS = {feature.name: column for column, feature in enumerate(FEATURES)}

Quantiles = dict[str, dict[str, list[float]]]
Files = Iterator[tuple[str, bytes]]
Json = dict[str, object]


@dataclass(frozen=True)
class Subject:
    """All that a report shows. `features` holds each region's values of `FEATURES`, by its id."""

    result: Result
    features: Mapping[int, FloatArray]
    scenery: Scenery
    squares: HeatMap | None
    array: Array | None

    @cached_property
    def heat(self) -> tuple[bytes, Box] | None:
        return draw_heat(self.squares)

    @cached_property
    def pins(self) -> list[tuple[float, float]]:
        return pins(self.result, self.squares)

    @property
    def cores(self) -> list[CoreRow]:
        return self.array.cores if self.array else []


def script_files() -> Files:
    for name in (*SCRIPTS, "openseadragon.LICENSE.txt"):
        yield name, (STATIC / name).read_bytes()


def tissue_files(subject: Subject) -> Files:
    """The slide and its outlines, in the order of their ids, which tells nothing of their rank."""
    result, scenery = subject.result, subject.scenery
    frame, classes, tiles = result.frame, result.classes, scenery.tiles
    regions = sorted(result.regions, key=lambda region: region.id)
    starts = range(0, len(regions), _REGIONS_A_FILE)
    markable = hashlib.sha256(repr((result.slide_sha256, list(classes))).encode())
    for number, start in enumerate(starts):
        outlines = [_region(region, result) for region in regions[start : start + _REGIONS_A_FILE]]
        name, script = _script(f"regions-{number}", outlines)
        markable.update(script)
        yield name, script
    slide = {
        "id": result.slide_id,
        "sha256": result.slide_sha256,
        "marksKey": markable.hexdigest(),
        "mppX": frame.mpp_x,
        "mppY": frame.mpp_y,
        "widthUm": frame.width_px * frame.mpp_x,
        "heightUm": frame.height_px * frame.mpp_y,
        "overviewMpp": scenery.overview.mpp,
        "tileMpp": tiles[0].mpp if tiles else scenery.overview.mpp,
        "tilePx": scenery.pitch_px,
        "shrinks": SHRINKS,
        "tiles": [f"{tile.x_px}-{tile.y_px}" for tile in tiles],
        "scenes": [
            Box.of_pixels(frame, s.x_px, s.y_px, s.width_px, s.height_px) for s in result.scenes
        ],
        "regionFiles": len(starts),
        "cores": [_core(row) for row in subject.cores],
        "classes": list(classes),
        "colours": [triage.class_colour(number, len(classes)) for number in range(len(classes))],
    }
    yield _script("slide", slide)


def answer_files(subject: Subject) -> Files:
    """The page loads the ranking at once, and explanations when they are asked for."""
    result = subject.result
    quantiles: Quantiles = defaultdict(dict)
    for reference in result.references:
        quantiles[reference.feature][reference.label] = [*map(_short, reference.quantiles)]
    for number, start in enumerate(range(0, len(result.regions), _REGIONS_A_FILE)):
        regions = result.regions[start : start + _REGIONS_A_FILE]
        reasons = [_why(region, subject.features[region.id], quantiles) for region in regions]
        yield _script(f"answer-why-{number}", reasons)
    if subject.heat:
        yield HEAT_FILE, subject.heat[0]
    named = {one.feature for region in result.regions for one in region.explanation.contributions}
    frame, ends = result.frame, result.extent.ends
    answer = {
        "ranking": [region.id for region in result.regions],
        "scores": [round(region.score, 4) for region in result.regions if region.rank],
        "regionsAFile": _REGIONS_A_FILE,
        "ramp": RAMP,
        "heat": subject.heat and {"file": HEAT_FILE, "box": subject.heat[1]},
        "pins": subject.pins,
        "extent": [(x * frame.mpp_x, y * frame.mpp_y) for x, y in zip(ends.x, ends.y, strict=True)],
        "gaps": [_gap(gap, result) for gap in result.coverage.gaps],
        "verdicts": {row.anchor: _verdict(row) for row in subject.cores},
        "worse": wording.worse_than_mildest(result.classes),
        "titles": {name: wording.title(name) for name in sorted(named | set(quantiles))},
        "units": {name: one.unit for name, one in wording.NAMED.items() if name in quantiles},
        "quantiles": quantiles,
    }
    yield _script("answer-ranking", answer)


def _script(name: str, data: object) -> tuple[str, bytes]:
    return f"{name}.js", f'receive("{name}",{json.dumps(data, separators=(",", ":"))})'.encode()


def _region(region: RegionResult, result: Result) -> Json:
    path, box = outline(region.polygons, result.frame)
    return {
        "id": region.id,
        "name": wording.region_name(region),
        "box": box,
        "path": path,
        "holes": [len(polygon.holes) for polygon in region.polygons],
    }


def _core(row: CoreRow) -> Json:
    """With a circle, for a core that has no region of its own."""
    x, y, width, height = (round(side) for side in row.box)
    half = f"a{width / 2} {height / 2} 0 0 0"
    return {
        "anchor": row.anchor,
        "name": row.name,
        "patient": row.result.patient,
        "box": (x, y, width, height),
        "path": f"M{x} {y + height / 2}{half} {width} 0{half} {-width} 0z",
    }


def _verdict(row: CoreRow) -> Json:
    return {
        "title": row.reading.title,
        "tone": row.reading.tone,
        "reasons": " ".join(reason.message for reason in row.result.reasons),
        "patientAnchor": row.patient_anchor,
    }


def _gap(gap: Gap, result: Result) -> Json:
    path, box = outline(gap.polygons, result.frame)
    width = wording.length(gap.width_um)
    text = "This tissue was not scored, so nothing in it is ruled out."
    return {
        "name": wording.cause(gap.cause).capitalize(),
        "width": width,
        "centre": (gap.x * result.frame.mpp_x, gap.y * result.frame.mpp_y),
        "box": box,
        "path": path,
        "size": f"{width} across at its widest, {wording.area(gap.area_um2)}",
        "text": text + " What shows in it or beside it is suspicious." * gap.suspicious,
    }


def _why(region: RegionResult, values: FloatArray, quantiles: Quantiles) -> Json:
    """`rows` are each a feature, its value and its share of the score.

    A model of texture alone has no feature to plot, so some measurements are shown without shares.
    """
    rows: list[tuple[str, float, float | None]] = [
        (one.feature, _short(one.value), round(one.share, 3))
        for one in region.explanation.contributions
    ]
    if region.rank and not any(feature in quantiles for feature, _, _ in rows):
        names = [name for name in quantiles if name in _COLUMNS][:_PLOTS_WITHOUT_SHARES]
        rows += [(name, _short(values[_COLUMNS[name]]), None) for name in names]
    unscored = f"Not scored: {wording.cause(ReasonCode.Name(region.unscored))}."
    return {
        "size": f"{region.nuclei:,} nuclei in {wording.area(region.area_um2)}",
        "text": region.explanation.text if region.rank else unscored,
        "sources": wording.sources_of_score(region),
        "rows": rows,
    }


def _short(value: float) -> float:
    return float(f"{value:.4g}")
