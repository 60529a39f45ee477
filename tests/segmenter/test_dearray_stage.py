import io
from itertools import combinations

import numpy as np
import pytest
import shapely
from PIL import Image

from secondread.errors import SecondreadError
from secondread.messages import from_shape, to_shape
from secondread.synthetic import plan_array, write_array
from secondread.v1.arrays_pb2 import DearrayRequest, DrawArrayRequest
from secondread.v1.common_pb2 import BOTTOM_RIGHT, TOP_LEFT, DrawnRegion, MapEntry
from secondread_segmenter.stages.dearray import dearray, draw_array


@pytest.fixture
def prepare(tmp_path, register):
    """Writes an array, and gives its truth and a request that holds its map."""

    def prepare(**options):
        plan = write_array(
            tmp_path / "array.tiff", **{"rows": 4, "columns": 5, "mpp": 20} | options
        )
        request = DearrayRequest(slide=register(plan.path))
        request.array.map.entries.extend(
            MapEntry(block=core.block, row=core.row, column=core.column) for core in plan.cores
        )
        return plan, request

    return prepare


def circle(core):
    return DrawnRegion(
        polygons=from_shape(shapely.Point(core.x_px, core.y_px).buffer(core.radius_px))
    )


def assert_as_planned(response, plan):
    assert not response.problem
    for core, true in zip(response.cores, plan.cores, strict=True):
        assert (core.row, core.column, core.status) == (true.row, true.column, true.status)
        assert np.hypot(core.x - true.x_px, core.y - true.y_px) < true.radius_px / 3
        assert bool(core.polygons) == (true.status != "missing")


def test_cores_of_a_large_slide_come_back_in_level_0_pixels(prepare, workspace):
    plan, request = prepare(rows=2, columns=8, mpp=2.6, spacing=1.8, missing=0.1, rotation_deg=3)
    assert plan.whole.width_px > 3072
    request.array.origin = TOP_LEFT
    response = dearray(request, workspace)
    assert_as_planned(response, plan)
    for core, true in zip(response.cores, plan.cores, strict=True):
        tissue = shapely.Point(true.x_px, true.y_px).buffer(true.radius_px)
        assert core.status == "missing" or to_shape(core.polygons).contains(tissue)


def test_an_image_needs_no_resolution(tmp_path, register, workspace):
    plan = plan_array(rows=3, columns=4, mpp=20, empty=[])
    Image.fromarray(plan.paint(plan.whole)).save(tmp_path / "array.png")
    request = DearrayRequest(slide=register(tmp_path / "array.png"))
    assert_as_planned(dearray(request, workspace), plan)


def test_outlines_of_touching_cores_share_no_tissue(prepare, workspace):
    _, request = prepare(spacing=1.05)
    shapes = [to_shape(core.polygons) for core in dearray(request, workspace).cores]
    assert max(a.intersection(b).area for a, b in combinations(shapes, 2)) < 1e-6


def test_an_ambiguous_array_is_numbered_with_its_problem_and_the_origin_settles_it(
    prepare, workspace
):
    plan, request = prepare(empty=[], rotation_deg=180)
    refused = dearray(request, workspace)
    assert "--origin" in refused.problem
    assert len(refused.cores) == 20
    request.array.origin = BOTTOM_RIGHT
    assert_as_planned(dearray(request, workspace), plan)


def test_a_core_that_the_map_lacks_is_named_by_its_number_on_the_overview(prepare, workspace):
    _, request = prepare()
    del request.array.map.entries[7]
    assert "block 1, row 2, column 3" in dearray(request, workspace).problem


def test_drawing_the_places_of_a_lost_edge_row_settles_it(prepare, workspace):
    plan, request = prepare(empty=[], missing_rows=[1])
    request.array.origin = TOP_LEFT
    assert "--regions" in dearray(request, workspace).problem
    request.annotations.regions.extend(map(circle, plan.cores[3:]))
    assert_as_planned(dearray(request, workspace), plan)


def test_edited_cores_keep_their_outlines_and_a_deleted_one_is_missing(prepare, workspace):
    plan, request = prepare()
    request.annotations.regions.extend(circle(c) for c in plan.cores[::-1] if c != plan.cores[6])
    cores = dearray(request, workspace).cores
    assert [i for i, core in enumerate(cores) if core.status != "ok"] == [6]
    assert to_shape(cores[0].polygons).equals(to_shape(circle(plan.cores[0]).polygons))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda r, _: r.array.map.entries.add(block=1, row=1, column=1), "twice"),
        (lambda r, _: r.array.map.entries.add(block=1, row=0, column=1), "from 1"),
        (lambda r, _: r.array.map.entries.add(block=1, row=10**9, column=1), "at most"),
        (lambda r, _: r.annotations.SetInParent(), "two cores or more"),
        (lambda r, _: r.annotations.regions.add(), "empty or lies outside"),
        (lambda r, cores: r.annotations.regions.extend(map(circle, cores * 2)), "same core"),
    ],
)
def test_bad_maps_and_regions_are_refused(prepare, workspace, spoil, message):
    plan, request = prepare()
    spoil(request, plan.cores)
    with pytest.raises(SecondreadError, match=message):
        dearray(request, workspace)


def test_the_picture_takes_the_given_colours(prepare, workspace):
    _, request = prepare()
    cores = dearray(request, workspace).cores
    drawing = DrawArrayRequest(slide=request.slide, cores=cores, output="cache/array.png")

    def colours():
        draw_array(drawing, workspace)
        picture = Image.open(io.BytesIO(workspace.store.get(drawing.output)))
        return {colour for _, colour in picture.getcolors(2**24)}

    assert (0x00, 0x9E, 0x73) in colours()
    drawing.colours.extend(["#ff0000"] * len(cores))
    drawing.legend["#0000ff"] = "benign"
    assert colours() >= {(255, 0, 0), (0, 0, 255)}
    drawing.colours.pop()
    with pytest.raises(SecondreadError, match="one for each"):
        draw_array(drawing, workspace)
