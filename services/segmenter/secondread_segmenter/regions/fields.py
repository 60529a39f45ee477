"""Cutting tissue into pieces about the size of a microscope's field."""

from collections.abc import Iterator

import numpy as np

from secondread.arrays import BoolArray, IntArray
from secondread.geometry import Window
from secondread.rasters import trace
from secondread_segmenter.regions.region import Kind, Region

FIELD_UM = 250.0
"""Small enough that a focus of a few ducts is not averaged with the tissue around it."""

_SLIVER = 0.35  # Of a whole field.


def cut(mask: BoolArray, window: Window, kind: Kind) -> Iterator[Region]:
    """Cut a mask of `window` along an even grid. The pieces cover it exactly.

    A sliver joins its fullest neighbour. Alone, it would have too few nuclei to be scored.
    """
    rows, columns = (_grid_lines(side_px, window.mpp) for side_px in mask.shape)
    areas_px = np.array(
        [np.add.reduceat(band.sum(axis=0), columns[:-1]) for band in np.split(mask, rows[1:-1])]
    )
    owners = _owners(areas_px, _SLIVER * (FIELD_UM / window.mpp) ** 2)
    occupied = np.flatnonzero(areas_px)
    occupied = occupied[np.argsort(owners[occupied], kind="stable")]
    _, starts = np.unique(owners[occupied], return_index=True)
    for squares in np.split(occupied, starts)[1:]:
        down, across = np.divmod(squares, areas_px.shape[1])
        top, left = rows[down.min()], columns[across.min()]
        piece = np.zeros((rows[down.max() + 1] - top, columns[across.max() + 1] - left), np.bool_)
        for row, column in zip(down, across, strict=True):
            (y, y_end), (x, x_end) = rows[row : row + 2], columns[column : column + 2]
            piece[y - top : y_end - top, x - left : x_end - left] = mask[y:y_end, x:x_end]
        height, width = piece.shape
        box = Window(window.x_px + left, window.y_px + top, width, height, window.mpp)
        outline_um = trace(piece, box)
        yield Region(kind, outline_um, outline_um.area)


def _grid_lines(side_px: int, mpp: float) -> IntArray:
    count = max(round(side_px * mpp / FIELD_UM), 1)
    return np.arange(count + 1) * side_px // count


def _owners(areas_px: IntArray, sliver_px: float) -> IntArray:
    """For each square of the grid, the flat index of the one that it ends up in."""
    height, width = areas_px.shape
    around = np.lib.stride_tricks.sliding_window_view(np.pad(areas_px, 1), (3, 3))
    beside = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]])
    down, across = np.divmod((around * beside).reshape(height, width, 9).argmax(axis=2), 3)
    steps = ((down - 1) * width + across - 1) * ((areas_px > 0) & (areas_px < sliver_px))
    owners = np.arange(areas_px.size) + steps.ravel()
    while (owners != owners[owners]).any():
        owners = owners[owners]
    return np.asarray(owners)
