"""Reports with real pixels, nuclei and regions, and verdicts that a test picks."""

import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from secondread.serving.service import Call, Site
from secondread.serving.workspace import Workspace
from secondread.store import FolderStore
from secondread.store.sources import link_files
from secondread.v1 import result_pb2 as pb
from secondread.v1.classifier_pb2 import PredictResponse
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.jobs_pb2 import Job
from secondread.v1.nuclei_pb2 import FitSegmenterRequest
from secondread.v1.records_pb2 import JobRecord
from secondread_featurizer import service as featurizer
from secondread_gateway.pipeline import describing, exports, specimens
from secondread_gateway.pipeline.bags import bags_of
from secondread_gateway.pipeline.results import slide_result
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


def judged(specimen, answers=((pb.DECIDED, 1),)):
    """The bags take the (status, label) of `answers` by turns, and the regions seeded scores."""
    rng, bags, response = np.random.default_rng(0), bags_of(specimen), PredictResponse()
    for index, bag in enumerate(bags):
        status, label = answers[index % len(answers)]
        shares = [0.1, 0.9] if label else [0.9, 0.1]
        shares = shares if bag.scorable else []
        verdict = response.verdicts.add(status=status, label=label, probabilities=shares)
        if status != pb.DECIDED:
            verdict.reasons.add(code=pb.UNCERTAIN, message="Both classes are plausible.")
        for state in (state for batch in bag.batches for state in batch.states):
            region = verdict.regions.add(score=None if state.unscored else rng.random())
            region.explanation.text = f"Nuclei are larger than in {len(verdict.regions)}%."
            region.explanation.contributions.add(feature="area_um2_median", value=41, share=0.75)
            region.explanation.contributions.add(feature="textons", share=-0.25)
    for name, quantiles in zip(CLASSES, ([9, 15, 20, 25, 30], [20, 30, 40, 50, 70]), strict=True):
        response.references.add(feature="area_um2_median", label=name, quantiles=quantiles)
    patients = {}
    for bag, answer in zip(bags, response.verdicts, strict=True):
        if bag.place and bag.place.entry.patient:
            patients.setdefault(bag.place.entry.patient, []).append(bag.verdict(answer, 2, False))
    result, _ = slide_result(specimen, bags, response, CLASSES, False, patients)
    result.classes.extend(CLASSES)
    result.slide_id = "slide"
    return result


def reported(run, specimen, result, folder, features=None, nucleus_outlines=False):
    """Writes the report, and gives `folder` with the artefacts in it as a client leaves them."""
    run.epoch += 1
    features = features or exports.region_features(run, specimen)
    specimen.pictured = []
    for tile in specimen.nuclei:
        draw_tiles(run, specimen, [tile])
    write_slide_report(run, specimen, result, features, nucleus_outlines)
    for artefact in run.artefacts():
        path = folder / artefact.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(run.workspace.store.get(run.output(artefact.name)))
        if path.name.endswith(".bundle.zip"):
            with zipfile.ZipFile(path) as bundle:
                bundle.extractall(path.parent)
            path.unlink()
    return folder
