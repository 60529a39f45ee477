import copy
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from secondread.client.models import STARTER
from secondread.errors import SecondreadError
from secondread.store.parts import Part
from secondread.v1 import result_pb2 as result
from secondread.v1.classifier_pb2 import Bag, FitRequest, PredictRequest, RegionTables
from secondread_classifier.model import COLUMNS
from secondread_classifier.packing import pack, unpack
from secondread_classifier.stages.fit import fit
from secondread_classifier.stages.predict import predict
from secondread_gateway.models.files import ModelFile


@pytest.fixture
def tables(workspace):
    """Stores a bag's regions as the featurizer and the texton service would."""
    keys = (f"cache/test/{number}" for number in range(10_000))

    def store(regions, scorable=True):
        columns = dict(zip(COLUMNS, regions.values.T, strict=True))
        columns |= {"nuclei": regions.nuclei.astype(int)}
        columns |= {"scorable": np.broadcast_to(scorable, len(regions)).copy()}
        flat, size = regions.histograms.ravel(), regions.histograms.shape[1]
        histograms = {"histogram": pa.FixedSizeListArray.from_arrays(flat, size)}
        return RegionTables(
            features=workspace.put_table(next(keys), pa.table(columns)),
            histograms=workspace.put_table(next(keys), pa.table(histograms)),
        )

    return store


@pytest.fixture
def request_for(simulate, tables):
    def build(patients=40, **fields):
        cohort = simulate(patients, effect=4)
        bags = [
            Bag(tables=[tables(bag)], kind=bag.kind, patient=patient, label=label)
            for bag, patient, label in zip(cohort.bags, cohort.patients, cohort.labels, strict=True)
        ]
        method = {} if "method" in fields else {"method": "rvm", "features": "nuclear"}
        return FitRequest(**{"classes": ["benign", "malignant"], "bags": bags, **method, **fields})

    return build


def test_a_fitted_part_gives_verdicts_with_a_row_for_every_region(
    simulate, workspace, tables, request_for
):
    part = fit(request_for(), workspace).part
    benign, malignant = simulate(2, effect=4, seed=1).bags
    malignant.values[1] = np.nan
    malignant.values[2, 0] = np.inf
    batches = [
        [tables(benign)],
        [tables(malignant, [True, False, True, True]), tables(malignant, False)],
        [tables(benign, False)],
        [],
    ]
    bags = [Bag(tables=batch, kind=benign.kind) for batch in batches]
    response = predict(PredictRequest(part=part, bags=bags, explain=True), workspace)
    first, second, *empty = response.verdicts
    assert [(v.status, v.label) for v in (first, second)] == [(result.DECIDED, k) for k in (0, 1)]
    assert [r.HasField("score") for r in second.regions] == [True, False, False, True] + [False] * 4
    assert second.regions[2].unscored == result.UNLIKE_TRAINING_DATA
    assert second.regions[0].explanation.text.startswith("Nuclei are")
    assert second.regions[0].explanation.contributions[0].feature == "area_um2_median"
    for verdict in empty:
        assert (verdict.status, verdict.probabilities) == (result.CANNOT_ASSESS, [])
        assert verdict.label != 0
    medians = {r.label: r.quantiles[2] for r in response.references if "um2_median" in r.feature}
    assert medians == pytest.approx({"benign": 10, "malignant": 14}, abs=0.5)


def test_doubts_and_refusals_reach_the_caller_as_coded_reasons(
    simulate, workspace, tables, request_for
):
    part = fit(request_for(8), workspace).part
    benign, grey = simulate(2, effect=4, seed=1).bags
    grey.values[:, COLUMNS.index("surround_pinkness")] = 0
    bags = [Bag(tables=[tables(bag)], kind=1) for bag in (benign, grey)]
    doubted, refused = predict(PredictRequest(part=part, bags=bags), workspace).verdicts
    assert (doubted.status, refused.status) == (result.NEEDS_REVIEW, result.CANNOT_ASSESS)
    assert {reason.code for reason in doubted.reasons} >= {
        result.TOO_FEW_TRAINING_PATIENTS,
        result.REGIONS_UNLIKE_TRAINING,
    }
    codes = [reason.code for reason in refused.reasons] + [r.unscored for r in refused.regions]
    assert codes == [result.UNLIKE_TRAINING_DATA] * 5


