import io
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid

from secondread.errors import Code, SecondreadError
from secondread.geometry import Frame, Window
from secondread.slides import open_path, open_slide, slide_files
from tests.core.slide_files import difference, picture, read_whole, write_dicom, write_tiff

PIXELS = picture()


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    image = Image.fromarray(PIXELS)
    for name in "png", "jpeg":
        image.save(folder / name, name)
    image.save(folder / "directory last", "tiff", compression="tiff_lzw")
    write_tiff(folder / "raw", PIXELS)
    write_tiff(folder / "ome", PIXELS, ome=True, compression="zlib")
    with tifffile.TiffWriter(folder / "pyramid") as tiff:
        for step in 1, 2, 4:
            tiff.write(PIXELS[::step, ::step], tile=(64, 64), compression="jpeg", metadata=None)
    write_dicom(folder / "dicom", PIXELS)
    write_dicom(folder / "dicom jpeg", PIXELS, syntax=uid.JPEGBaseline8Bit)
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def read_content(content):
    with open_slide([lambda: io.BytesIO(content)], 0.5) as slide:
        slide.require_brightfield()
        return slide.read(Window(0, 0, 300, 200, 0.5))


@pytest.mark.parametrize("share", [0.02, 0.5, 0.8, 0.97])
def test_a_half_copied_file_is_refused(contents, share):
    for content in contents.values():
        assert difference(read_content(content), PIXELS) < 20
        with pytest.raises(SecondreadError, match=r"cut short|no DICOM"):
            read_content(content[: int(share * len(content))])


@settings(max_examples=300)
@given(data=st.data())
def test_a_damaged_header_is_read_or_refused(contents, data):
    content = bytearray(contents[data.draw(st.sampled_from(list(contents)))])
    for at, value in data.draw(
        st.lists(st.tuples(st.integers(-300, 900), st.integers(0, 255)), max_size=4)
    ):
        content[at] = value
    with suppress(SecondreadError):
        assert read_content(bytes(content)).shape == (200, 300, 3)


def test_missing_tiles_are_white(tmp_path):
    tiles = (None if index == 1 else PIXELS[:64, :64] for index in range(6))
    write_tiff(
        tmp_path / "s",
        tiles,
        shape=(128, 192, 3),
        dtype=np.uint8,
        tile=(64, 64),
        compression="zlib",
    )
    result = read_whole(tmp_path / "s")
    assert (result[:64, 64:128] == 255).all()
    assert np.array_equal(result[64:, 64:128], PIXELS[:64, :64])


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
@pytest.mark.parametrize("part", [(0, 1), (0.7, 0.9)])
def test_a_corrupt_tile_fails_the_windows_that_need_it(tmp_path, compression, part):
    path = write_tiff(tmp_path / "s", PIXELS, tile=(64, 64), compression=compression)
    with tifffile.TiffFile(path) as tiff:
        offset, length = tiff.pages[0].dataoffsets[7], tiff.pages[0].databytecounts[7]
    start, stop = (offset + int(share * length) for share in part)
    content = bytearray(path.read_bytes())
    content[start:stop] = bytes(stop - start)
    path.write_bytes(content)
    with open_path(path) as slide:
        with pytest.raises(SecondreadError, match="tile at x 128, y 64"):
            slide.read(Window(100, 50, 60, 60, 0.5))
        slide.require_brightfield()
        assert difference(slide.read(Window(0, 0, 128, 200, 0.5)), PIXELS[:, :128]) < 20


@pytest.mark.parametrize("style", ["svs", "ome", "plain"])
def test_label_and_macro_images_are_never_read(tmp_path, style):
    """Not even when the macro is the larger, or the label could pass for a reduced level."""
    pages = {
        "label": np.full((100, 150, 3), 50, np.uint8),
        "macro": np.full((300, 900, 3), 50, np.uint8),
    }
    with tifffile.TiffWriter(tmp_path / "s", ome=style == "ome") as tiff:
        for name, pixels in [("scan", PIXELS), ("thumbnail", PIXELS[::4, ::4]), *pages.items()]:
            options = {
                "description": f"Aperio Image\n{name}" if style == "svs" else name,
                "metadata": None,
            }
            if style == "ome":
                options = {"metadata": {"Name": f"{name} image"}}
            tile = (64, 64) if name == "scan" or style != "svs" else None
            tiff.write(
                pixels, tile=tile, subfiletype=int(name in pages and style == "svs"), **options
            )
    with open_path(tmp_path / "s") as slide:
        assert (slide.width_px, slide.height_px) == (300, 200)
        assert slide.overview(100).min() > 60


@pytest.mark.parametrize(
    "second", [PIXELS, PIXELS[:190, :200], PIXELS[:40, :90], picture(100, 150, seed=1)]
)
def test_a_file_of_several_pictures_is_refused(tmp_path, second):
    write_tiff(tmp_path / "s", PIXELS)
    write_tiff(tmp_path / "s", second, append=True)
    with pytest.raises(SecondreadError, match="several pictures"):
        open_path(tmp_path / "s")


