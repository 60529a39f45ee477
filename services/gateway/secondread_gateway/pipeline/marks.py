"""Regions drawn with a class, as labels of the squares under them."""

from collections.abc import Sequence

import numpy as np
import shapely

from secondread import messages
from secondread.arrays import IntArray
from secondread.cohort_rules import spelling
from secondread.errors import SecondreadError
from secondread.v1 import classifier_pb2
from secondread.v1.common_pb2 import DrawnRegion, Frame
from secondread.v1.work_pb2 import Squares
from secondread_gateway.pipeline.cohorts import Case, class_number


def marked(case: Case, classes: Sequence[str]) -> tuple[classifier_pb2.Bag, set[tuple[str, int]]]:
    """The case's bag with its marks, and the image and index of each mark that is on tissue."""
    bag, used = case.message(), set[tuple[str, int]]()
    numbers = {spelling(name): number for number, name in enumerate(classes)}
    for index, (image, specimen) in enumerate(zip(case.images, case.bag.specimens, strict=True)):
        if not image.marks:
            continue
        outlines = outlines_um(image.marks, specimen.survey.frame)
        labels = np.array([class_number(numbers, mark.label) for mark in image.marks])
        for tables in (tables for tables in bag.squares if tables.image == index):
            found = np.where(np.array(tables.tissue) > 0, mark_of(tables.squares, outlines), -1)
            if (worst := labels[found[found >= 0]].max(initial=0)) > case.label:
                raise SecondreadError(
                    f"Slide {case.name} is labelled {classes[case.label]}, but a region of it is "
                    f"marked {classes[worst]}. Correct the label or the mark."
                )
            tables.marks[:] = np.where(found >= 0, labels[found] + 1, 0).tolist()
            used |= {(image.input.sha256, mark) for mark in found[found >= 0].tolist()}
    return bag, used


def outlines_um(marks: Sequence[DrawnRegion], frame: Frame) -> list[shapely.Geometry]:
    shapes = (messages.to_shape(mark.polygons) for mark in marks)
    return [shapely.transform(one, lambda xy: xy * [frame.mpp_x, frame.mpp_y]) for one in shapes]


def mark_of(squares: Squares, outlines: Sequence[shapely.Geometry]) -> IntArray:
    """For each square, the index of the outline that marks it, or -1.

    An outline marks the squares whose middles it covers, and one that is smaller than a few
    squares also marks the square that it lies in. Where two overlap, the smaller wins.
    """
    places = np.array([squares.columns, squares.rows]).T
    middles = shapely.STRtree(shapely.points((places + 0.5) * squares.side_um))
    found, areas = np.full(len(places), -1), shapely.area(outlines)
    for index in np.argsort(-areas, kind="stable"):
        found[middles.query(outlines[index], "covers")] = index
        if 0 < areas[index] < 4 * squares.side_um**2:
            inside = shapely.get_coordinates(shapely.point_on_surface(outlines[index]))
            found[(places == inside // squares.side_um).all(1)] = index
    return found
