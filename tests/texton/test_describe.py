import numpy as np
import shapely

from secondread.store.descriptors import to_matrix
from secondread.v1.work_pb2 import DescribeRequest, Squares
from secondread_texton.stages.describe import describe


def rows_of(workspace, slide, part, places):
    columns, rows = zip(*places, strict=True)
    squares = Squares(side_um=64, columns=columns, rows=rows)
    request = DescribeRequest(slide=slide, block="textons", squares=squares, part=part)
    return to_matrix(workspace.table(describe(request, workspace).table))


def test_squares_average_to_the_histogram_of_the_region_that_they_tile(
    workspace, tissue, slide_of, fit, histograms
):
    slide = slide_of(tissue)
    part = fit(slide, normalise=True)
    squares = rows_of(workspace, slide, part, [(x, y) for x in range(10) for y in range(2)])
    (whole,), _ = histograms(slide, part, shapely.box(0, 0, 640, 128))

    assert np.allclose(squares.sum(1), 1)
    assert np.abs(squares.mean(0) - whole).sum() < 0.1


def test_a_square_is_the_same_in_any_batch_and_glass_has_no_textons(
    workspace, tissue, slide_of, fit
):
    rgb = tissue.copy()
    rgb[:, :300] = 250
    slide = slide_of(rgb)
    part = fit(slide)
    overhanging = (10, 2)
    batch = rows_of(workspace, slide, part, [overhanging, (0, 0), (5, 1), (9, 0)])

    assert np.allclose(batch.sum(1), [1, 0, 1, 1])
    assert np.array_equal(batch[2], rows_of(workspace, slide, part, [(5, 1)])[0])
    assert not rows_of(workspace, slide, part, [(0, 0)]).any()
