import csv
import json
import math

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from PIL import Image

import secondread
from secondread import SecondreadError, synthetic
from secondread.synthetic import Focus, Tissue
from secondread.synthetic.cohorts import write_table
from secondread.v1.gateway_pb2 import ListAuditRecordsRequest
from secondread.v1.models_pb2 import GetTrainingPatchRequest

SIDE_PX = 768
LOOK_ALIKE, CANCER = Focus(96, 96, 150, Tissue.ATYPICAL), Focus(288, 288, 150)


def rows_of(cohort, count=None):
    with cohort.open(newline="") as file:
        return [row | {"path": cohort.parent / row["path"]} for row in csv.DictReader(file)][:count]


def patient_with(folder, number, *foci):
    drawn = synthetic.field(
        False, number, width_px=SIDE_PX, height_px=SIDE_PX, patient=number, foci=foci
    )
    Image.fromarray(drawn.rgb).save(folder / f"{number}.jpg", quality=95, subsampling=0)
    label = "malignant" if CANCER in foci else "benign"
    return {"path": folder / f"{number}.jpg", "label": label, "patient": number, "mpp": 0.5}


def marks_file(path, focus, label):
    disc = shapely.Point(2 * focus.x_um, 2 * focus.y_um).buffer(focus.diameter_um + 30)
    properties = {"objectType": "annotation", "classification": {"name": label}}
    feature = {"type": "Feature", "geometry": disc.__geo_interface__, "properties": properties}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    return path


@pytest.fixture(scope="module")
def confounded(tmp_path_factory, session):
    """In training, a harmless look-alike is seen only beside cancers. Gives rows and a model."""
    folder = tmp_path_factory.mktemp("confounded")
    rows = [patient_with(folder, 100 + n, *[LOOK_ALIKE, CANCER] * (n % 2)) for n in range(20)]
    return rows, session.train(write_table(folder / "cohort.csv", rows), name="before")


def test_marking_ten_look_alikes_removes_most_false_alarms_on_other_patients(
    session, confounded, tmp_path
):
    rows, before = confounded
    benign = marks_file(tmp_path / "marks.geojson", LOOK_ALIKE, "benign")
    marked = [row | {"marks": benign if row["label"] == "malignant" else ""} for row in rows]
    after = session.train(write_table(tmp_path / "marked.csv", marked))
    others = [patient_with(tmp_path, 200 + n, LOOK_ALIKE)["path"] for n in range(6)]
    others += [patient_with(tmp_path, 300 + n, CANCER)["path"] for n in range(3)]

    def alarms(model):
        found = session.analyze(others, model=model.sha256, mpp=0.5)
        alarmed = [
            one.result.label == "malignant"
            or any("a part of it looks malignant" in why.message for why in one.result.reasons)
            for one in found
        ]
        return sum(alarmed[:6]), sum(alarmed[6:])

    (false_before, _), (false_after, cancers) = alarms(before), alarms(after)
    assert "10 of 10 marked regions were used as patch labels." in after.manifest.notes
    assert false_before >= 3 and false_after < false_before / 2 and cancers == 3


def test_a_mark_worse_than_its_slides_label_is_refused(session, confounded, tmp_path):
    malignant = marks_file(tmp_path / "marks.geojson", LOOK_ALIKE, "malignant")
    rows = [row | {"marks": malignant} for row in confounded[0]]
    with pytest.raises(SecondreadError, match="Slide 100 is labelled benign, but a region"):
        session.train(write_table(tmp_path / "marked.csv", rows))


def test_suggestions_are_unlabelled_regions_and_can_be_marked(session, confounded, tmp_path):
    rows, model = confounded
    cohort, out = write_table(tmp_path / "cohort.csv", rows[:8]), tmp_path / "out"
    found, _ = session.suggest(cohort, out, model=model, count=3)

    assert len({(one.slide, one.x, one.y) for one in found}) == 3
    assert {one.slide for one in found} <= {"101", "103", "105", "107"}
    with (out / "suggestions.csv").open() as file:
        assert [row["slide"] for row in csv.DictReader(file)] == [one.slide for one in found]
    edited = {one.outlines for one in found}
    for file in edited:
        file.write_text(file.read_text().replace("to mark", "malignant"))
    again, _ = session.suggest(cohort, tmp_path / "again", model=model, marks=list(edited))
    places = [{(one.slide, one.x, one.y) for one in some} for some in (found, again)]
    assert len(again) == 20 and places[0].isdisjoint(places[1])


def test_similar_patches_are_of_the_same_lesion_and_each_fetch_is_audited(
    session, confounded, tmp_path
):
    def fetches():
        request, found = ListAuditRecordsRequest(page_size=100), []
        while True:
            page = session.connection.stub.ListAuditRecords(request)
            found += [one.ids[1] for one in page.records if one.method == "GetTrainingPatch"]
            if not (token := page.next_page_token):
                return found
            request.page_token = token

    _, model = confounded
    image = patient_with(tmp_path, 301, CANCER)["path"]
    options = {"model": model, "mpp": 0.5}
    earlier = len(fetches())
    patches, _ = session.similar(image, tmp_path / "out", count=3, **options)

    assert len({patch.slide for patch in patches}) == 3
    for patch in patches:
        assert patch.label == "malignant"
        assert math.dist((patch.x_um, patch.y_um), (CANCER.x_um, CANCER.y_um)) < 128
    assert (tmp_path / "out/similar.html").read_text().count("data:image/jpeg") == 4
    assert fetches()[earlier:] == [patch.image for patch in patches]
    with pytest.raises(SecondreadError, match="No region 7"):
        session.similar(image, tmp_path / "out", region=7, **options)
    assert not (tmp_path / "out/similar.html").exists()
    stranger = GetTrainingPatchRequest(model=model.sha256, image=session.connection.register(image))
    with pytest.raises(SecondreadError, match="not trained on that image"):
        session.connection.call(session.connection.stub.GetTrainingPatch, stranger)
    exported = session.models.export(model, tmp_path / "shared.model")
    with (
        secondread.connect(store=tmp_path / "elsewhere") as other,
        pytest.raises(SecondreadError, match="no record of the model's training"),
    ):
        other.similar(image, model=exported, mpp=0.5)


