"""An array's cores: finding and numbering them, and showing them to the user."""

import json

from secondread.errors import SecondreadError
from secondread.qupath import CORE_COLOURS, annotation
from secondread.v1.arrays_pb2 import DearrayRequest, DrawArrayRequest
from secondread.v1.common_pb2 import MapEntry
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Place, Specimen


def find_cores(run: Run, specimen: Specimen) -> None:
    """If the numbering is in doubt, this leaves an overview to settle it by, and refuses."""
    given = specimen.input
    edited = given.annotations if given.HasField("annotations") else None
    found = run.segmenter.Dearray(
        DearrayRequest(slide=specimen.ref, array=given.array, annotations=edited)
    )
    entries = {(entry.block, entry.row, entry.column): entry for entry in given.array.map.entries}
    specimen.places = [
        Place(core, entries.get((core.block, core.row, core.column), MapEntry()))
        for core in found.cores
    ]
    if found.problem:
        show_cores(run, specimen, numbered=False)
        raise SecondreadError(found.problem)


def show_cores(run: Run, specimen: Specimen, numbered: bool) -> None:
    """overview.png, and cores.geojson to edit in QuPath. Doubtful numbers are not put in that."""
    cores, overview = [place.core for place in specimen.places], specimen.folder + "overview.png"
    request = DrawArrayRequest(slide=specimen.ref, cores=cores, output=run.output(overview))
    run.segmenter.DrawArray(request)
    names = [place.name if numbered else "core" for place in specimen.places]
    features = [
        annotation(core.polygons, name, core.status, CORE_COLOURS[core.status])
        for core, name in zip(cores, names, strict=True)
        if core.polygons
    ]
    collection = {"type": "FeatureCollection", "features": features}
    if numbered or not specimen.input.HasField("annotations"):  # Never over the user's own edits.
        run.write(specimen.folder + "cores.geojson", json.dumps(collection).encode())
