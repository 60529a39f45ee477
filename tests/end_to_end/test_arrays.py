import csv

import pytest

from secondread import synthetic
from secondread.client.connection import Connection
from secondread.client.maps import read_map
from secondread.client.models import Models
from secondread.serving.embedded import embedded_gateway
from secondread.store import FolderStore
from secondread.store.sources import link_files
from secondread.synthetic.cohorts import write_table
from secondread.v1 import result_pb2 as pb
from secondread.v1.common_pb2 import TOP_LEFT, ArraySpec, SlideInput
from secondread.v1.jobs_pb2 import Analysis, JobSpec


@pytest.fixture(scope="module")
def array(home):
    return synthetic.write_array(
        home / "array.tiff",
        rows=4,
        columns=5,
        mpp=0.5,
        core_um=220,
        rotation_deg=4,
        cores_per_patient=2,
        artefacts={(1, 1): "fold"},
    )


def test_each_core_and_patient_gets_its_own_verdict(session, model, array, tmp_path):
    (outcome,) = session.analyze(
        array.path, tmp_path, model=model, map=array.map_path, origin="top-left"
    )
    truth = {(core.row, core.column): core for core in array.cores}
    folded, *others = outcome.result.cores

    assert (folded.status, folded.reasons[0].code) == (pb.CANNOT_ASSESS, pb.ARTEFACT)
    coverage = outcome.result.coverage
    lost = coverage.left_out_um2["damaged_core"] / coverage.tissue_um2
    assert lost == pytest.approx(1 / len(truth), rel=0.3)
    assert coverage.scored_um2 <= (1 - lost) * coverage.tissue_um2 + 1
    assert len(others) == len(truth) - 1
    for core in others:
        assert core.patient == truth[core.row, core.column].patient_name
        assert core.label == truth[core.row, core.column].label
    patient = next(one for one in outcome.result.patients if one.patient == folded.patient)
    assert (patient.status, patient.label) != (pb.DECIDED, "benign")
    with (tmp_path / "summary.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(truth)
    assert (tmp_path / "array" / "array.png").exists()


def test_arrays_are_trained_and_measured_by_core_and_patient(session, array, tmp_path):
    row = {"path": array.path, "map": array.map_path, "origin": "top-left"}
    cohort = write_table(tmp_path / "arrays.csv", [row])
    trained = session.train(cohort, tmp_path / "m", method="linear-svm")
    metrics, _ = session.evaluate(cohort, tmp_path / "o", methods="linear-svm", folds=2)
    patients = len({core.patient for core in array.cores})

    assert sum(trained.manifest.patients.values()) == patients
    assert metrics["linear-svm"]["core"]["n"] == len(array.cores) - 1
    assert metrics["linear-svm"]["patient"]["n"] == patients


def test_an_ambiguous_array_stops_with_an_overview_until_it_is_settled(session, tmp_path):
    full = synthetic.write_array(tmp_path / "full.tiff", rows=4, columns=6, empty=())
    (refused,) = session.dearray(full.path, tmp_path / "o", map=full.map_path)

    assert "--origin" in refused.error.message
    assert {path.name for path in refused.output.iterdir()} == {"overview.png", "cores.geojson"}
    (settled,) = session.dearray(
        full.path,
        tmp_path / "again",
        map=full.map_path,
        origin="bottom-right",
        regions=refused.output / "cores.geojson",
    )
    with (settled.output / "cores.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (first["row"], first["column"], first["status"]) == ("1", "1", "ok")
    assert float(first["x"]) == pytest.approx(full.cores[-1].x_px, abs=5)


def test_a_patient_with_cores_on_a_failed_array_is_not_decided_benign(home, model, array, field):
    store = FolderStore(home / "store")
    spec = ArraySpec(map=read_map(array.map_path), origin=TOP_LEFT)
    slides = [
        SlideInput(sha256=link_files(store, [path]), array=spec, mpp=0.5)
        for path in (array.path, field("no-cores.jpg"))
    ]
    with embedded_gateway(store, 2, "") as channel:
        connection = Connection(channel, store)
        analysis = Analysis(slides=slides, model=Models(connection).add(model).sha256)
        with connection.job(JobSpec(analysis=analysis), lambda job: None) as job:
            read, failed = job.result.slides

    assert failed.error.message and {patient.cores for patient in read.patients} == {4}
    mild = [patient for patient in read.patients if patient.label == "benign"]
    assert mild and all(pb.INCOMPLETE in [r.code for r in patient.reasons] for patient in mild)
