import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from secondread.geometry import Window
from secondread_texton.sampling import read_points, sample_points

WHOLE = Window(0, 0, 200_000, 200_000, 0.5)


def pieces_of(outline, count, whole=WHOLE):
    return [points for batch in sample_points(outline, whole, count) for points in batch]


@given(radius_um=st.floats(60, 40_000), count=st.integers(1000, 4000))
def test_sample_is_inside_even_and_of_the_size_asked_for(radius_um, count):
    centre = shapely.Point(50_000, 50_000)
    ring = centre.buffer(radius_um).difference(centre.buffer(radius_um / 3))
    points = np.concatenate(pieces_of(ring, count))
    assert shapely.contains_xy(ring, (points + 0.5) / 2).all()
    assert len(points) == pytest.approx(count, rel=0.15)
    quarters = np.bincount((points >= 100_000) @ [1, 2]) / len(points)
    np.testing.assert_allclose(quarters, 0.25, atol=0.05)


@pytest.mark.parametrize("side_um", [1000, 10_000, 90_000])
def test_pixels_read_do_not_grow_with_the_region(side_um):
    def read(window):
        return np.zeros((window.height_px, window.width_px, 3), np.uint8)

    pieces = pieces_of(shapely.box(0, 0, side_um, side_um), 1000)
    assert sum(read_points(read, WHOLE, each).rgb[..., 0].size for each in pieces) < 2_500_000


def test_small_region_gives_each_pixel_once():
    points = np.concatenate(pieces_of(shapely.box(5, 5, 10, 8), 1000))
    assert len(points) == len(np.unique(points, axis=0)) == 60


def test_no_pixel_beyond_the_slide_is_sampled():
    whole = Window(0, 0, 100, 100, 0.5)
    points = np.concatenate(pieces_of(shapely.box(-20, -20, 70, 70), 500, whole))
    assert points.min() >= 0 and points.max() < 100
    assert not pieces_of(shapely.box(60, 60, 70, 70), 500, whole)
    assert not pieces_of(shapely.Polygon(), 500, whole)
