import io

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.draw import disk
from skimage.measure import regionprops
from skimage.segmentation import relabel_sequential

from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.outlines import Nuclei

label_images = arrays(
    np.int32, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.integers(0, 5)
)


def window_of(labels, x=100, y=40, mpp=0.5):
    return Window(x, y, labels.shape[1], labels.shape[0], mpp)


def discs(scale):
    labels = np.zeros((40 * scale, 60 * scale), np.int32)
    for label, (y, x, radius) in enumerate([(12, 14, 8.2), (26, 40, 6.4)], 1):
        labels[disk((y * scale - 0.5, x * scale - 0.5), radius * scale)] = label
    return labels


@given(label_images)
def test_painting_gives_back_the_label_image(labels):
    window = window_of(labels)
    painted = Nuclei.from_labels(labels, window).paint(window)
    np.testing.assert_array_equal(painted, relabel_sequential(labels)[0])


@given(label_images)
def test_centroids_areas_and_masks_agree_with_regionprops(labels):
    nuclei = Nuclei.from_labels(labels, window_of(labels))
    regions = regionprops(labels)
    assert len(nuclei) == len(regions)
    for i, region in enumerate(regions):
        expected = (np.array(region.centroid[::-1]) + 0.5 + (100, 40)) * 0.5
        np.testing.assert_allclose(nuclei.centroids_um[i], expected)
        assert nuclei.areas_um2[i] == region.area * 0.25
        np.testing.assert_array_equal(nuclei.mask(i), region.image)


@given(label_images)
def test_nuclei_survive_parquet(labels):
    nuclei = Nuclei.from_labels(labels, window_of(labels))
    buffer = io.BytesIO()
    pq.write_table(nuclei.to_table(), buffer)
    back = Nuclei.from_table(pq.read_table(buffer, use_threads=False))
    for name, value in vars(nuclei).items():
        np.testing.assert_array_equal(getattr(back, name), value, strict=True)


def test_table_of_another_version_is_refused():
    table = Nuclei.from_labels(discs(1), window_of(discs(1))).to_table()
    with pytest.raises(SecondreadError, match="another version"):
        Nuclei.from_table(table.replace_schema_metadata({"nuclei_format": "0"}))


@given(label_images, st.integers(1, 6))
def test_tiles_share_out_every_nucleus_once(labels, size):
    window = window_of(labels)
    nuclei = Nuclei.from_labels(labels, window)
    parts = [nuclei.select(nuclei.centred_in(tile)) for tile in window.tiles(size)]
    joined = Nuclei.concatenate(parts)
    assert len(joined) == len(nuclei)
    np.testing.assert_array_equal(joined.paint(window) > 0, labels > 0)


def test_painting_at_a_finer_resolution_beats_repeating_pixels():
    nuclei = Nuclei.from_labels(discs(1), window_of(discs(1)))
    truth = discs(2)
    painted = nuclei.paint(window_of(truth, 200, 80, 0.25))
    repeated = discs(1).repeat(2, 0).repeat(2, 1)
    assert (painted != truth).sum() < 0.7 * (repeated != truth).sum()


def test_painting_is_the_same_through_any_window_and_honours_oblong_pixels():
    nuclei = Nuclei.from_labels(discs(1), window_of(discs(1), 0, 0))
    whole, ids = Window(0, 0, 100, 50, 0.3), np.array([7, 70000])
    painted = nuclei.paint(whole, ids, mpp_y=0.4)
    for tile in whole.tiles(17):
        np.testing.assert_array_equal(nuclei.paint(tile, ids, 0.4), painted[tile.within(whole)])
    areas = [(painted == i).sum() * 0.3 * 0.4 for i in ids]
    np.testing.assert_allclose(areas, nuclei.areas_um2, rtol=0.05)


def test_contours_enclose_the_area_around_the_centroid():
    nuclei = Nuclei.from_labels(discs(1), window_of(discs(1)))
    polygons = [shapely.Polygon(points) for points in nuclei.contours_um()]
    np.testing.assert_allclose(shapely.area(polygons), nuclei.areas_um2, rtol=0.01)
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    np.testing.assert_allclose(centres, nuclei.centroids_um, atol=0.02)


@given(label_images)
def test_contours_of_any_shape_are_valid_polygons(labels):
    nuclei = Nuclei.from_labels(labels, window_of(labels))
    contours = nuclei.contours_um()
    assert len(contours) == len(nuclei)
    assert all(shapely.Polygon(points).is_valid for points in contours)
