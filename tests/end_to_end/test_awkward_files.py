import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
import tifffile
from PIL import Image

from secondread import SecondreadError, synthetic
from secondread.synthetic.cohorts import write_table
from secondread.v1 import result_pb2 as pb


def tissue(malignant=False, size_px=384):
    return synthetic.field(malignant, 7001, width_px=size_px, height_px=size_px, patient=7001).rgb


def saved(path, rgb, **options):
    Image.fromarray(rgb).save(path, "PNG", **options)
    return path


def damaged(slide, malignant):
    """A slide with no pyramid, and a corrupt tile on its glass."""
    rgb = np.full((1024, 4608, 3), 243, np.uint8)
    rgb[:768, :768] = tissue(malignant, 768)
    tifffile.imwrite(slide, rgb, tile=(256, 256), compression="zlib")
    with tifffile.TiffFile(slide) as tiff:
        offset = tiff.pages[0].dataoffsets[14]
    with slide.open("r+b") as file:
        file.seek(offset)
        file.write(b"\x07" * 32)
    return slide


def test_ink_over_the_side_of_a_field_is_never_benign(session, model, tmp_path):
    inks = {
        "green": (30, 130, 90),
        "black": (35, 35, 40),
        "red": (215, 40, 50),
        "orange": (245, 140, 30),
        "yellow": (240, 225, 60),
        "violet": (110, 40, 170),
        "pink": (250, 60, 160),
    }
    rgb, hidden = tissue(size_px=512), (tissue(True, 512)[:, :200] / 255) ** 0.3
    paths = [saved(tmp_path / "clean.png", rgb)]
    for name, ink in inks.items():
        rgb[:, :200] = hidden * ink
        paths.append(saved(tmp_path / f"{name}.png", rgb))
    clean, *inked = session.analyze(paths, tmp_path / "o", model=model, mpp=0.5)

    assert (clean.result.status, clean.result.label) == (pb.DECIDED, "benign")
    assert [one.name for one in inked if one.error or one.result.status == pb.DECIDED] == []


def test_the_way_a_file_is_saved_does_not_change_the_result(session, model, tmp_path):
    rgb, turned = tissue(), Image.Exif()
    turned[0x0112] = 6
    tifffile.imwrite(tmp_path / "deep.tif", rgb.astype(np.uint16) * 257)
    Image.fromarray(rgb).convert("CMYK").save(tmp_path / "cmyk.tif")
    saved(tmp_path / "turned.png", np.rot90(rgb), exif=turned)
    saved(tmp_path / "alpha.png", np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]))
    saved(tmp_path / "misnamed.svs", rgb)
    paths = [*tmp_path.iterdir(), saved(tmp_path / "clean.png", rgb)]
    *others, clean = (
        (outcome.result.nuclei, outcome.result.probabilities["benign"])
        for outcome in session.analyze(paths, tmp_path / "o", model=model, mpp=0.5)
    )

    assert clean[0] > 50 and others == [clean] * 5


@pytest.mark.parametrize(("malignant", "label"), [(False, ""), (True, "malignant")])
def test_a_corrupt_tile_with_no_pyramid_spoils_only_its_place(
    session, model, tmp_path, malignant, label
):
    slide = damaged(tmp_path / "flat.tif", malignant)
    (outcome,) = session.analyze(slide, tmp_path / "o", model=model, mpp=0.5)

    assert (outcome.error, outcome.result.label) == (None, label)
    assert any("Unreadable tiles: 1" in note for note in outcome.notes)


def test_a_corrupt_tile_away_from_the_drawn_regions_does_no_harm(session, model, tmp_path):
    slide, regions = damaged(tmp_path / "flat.tif", True), tmp_path / "r.geojson"
    regions.write_text(shapely.to_geojson(shapely.box(0, 0, 384, 384)))
    (outcome,) = session.analyze(slide, tmp_path / "o", model=model, mpp=0.5, regions=regions)

    assert (outcome.error, outcome.result.label) == (None, "malignant")


def test_half_an_image_in_a_cohort_is_named(session, field, tmp_path):
    good, half = field("good.jpg", size_px=128), field("half.jpg", True, size_px=128)
    half.write_bytes(half.read_bytes()[:2000])
    rows = [{"path": good, "label": "benign"}, {"path": half, "label": "malignant"}]
    with pytest.raises(SecondreadError, match=r"half\.jpg: The image is damaged"):
        session.train(write_table(tmp_path / "c.csv", rows), tmp_path / "model", mpp=0.5)


def test_a_slide_of_any_name_gets_a_folder_of_its_own(session, model, tmp_path):
    names = ["..", ".", "summary.csv", "index.html", "-a b", "乳" * 83, "\udce9", "<script>x()<"]
    rgb, out = tissue(size_px=256), tmp_path / "results" / "o"
    paths = [saved(tmp_path / f"{name}.png", rgb) for name in names]
    outcomes = session.analyze(paths, out, model=model, mpp=0.5)

    assert {outcome.output.resolve().parents[1] for outcome in outcomes} == {out}
    assert len(list(out.glob("*/report.html"))) == len(names)
    assert list(out.parent.iterdir()) == [out]
    assert "<script>x()" not in (out / "index.html").read_text()


def test_a_path_that_cannot_be_opened_fails_alone(session, model, field, tmp_path):
    (tmp_path / "loop.png").symlink_to("loop.png")
    paths = [tmp_path / "loop.png", tmp_path / ("y" * 300), field("good.jpg", size_px=256)]
    for outcomes in (
        session.analyze(paths, tmp_path / "o", model=model, mpp=0.5),
        session.segment(paths, tmp_path / "o", mpp=0.5),
    ):
        assert [one.error and one.error.exit_status for one in outcomes] == [2, 2, None]
    with pytest.raises(SecondreadError, match="Choose another --out"):
        session.analyze(paths[-1], tmp_path / ("z" * 300), model=model, mpp=0.5)


def test_textons_are_counted_in_an_image_whose_name_is_not_unicode(session, tmp_path):
    rgb = tissue(size_px=128)
    cohort = write_table(tmp_path / "c.csv", [{"path": saved(tmp_path / "a.png", rgb)}])
    codebook = session.textons.fit(cohort, tmp_path / "codebook", bank="mr8", size=8, mpp=0.5)
    image = saved(tmp_path / "caf\udce9.png", rgb)
    (outcome,) = session.textons.encode(image, tmp_path, codebook=codebook, mpp=0.5)

    assert pq.read_table(outcome.output)["image"].to_pylist() == ["caf?"]


def test_an_option_that_no_message_can_hold_is_bad_input(session, cohort, field, tmp_path):
    with pytest.raises(SecondreadError, match="option is not valid"):
        session.evaluate(cohort, tmp_path, folds=-1)
    with pytest.raises(SecondreadError, match="option is not valid"):
        session.analyze(field("a.jpg", size_px=64), tmp_path, accession="\udce9")


def test_fragments_of_a_biopsy_are_not_an_array(session, shared, tmp_path):
    (outcome,) = session.dearray(shared / "data" / "slides" / "1065626.svs", tmp_path)
    assert "No array of cores" in outcome.error.message


def test_a_corrupt_tile_in_a_cohort_is_named(session, field, tmp_path):
    rows = [
        {"path": field("good.jpg"), "label": "benign"},
        {"path": damaged(tmp_path / "flat.tif", True), "label": "malignant"},
    ]
    with pytest.raises(SecondreadError, match=r"flat\.tif: "):
        session.train(write_table(tmp_path / "c.csv", rows), tmp_path / "model", mpp=0.5)
