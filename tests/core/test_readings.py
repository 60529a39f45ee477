import numpy as np
import pytest
import tifffile

from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.slides import open_path, readings, resampling, scene
from secondread.slides.readings import RecentReadings

OUTER = Window(8, 8, 100, 90, 0.5)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(scene, "_READINGS", RecentReadings(2))
    monkeypatch.setattr(readings, "_LEAST_PIXELS", 0)
    pixels = np.random.default_rng(0).integers(20, 255, (256, 256, 3), np.uint8)
    tifffile.imwrite(tmp_path / "s.tif", pixels, tile=(64, 64), compression="zlib")
    return tmp_path / "s.tif"


def test_part_of_a_recent_window_is_the_same_and_is_not_resampled(path, monkeypatch):
    inner = [OUTER, Window(9, 30, 99, 68, 0.5)]
    others = [Window(7, 8, 100, 90, 0.5), Window(9, 9, 100, 20, 0.5), Window(9, 9, 20, 20, 0.6)]

    def afresh(window):
        with open_path(path, 0.23) as slide:
            return slide.read(window)

    expected = {window: afresh(window) for window in inner + others}
    with open_path(path, 0.23) as slide:
        slide.read(OUTER)[:] = 0
        with monkeypatch.context() as patch:
            patch.delattr(resampling, "Canvas")
            for window in inner * 2:
                np.testing.assert_array_equal(found := slide.read(window), expected[window])
                found[:] = 0
        for window in others:
            np.testing.assert_array_equal(slide.read(window), expected[window])


def test_damage_that_one_reader_let_pass_still_stops_a_strict_one(path):
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[5])
        file.write(bytes(64))
    with open_path(path, 0.23) as slide:
        slide.read(OUTER, strict=False)
        with pytest.raises(SecondreadError):
            slide.read(OUTER)
