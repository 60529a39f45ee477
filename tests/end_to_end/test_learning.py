import csv
import json
import zipfile

import pyarrow.parquet as pq
import pytest

import secondread
from secondread import SecondreadError, synthetic
from secondread.synthetic.cohorts import write_table


def edited(cohort, out, edit, count=None):
    with cohort.open(newline="") as file:
        rows = [row | {"path": cohort.parent / row["path"]} for row in csv.DictReader(file)]
    return write_table(out, [row | edit(n, row) for n, row in enumerate(rows[:count])])


def test_a_model_file_names_no_patient_and_is_the_same_each_time(session, cohort, model, tmp_path):
    assert b"synthetic-0" not in model.read_bytes() and b"cohort" not in model.read_bytes()
    with zipfile.ZipFile(model) as archive:
        assert json.loads(archive.read("manifest.json"))["classes"] == ["benign", "malignant"]
    session.train(cohort, tmp_path / "again.model")
    assert (tmp_path / "again.model").read_bytes() == model.read_bytes()


def test_methods_are_compared_on_the_same_patients(session, cohort, tmp_path):
    small = edited(
        cohort,
        tmp_path / "c.csv",
        lambda n, row: {"site": "ab"[n // 2 % 2], "reader_1": row["label"] if n else "malignant"},
        count=16,
    )
    methods = ["auto", "mil-svm", "knn3"]
    metrics, _ = session.evaluate(
        small, tmp_path / "o", methods=methods, by="site", folds=2, size=16, sample_px=2048
    )

    assert list(metrics) == methods
    for levels in metrics.values():
        assert levels["slide"]["n"] == levels["patient"]["n"] == 16
        assert set(levels["slide"]["subgroups"]) == {"a", "b"}
        assert set(levels["patient"]["readers"]) == {"reader_1"}
    assert metrics["mil-svm"]["slide"]["auc"] > 0.9
    with (tmp_path / "o" / "predictions.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 3 * 16
    assert "mil-svm" in (tmp_path / "o" / "report.html").read_text()


def test_the_first_papers_preset_runs_on_the_cohorts_own_split(session, cohort, tmp_path):
    split = edited(
        cohort, tmp_path / "c.csv", lambda n, _: {"split": "test" if n < 4 else "train"}, 12
    )
    metrics, _ = session.evaluate(split, tmp_path / "o", preset="dundar2011")
    trained = session.train(split, tmp_path / "m", preset="dundar2011")
    again, _ = session.evaluate(split, tmp_path / "o", model=tmp_path / "m")

    assert (trained.manifest.recipe.segmenter, trained.manifest.patients["benign"]) == ("gmm", 4)
    assert metrics["mil-svm"]["slide"]["n"] == again["model"]["slide"]["n"] == 4
    assert metrics["mil-svm"]["slide"]["confusion"] == again["model"]["slide"]["confusion"]


def test_a_model_is_not_measured_on_what_it_was_trained_on(session, cohort, model, tmp_path):
    with pytest.raises(SecondreadError, match="trained on 40 of these images"):
        session.evaluate(cohort, tmp_path / "o", model=model)
    fresh = synthetic.write_cohort(tmp_path / "new", patients=4, seed=3, width_px=384)
    same = edited(fresh, tmp_path / "c.csv", lambda n, _: {"patient": f"synthetic-00{n + 1}"})
    with pytest.raises(SecondreadError, match="trained on 4 of these patients"):
        session.evaluate(same, tmp_path / "o", model=model)
    with secondread.connect(store=tmp_path / "elsewhere") as other:
        _, notes = other.evaluate(same, tmp_path / "o", model=model)
    assert any("overlap" in note and "unchecked" in note for note in notes)


def test_classes_are_ordered_by_the_user_and_not_the_alphabet(session, cohort, tmp_path):
    def grade(n, row):
        return {"label": "UDH" if row["label"] == "benign" else ("ADH", "DCIS")[n // 2 % 2]}

    graded = edited(cohort, tmp_path / "c.csv", grade, 16)
    options = {"method": "linear-svm", "out": tmp_path / "m"}
    with pytest.raises(SecondreadError, match="--positive"):
        session.train(graded, **options)
    three = session.train(graded, positive="udh,ADH,DCIS", **options)
    groups = {"actionable": ["ADH", "DCIS"]}
    two = session.train(graded, groups=groups, positive="actionable", **options)

    assert three.manifest.classes == ["UDH", "ADH", "DCIS"]
    assert two.manifest.classes == ["UDH", "actionable"]


def test_a_bad_cohort_is_refused_with_its_cause(session, cohort, tmp_path):
    def refusal(edit, **options):
        with pytest.raises(SecondreadError) as caught:
            session.train(edited(cohort, tmp_path / "c.csv", edit, 8), tmp_path / "m", **options)
        assert caught.value.exit_status == 2 and not (tmp_path / "m").exists()
        return caught.value.message

    first = next(cohort.parent.glob("*001*")).read_bytes()
    (tmp_path / "copy.jpg").write_bytes(first)
    (tmp_path / "cut.jpg").write_bytes(first[:5000])
    assert "one class" in refusal(lambda *_: {"label": "benign"})
    assert "listed twice" in refusal(lambda n, _: {"path": "copy.jpg"} if n == 2 else {})
    assert "cut.jpg: " in refusal(lambda n, _: {"path": "cut.jpg"} if n == 2 else {})
    assert "--mpp" in refusal(lambda *_: {"mpp": ""})
    assert "gentle-boost" in refusal(lambda *_: {}, method="xgboost")
    assert "--features" in refusal(lambda *_: {}, method="knn3", features="paper")


def test_a_codebook_encodes_other_images(session, cohort, field, tmp_path):
    few = edited(cohort, tmp_path / "c.csv", lambda *_: {}, 2)
    codebook = session.textons.fit(few, tmp_path / "codebook", bank="schmid", size=24)
    images = [field("a.jpg"), field("b.jpg", malignant=True)]
    session.textons.encode(images, tmp_path / "o", codebook=codebook, mpp=0.5)
    table = pq.read_table(tmp_path / "o" / "histograms.parquet").to_pydict()

    assert table["image"] == ["a", "b"]
    assert [sum(row) for row in table["histogram"]] == pytest.approx([1, 1], abs=1e-4)
    assert table["histogram"][0] != table["histogram"][1]
    (other,) = session.textons.encode(images[0], tmp_path, codebook=codebook, bank="lm", mpp=0.5)
    assert "schmid" in other.error.message
    with pytest.raises(SecondreadError, match="not a secondread codebook"):
        session.textons.encode(images[0], tmp_path, codebook=images[1], mpp=0.5)
