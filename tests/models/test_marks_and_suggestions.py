import numpy as np
import shapely

from secondread.v1.work_pb2 import Squares
from secondread_gateway.pipeline.marks import mark_of
from secondread_gateway.pipeline.suggestions import Candidate, choose

SQUARES = Squares(side_um=64, columns=[0, 1, 2, 3] * 4, rows=np.arange(16) // 4)


def test_the_smaller_of_two_marks_wins_and_a_speck_marks_its_square():
    duct, inside = shapely.box(0, 0, 200, 200), shapely.box(66, 66, 126, 190)
    speck, beyond = shapely.box(250, 250, 255, 255), shapely.box(300, 0, 310, 10)
    found = mark_of(SQUARES, [inside, duct, speck, beyond, shapely.Polygon()])

    assert found.reshape(4, 4).tolist() == [
        [1, 1, 1, -1],
        [1, 0, 1, -1],
        [1, 0, 1, -1],
        [-1, -1, -1, 2],
    ]


def test_suggestions_are_of_different_kinds_and_the_most_useful_kind_is_first():
    rng = np.random.default_rng(0)

    def kind(number, count, worth):
        points = np.eye(4)[number] + rng.normal(0, 0.01, (count, 4)) * [1, 1, 1, np.nan]
        return [Candidate(number, "", 1, shapely.Point(), 0.5, worth, "", one) for one in points]

    candidates = kind(0, 5, 0.5) + kind(1, 50, 0.9) + kind(2, 20, 0.3)
    assert [one.image for one in choose(candidates, 3)] == [1, 2, 0]
    assert len(choose(candidates[:1] * 9, 3)) == 1
