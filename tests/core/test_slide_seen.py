import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.slides import Seen, open_path
from tests.core.slide_files import difference, picture, spoil_tile, write_pyramid

PIXELS = picture(256, 384)


@pytest.fixture(scope="module")
def spoilt(tmp_path_factory):
    """One level, with an absent tile, a damaged one and a black bar."""
    pixels = PIXELS.copy()
    pixels[200:230, 128:320] = 0
    path = write_pyramid(tmp_path_factory.mktemp("seen") / "s", pixels, steps=[1])
    spoil_tile(path, 7, "absent")
    spoil_tile(path, 10, "damaged")
    with open_path(path) as slide:
        yield slide


def test_each_pixel_says_why_it_was_not_seen(spoilt):
    pixels, seen = spoilt.read_seen(Window(0, 0, 400, 256, 0.5))
    expected = np.zeros((256, 400), np.uint8)
    expected[64:128, 64:128] = Seen.ABSENT
    expected[64:128, 256:320] = Seen.DAMAGED
    expected[199:231, 128:320] = Seen.BLACKED_OUT
    expected[:, 384:] = Seen.OUTSIDE
    assert np.array_equal(seen, expected)
    assert np.array_equal((pixels == 255).all(axis=2), seen != Seen.SCANNED)
    with pytest.raises(SecondreadError, match="tile at x 256, y 64"):
        spoilt.read(Window(0, 0, 400, 256, 0.5))


@given(mpp=st.floats(0.3, 12), corner=st.tuples(st.integers(-9, 99), st.integers(-9, 99)))
def test_a_state_is_the_same_in_any_window_and_survives_reducing(spoilt, mpp, corner):
    outer = spoilt.frame.whole(mpp).padded(200)
    window = Window(*corner, 90, 70, mpp)
    seen = spoilt.read_seen(outer).seen
    assert np.array_equal(spoilt.read_seen(window).seen, seen[window.within(outer)])
    assert set(np.unique(seen)) == set(Seen)


@pytest.mark.parametrize("options", [{}, {"tile": None, "rowsperstrip": 16}])
def test_a_reduced_level_shows_the_tissue_that_full_resolution_lacks(tmp_path, options):
    path = write_pyramid(tmp_path / "s", PIXELS, **options)
    spoil_tile(path, 7, "absent")
    with open_path(path) as slide:
        pixels, seen = slide.read_seen(slide.frame.whole(2))
    expected = np.zeros((64, 96), np.uint8)
    expected[np.s_[28:32] if options else np.s_[16:32, 16:32]] = Seen.ABSENT
    assert np.array_equal(seen, expected)
    assert np.array_equal(pixels, Image.fromarray(PIXELS).reduce(4))


@pytest.mark.parametrize("how", ["absent", "damaged"])
@pytest.mark.parametrize("options", [{}, {"tile": None, "rowsperstrip": 16}])
def test_a_spoilt_reduced_tile_hides_nothing(tmp_path, how, options):
    path = write_pyramid(tmp_path / "s", PIXELS, **options)
    for page in 1, 2:
        spoil_tile(path, 0, how, page)
    with open_path(path) as slide:
        pixels, seen = slide.read_seen(slide.frame.whole(2), strict=True)
    assert difference(pixels, np.asarray(Image.fromarray(PIXELS).reduce(4))) <= 1
    assert not seen.any()


def test_transparent_pixels_are_absent(tmp_path):
    alpha = np.full((256, 384, 1), 255, np.uint8)
    alpha[10:20, 30:50] = 0
    Image.fromarray(np.dstack([PIXELS, alpha])).save(tmp_path / "s.png")
    with open_path(tmp_path / "s.png", 1) as slide:
        seen = slide.read_seen(slide.frame.whole(1)).seen
    assert np.array_equal(seen, np.where(alpha[..., 0], Seen.SCANNED, Seen.ABSENT))


def test_the_origin_keeps_the_stated_resolution_beside_an_override(tmp_path):
    with open_path(write_pyramid(tmp_path / "s", PIXELS), 0.25) as slide:
        assert (slide.origin.mpp, slide.origin.stated_mpp) == (0.25, 0.5)
    Image.fromarray(PIXELS).save(tmp_path / "s.png", dpi=(96, 96))
    with open_path(tmp_path / "s.png", 0.25) as slide:
        assert (slide.origin.mpp, slide.origin.stated_mpp) == (0.25, 0)
