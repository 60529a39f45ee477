import copy
import doctest
import gc
import importlib
import inspect
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas
import pytest
import shapely
import typer
from google.protobuf.json_format import MessageToDict
from PIL import Image

import secondread
from secondread import SecondreadError, synthetic
from secondread.cli.app import app
from secondread.client.inputs import RecipeOptions
from secondread.client.session import Session
from secondread.client.views import bare, named
from secondread.store.sources import content_hash
from secondread.v1 import result_pb2 as pb
from tests.core.test_marks import drawn


def pixels(path):
    return np.asarray(Image.open(path))


def test_a_status_equals_its_name_and_its_number():
    message = pb.Result(status=pb.NEEDS_REVIEW, reasons=[{"code": pb.UNCERTAIN}], label="benign")
    result = named(pb.CaseResult(slides=[message])).slides[0]

    assert result.status == "NEEDS_REVIEW" == result.status.name == f"{result.status}"
    assert result.status != "DECIDED" and not result.status != "NEEDS_REVIEW"  # noqa: SIM202
    assert result.status == pb.NEEDS_REVIEW and result.status in ("DECIDED", "NEEDS_REVIEW")
    with pytest.warns(UserWarning, match="never by its name"):
        assert result.status in {pb.NEEDS_REVIEW}
    assert pb.Status.Name(result.status) == str(result.status) and "UNCERTAIN" in [
        reason.code for reason in result.reasons
    ]
    assert isinstance(result, pb.Result) and type(bare(result)) is pb.Result
    assert result == message == result and MessageToDict(result) == MessageToDict(message)
    for same in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert same == result and same.status == "NEEDS_REVIEW"


def test_pixels_give_what_their_file_gives_and_need_no_folder(session, model, field):
    file = field("a.jpg", malignant=True)
    slides = {"file": file, "<b>array": pixels(file), "pillow": Image.fromarray(pixels(file))}
    outcomes = session.analyze(slides, model=model, mpp=0.5)
    table, (first, second, _) = outcomes.table, outcomes

    assert table["slide"].tolist() == [*slides] and table["p_malignant"].nunique() == 1
    assert first.result.status == table["status"][0] and first.result.label == "malignant"
    assert len(second.nuclei) == second.result.nuclei and second.regions["rank"][0] == 1
    for shown in outcomes, second, second.result:
        assert "malignant" in shown._repr_html_() and "<b>" not in shown._repr_html_()
    assert "data:image/jpeg" in second._repr_html_()
    folder = outcomes.out
    del outcomes, first, second, shown, _
    gc.collect()
    assert not folder.exists()


def test_regions_may_be_shapes_and_labels_are_an_array(session, field):
    (one,) = session.segment(pixels(field("a.jpg")), mpp=0.5, regions=shapely.box(0, 0, 190, 384))

    assert one.labels.shape == (384, 384) and "data:image/jpeg" in one._repr_html_()
    inside = one.nuclei
    assert len(inside) > 10 and set(inside["id"]) <= set(np.unique(one.labels))
    with pytest.raises(SecondreadError, match="Only an outcome of analyze has regions"):
        one.regions  # noqa: B018


def test_a_table_gives_each_patient_one_verdict_over_all_their_slides(session, model, field):
    benign, malignant = field("a.jpg"), field("b.jpg", malignant=True)
    rows = [(benign, "007"), (malignant, "007"), (benign, "7"), ("absent.png", "7"), (benign, "8")]
    frame = pandas.DataFrame(rows, columns=["path", "patient"]).assign(mpp=0.5, slide=[*"ABCDE"])
    outcomes = session.analyze(frame, model=model)
    verdicts = {name: (one.status, one.label) for name, one in outcomes.patients.items()}

    assert [one.name for one in outcomes if one.error] == ["D"]
    assert verdicts["007"][1] == "malignant" and verdicts["8"] == ("DECIDED", "benign")
    assert verdicts["7"] == ("NEEDS_REVIEW", "benign")
    assert outcomes.table["patient"].tolist() == frame["patient"].tolist()
    assert "C; D,7,NEEDS_REVIEW,benign" in (outcomes.out / "patients.csv").read_text()
    with pytest.raises(SecondreadError, match="names 3 patients"):
        session.analyze(frame, model=model, accession="one")


def test_a_dataframe_or_a_folder_of_classes_trains_as_its_table_does(session, cohort, tmp_path):
    frame = pandas.read_csv(cohort, dtype=str).head(12)
    frame["path"] = [cohort.parent / name for name in frame["path"]]
    frame.drop(columns="source").to_csv(tmp_path / "c.csv", index=False)
    for row in frame.itertuples():
        (folder := tmp_path / "classes" / row.label / row.patient).mkdir(parents=True)
        (folder / row.path.name).symlink_to(row.path)
    named_frame = frame.drop(columns="source").assign(surname="Lovelace")
    from_file, from_frame, from_folder = (
        session.train(source, method="linear-svm", mpp=0.5)
        for source in (tmp_path / "c.csv", named_frame, tmp_path / "classes")
    )

    assert from_frame.sha256 == from_file.sha256 and "6 benign" in from_frame._repr_html_()
    assert from_folder.manifest.patients == {"benign": 6, "malignant": 6}
    assert "taken as a patient: synthetic-001" in from_folder.manifest.notes[0]
    jobs = (file for file in session.connection.local.root.glob("jobs/**/*") if file.is_file())
    kept = b"".join(file.read_bytes() for file in jobs)
    assert b"synthetic-001" in kept and b"Lovelace" not in kept


