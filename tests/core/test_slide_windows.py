import io
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.slides import open_path, open_slide
from secondread.slides import scene as scene_module
from secondread.slides.cache import TileCache
from tests.core.slide_files import difference, noise, picture, write_tiff

PIXELS = noise(210, 330)


class CountedFile(io.BytesIO):
    fetched = requests = 0

    def read(self, size=-1):
        content = super().read(size)
        self.fetched += len(content)
        self.requests += 1
        return content


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    """The same pixels as tiles, as strips and as a PNG."""
    folder = tmp_path_factory.mktemp("layouts")
    Image.fromarray(PIXELS).save(folder / "c", "png")
    write_tiff(folder / "a", PIXELS, tile=(32, 48))
    write_tiff(folder / "b", PIXELS, rowsperstrip=5, compression="zlib")
    slides = [open_path(folder / name, 0.5) for name in "abc"]
    yield slides
    for slide in slides:
        slide.close()


@given(
    mpp=st.sampled_from([0.5, 0.499, 1.0]) | st.floats(0.2, 12),
    corner=st.tuples(st.integers(-30, 200), st.integers(-30, 120)),
    size=st.tuples(st.integers(0, 90), st.integers(0, 90)),
)
def test_a_pixel_is_the_same_in_any_window_and_any_layout(layouts, mpp, corner, size):
    window = Window(*corner, *size, mpp)
    outer = Window(-30, -30, 320, 240, mpp)
    expected = layouts[0].read(outer)[window.within(outer)]
    for slide in layouts:
        assert np.array_equal(slide.read(window), expected)


@pytest.mark.parametrize("shrink", [1, 1.5, 2, 3, 7.5, 30])
def test_reducing_averages_areas(layouts, shrink):
    whole = layouts[0].frame.whole(0.5 * shrink)
    expected = cv2.resize(PIXELS, (whole.width_px, whole.height_px), interpolation=cv2.INTER_AREA)
    assert difference(layouts[0].read(whole), expected) <= (shrink > 1)


def test_enlarging_interpolates(layouts):
    expected = cv2.resize(PIXELS, None, fx=2.5, fy=2.5, interpolation=cv2.INTER_LINEAR)
    assert difference(layouts[0].read(layouts[0].frame.whole(0.2)), expected) <= 1


def test_nearly_the_same_resolution_is_not_blurred(layouts):
    pixels = layouts[0].read(layouts[0].frame.whole(0.503))
    assert pixels.std() == pytest.approx(PIXELS.std(), rel=0.01)


def test_beyond_the_edges_is_white(layouts):
    pixels = layouts[0].read(Window(-10, 200, 40, 30, 0.5))
    assert np.array_equal(pixels[:10, 10:], PIXELS[200:, :30])
    assert (pixels[10:] == 255).all() and (pixels[:, :10] == 255).all()


def test_changing_a_window_does_not_change_the_slide(layouts):
    window = Window(0, 0, 330, 210, 0.5)
    layouts[2].read(window)[:] = 0
    assert np.array_equal(layouts[2].read(window), PIXELS)


@pytest.mark.parametrize("style", ["pages", "series", "subifds", "ome"])
def test_the_coarsest_level_that_is_fine_enough_is_read(tmp_path, style):
    with tifffile.TiffWriter(tmp_path / "s", ome=style == "ome") as tiff:
        for level, shrink in enumerate([1, 4, 16]):
            options = {"metadata": None} if style == "pages" else {}
            if style in ("subifds", "ome"):
                options |= {"subfiletype": 1} if level else {"subifds": 2}
            pixels = np.full((1027 // shrink, 1290 // shrink, 3), 100 + level, np.uint8)
            tiff.write(pixels, tile=(64, 64), photometric="rgb", compression="zlib", **options)
    with open_path(tmp_path / "s", 0.252) as slide:
        levels = [slide.read(Window(2, 2, 4, 4, mpp))[0, 0, 0] for mpp in (0.5, 0.9, 1, 3, 8)]
        assert levels == [100, 100, 101, 101, 102]
        assert (slide.overview(60) == 102).all()


def test_overview_needs_no_resolution_and_is_never_enlarged(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "s.png")
    with open_path(tmp_path / "s.png") as slide:
        expected = cv2.resize(PIXELS, (110, 70), interpolation=cv2.INTER_AREA)
        assert difference(slide.overview(110), expected) <= 1
        assert np.array_equal(slide.overview(5000), PIXELS)


@pytest.mark.parametrize("options", [{"rowsperstrip": 6000}, {"compression": "zstd"}])
def test_one_huge_untiled_level_is_read_in_bounded_memory(tmp_path, monkeypatch, options, layouts):
    layouts[0].overview(10)  # Loads the kernel, which is not what is measured.
    monkeypatch.setattr(scene_module, "_CACHE", TileCache(2**21))
    monkeypatch.setattr(scene_module, "_BATCH_PIXELS", 500_000)
    pixels = np.tile(picture(200, 300), (30, 10, 1))
    write_tiff(tmp_path / "s", pixels, **options)
    tracemalloc.start()
    with open_path(tmp_path / "s") as slide:
        overview, window = slide.overview(300), slide.read(Window(900, 5000, 100, 100, 0.5))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < pixels.nbytes / 4
    assert np.array_equal(window, pixels[5000:5100, 900:1000])
    assert difference(overview, cv2.resize(pixels, (150, 300), interpolation=cv2.INTER_AREA)) <= 1


def test_threads_reading_overlapping_windows_fetch_each_byte_once(tmp_path):
    pixels = noise(1024, 1024)
    content = write_tiff(tmp_path / "s", pixels, tile=(64, 64), compression="zlib").read_bytes()
    file = CountedFile(content)
    windows = Window(0, 0, 1024, 1024, 0.5).tiles(256)
    with open_slide([lambda: file]) as slide, ThreadPoolExecutor(6) as pool:
        results = list(pool.map(slide.read, [window.padded(32) for window in windows * 2]))
    for window, result in zip(windows * 2, results, strict=True):
        assert np.array_equal(result[32:-32, 32:-32], pixels[window.within(windows[0])])
    assert file.fetched < 1.01 * len(content)
    assert file.requests < 256 / 2
    assert file.closed


def test_reads_are_right_when_nothing_fits_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(scene_module, "_SMALL_TILES", TileCache(1))
    write_tiff(tmp_path / "s", PIXELS, tile=(32, 32))
    with open_path(tmp_path / "s") as slide, ThreadPoolExecutor(4) as pool:
        for result in pool.map(slide.read, [slide.frame.whole(0.5)] * 12):
            assert np.array_equal(result, PIXELS)


def test_a_failed_fetch_is_not_called_damage_and_is_not_remembered(tmp_path):
    file = CountedFile(write_tiff(tmp_path / "s", PIXELS, tile=(32, 32)).read_bytes())

    def unreachable(_):
        raise SecondreadError("The store is away.")

    with open_slide([lambda: file]) as slide:
        file.read = unreachable
        with pytest.raises(SecondreadError, match="away"):
            slide.overview(330)
        del file.read
        assert np.array_equal(slide.overview(330), PIXELS)


def test_opening_imports_only_what_the_format_needs(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg")
    write_tiff(tmp_path / "b.tif", PIXELS)
    script = """
import sys
from secondread.slides import open_path
for name, unwanted in ("a.jpg", {"tifffile"}), ("b.tif", set()):
    open_path(name).require_brightfield()
    unwanted |= {"zarr", "pydicom", "wsidicom", "openslide", "numba", "scipy"}
    assert not unwanted & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