def test_a_region_far_larger_than_any_in_training_is_not_decided(
    simulate, workspace, tables, request_for
):
    part, benign = fit(request_for(), workspace).part, simulate(2, effect=4, seed=1).bags[0]
    bags = []
    for nuclei in (800, 801):  # Every training region has 200.
        benign.nuclei[0] = nuclei
        bags.append(Bag(tables=[tables(benign)], kind=benign.kind))
    usual, vast = predict(PredictRequest(part=part, bags=bags), workspace).verdicts
    assert (usual.status, vast.status) == (result.DECIDED, result.NEEDS_REVIEW)
    assert [reason.code for reason in vast.reasons] == [result.REGIONS_UNLIKE_TRAINING]


def test_the_starter_s_classifier_opens():
    part = Part.decode(ModelFile.decode(STARTER.read_bytes()).parts["classifier"])
    assert unpack(part.settings, part.arrays).references.classes == ("benign", "malignant")


def test_a_region_whose_texture_was_not_measured_is_not_scored(
    simulate, workspace, tables, request_for
):
    part, (benign,) = fit(request_for(8, method="bayes"), workspace).part, simulate(1).bags
    benign.histograms[1:] = 0
    bags = [Bag(tables=[tables(benign)]), Bag(tables=[tables(benign, [False, True, True, True])])]
    partly, wholly = predict(PredictRequest(part=part, bags=bags), workspace).verdicts
    assert [region.unscored for region in partly.regions] == [0] + [result.UNLIKE_TRAINING_DATA] * 3
    assert (wholly.status, wholly.probabilities) == (result.CANNOT_ASSESS, [])


def test_a_part_does_not_depend_on_the_patients_numbers(workspace, request_for):
    request = request_for(8)
    part = fit(request, workspace).part
    for bag in request.bags:
        bag.patient += 4711
    assert fit(request, workspace).part == part


def test_a_method_on_isomap_returns_its_curve(workspace, request_for):
    curve = fit(request_for(12, method="knn3"), workspace).curve
    assert curve.setting == "Isomap dimension"
    assert len(curve.values) == len(curve.scores) > 1
    assert curve.chosen in curve.values


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"classes": ["benign"]}, "only one class"),
        ({"classes": ["benign", "malignant", "worse"]}, "worse has 0"),
    ],
)
def test_a_bad_request_is_refused_with_its_remedy(workspace, request_for, fields, message):
    with pytest.raises(SecondreadError, match=message):
        fit(request_for(4, **fields), workspace)


def test_histograms_that_are_missing_or_from_another_codebook_are_refused(
    simulate, workspace, tables, request_for
):
    part, (bag,) = fit(request_for(4, method="bayes"), workspace).part, simulate(1).bags
    other = type(bag)(bag.values, bag.histograms[:, :5], bag.nuclei, bag.kind)
    for keys in (tables(other), RegionTables(features=tables(bag).features)):
        with pytest.raises(SecondreadError, match="histogram"):
            predict(PredictRequest(part=part, bags=[Bag(tables=[keys])]), workspace)


@pytest.mark.parametrize("method", ["auto", "tree"])
def test_a_damaged_part_is_refused(simulate, simulate_squares, method):
    cohort = simulate_squares(8, embedded=True) if method == "auto" else simulate(8)
    settings, arrays = pack(cohort.train(method).model)
    for name, array in arrays.items():
        for damage in (array.astype(str), np.append(array, np.nan), np.tile(array, (2, 2, 2, 2))):
            if array.size and not name.endswith("kinds"):
                with pytest.raises(SecondreadError, match="damaged"):
                    unpack(settings, arrays | {name: damage})
    for name in settings["model"].keys() - {"type"}:
        broken = copy.deepcopy(settings)
        broken["model"][name] = [None]
        with pytest.raises(SecondreadError, match="damaged"):
            unpack(broken, arrays)
    broken = copy.deepcopy(settings)
    del broken["model"]["sources"][0]["rules"]["cutoffs"]
    with pytest.raises(SecondreadError, match="damaged"):
        unpack(broken, arrays)
    with pytest.raises(SecondreadError, match="another release"):
        unpack(settings | {"format": 99}, arrays)


def test_predicting_imports_no_training_library(workspace, request_for, tmp_path):
    request = request_for(4)
    asked = PredictRequest(part=fit(request, workspace).part, bags=request.bags, explain=True)
    script = f"""
import sys
from pathlib import Path
from secondread.serving.workspace import Workspace
from secondread.store import FolderStore
from secondread_classifier.stages.predict import PredictRequest, predict
workspace = Workspace(FolderStore(Path({str(tmp_path / "store")!r})))
assert predict(PredictRequest.FromString({asked.SerializeToString()!r}), workspace).verdicts
assert not {{"sklearn", "scipy", "cvxpy", "numba"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
