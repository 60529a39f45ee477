import csv
import hashlib
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import tifffile
from google.protobuf import json_format
from PIL import Image, ImageFilter

import secondread
from secondread import SecondreadError, synthetic
from secondread.v1 import result_pb2 as pb


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def codes(result):
    return {pb.ReasonCode.Name(reason.code) for reason in result.reasons}


def boxes(path, *corners):
    features = [
        {
            "type": "Feature",
            "properties": {"name": f"={number}+1"},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x, y], [right, y], [right, bottom], [x, bottom], [x, y]]],
            },
        }
        for number, (x, y, right, bottom) in enumerate(corners)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_new_patients_get_the_right_verdicts_and_all_their_files(session, model, field, tmp_path):
    slides = [field(f"{n}.jpg", malignant=n % 2 == 1, seed=n) for n in range(8)]
    outcomes = session.analyze(slides, tmp_path / "out", model=model, mpp=0.5)

    assert [one.result.label for one in outcomes] == ["benign", "malignant"] * 4
    decided = {one.result.label for one in outcomes if one.result.status == pb.DECIDED}
    assert decided == {"benign", "malignant"}
    folder = tmp_path / "out" / "1"
    result = json_format.Parse((folder / "result.json").read_text(), pb.Result())
    assert result.slide_sha256 == hashlib.sha256(slides[1].read_bytes()).hexdigest()
    assert result.model_sha256 == hashlib.sha256(model.read_bytes()).hexdigest()
    assert sum(result.probabilities.values()) == pytest.approx(1)
    assert result.synthetic and result.regions[0].explanation.text
    assert pq.read_metadata(folder / "nuclei.parquet").num_rows == result.nuclei > 50
    assert [int(row["nuclei"]) for row in rows(folder / "regions.csv")] == [result.nuclei]
    assert [row["slide"] for row in rows(tmp_path / "out" / "summary.csv")] == list("01234567")
    assert outcomes[1].output.exists() and (tmp_path / "out" / "index.html").exists()


def test_results_do_not_depend_on_threads_or_on_the_cache(session, model, tmp_path):
    slide = tmp_path / "slide.tiff"
    (lesion,) = synthetic.write_slide(slide, width_px=2400, height_px=2100, lesions=1, patient=77)
    session.analyze(slide, tmp_path / "a", model=model)
    session.analyze(slide, tmp_path / "cached", model=model)
    with secondread.connect(store=tmp_path / "other", threads=1) as single:
        (outcome,) = single.analyze(slide, tmp_path / "single", model=model)

    for name in ("result.json", "regions.csv", "regions.geojson", "nuclei.parquet"):
        copies = {
            (tmp_path / run / "slide" / name).read_bytes() for run in ("a", "cached", "single")
        }
        assert len(copies) == 1, name
    top = rows(tmp_path / "a" / "slide" / "regions.csv")[0]
    assert lesion.contains(float(top["x"]), float(top["y"]))
    assert outcome.result.label == "malignant"


def test_a_bad_slide_fails_alone_and_is_never_benign(session, model, field, tmp_path):
    good = field("good.jpg", malignant=True)
    (tmp_path / "cut.jpg").write_bytes(field("whole.jpg").read_bytes()[:9000])
    Image.new("RGB", (600, 600), (243, 243, 240)).save(tmp_path / "glass.png")
    Image.open(tmp_path / "whole.jpg").filter(ImageFilter.GaussianBlur(6)).save(
        tmp_path / "blur.png"
    )
    dark = np.zeros((400, 400, 3), np.uint8)
    dark[..., 2] = 255 - np.asarray(Image.open(good).convert("L").resize((400, 400))) // 2 - 127
    Image.fromarray(dark).save(tmp_path / "dapi.png")
    names = ["cut.jpg", "absent.png", "dapi.png", "glass.png", "blur.png", "good.jpg"]
    *bad, last = session.analyze(
        [tmp_path / n for n in names], tmp_path / "o", model=model, mpp=0.5
    )

    assert last.result.label == "malignant"
    assert [one.error is not None for one in bad] == [True, True, True, False, False]
    assert [codes(one.result) for one in bad[3:]] == [{"NO_TISSUE"}, {"OUT_OF_FOCUS"}]
    for row in rows(tmp_path / "o" / "summary.csv")[:-1]:
        assert (row["status"], row["label"], row["p_benign"]) == ("CANNOT_ASSESS", "", "")


def test_a_failed_run_does_not_leave_the_earlier_verdict_in_place(session, model, field, tmp_path):
    slide, folder = field("case.jpg"), tmp_path / "out" / "case"
    session.analyze(slide, tmp_path / "out", model=model, mpp=0.5)
    (folder / "my notes.txt").write_text("mine")
    (outcome,) = session.analyze(slide, tmp_path / "out", model=model)

    assert "--mpp" in outcome.error.message
    assert {path.name for path in folder.iterdir()} == {"my notes.txt", "result.json"}
    assert json.loads((folder / "result.json").read_text())["status"] == "CANNOT_ASSESS"


