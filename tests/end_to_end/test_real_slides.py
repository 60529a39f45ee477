import csv

import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image, ImageFilter

from secondread.geometry import Window
from secondread.slides import open_path
from secondread.synthetic.cohorts import write_table
from secondread.v1 import result_pb2 as pb
from tests.core.slide_files import write_dicom, write_tiff


def codes(outcome):
    return {pb.ReasonCode.Name(reason.code) for reason in outcome.result.reasons}


def test_each_public_slide_does_what_its_source_implies(session, shared, tmp_path):
    folder = shared / "data" / "slides"
    refusals = {
        "tcga-cr-7395-01a-01-ts1.svs": "--mpp",
        "CropBreastSlide.tiff": "--mpp",
        "CMU-1-Small-Region.jpeg.tiff": "--mpp",
        "CMU-1-Small-Region.webp.tiff": "--mpp",
        "XYC-zlib.ome.tiff": "--mpp",
        "test3-DAPI-2-387.ndpi": "fluorescence",
    }
    others = ["CMU-1-Small-Region.svs", "1065626.svs", "dicom-highdicom"]
    *refused, skin, ihc, blank = session.analyze(
        [folder / n for n in [*refusals, *others]], tmp_path
    )

    for outcome, word in zip(refused, refusals.values(), strict=True):
        assert word in outcome.error.message and outcome.error.exit_status == 2
    assert skin.error is None and skin.result.status != pb.DECIDED
    assert (ihc.result.status, codes(ihc)) == (pb.CANNOT_ASSESS, {"UNLIKE_TRAINING_DATA"})
    assert blank.result.status == pb.CANNOT_ASSESS


def test_the_starter_model_reads_breast_but_not_blur_or_photographs(session, shared, tmp_path):
    breast = shared / "data" / "slides" / "CropBreastSlide.tiff"
    with Image.open(breast) as image:
        image.filter(ImageFilter.GaussianBlur(10)).save(tmp_path / "blurred.png")
    for name in ("astronaut", "coffee"):
        Image.fromarray(getattr(skimage.data, name)()).resize((1024, 1024)).save(
            tmp_path / f"{name}.png"
        )
    paths = [breast, *(tmp_path / f"{name}.png" for name in ("blurred", "astronaut", "coffee"))]
    read, blurred, *photographs = session.analyze(paths, tmp_path / "o", mpp=0.25)

    assert read.result.status == pb.NEEDS_REVIEW and "ADVISORY_MODEL" in codes(read)
    assert (blurred.result.status, codes(blurred)) == (pb.CANNOT_ASSESS, {"OUT_OF_FOCUS"})
    assert [one.result.status for one in photographs] == [pb.CANNOT_ASSESS] * 2


def test_resolution_and_format_change_neither_verdict_nor_count(session, shared, tmp_path):
    paths = []
    with open_path(shared / "data" / "slides" / "CropBreastSlide.tiff", 0.25) as slide:
        for mpp, side_px in (0.25, 1520), (0.5, 760):
            pixels = slide.read(Window(0, 0, side_px, side_px, mpp))
            paths += [tmp_path / f"{kind}{side_px}.{kind}" for kind in ("svs", "tiff", "dcm")]
            tifffile.imwrite(
                paths[-3],
                pixels,
                tile=(240, 240),
                compression="jpeg",
                compressionargs={"level": 80},
                description=f"Aperio Image Library\n{side_px}x{side_px}|AppMag = 20|MPP = {mpp}",
                metadata=None,
            )
            write_tiff(paths[-2], pixels, mpp)
            write_dicom(paths[-1], pixels, mpp=mpp, series=f"1.2.{side_px}")
    results = [outcome.result for outcome in session.analyze(paths, tmp_path / "o")]
    counts = np.array([result.nuclei for result in results])

    assert len({(one.status.name, one.label) for one in results}) == 1 and results[0].label
    assert counts.min() > 200 and counts.max() / counts.min() < 1.05


def test_a_model_trained_on_one_laboratory_reads_a_slide_of_another(session, shared, tmp_path):
    folder = shared / "data" / "breakhis"
    with (folder / "cohort.csv").open(newline="") as file:
        rows = [row | {"path": folder / row["path"]} for row in csv.DictReader(file)]
    session.train(write_table(tmp_path / "cohort.csv", rows[::8]), tmp_path / "model")
    breast = shared / "data" / "slides" / "CropBreastSlide.tiff"
    (outcome,) = session.analyze(breast, tmp_path, model=tmp_path / "model", mpp=0.25)

    assert sum(outcome.result.probabilities.values()) == pytest.approx(1)
    assert outcome.output.exists() and not outcome.result.synthetic
