"""A patch model's score for each square of an image, and what follows from their classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from secondread.arrays import FloatArray, IntArray
from secondread.v1.classifier_pb2 import BagVerdict
from secondread.v1.common_pb2 import Frame, Ring
from secondread.v1.result_pb2 import Extent
from secondread_gateway.pipeline.patch_grid import Grid

_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


@dataclass(frozen=True, eq=False)
class HeatMap:
    """The scored squares, each with its suspicion, its most probable class and its share of tissue.

    A square that two cores share is listed for each.
    """

    side_um: float
    columns: IntArray
    rows: IntArray
    scores: FloatArray
    labels: IntArray
    tissue: FloatArray

    @classmethod
    def of(cls, answered: Sequence[tuple[Grid, BagVerdict]]) -> "HeatMap":
        """From the one or more bags of one image."""
        parts = [
            (grid.columns, grid.rows, answer.square_scores, answer.square_labels, grid.tissue)
            for grid, answer in answered
        ]
        columns, rows, scores, labels, tissue = map(np.concatenate, zip(*parts, strict=True))
        kept = ~np.isnan(scores)
        side_um = answered[0][0].side_um
        return cls(side_um, columns[kept], rows[kept], scores[kept], labels[kept], tissue[kept])

    def areas_um2(self, classes: Sequence[str]) -> dict[str, float]:
        areas = np.bincount(self.labels, self.tissue, len(classes)) * self.side_um**2
        return dict(zip(classes, areas.round().tolist(), strict=True))

    def extent(self, classes: Sequence[str], frame: Frame) -> Extent | None:
        """The longest group of touching squares of the worst class that any has."""
        if not (worst := int(self.labels.max(initial=0))):
            return None
        places = np.column_stack([self.columns, self.rows])[self.labels == worst]
        mask = np.zeros(places.max(axis=0)[::-1] + 1, np.uint8)
        mask[places[:, 1], places[:, 0]] = 1
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        length, ends = max(map(_longest, contours), key=lambda found: found[0])
        x, y = (ends * self.side_um / (frame.mpp_x, frame.mpp_y)).round(1).T.tolist()
        length_um = round(length * self.side_um)
        return Extent(label=classes[worst], length_um=length_um, ends=Ring(x=x, y=y))


def _longest(contour: cv2.typing.MatLike) -> tuple[float, FloatArray]:
    """The two furthest corners of a contour's squares, after the distance between them."""
    corners = (contour.reshape(-1, 1, 2) + _CORNERS).reshape(-1, 2)
    hull = shapely.get_coordinates(shapely.multipoints(corners).convex_hull)
    distances = np.linalg.norm(hull[:, None] - hull, axis=2)
    return float(distances.max()), hull[list(divmod(int(distances.argmax()), len(hull)))]
