import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from secondread.cover import Cover, TissueMap
from secondread.geometry import Window
from secondread.rasters import fill, trace
from secondread_segmenter.regions.ducts import find_ducts_and_fields
from secondread_segmenter.regions.fields import FIELD_UM, cut


@given(arrays(np.bool_, st.tuples(st.integers(1, 9), st.integers(1, 9)), fill=st.nothing()))
def test_a_traced_outline_holds_exactly_its_pixels(mask):
    outline = trace(mask, Window(3, 5, *mask.shape[::-1], 8))
    y, x = (np.indices(mask.shape) + 0.5 + np.reshape([5, 3], (2, 1, 1))) * 8
    assert outline.is_valid
    assert outline.area == mask.sum() * 64
    np.testing.assert_array_equal(shapely.contains_xy(outline, x, y), mask)


def test_filling_honours_holes():
    outline = shapely.Point(100, 100).buffer(80).difference(shapely.Point(100, 100).buffer(40))
    assert fill(outline, Window(0, 0, 200, 200, 1)).sum() == pytest.approx(outline.area, rel=0.04)


@given(st.integers(0, 1000))
def test_fields_cover_the_tissue_exactly_once(seed):
    mask = (np.random.default_rng(seed).random((9, 12)) < 0.5).repeat(13, 0).repeat(17, 1)
    outlines = [field.outline_um for field in cut(mask, Window(7, 9, 204, 117, 8), "FIELD")]
    assert sum(shapely.area(outlines)) == shapely.union_all(outlines).area == mask.sum() * 64


def test_fields_are_about_the_size_of_a_microscope_field_with_no_slivers():
    mask = np.hypot(*(np.indices((400, 400)) - 200)) < 183
    areas = np.array([f.tissue_um2 for f in cut(mask, Window(0, 0, 400, 400, 8), "FIELD")])
    assert 0.35 <= areas.min() / FIELD_UM**2 < areas.max() / FIELD_UM**2 < 1.8


def nuclei_in(shape, spacing_um):
    x, y = (np.indices((3000 // spacing_um,) * 2).reshape(2, -1) + 0.5) * spacing_um
    return np.column_stack([x, y, np.full(len(x), 35.0)])[shapely.contains_xy(shape, x, y)]


@pytest.fixture(scope="module")
def regions():
    """In sparse stroma with a pen mark: a duct around a lumen, a tiny nest and a large sheet."""
    cover = np.full((375, 375), Cover.TISSUE, np.uint8)
    cover[:, 350:], cover[340:] = Cover.GLASS, Cover.PEN
    duct = shapely.Point(500, 500).buffer(150).difference(shapely.Point(500, 500).buffer(90))
    dense = [duct, shapely.Point(1500, 400).buffer(30), shapely.box(1000, 1200, 2400, 2250)]
    tiles = [nuclei_in(shapely.box(0, 0, 2800, 2720), 40), *(nuclei_in(s, 10) for s in dense)]
    return find_ducts_and_fields(TissueMap(cover, 8), iter(tiles))


def at(regions, x_um, y_um):
    (region,) = [r for r in regions if shapely.contains_xy(r.outline_um, x_um, y_um)]
    return region


def test_a_duct_is_one_region_with_its_lumen(regions):
    duct = at(regions, 501, 501)
    assert duct.kind == "DUCT"
    assert duct.outline_um.contains(shapely.Point(500, 500).buffer(150))
    assert duct.outline_um.within(shapely.Point(500, 500).buffer(190))


def test_a_nest_too_small_to_describe_stays_in_its_field(regions):
    assert at(regions, 1501, 401).kind == "FIELD"


def test_a_large_sheet_is_cut_to_the_size_of_fields(regions):
    assert sum(region.kind == "DUCT" for region in regions) == 1 + 6 * 4


def test_ducts_and_fields_cover_the_usable_tissue_once(regions):
    outlines = [region.outline_um for region in regions]
    assert shapely.union_all(outlines).equals(shapely.box(0, 0, 2800, 2720))
    assert sum(shapely.area(outlines)) == 2800 * 2720
