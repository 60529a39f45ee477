import cv2
import numpy as np
import pyarrow as pa
import pytest
import shapely
from PIL import Image

from secondread import messages, synthetic
from secondread.cover import Cover, TissueMap
from secondread.errors import SecondreadError
from secondread.slides import Slide
from secondread.v1.common_pb2 import Annotations, DrawnRegion, Polygon, RegionKind, Ring
from secondread.v1.regions_pb2 import FindRegionsRequest, SurveyRequest
from secondread_segmenter.stages.regions import find_regions
from secondread_segmenter.stages.survey import survey

MPP = 4


@pytest.fixture
def image(tmp_path, register):
    def image(rgb, mpp=MPP):
        Image.fromarray(rgb).save(tmp_path / "image.png", compress_level=0)
        return register(tmp_path / "image.png", mpp)

    return image


@pytest.fixture
def section():
    """4 x 2 mm, with tissue in the left 1.6 mm."""
    rgb = synthetic.field(False, 0, width_px=1000, height_px=500, mpp=MPP).rgb
    rgb[:, 400:] = 244
    return rgb


@pytest.fixture
def ask(image, section, workspace):
    def ask(*rings, cores=False):
        polygons = [Polygon(shell=Ring(x=[x for x, _ in r], y=[y for _, y in r])) for r in rings]
        drawn = Annotations(regions=[DrawnRegion(polygons=[polygon]) for polygon in polygons])
        return survey(
            SurveyRequest(slide=image(section), annotations=drawn, cores=cores), workspace
        )

    return ask


def box(*bounds):
    return list(shapely.box(*bounds).exterior.coords)


def test_a_slide_is_cut_into_fields_and_its_glass_is_not_read(
    image, section, workspace, monkeypatch
):
    read, resolutions = Slide.read_seen, []
    monkeypatch.setattr(
        Slide, "read_seen", lambda s, w, *a: resolutions.append(w.mpp) or read(s, w, *a)
    )
    found = survey(SurveyRequest(slide=image(section)), workspace)
    assert set(resolutions) == {8}
    assert found.find_ducts
    assert {(tile.x_px // 1024) for tile in found.tiles} == {0, 1, 2, 3}
    assert found.tissue_um2 == pytest.approx(1600 * 2000, rel=0.01)
    assert sum(region.tissue_um2 for region in found.regions) == found.tissue_um2


def test_a_small_image_is_one_region(image, workspace):
    found = survey(SurveyRequest(slide=image(synthetic.field(True, 0).rgb, 0.5)), workspace)
    (region,) = found.regions
    assert (region.kind, region.area_um2, found.find_ducts) == (RegionKind.IMAGE, 256**2, False)
    assert len(found.tiles) == 1


@pytest.mark.parametrize("side_px", [1, 100, 600])
def test_blank_glass_has_no_tile_and_no_region(image, workspace, side_px):
    found = survey(
        SurveyRequest(slide=image(np.full((side_px, side_px, 3), 241, np.uint8))), workspace
    )
    assert (len(found.tiles), len(found.regions), found.tissue_um2) == (0, 0, 0)


def test_inked_tissue_is_asked_for_but_in_no_field(image, section, workspace):
    cv2.circle(section, (200, 250), 60, (20, 120, 80), -1)
    found = survey(SurveyRequest(slide=image(section)), workspace)
    asked = TissueMap.decode(workspace.store.get(found.tissue))
    inked_um2 = np.count_nonzero(asked.cover == Cover.PEN) * asked.mpp**2
    assert inked_um2 == pytest.approx(np.pi * 240**2, rel=0.3)
    scored = sum(region.area_um2 for region in found.regions)
    assert scored + inked_um2 == found.tissue_um2


def test_drawn_regions_select_the_tiles(ask):
    found = ask(box(10, 10, 100, 100))
    assert [(tile.x_px, tile.y_px) for tile in found.tiles] == [(0, 0)]
    assert (found.regions[0].kind, found.find_ducts) == (RegionKind.DRAWN, False)


def test_nested_and_overlapping_regions_are_kept_and_their_tissue_counted_once(ask):
    found = ask(box(0, 0, 200, 200), box(50, 50, 100, 100), box(100, 0, 300, 200))
    assert [r.tissue_um2 / MPP**2 for r in found.regions] == [40_000, 2_500, 40_000]
    assert found.tissue_um2 == 60_000 * MPP**2


def test_an_overhanging_region_is_clipped_with_a_note(ask):
    found = ask(box(-50, -50, 100, 100))
    assert messages.outline_um(found.regions[0]).bounds == (0, 0, 400, 400)
    assert found.notes == ["Region 1 is partly outside the image, and clipped to it."]


def test_a_self_crossing_region_keeps_both_lobes(ask):
    (region,) = ask([(0, 0), (100, 100), (100, 0), (0, 100)]).regions
    assert region.area_um2 == 5_000 * MPP**2


def test_a_region_of_zero_area_is_left_out_and_the_others_keep_their_numbers(ask):
    found = ask([(0, 0), (5, 5), (9, 9)], box(0, 0, 100, 100))
    assert [region.id for region in found.regions] == [2]
    assert found.notes == ["Region 1 is without area, and left out."]
    with pytest.raises(SecondreadError, match="No drawn region encloses"):
        ask([(0, 0), (5, 5), (9, 9)])


def test_a_region_on_glass_has_no_tissue_and_no_tile(ask):
    found = ask(box(600, 100, 700, 200))
    assert (found.regions[0].tissue_um2, len(found.tiles)) == (0, 0)


def test_a_region_outside_the_slide_is_refused_but_a_core_is_kept(ask):
    rings = box(0, 0, 100, 100), box(1000, 0, 1200, 100)
    with pytest.raises(SecondreadError, match=r"Region 2 is outside the image.*on this slide"):
        ask(*rings)
    cores = ask(*rings, cores=True).regions
    assert [(core.kind, core.tissue_um2 > 0) for core in cores] == [(5, True), (5, False)]


def test_regions_drawn_at_another_resolution_are_refused(shared, register, workspace):
    region = DrawnRegion(polygons=messages.from_shape(shapely.box(900, 900, 1300, 1300)))
    path = shared / "data/slides/CMU-1-Small-Region.svs"
    drawn = Annotations(regions=[region], mpp=0.252)
    with pytest.raises(SecondreadError, match=r"drawn at 0\.252"):
        survey(SurveyRequest(slide=register(path), annotations=drawn), workspace)
    (note,) = survey(SurveyRequest(slide=register(path, 0.5), annotations=drawn), workspace).notes
    assert "drawn on this slide" in note


def test_found_regions_are_numbered_and_cover_the_surveyed_tissue(image, section, workspace):
    slide = image(section)
    found = survey(SurveyRequest(slide=slide), workspace)
    x_um, y_um = np.mgrid[400:650:9.0, 400:650:9.0].reshape(2, -1)
    table = pa.table({"x_um": x_um, "y_um": y_um, "area_um2": np.full(len(x_um), 30.0)})
    request = FindRegionsRequest(slide=slide, tissue=found.tissue)
    request.tiles.add(table=workspace.put_table(workspace.key("nuclei"), table), nuclei=len(table))
    regions = find_regions(request, workspace).regions
    assert [region.id for region in regions] == list(range(1, len(regions) + 1))
    assert sum(region.kind == RegionKind.DUCT for region in regions) == 1
    assert sum(region.tissue_um2 for region in regions) == found.tissue_um2
