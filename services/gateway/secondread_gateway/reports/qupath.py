"""regions.geojson and nuclei.geojson, as QuPath 0.4 and later import them."""

import json
import math
from collections.abc import Mapping
from itertools import accumulate

from secondread.arrays import FloatArray
from secondread.features import FEATURES
from secondread.qupath import annotation
from secondread.triage import Reading, read_verdict
from secondread.v1.pictures_pb2 import WriteOutlinesRequest
from secondread.v1.result_pb2 import RegionResult, Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen
from secondread_gateway.reports import wording

_HEAD, _TAIL = '{"type":"FeatureCollection","features":[\n', "\n]}\n"
_TILES_A_CALL = 16


def write_regions(
    run: Run, specimen: Specimen, result: Result, features: Mapping[int, FloatArray]
) -> None:
    """A core has the class of its verdict, and any other region that of its leaning."""
    cores = {core.region_id: read_verdict(core, result.classes) for core in result.cores}
    with run.writing_text(specimen.folder + "regions.geojson") as file:
        file.write(_HEAD)
        for index, region in enumerate(region for region in result.regions if region.polygons):
            reading = cores.get(region.id) or wording.read_region(region, result)
            feature = _annotation(region, reading, features[region.id])
            file.write(",\n" * bool(index) + json.dumps(feature, separators=(",", ":")))
        file.write(_TAIL)


def write_nuclei(run: Run, specimen: Specimen) -> None:
    """The segmenter writes the file in pieces, side by side, and they are joined here."""
    store = run.workspace.store
    first_ids = list(accumulate((tile.nuclei for tile in specimen.nuclei), initial=1))
    pieces = run.output(specimen.folder + "outlines/")
    requests = [
        WriteOutlinesRequest(
            slide=specimen.ref,
            tiles=specimen.nuclei[start : start + _TILES_A_CALL],
            measured=specimen.measured[start : start + _TILES_A_CALL],
            first_id=first_ids[start],
            output=f"{pieces}{start}",
        )
        for start in range(0, len(specimen.nuclei), _TILES_A_CALL)
    ]
    try:
        run.map("outlines", run.segmenter.WriteOutlines, requests)
        with store.writing(run.output(specimen.folder + "nuclei.geojson")) as file:
            file.write(_HEAD.encode())
            for request in requests:
                file.writelines(store.chunks(request.output))
                store.delete(request.output)
            file.write(_TAIL.encode())
    finally:
        store.delete_all(pieces)


def _annotation(region: RegionResult, reading: Reading, values: FloatArray) -> dict[str, object]:
    measurements = {
        "id": region.id,
        **({"rank": region.rank, "score": round(region.score, 6)} if region.rank else {}),
        "area_um2": round(region.area_um2, 1),
        "nuclei": region.nuclei,
        **{
            feature.name: float(f"{value:.6g}")
            for feature, value in zip(FEATURES, values.tolist(), strict=True)
            if math.isfinite(value)
        },
    }
    name = wording.region_name(region)
    return annotation(region.polygons, name, reading.title, reading.hex, measurements)
