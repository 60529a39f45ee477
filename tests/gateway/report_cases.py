"""Reports with real pixels, nuclei and regions, and verdicts that a test picks."""

import copy
import zipfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import shapely

from secondread import triage
from secondread.messages import from_shape, outline_um
from secondread.serving.service import Call, Site
from secondread.serving.workspace import Workspace
from secondread.store import FolderStore
from secondread.store.sources import link_files
from secondread.v1 import result_pb2 as pb
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.jobs_pb2 import Job
from secondread.v1.nuclei_pb2 import FitSegmenterRequest
from secondread.v1.records_pb2 import JobRecord
from secondread_featurizer import service as featurizer
from secondread_gateway.pipeline import describing, exports, specimens
from secondread_gateway.pipeline.run import Run
from secondread_gateway.reports.scenery import draw_tiles
from secondread_gateway.reports.slide import write_slide_report
from secondread_segmenter import service as segmenter

CLASSES = ["benign", "malignant"]
MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">'


@contextmanager
def running(folder):
    """A `Run` whose calls go straight to the workers' handlers."""
    store = FolderStore(folder)
    site = Site(store, Workspace(store), 1)
    with ThreadPoolExecutor(1) as pool:
        run = Run(JobRecord(job=Job(id="job")), "analysis", site, pool)
        services = segmenter.build(site), featurizer.build(site)
        run.segmenter, run.featurizer = map(_stub, services)
        run.folder_store = store
        yield run
    for service in reversed(services):
        service.stop()


def _stub(service):
    def method(name):
        call = Call(caller="test", method=name, lane="analysis", active=lambda: True)
        return lambda request: service.handlers[name](request, call)

    return SimpleNamespace(**{name: method(name) for name in service.handlers})


def measured(run, path, **given):
    specimen = specimens.Specimen(SlideInput(sha256=link_files(run.folder_store, [path]), **given))
    describing.find_tissue(run, [specimen])
    part = run.segmenter.FitSegmenter(FitSegmenterRequest(name="stain")).part
    describing.find_nuclei(run, [specimen], part)
    describing.describe_regions(run, [specimen])
    assert not specimen.error
    return specimen


def verdict(status, label, classes):
    """The fields that a slide's, a core's and a patient's results share."""
    unsure = [pb.Reason(code=pb.UNCERTAIN, message="Both classes are plausible.")]
    if status == pb.CANNOT_ASSESS:
        return {"status": status, "reasons": unsure}
    shares = dict.fromkeys(classes, 0.1 / (len(classes) - 1)) | {classes[label]: 0.9}
    fields = {"status": status, "label": classes[label], "probabilities": shares}
    return fields | {"reasons": unsure * (status != pb.DECIDED)}


def judged(specimen, answers=((pb.DECIDED, 1),), classes=CLASSES):
    """The slide, or its cores by turns, take the (status, label) of `answers`."""
    rng, frame = np.random.default_rng(0), specimen.survey.frame
    tissue_um2 = specimen.survey.tissue_um2
    result = pb.Result(
        **verdict(*answers[0], classes),
        classes=classes,
        slide_id="slide",
        slide_sha256=specimen.input.sha256,
        frame=frame,
        region_count=len(specimen.regions),
        nuclei=sum(tile.nuclei for tile in specimen.nuclei),
        coverage=pb.Coverage(tissue_um2=tissue_um2, scored_um2=tissue_um2),
    )
    names = {place.region_id: place.name for place in specimen.places}
    names |= dict(enumerate((one.name for one in specimen.input.annotations.regions), 1))
    pairs = [one for b in specimen.batches for one in zip(b.regions, b.states, strict=True)]
    scores = sorted(rng.random(len(pairs)), reverse=True)
    pairs = sorted((pairs[i] for i in rng.permutation(len(pairs))), key=lambda p: p[1].unscored)
    for rank, ((region, state), score) in enumerate(zip(pairs, scores, strict=True), 1):
        shape = shapely.transform(outline_um(region), lambda um: um / (frame.mpp_x, frame.mpp_y))
        row = result.regions.add(id=region.id, name=names.get(region.id), kind=region.kind)
        row.polygons.extend(from_shape(shape))
        row.area_um2, row.nuclei, row.unscored = region.area_um2, state.nuclei, state.unscored
        if not state.unscored:
            row.rank, row.score = rank, score
            row.explanation.text = f"Nuclei are larger than in {rank}%."
            row.explanation.appearance_share = 0.25
            row.explanation.contributions.add(feature="area_um2_median", value=41, share=0.75)
            row.explanation.contributions.add(feature="textons", share=-0.25)
    for number, name in enumerate(classes):
        quantiles = np.array([9, 15, 20, 25, 30]) + number * np.array([11, 15, 20, 25, 40])
        result.references.add(feature="area_um2_median", label=name, quantiles=quantiles)
    _add_cores(result, specimen, cycle(answers))
    return result


def _add_cores(result, specimen, answers):
    missing = {"status": pb.CANNOT_ASSESS, "reasons": [pb.Reason(code=pb.MISSING_CORE)]}
    patients = defaultdict(list)
    for place in specimen.places:
        core, entry = place.core, place.entry
        if entry.patient or entry.control:
            fields = verdict(*next(answers), result.classes) if place.region_id else missing
            row = result.cores.add(**({} if entry.control else fields), control=entry.control)
            row.block, row.row, row.column = core.block, core.row, core.column
            row.patient, row.region_id = entry.patient, place.region_id
            patients[entry.patient].extend([] if entry.control else [row])
    for name, cores in ((name, cores) for name, cores in patients.items() if cores):
        worst = min(cores, key=lambda core: triage.urgency(core, result.classes))
        row = result.patients.add(patient=name, cores=len(cores), label=worst.label)
        row.status = worst.status
        row.probabilities.update(worst.probabilities)
        if any(core.reasons for core in cores):
            row.reasons.add(code=pb.INCOMPLETE, message="Not all of its cores were decided.")


def heated(specimen, centre_um):
    """A copy whose squares are suspicious around one point."""
    frame = specimen.survey.frame
    size = np.ceil([frame.height_px * frame.mpp_y / 64, frame.width_px * frame.mpp_x / 64])
    rows, columns = np.indices(size.astype(int)).reshape(2, -1)
    apart_um = np.hypot(64 * columns + 32 - centre_um[0], 64 * rows + 32 - centre_um[1])
    scores, specimen = np.exp(-((apart_um / 150) ** 4)), copy.copy(specimen)
    specimen.heat = SimpleNamespace(side_um=64, columns=columns, rows=rows, scores=scores)
    return specimen


def reported(run, specimen, result, folder, features=None, nucleus_outlines=False):
    """Writes the report, and gives `folder` with the artefacts in it as a client leaves them."""
    run.epoch += 1
    features = features or exports.region_features(run, specimen)
    specimen.pictured = []
    for tile in specimen.nuclei:
        draw_tiles(run, specimen, [tile])
    write_slide_report(run, specimen, result, features, nucleus_outlines)
    return downloaded(run, folder)


def downloaded(run, folder):
    for artefact in run.artefacts():
        path = folder / artefact.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(run.workspace.store.get(run.output(artefact.name)))
        if path.name.endswith(".bundle.zip"):
            with zipfile.ZipFile(path) as bundle:
                bundle.extractall(path.parent)
            path.unlink()
    return folder
