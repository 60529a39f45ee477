"""The viewer's scripts and data.

A page that is opened from a folder may not fetch files, but it may run them. So data comes as
scripts that call `receive(name, data)`.
"""

import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping

from secondread.arrays import FloatArray
from secondread.features import FEATURES
from secondread.v1.result_pb2 import ReasonCode, RegionResult, Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen
from secondread_gateway.reports import wording
from secondread_gateway.reports.pages import STATIC
from secondread_gateway.reports.scenery import FOLDER, SHRINKS, Box, Scenery, outline, pins

SCRIPTS = ("openseadragon.min.js", "data.js", "nuclei.js", "stage.js", "why.js", "report.js")

_REGIONS_A_FILE = 1000
_PLOTS_WITHOUT_SHARES = 6
_COLUMNS = {feature.name: column for column, feature in enumerate(FEATURES)}

Quantiles = dict[str, dict[str, list[float]]]


def write_viewer(
    run: Run,
    specimen: Specimen,
    result: Result,
    features: Mapping[int, FloatArray],
    scenery: Scenery,
) -> None:
    key = run.output(f"{specimen.folder}{FOLDER}viewer.bundle.zip")
    with run.workspace.store.writing(key) as file, zipfile.ZipFile(file, "w") as bundle:
        for name in (*SCRIPTS, "openseadragon.LICENSE.txt"):
            bundle.writestr(zipfile.ZipInfo(name), (STATIC / name).read_bytes())
        for name, data in _data(specimen, result, features, scenery):
            script = f'receive("{name}",{json.dumps(data, separators=(",", ":"))})'
            bundle.writestr(zipfile.ZipInfo(f"{name}.js"), script)


def _data(
    specimen: Specimen, result: Result, features: Mapping[int, FloatArray], scenery: Scenery
) -> Iterator[tuple[str, object]]:
    """The page loads every outline at once, and explanations when they are asked for."""
    quantiles: Quantiles = defaultdict(dict)
    for reference in result.references:
        quantiles[reference.feature][reference.label] = [*map(_short, reference.quantiles)]
    starts = range(0, len(result.regions), _REGIONS_A_FILE)
    for number, start in enumerate(starts):
        regions = result.regions[start : start + _REGIONS_A_FILE]
        yield f"regions-{number}", [_region(region, result) for region in regions]
        yield f"why-{number}", [_why(region, features[region.id], quantiles) for region in regions]
    frame, overview, tiles = result.frame, scenery.overview, scenery.tiles
    slide = {
        "widthUm": frame.width_px * frame.mpp_x,
        "heightUm": frame.height_px * frame.mpp_y,
        "overviewMpp": overview.mpp,
        "tileMpp": tiles[0].mpp if tiles else overview.mpp,
        "tilePx": scenery.pitch_px,
        "shrinks": SHRINKS,
        "tiles": [f"{tile.x_px}-{tile.y_px}" for tile in tiles],
        "unreadable": [Box.of_tile(table.tile) for table in specimen.unreadable],
        "pins": pins(result),
        "regionFiles": len(starts),
        "regionsAFile": _REGIONS_A_FILE,
        "classes": list(result.classes),
        "worse": wording.worse_than_mildest(result.classes),
        "titles": wording.TITLES,
        "units": {feature.name: feature.unit for feature in FEATURES},
        "quantiles": quantiles,
    }
    yield "slide", slide


def _region(region: RegionResult, result: Result) -> dict[str, object]:
    path, box = outline(region, result.frame)
    return {
        "id": region.id,
        "name": wording.region_name(region),
        "score": round(region.score, 4) if region.rank else None,
        "box": box,
        "path": path,
    }


def _why(region: RegionResult, values: FloatArray, quantiles: Quantiles) -> dict[str, object]:
    """`rows` are each a feature, its value and its share of the score.

    A model of texture alone has no feature to plot, so some measurements are shown without shares.
    """
    rows: list[tuple[str, float, float | None]] = [
        (one.feature, _short(one.value), round(one.share, 3))
        for one in region.explanation.contributions
    ]
    if region.rank and not any(feature in quantiles for feature, _, _ in rows):
        names = list(quantiles)[:_PLOTS_WITHOUT_SHARES]
        rows += [(name, _short(values[_COLUMNS[name]]), None) for name in names]
    return {
        "size": f"{region.nuclei:,} nuclei in {wording.area(region.area_um2)}",
        "text": _sentence(region),
        "rows": rows,
    }


def _sentence(region: RegionResult) -> str:
    if region.rank:
        return region.explanation.text
    return f"Not scored: {wording.cause(ReasonCode.Name(region.unscored))}."


def _short(value: float) -> float:
    return float(f"{value:.4g}")
