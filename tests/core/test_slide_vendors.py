import io
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.geometry import Frame, Window
from secondread.slides import Seen, local_copy, open_path, open_slide, slide_files
from tests.core import vendor_files
from tests.core.slide_files import difference, picture, read_whole, spoil_tile
from tests.core.vendor_files import WRITERS, reduced, write_bif, write_mirax, write_philips

PIXELS = picture(256, 384)
WHOLE = Window(0, 0, 384, 256, 0.5)
SCANNERS = {
    "svs": "Aperio GT450",
    "svs jpeg 2000": "Aperio GT450",
    "ndpi": "Hamamatsu C13220",
    "scn": "Leica SCN400",
    "bif": "VENTANA DP 200",
    "trestle": "Trestle",
    "philips": "Philips",
    "mirax": "3DHISTECH",
    "dicom": "Acme Scan 2",
    "tiff": "",
}


def streamed(path):
    """Opened as from an object store, with no path to give a library."""
    return open_slide([partial(io.BytesIO, file.read_bytes()) for file in slide_files(path)])


def assert_agrees_with_openslide(path, tolerance, side_px=2000):
    with openslide.OpenSlide(path) as peer, open_path(path, mpp=1) as slide:
        box = zip(("x", "y", "width", "height"), (0, 0, *peer.dimensions), strict=True)
        x, y, *size = (int(peer.properties.get(f"openslide.bounds-{n}", v)) for n, v in box)
        assert [slide.width_px, slide.height_px] == size
        if stated := slide.origin.stated_mpp:
            mpps = [float(peer.properties[f"openslide.mpp-{axis}"]) for axis in "xy"]
            assert stated == pytest.approx(np.mean(mpps))
        width, height = (min(side, side_px) for side in size)
        left, top = (size[0] - width) // 2, (size[1] - height) // 2
        pixels, seen = slide.read_seen(Window(left, top, width, height, 1))
        theirs = np.asarray(peer.read_region((x + left, y + top), 0, (width, height)))[..., :3]
    scanned = seen == Seen.SCANNED
    assert scanned.mean() > 0.5
    assert np.abs(pixels.astype(int) - theirs)[scanned].mean() <= tolerance


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_what_was_written_and_what_openslide_reads(tmp_path, name):
    path = WRITERS[name](tmp_path / "s", PIXELS)
    assert_agrees_with_openslide(path, tolerance=1 if "2000" in name else 0)
    with open_path(path) as slide, streamed(path) as copy:
        assert slide.frame == Frame(384, 256, 0.5, 0.5)
        assert slide.origin.scanner == SCANNERS[name]
        for factor in 1, 2, 4:
            window = slide.frame.whole(0.5 * factor)
            pixels, seen = slide.read_seen(window, strict=True)
            assert np.abs(pixels.astype(int) - reduced(PIXELS, factor)).mean() < 5
            assert not seen.any()
            assert np.array_equal(copy.read(window), pixels)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("CMU-1-Small-Region.svs", 0),
        ("tcga-cr-7395-01a-01-ts1.svs", 0),
        ("1065626.svs", 1),
        ("CropBreastSlide.tiff", 0),
        ("CMU-1-Small-Region.jpeg.tiff", 0),
        ("dicom-highdicom/sm_image.dcm", 0),
        ("test3-DAPI-2-387.ndpi", 0),
    ],
)
def test_scanner_files_agree_with_openslide(shared, monkeypatch, name, tolerance):
    monkeypatch.setattr("secondread.slides.colour.ColourConverter._profile", None)
    assert_agrees_with_openslide(shared / "data/slides" / name, tolerance, side_px=1000)


def test_an_ndpi_over_4_gib_is_read(tmp_path):
    large = vendor_files.write_ndpi(tmp_path / "large", PIXELS, start=2**32 + 2**20)
    assert np.array_equal(read_whole(large), read_whole(WRITERS["ndpi"](tmp_path / "s", PIXELS)))
    assert_agrees_with_openslide(large, tolerance=0)


