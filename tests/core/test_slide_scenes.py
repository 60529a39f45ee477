from itertools import combinations

import imagecodecs
import numpy as np
import pydicom
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.slides import Seen, open_path, open_slide, slide_files
from secondread.slides.layout import lay_out
from secondread.slides.pyramid import Level, Pyramid
from secondread.store.ranges import ranged_file
from tests.core.slide_files import difference, item, noise, picture, read_whole, write_dicom
from tests.core.vendor_files import reduced, write_ome, write_scn

FIRST, SECOND = picture(256, 384), picture(128, 192, seed=1)


def origin(x_mm=0, z_um=0):
    offsets = {"X": x_mm, "Y": 0, "Z": z_um}
    stated = {f"{axis}OffsetInSlideCoordinateSystem": value for axis, value in offsets.items()}
    return {"TotalPixelMatrixOriginSequence": item(**stated)}


def write_series(path, *scenes, mpps, apart):
    for number, (pixels, mpp) in enumerate(zip(scenes, mpps, strict=True)):
        for factor in 1, 4:
            level, stated = reduced(pixels, factor), apart(number) | {"InstanceNumber": number}
            write_dicom(path / f"{number}-{factor}", level, mpp=mpp * factor, **stated)
    return path


WRITERS = {
    "ome": write_ome,
    "scn": write_scn,
    "dicom by uid": lambda *a, **k: write_series(*a, **k, apart=lambda n: {"PyramidUID": f"1.{n}"}),
    "dicom by origin": lambda *a, **k: write_series(*a, **k, apart=origin),
}


def assert_holds(slide, scene, pixels, mpp):
    """At its own resolution and at a quarter of it. A window starts within a pixel of the scene."""
    for factor in 1, 4:
        expected, step = reduced(pixels, factor), mpp * factor / slide.frame.mpp_x
        x, y = round(scene.x_px / step), round(scene.y_px / step)
        found, seen = slide.read_seen(Window(x, y, *expected.shape[1::-1], mpp * factor))
        assert difference(found, expected) <= 1 and not seen.any()


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("second", "mpp"),
    [(SECOND, 0.5), (SECOND, 1), (SECOND, 0.25), (picture(256, 384, seed=2), 0.5)],
    ids=["half the size", "as a level would be", "finer", "the same size"],
)
def test_each_scene_is_on_the_canvas_at_its_own_resolution(tmp_path, name, second, mpp):
    with open_path(WRITERS[name](tmp_path / "s", FIRST, second, mpps=(0.5, mpp))) as slide:
        one, two = slide.scenes
        assert (one.x_px, one.y_px, slide.frame.mpp_x) == (0, 0, min(mpp, 0.5))
        assert_holds(slide, one, FIRST, 0.5)
        assert_holds(slide, two, second, mpp)
        seen = slide.read_seen(slide.frame.whole(2)).seen
    assert set(np.unique(seen)) == {Seen.SCANNED, Seen.OUTSIDE}
    assert 4 * np.sum(seen == Seen.SCANNED) == 0.25 * FIRST[..., 0].size + mpp**2 * second.size / 3


@given(st.lists(st.tuples(*[st.integers(1, 30_000)] * 2, st.floats(0.2, 1)), min_size=1))
def test_scenes_lie_half_a_millimetre_apart(sizes):
    sizes = sizes[:8]
    pyramids = [Pyramid([Level(w, h, 64, 64, list)], (mpp, mpp), "rgb") for w, h, mpp in sizes]
    scenes, (canvas_mpp, _) = lay_out(pyramids)
    for scene, (width, _, mpp) in zip(scenes, sizes, strict=True):
        assert scene.width_px == pytest.approx(width * mpp / canvas_mpp, abs=1.001)
    boxes = [shapely.box(s.x_px, s.y_px, s.x_px + s.width_px, s.y_px + s.height_px) for s in scenes]
    assert all(a.distance(b) * canvas_mpp >= 499.99 for a, b in combinations(boxes, 2))


@pytest.mark.parametrize(("name", "mpp"), [("macro image", 0.5), ("Image 2", 16)])
def test_an_ome_overview_is_no_scene(tmp_path, name, mpp):
    path = write_ome(tmp_path / "s", SECOND, FIRST, mpps=(mpp, 0.5), names=(name, "Scan"))
    assert np.array_equal(read_whole(path), FIRST)


def test_a_scene_that_cannot_be_scored_is_not_dropped(tmp_path):
    with pytest.raises(SecondreadError, match="no plausible resolution"):
        open_path(write_ome(tmp_path / "a", FIRST, SECOND, mpps=(0.5, None)))
    path = write_ome(tmp_path / "b", FIRST, SECOND, mpps=(0.5, 0.5))
    elsewhere = '<TiffData IFD="0"><UUID FileName="c.ome.tif">urn:uuid:1</UUID></TiffData>'
    xml = tifffile.tiffcomment(path).replace('<TiffData IFD="1" PlaneCount="1"/>', elsewhere)
    tifffile.tiffcomment(path, xml.encode())
    with pytest.raises(SecondreadError, match="several files"):
        open_path(path)