def test_a_corrupt_tile_keeps_a_benign_slide_from_being_called_benign(session, model, tmp_path):
    slide = tmp_path / "slide.tiff"
    synthetic.write_slide(slide, width_px=2400, height_px=2100, patient=78)
    (before,) = session.analyze(slide, tmp_path / "before", model=model)
    with tifffile.TiffFile(slide) as tiff:
        page = tiff.pages[0]
        middle = len(page.dataoffsets) // 2
        offset, size = page.dataoffsets[middle], page.databytecounts[middle]
    with slide.open("r+b") as file:
        file.seek(offset)
        file.write(b"\x07" * size)
    (after,) = session.analyze(slide, tmp_path / "after", model=model)

    assert before.result.label == "benign"
    assert (after.result.status, after.result.label) == (pb.CANNOT_ASSESS, "")
    assert "UNREADABLE" in codes(after.result)


def test_a_drawn_region_that_cannot_be_scored_holds_back_benign(session, model, field, tmp_path):
    slide = field("case.jpg", size_px=512)
    beside_glass = Image.new("RGB", (900, 512), (244, 244, 244))
    beside_glass.paste(Image.open(slide))
    beside_glass.save(slide, quality=95, subsampling=0)
    regions = boxes(tmp_path / "r.geojson", (0, 0, 400, 400), (780, 380, 860, 460))
    (outcome,) = session.analyze(slide, tmp_path / "o", model=model, mpp=0.5, regions=regions)

    assert (outcome.result.status, outcome.result.label) == (pb.NEEDS_REVIEW, "benign")
    assert "INCOMPLETE" in codes(outcome.result)
    assert [region.name for region in outcome.result.regions] == ["=0+1", "=1+1"]
    assert [row["name"] for row in rows(tmp_path / "o/case/regions.csv")] == ["'=0+1", "'=1+1"]

    outside = boxes(tmp_path / "far.geojson", (9000, 9000, 9500, 9500))
    (refused,) = session.analyze(slide, tmp_path / "o", model=model, mpp=0.5, regions=outside)
    assert "outside" in refused.error.message


def test_a_case_takes_its_worst_slide_and_can_be_deleted(session, model, field, tmp_path):
    slides = [field("a.jpg", seed=21), field("b.jpg", malignant=True, seed=22)]
    outcomes = session.analyze(slides, tmp_path / "o", model=model, mpp=0.5, accession="S27/1 é")
    (job,) = session.jobs.list("S27/1 é")

    assert job.result.label == outcomes[0].case.label == "malignant"
    assert json.loads((tmp_path / "o" / "case.json").read_text())["label"] == "malignant"
    assert [one.result.accession for one in outcomes] == ["S27/1 é"] * 2
    removed = session.jobs.delete("S27/1 é")
    assert (removed.jobs, removed.slides) == (1, 2)
    assert all(slide.exists() for slide in slides)


def test_outputs_never_replace_inputs_or_each_other(session, model, field, tmp_path):
    slide = field("case.jpg")
    with pytest.raises(SecondreadError, match="both be written as Case"):
        session.analyze([slide, field("Case.png")], tmp_path / "o", model=model, mpp=0.5)
    (tmp_path / "case").mkdir()
    regions = boxes(tmp_path / "case" / "regions.geojson", (0, 0, 300, 300))
    with pytest.raises(SecondreadError, match="one of the inputs"):
        session.analyze(slide, tmp_path, model=model, mpp=0.5, regions=regions)
    Image.open(slide).save(tmp_path / "scan.tif")
    with pytest.raises(SecondreadError, match="one of the inputs"):
        session.segment(tmp_path / "scan.tif", tmp_path, mpp=0.5)


def test_the_starter_model_never_decides(session, field, tmp_path):
    (outcome,) = session.analyze(field("case.jpg", malignant=True), tmp_path / "o", mpp=0.5)

    assert outcome.error is None and outcome.result.status != pb.DECIDED
    assert session.models.get().manifest.advisory


@pytest.mark.parametrize("segmenter", ["network", "stain", "gmm"])
def test_segment_gives_a_row_for_each_label(session, field, tmp_path, segmenter):
    (outcome,) = session.segment(field("a.jpg"), tmp_path / "o", segmenter=segmenter, mpp=0.4)
    labels = tifffile.imread(outcome.output)

    assert labels.shape == (384, 384)
    table = rows(tmp_path / "o" / "a.csv")
    assert [int(row["id"]) for row in table] == np.unique(labels)[1:].tolist()
    hits = [labels[int(float(row["y"])), int(float(row["x"]))] == int(row["id"]) for row in table]
    assert len(table) > 30 and np.mean(hits) > 0.9