def test_rows_on_the_unused_side_of_a_split_are_not_sent(session, model, cohort, field, tmp_path):
    frame = pandas.read_csv(cohort, dtype=str).head(12).assign(split="train")
    frame["path"] = [cohort.parent / name for name in frame["path"]]
    unseen = field("unseen.jpg", seed=77)
    row = {"path": unseen, "patient": "Babbage", "label": "benign", "split": "test"}
    frame = pandas.concat([frame, pandas.DataFrame([row])], ignore_index=True)
    marks = drawn(tmp_path / "m.geojson", "benign", slide=(sha256 := content_hash([unseen])))
    trained = session.train(frame, method="linear-svm", mpp=0.5, marks=marks)

    assert "Marks on test slides were not used: unseen." in trained.manifest.notes
    files = [file for file in session.connection.local.root.rglob("*") if file.is_file()]
    assert not any(sha256 in str(file) for file in files)
    assert not any(b"Babbage" in file.read_bytes() for file in files if "jobs" in file.parts)
    with pytest.raises(SecondreadError, match="No row's split is test"):
        session.evaluate(frame.head(12), model=model)


def test_a_models_name_is_hidden_by_no_folder_and_no_retired_model(
    session, cohort, tmp_path, monkeypatch
):
    frame = pandas.read_csv(cohort, dtype=str).head(14)
    frame["path"] = [cohort.parent / name for name in frame["path"]]
    old, new = (session.train(frame.head(n), name="twice", method="linear-svm") for n in (12, 14))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "twice").mkdir()
    with pytest.raises(SecondreadError, match="2 models have this name"):
        session.models.add("twice")
    session.models.retire(old)
    assert session.models.add("twice").sha256 == new.sha256


def test_every_column_given_to_by_is_reported(session, cohort):
    frame = pandas.read_csv(cohort).head(12).assign(Site=[*"AABB"] * 3, grade=[1, 2, 3] * 4)
    frame["path"] = [cohort.parent / name for name in frame["path"]]
    found = session.evaluate(frame, methods="linear-svm", folds=2, by=["site", "grade"])
    metrics, notes = found
    groups = metrics["linear-svm"]["slide"]["subgroups_by"]

    assert {name: "".join(sorted(groups[name])) for name in groups} == {
        "site": "AB",
        "grade": "123",
    }
    assert notes == found.notes and found.table["n"].tolist() == [12, 12]
    assert len(found.predictions) == 12 and "fault" in found.mistakes
    assert "linear-svm" in found._repr_html_()


def test_an_option_has_its_old_name_too(session, model, field, tmp_path):
    session.analyze(field("a.jpg"), tmp_path, model=model, mpp=0.5, nucleus_outlines=True)
    assert (tmp_path / "a/nuclei.geojson").exists()
    with pytest.raises(SecondreadError, match="methods is another name for method"):
        session.evaluate("c.csv", methods="auto", method="auto")


def test_each_option_of_a_command_is_a_parameter_of_the_same_name(session):
    commands = typer.main.get_command(app).commands
    pairs = [(command, getattr(session, name, None)) for name, command in commands.items()]
    pairs += [
        (c, getattr(session.textons, name)) for name, c in commands["textons"].commands.items()
    ]
    verbs = [(command, verb) for command, verb in pairs if callable(verb)]
    assert len(verbs) >= 7
    for command, verb in verbs:
        options = {o[2:].replace("-", "_") for p in command.params for o in p.opts if o[:2] == "--"}
        assert options - {"store", "server", "ray"} <= {*parameters(verb)}, command.name


def parameters(function):
    names = [*inspect.signature(function).parameters]
    return [*names, *RecipeOptions.__annotations__] if "options" in names else names


def test_every_public_parameter_is_documented(session):
    functions = [secondread.connect]
    for part in session, session.textons, session.jobs, session.cases, session.models:
        functions += [f for name, f in inspect.getmembers(part, callable) if name[0] != "_"]
    for function in functions:
        text = inspect.getdoc(function) or ""
        text += inspect.getdoc(Session.train) if "options:" in text else ""
        lacking = {n for n in parameters(function) if not re.search(f"(`| ){n}(`|:)", text)}
        assert text and lacking <= {"options"}, function.__name__


def test_the_examples_in_docstrings_run(session, cohort, tmp_path, monkeypatch):
    (tmp_path / "demo").symlink_to(cohort.parent)
    monkeypatch.chdir(tmp_path)
    for name in "connecting", "session", "textons", "jobs", "cases", "models", "research", "views":
        module = importlib.import_module(f"secondread.client.{name}")
        failed, tried = doctest.testmod(module, extraglobs={"session": session})
        assert tried and not failed, name


def test_pandas_is_needed_only_for_tables(home, tmp_path):
    Image.fromarray(synthetic.field(False, 1, width_px=128, height_px=128).rgb).save(
        tmp_path / "a.png"
    )
    (tmp_path / "t.csv").write_text("path,mpp\na.png,0.5")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    program = f"""
import secondread
with secondread.connect(store={str(home / "store")!r}) as session:
    (one,) = session.segment("t.csv")
print(one.labels.shape)
one.nuclei
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"(128, 128)\n" and b"pip install pandas" in done.stderr, done.stderr