def test_dicom_scenes_that_state_nothing_are_told_apart_by_their_extent(tmp_path):
    path = write_series(tmp_path / "s", FIRST, SECOND, mpps=(0.5, 0.5), apart=lambda _: {})
    with open_path(path) as slide:
        for scene, pixels in zip(slide.scenes, (FIRST, SECOND), strict=True):
            assert_holds(slide, scene, pixels, 0.5)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
@pytest.mark.parametrize("kept", [None, range(24)], ids=["full", "sparse"])
def test_of_an_instance_for_each_focal_plane_the_middle_is_read(tmp_path, order, kept):
    for number, depth in enumerate(order):
        stated = origin(z_um=depth) | {"SOPInstanceUID": f"1.{number}"}
        write_dicom(tmp_path / str(number), picture(256, 384, depth), kept=kept, **stated)
    assert np.array_equal(read_whole(tmp_path), picture(256, 384, 1))


@pytest.mark.parametrize("lost", [0, 1, 2])
@pytest.mark.parametrize("tiling", ["TILED_FULL", "TILED_SPARSE"])
def test_a_concatenation_that_lacks_a_part_never_reads_as_glass(tmp_path, tiling, lost):
    for part in range(3):
        write_dicom(
            tmp_path / str(part),
            FIRST,
            kept=range(8 * part, 8 * part + 8),
            DimensionOrganizationType=tiling,
            ConcatenationUID="1.9",
            SOPInstanceUIDOfConcatenationSource="1.8",
            InConcatenationNumber=part + 1,
            ConcatenationFrameOffsetNumber=8 * part,
        )
    assert np.array_equal(read_whole(tmp_path), FIRST)
    (tmp_path / str(lost)).unlink()
    if (tiling, lost) == ("TILED_SPARSE", 2):  # Nothing states how many parts there are.
        with open_path(tmp_path) as slide:
            seen = slide.read_seen(slide.frame.whole(0.5)).seen
        assert np.mean(seen == Seen.ABSENT) == pytest.approx(1 / 3)
    else:
        with pytest.raises(SecondreadError, match="lacks some"):
            open_path(tmp_path)


@pytest.mark.parametrize("kept_bytes", [0, 100, 200, 400, 700, 20_000])
def test_a_half_copied_instance_is_not_passed_over(tmp_path, kept_bytes):
    write_dicom(tmp_path / "small.dcm", reduced(FIRST, 2), mpp=1)
    path = write_dicom(tmp_path / "full.dcm", FIRST, syntax=uid.JPEGBaseline8Bit, table="none")
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(SecondreadError, match="cut short"):
        open_path(tmp_path)


def test_one_instance_stands_for_its_series_and_no_other(tmp_path):
    files = [write_dicom(tmp_path / str(n), reduced(FIRST, n), mpp=n / 2) for n in (1, 4)]
    write_dicom(tmp_path / "other", SECOND, series="1.2.4")
    (tmp_path / "broken.dcm").write_bytes(files[0].read_bytes()[:200])
    (tmp_path / "copy").write_bytes(files[0].read_bytes())
    found = [path.read_bytes() for path in slide_files(files[1])]
    assert sorted(found) == sorted(path.read_bytes() for path in files)


def test_opening_dicom_with_no_offset_table_fetches_little(tmp_path):
    pixels, fetched = noise(768, 768), []
    path = write_dicom(tmp_path / "s", pixels, syntax=uid.JPEG2000Lossless, table="none")
    content = path.read_bytes()

    def fetch(offset, most):
        fetched.append(most)
        return content[offset : offset + most]

    with open_slide([lambda: ranged_file(fetch, len(content))]) as slide:
        assert sum(fetched) < len(content) / 10
        assert np.array_equal(slide.read(slide.frame.whole(0.5)), pixels)


@pytest.mark.parametrize(
    ("label", "stored", "transformed"),
    [
        ("RGB", "RGB", False),
        ("YBR_RCT", "RGB", True),
        ("YBR_ICT", "RGB", True),
        ("YBR_ICT", "YCbCr", False),
        ("YBR_FULL", "YCbCr", False),
        ("YBR_FULL_422", "YCbCr", False),
    ],
)
def test_jpeg_2000_has_its_true_colours_under_each_label(tmp_path, label, stored, transformed):
    pixels = FIRST[:64, :64]
    header = pydicom.dcmread(write_dicom(tmp_path / "s", pixels, syntax=uid.JPEG2000Lossless))
    samples = np.asarray(Image.fromarray(pixels).convert(stored))
    frame = imagecodecs.jpeg2k_encode(samples, codecformat="j2k", mct=transformed)
    header.PixelData, header.PhotometricInterpretation = encapsulate([bytes(frame)]), label
    header.file_meta.TransferSyntaxUID = uid.JPEG2000
    header.save_as(tmp_path / "s")
    assert difference(read_whole(tmp_path / "s"), pixels) <= 3
