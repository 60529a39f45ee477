import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread.synthetic import plan_array
from secondread_segmenter.cores.grid import fit_grid
from secondread_segmenter.cores.matching import CORNERS, Problem, match_map


def array(**options):
    """The centres of the cores on the slide, their true places, and the map."""
    cores = plan_array(**{"rows": 6, "columns": 8} | options).cores
    present = [core for core in cores if core.status == "ok"]
    places = [[(c.block, c.row, c.column) for c in chosen] for chosen in (present, cores)]
    return np.array([(core.x_px, core.y_px) for core in present]), *places


def match(centres, places, origin=None, transpose=False):
    """Each core's place (None if it gets none), or the problem."""
    firm = np.ones(len(centres), bool)
    layout = match_map(fit_grid(centres, mapped=True), firm, places, origin, transpose)
    if isinstance(layout, Problem):
        return layout
    found = {
        core: (placement.part.block, row, column)
        for placement in layout.placements
        for core, (column, row) in zip(placement.cores, placement.part.places, strict=True)
    }
    return [found.get(core) for core in range(len(centres))]


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10_000),
    rows=st.integers(3, 9),
    columns=st.integers(4, 11),
    blocks=st.sampled_from([(1, 1), (1, 1), (1, 2), (2, 2)]),
    quarter_turns=st.integers(0, 3),
    tilt_deg=st.floats(-15, 15),
    skew_deg=st.floats(-8, 8),
    mirrored=st.booleans(),
    jitter=st.floats(0, 0.08),
    missing=st.floats(0, 0.35),
    missing_rows=st.lists(st.integers(1, 9), max_size=1),
    missing_columns=st.lists(st.integers(1, 11), max_size=1),
)
def test_no_core_ever_gets_anothers_place(quarter_turns, tilt_deg, **options):
    centres, truth, places = array(rotation_deg=90 * quarter_turns + tilt_deg, **options)
    found = match(centres, places)
    if not isinstance(found, Problem):
        assert all(place in (None, true) for place, true in zip(found, truth, strict=True))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation_deg", [5, 95, 185, 275])
def test_a_notch_settles_every_orientation(rotation_deg, mirrored):
    centres, truth, places = array(rotation_deg=rotation_deg, mirrored=mirrored)
    assert match(centres, places) == truth


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("origin", CORNERS)
def test_a_full_rectangle_is_refused_until_the_origin_is_given(origin, transpose):
    centres, truth, places = array(empty=[])
    centres = centres[:, ::-1] if transpose else centres
    centres = centres * [-1 if edge in origin else 1 for edge in ("right", "bottom")]
    problem = match(centres, places).text
    assert "ambiguous" in problem
    assert "--origin CORNER" in problem
    assert "--transpose" in problem
    assert match(centres, places, origin, transpose) == truth


def test_an_origin_that_the_map_contradicts_is_refused_and_the_right_one_named():
    centres, _, places = array(rotation_deg=180)
    assert "but with --origin bottom-right" in match(centres, places, "top-left").text


def test_one_core_does_not_prove_a_flip_where_many_are_lost():
    options = {"empty": [(6, 8)], "mirrored": True}
    centres, truth, places = array(**options)
    assert match(centres, places) == truth
    centres, _, places = array(missing_rows=[3], **options)
    assert "ambiguous" in match(centres, places).text


@pytest.mark.parametrize("lost", [{"missing_rows": [1]}, {"missing_columns": [8]}])
def test_a_lost_edge_of_a_full_rectangle_is_refused_even_with_an_origin(lost):
    centres, _, places = array(empty=[], **lost)
    assert "more than one position" in match(centres, places, "top-left").text


def test_a_stray_above_an_array_that_lost_its_last_row_does_not_shift_it():
    centres, _, places = array(empty=[], missing_rows=[6])
    with_stray = np.vstack([centres, 2 * centres[3] - centres[11]])
    assert isinstance(match(with_stray, places, "top-left"), Problem)


@pytest.mark.parametrize("shape", [(5, 8), (6, 7), (12, 16)])
def test_a_map_of_the_wrong_shape_is_refused_with_both_shapes(shape):
    centres, _, _ = array(empty=[])
    problem = match(centres, array(rows=shape[0], columns=shape[1], empty=[])[2], "top-left").text
    assert f"{shape[0]} rows by {shape[1]} columns" in problem
    assert "6 rows by 8 columns" in problem


def test_a_lost_inner_row_does_not_make_a_shorter_map_fit():
    centres, _, _ = array(empty=[], missing_rows=[3])
    assert isinstance(match(centres, array(rows=5, empty=[])[2], "top-left"), Problem)


def test_the_one_core_that_the_map_lacks_is_pointed_out():
    centres, truth, places = array(empty=[])
    places.remove((1, 3, 4))
    assert truth[match(centres, places, "top-left").suspect] == (1, 3, 4)


@pytest.mark.parametrize("block_gap", [0.5, 0.7, 1, 4])
def test_blocks_are_matched_across_any_aisle(block_gap):
    centres, truth, places = array(
        blocks=(2, 3), block_gap=block_gap, missing=0.2, rotation_deg=-11
    )
    assert match(centres, places, "top-left") == truth


@pytest.mark.parametrize("blank_lines", [0, 1, 2])
def test_a_map_in_one_sheet_is_matched_to_a_slide_in_blocks(blank_lines):
    def in_one_sheet(places):
        rows, columns = 6 + blank_lines, 8 + blank_lines
        return [(1, r + rows * ((b - 1) // 2), c + columns * ((b - 1) % 2)) for b, r, c in places]

    centres, truth, places = array(blocks=(2, 2), missing=0.1)
    assert match(centres, in_one_sheet(places), "top-left") == in_one_sheet(truth)


def test_an_aisle_is_not_taken_for_the_row_that_was_lost_at_the_edge():
    centres, _, _ = array(rows=4, blocks=(2, 1), missing_rows=[8], empty=[])
    assert isinstance(match(centres, array(rows=8, empty=[])[2], "top-left"), Problem)


def test_markers_and_displaced_cores_get_no_place():
    centres, truth, places = array()
    step = centres[1] - centres[0]
    centres[20] += step / 2
    del truth[21]
    centres = np.vstack([np.delete(centres, 21, axis=0), centres[0] - 2.5 * step])
    assert match(centres, places) == [*truth[:20], None, *truth[21:], None]


def test_a_stretched_and_warped_grid_is_followed():
    centres, truth, places = array(rows=12, columns=16, missing=0.2)
    pitch = np.linalg.norm(fit_grid(centres).basis[0])
    warped = centres * [1, 1.5] + 0.7 * pitch * np.sin(centres[:, ::-1] / (5 * pitch))
    assert match(warped, places) == truth


def test_cores_that_lie_too_unevenly_are_refused():
    centres, _, places = array(rows=8, columns=10, jitter=0.16)
    assert "unevenly" in match(centres, places, "top-left").text
