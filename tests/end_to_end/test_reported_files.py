"""The files of `awkward_files.py`, each with the result that its writer states."""

import subprocess
import sys

import numpy as np
import pytest

from secondread.client.annotations import read_regions
from secondread.messages import to_shape
from secondread.slides import open_path

DOT_UM2 = 53_000


@pytest.fixture(scope="module")
def files(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    subprocess.run([sys.executable, shared / "tools/awkward_files.py", folder], check=True)
    return folder


@pytest.fixture
def analyze(session, files, tmp_path):
    def results(*names):
        outcomes = session.analyze([files / name for name in names], tmp_path)
        assert [outcome.error for outcome in outcomes] == [None] * len(names)
        return [outcome.result for outcome in outcomes]

    return results


def mean_difference(files, first, second, mpp):
    with open_path(files / first) as one, open_path(files / second) as other:
        assert one.frame == other.frame
        window = one.frame.whole(mpp)
        return np.abs(one.read(window).astype(int) - other.read(window)).mean()


def test_padded_dicom_levels_give_what_exact_ones_give(files):
    for mpp in 0.66, 1.4, 3, 8:
        assert mean_difference(files, "padded", "exact", mpp) < 0.01


def test_one_dicom_level_gives_what_its_series_gives(files, analyze):
    level, series = analyze("series/8.dcm", "series")
    assert level.slide_sha256 == series.slide_sha256
    assert level.frame.mpp_x == 0.33 and level.nuclei == series.nuclei > 0


def test_mislabelled_jpeg_2000_has_its_true_colours(files):
    assert mean_difference(files, "j2k_ict", "j2k_full", 0.33) == 0
    with open_path(files / "j2k_ict") as slide, open_path(files / "field.png", 0.33) as true:
        window = true.frame.whole(0.33)
        assert np.abs(slide.read(window).astype(int) - true.read(window)).mean() < 3


def test_both_scenes_are_scored(analyze):
    first, second, *both = analyze("scene-0.tif", "scene-1.tif", "scenes.ome.tif", "scenes")
    for result in both:
        assert [(s.width_px, s.height_px) for s in result.scenes] == [(1792, 1536), (896, 768)]
        assert result.nuclei == pytest.approx(first.nuclei + second.nuclei, rel=0.05)
        scored_um2 = first.coverage.scored_um2 + second.coverage.scored_um2
        assert result.coverage.scored_um2 == pytest.approx(scored_um2, rel=0.05)


def test_overlapping_tiles_give_what_stitched_ones_give(files, analyze):
    assert mean_difference(files, "overlap.bif", "stitched.tif", 0.33) < 3
    assert mean_difference(files, "overlap.bif", "stitched.tif", 2) < 3
    overlapping, stitched = analyze("overlap.bif", "stitched.tif")
    assert (overlapping.status, overlapping.label) == (stitched.status, stitched.label)
    assert overlapping.nuclei == pytest.approx(stitched.nuclei, rel=0.03)


def test_previews_are_refused_even_with_a_resolution(session, files, tmp_path):
    names = ["mirax.mrxs", "olympus.vsi"]
    mirax, olympus = session.analyze([files / name for name in names], tmp_path, mpp=0.33)
    assert "MIRAX" in mirax.error.message and "only a preview" in mirax.error.message
    assert "VSI" in olympus.error.message and "bioformats2raw" in olympus.error.message


def test_a_dot_of_ink_is_left_out_as_pen(analyze):
    clean, *marked = analyze("dot-none.tif", "dot-blue.tif", "dot-black.tif")
    assert not any(clean.coverage.left_out_um2.values())
    for result in marked:
        assert result.coverage.left_out_um2["pen"] == pytest.approx(DOT_UM2, rel=0.25)


def test_a_nested_group_is_excluded_as_its_parent_is(files):
    for name in "flat.xml", "nested.xml":
        (region,) = read_regions(files / name).regions
        assert to_shape(region.polygons).area == 528_128


def test_packed_annotations_give_what_plain_ones_give(files):
    plain = read_regions(files / "plain.geojson")
    assert len(plain.regions) == 1
    assert read_regions(files / "packed.geojson.gz") == read_regions(files / "packed.zip") == plain