@pytest.mark.parametrize("name", ["bif", "philips", "mirax"])
def test_a_vendors_absent_tile_is_absent_at_every_resolution(tmp_path, name):
    if name == "mirax":
        path = write_mirax(tmp_path / "s", PIXELS, overlap=0, without=[(0, 7)])
    else:
        path = WRITERS[name](tmp_path / "s", PIXELS)
        spoil_tile(path, *((24, "absent", 1) if name == "bif" else (7, "absent")))
    with open_path(path) as slide:
        for factor in 1, 2, 4:
            seen = slide.read_seen(slide.frame.whole(0.5 * factor)).seen
            hole = np.s_[64 // factor : 96 // factor, 64 // factor : 96 // factor]
            assert (seen[hole] == Seen.ABSENT).all() and np.mean(seen > 0) < 0.05


@pytest.mark.parametrize("name", ["bif", "philips", "mirax"])
def test_a_vendors_absent_reduced_tile_hides_nothing(tmp_path, name):
    if name == "mirax":
        path = write_mirax(tmp_path / "s", PIXELS, without=[(1, 2)])
    else:
        path = WRITERS[name](tmp_path / "s", PIXELS)
        spoil_tile(path, 0, "absent", page=-1)
    with open_path(path) as slide:
        pixels, seen = slide.read_seen(slide.frame.whole(2))
    assert difference(pixels, reduced(PIXELS, 4)) < 6 and not seen.any()


def test_one_damaged_tile_leaves_the_rest_readable_in_every_thread(tmp_path):
    pixels = picture(512, 2048)
    spoil_tile(path := write_philips(tmp_path / "s", pixels), 9, "damaged")
    windows = Window(0, 0, 2048, 512, 0.5).tiles(512)
    with open_path(path) as slide, ThreadPoolExecutor(4) as pool:
        states = [set(np.unique(one.seen)) for one in pool.map(slide.read_seen, windows)]
        assert np.array_equal(slide.read(windows[3]), pixels[:, 1536:])
    assert states == [{Seen.SCANNED}, {Seen.DAMAGED}, {Seen.SCANNED}, {Seen.SCANNED}]


@pytest.mark.parametrize("lost", ["Slidedat.ini", "Index.dat", "Data0000.dat", "half"])
def test_a_mirax_slide_that_lacks_a_part_is_refused(tmp_path, lost):
    path = write_mirax(tmp_path / "s", PIXELS)
    assert slide_files(path) == slide_files(tmp_path / "s")
    if lost == "half":
        data = tmp_path / "s/Data0000.dat"
        data.write_bytes(data.read_bytes()[:-100])
    else:
        (tmp_path / "s" / lost).unlink()
    with pytest.raises(SecondreadError, match="cut short" if lost == "half" else "only a preview"):
        open_path(path)


def test_a_mirax_description_cannot_name_a_file_elsewhere(tmp_path):
    path = write_mirax(tmp_path / "s", PIXELS)
    files = slide_files(path)
    other = write_mirax(tmp_path / "other", picture(256, 384, seed=5)).with_suffix("")
    elsewhere = b"../" * 20 + bytes(other / "Data0000.dat")
    files[0].write_bytes(files[0].read_bytes().replace(b"Data0000.dat", elsewhere))
    with pytest.raises(SecondreadError, match="lacks some of its data"):
        slide_files(path)
    with open_slide([partial(file.open, "rb") for file in files]) as uploaded:
        assert difference(uploaded.read(WHOLE), PIXELS) < 12


def test_local_copies_share_a_limit_and_leave_nothing(tmp_path, monkeypatch):
    path, scratch = write_bif(tmp_path / "s", PIXELS), tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(limits, "MAX_LOCAL_COPY_BYTES", path.stat().st_size + 1)
    with streamed(path) as first:
        with pytest.raises(SecondreadError) as raised:
            streamed(path)
        assert raised.value.code == Code.BUSY
        monkeypatch.setattr(local_copy, "_IDLE_S", 0)
        with streamed(path) as second:
            for slide in first, second:
                assert np.array_equal(slide.read(WHOLE), PIXELS)
                assert len(list(scratch.iterdir())) == 1
    assert not list(scratch.iterdir())
    monkeypatch.setattr(limits, "MAX_LOCAL_COPY_BYTES", 1000)
    with pytest.raises(SecondreadError, match="Convert it"):
        streamed(path)
    assert np.array_equal(read_whole(path), PIXELS)


@pytest.mark.parametrize(
    ("suffix", "content", "words"),
    [
        (".czi", b"ZISRAWFILE" + bytes(99), "Zeiss CZI .* bioformats2raw"),
        (".isyntax", b'<?xml ?><DataObject ObjectType="DPUfsImport">', "iSyntax .* isyntax2raw"),
        (".vsi", None, "Olympus VSI .* bioformats2raw"),
    ],
)
def test_a_format_that_cannot_be_read_whole_is_named(tmp_path, suffix, content, words):
    """By its content under any name, and by its name whatever its preview looks like."""
    if content:
        (tmp_path / "s").write_bytes(content)
    else:
        maker = 271, "s", 0, "Olympus Soft Imaging Solutions", True
        tifffile.imwrite(tmp_path / "s", PIXELS, extratags=[maker])
    Image.fromarray(PIXELS).save(tmp_path / f"named{suffix.upper()}", "jpeg")
    for path in tmp_path.iterdir():
        with pytest.raises(SecondreadError, match=words):
            open_path(path, 0.5)