def test_what_is_no_image_is_named(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("path,label")
    for name, cause in ("empty", "empty"), ("text", "not an image"), ("", "no DICOM slide"):
        with pytest.raises(SecondreadError, match=cause):
            open_path(tmp_path / name)
    with pytest.raises(SecondreadError) as raised:
        open_path(tmp_path / "absent")
    assert raised.value.code == Code.NOT_FOUND


@pytest.mark.parametrize(
    ("syntax", "table", "tolerance"),
    [
        (uid.ImplicitVRLittleEndian, None, 0),
        (uid.JPEGBaseline8Bit, "basic", 12),
        (uid.JPEGBaseline8Bit, "fragments", 12),
        (uid.JPEGBaseline8Bit, "listed fragments", 12),
        (uid.JPEG2000Lossless, "extended", 0),
        (uid.JPEGLSLossless, "none", 0),
    ],
)
def test_each_kind_of_dicom_gives_the_same_picture(tmp_path, syntax, table, tolerance):
    path = write_dicom(tmp_path / "s", PIXELS, syntax=syntax, table=table)
    assert difference(read_whole(path), PIXELS) <= tolerance


def test_sparse_dicom_frames_go_to_their_positions(tmp_path):
    result = read_whole(write_dicom(tmp_path / "s", PIXELS, kept=[6, 0]))
    expected = np.full_like(PIXELS, 255)
    for part in np.s_[:64, :64], np.s_[64:128, 64:128]:
        expected[part] = PIXELS[part]
    assert np.array_equal(result, expected)


def test_a_dicom_concatenation_is_joined_and_must_be_whole(tmp_path):
    for name, frames in ("a", range(8, 20)), ("b", range(8)):
        write_dicom(
            tmp_path / name,
            PIXELS,
            kept=frames,
            DimensionOrganizationType="TILED_FULL",
            ConcatenationFrameOffsetNumber=frames[0],
        )
    assert np.array_equal(read_whole(tmp_path), PIXELS)
    (tmp_path / "a").unlink()
    with pytest.raises(SecondreadError, match="whole folder"):
        open_path(tmp_path / "b")


def test_a_dicom_folder_gives_its_scan_whatever_the_names(tmp_path):
    orders = []
    for folder, names in (tmp_path / "one", "abcd"), (tmp_path / "two", "dcba"):
        write_dicom(folder / names[0], np.full((100, 150, 3), 99, np.uint8), mpp=1)
        write_dicom(folder / names[1], PIXELS)
        write_dicom(folder / names[2], picture(400, 400), flavour="LABEL")
        write_dicom(folder / names[3], picture(400, 900), flavour="OVERVIEW")
        (folder / "Thumbs.db").write_bytes(b"other")
        orders.append([path.read_bytes() for path in slide_files(folder)])
        with open_path(folder) as slide:
            assert slide.frame == Frame(300, 200, 0.5, 0.5)
            assert np.array_equal(slide.overview(300), PIXELS)
            assert (slide.overview(100) == 99).all()
    assert orders[0] == orders[1] and len(orders[0]) == 2
    with pytest.raises(SecondreadError, match="only labels"):
        slide_files(write_dicom(tmp_path / "three" / "c", PIXELS, flavour="LABEL"))


def test_a_folder_of_two_dicom_slides_is_refused(tmp_path):
    write_dicom(tmp_path / "a", PIXELS)
    write_dicom(tmp_path / "b", PIXELS, series="1.2.4")
    with pytest.raises(SecondreadError, match="several DICOM series"):
        open_path(tmp_path)


def test_dicom_fluorescence_is_refused_by_its_header(tmp_path):
    light, optical_path = Dataset(), Dataset()
    light.CodeValue = "111743"
    optical_path.IlluminationTypeCodeSequence = [light]
    content = write_dicom(tmp_path / "s", PIXELS, OpticalPathSequence=[optical_path]).read_bytes()
    with pytest.raises(SecondreadError, match="fluorescence"):
        read_content(content)


@pytest.mark.parametrize(
    ("name", "size", "mpp"),
    [
        ("CMU-1-Small-Region.svs", (2220, 2967), 0.499),
        ("tcga-cr-7395-01a-01-ts1.svs", (4443, 3567), "does not state"),
        ("1065626.svs", (11952, 10249), 0.5026),
        ("CropBreastSlide.tiff", (2033, 1525), "264.58 .* screen setting"),
        ("CMU-1-Small-Region.jpeg.tiff", (2220, 2967), "0.00499"),
        ("CMU-1-Small-Region.webp.tiff", (2220, 2967), "0.00499"),
        ("XYC-zlib.ome.tiff", (512, 512), "does not state"),
        ("dicom-highdicom", (50, 50), 0.499),
        ("test3-DAPI-2-387.ndpi", (3968, 4864), 0.2282),
    ],
)
def test_scanner_files_are_what_their_sources_say(shared, name, size, mpp):
    with open_path(shared / "data/slides" / name) as slide:
        assert (slide.width_px, slide.height_px) == size
        if isinstance(mpp, str):
            with pytest.raises(SecondreadError, match=f"{mpp}.*--mpp"):
                _ = slide.frame
        else:
            assert slide.frame.mpp_x == pytest.approx(mpp, abs=1e-4)
        if "DAPI" in name:
            with pytest.raises(SecondreadError, match="fluorescence"):
                slide.require_brightfield()
            assert slide.overview(200)[..., 2].mean() > 30
        else:
            slide.require_brightfield()


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "CropBreastSlide.tiff"])
def test_scanner_jpeg_decodes_as_tifffile_does(shared, name):
    path = shared / "data/slides" / name
    assert np.array_equal(read_whole(path), tifffile.imread(path))