def test_features_are_one_table_with_slides_and_patients(session, cohort, model, tmp_path):
    rows = [{"path": r["path"], "patient": "=1+1", "mpp": r["mpp"]} for r in rows_of(cohort, 2)]
    unlabelled = write_table(tmp_path / "c.csv", rows)
    for name in "f.parquet", "f.csv":
        session.features(unlabelled, tmp_path / name, model=model)
    table = pq.read_table(tmp_path / "f.parquet").to_pandas()
    with (tmp_path / "f.csv").open() as file:
        text = list(csv.DictReader(file))
    (outcome,) = session.analyze(rows[1]["path"], model=model, mpp=0.5)

    assert list(table.slide) == [row["slide"] for row in text] == [r["path"].stem for r in rows]
    assert (table.patient[0], text[0]["patient"]) == ("=1+1", "'=1+1")
    assert float(text[1]["area_um2_median"]) == pytest.approx(
        outcome.regions.area_um2_median[0], 1e-5
    )
    assert table.nuclei_patch_area_um2[1] > 1.3 * table.nuclei_patch_area_um2[0]
    assert outcome.result.in_training_set


def test_embeddings_made_elsewhere_are_a_block(session, cohort, tmp_path):
    """The files say the opposite of the tissue, so only they can give these labels."""

    def embedded(row, signal):
        path = tmp_path / f"{row['path'].stem}-{signal}.h5"
        with h5py.File(path, "w") as file:
            file["coords"] = [(x, y) for x in (0, 192) for y in (0, 192)]
            file["features"] = np.random.default_rng(list(path.stem.encode())).normal(
                signal, 1, (4, 16)
            )
        return path

    rows = rows_of(cohort, 10)
    rows = [row | {"embeddings": embedded(row, 3 * (row["label"] == "benign"))} for row in rows]
    trained = session.train(write_table(tmp_path / "c.csv", rows[:8]), features="embedding")

    def analysed(**options):
        return session.analyze(rows[8]["path"], model=trained.sha256, mpp=0.5, **options)[0]

    assert [block.name for block in trained.manifest.recipe.blocks] == ["nuclei", "imported"]
    labels = [analysed(embeddings=embedded(rows[8], signal)).result.label for signal in (3, 0)]
    assert labels == ["benign", "malignant"]
    assert "--embeddings" in analysed().error.message
    with pytest.raises(SecondreadError, match="on every row, or on none"):
        session.train(write_table(tmp_path / "c.csv", [*rows[:7], rows[7] | {"embeddings": ""}]))


def test_calibrating_leaves_out_whom_the_model_has_seen_and_keeps_its_warning(
    session, cohort, model, command, tmp_path
):
    with pytest.raises(SecondreadError, match="None of the images can be used"):
        session.calibrate(model, cohort)
    fresh = rows_of(synthetic.write_cohort(tmp_path / "new", patients=6, seed=3, width_px=384))
    fresh = [row | {"patient": f"new-{n}", "slide": f"new-{n}"} for n, row in enumerate(fresh)]
    fresh[0]["patient"] = "synthetic-001"
    rows = [*fresh, rows_of(cohort)[5]]
    calibrated = session.calibrate(model, write_table(tmp_path / "c.csv", rows), name="Second site")
    card = command("models", "show", "Second site").stdout

    assert any(note.startswith("2 of 7 images were left out") for note in calibrated.manifest.notes)
    counts = [
        sum(sum(s.patients) for s in m.manifest.sources)
        for m in (session.models.add(model), calibrated)
    ]
    assert counts[1] == counts[0] + 5
    assert calibrated.manifest.patients_assumed and "no `patient` column" in card
    assert "benign: 20 patients" in card and "AUC" in card and "0.5 µm per pixel" in card
    with pytest.raises(SecondreadError, match="trained on"):
        session.evaluate(
            write_table(tmp_path / "c.csv", fresh[1:]), tmp_path, model=calibrated.sha256
        )


def test_suggestions_on_a_slide_are_polygons_and_include_its_lesion(session, model, tmp_path):
    slide = tmp_path / "slide.tiff"
    (lesion,) = synthetic.write_slide(slide, width_px=2304, height_px=2304, lesions=1)
    table = write_table(tmp_path / "c.csv", [{"path": slide, "label": "benign"}])
    found, _ = session.suggest(table, tmp_path / "out", model=model, count=4)

    alarms = [(one.x, one.y) for one in found if "on a slide that is benign" in one.why]
    assert alarms and all(math.dist(at, lesion.centre_px) < lesion.size_px for at in alarms)
    outlines = json.loads(found[0].outlines.read_text())["features"]
    assert [shapely.geometry.shape(one["geometry"]).area > 0 for one in outlines] == [True] * 4
