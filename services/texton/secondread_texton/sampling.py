"""Which pixels of a region are counted, and the pieces of the slide that must be read for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread import rasters
from secondread.arrays import BoolArray, ByteArray, IntArray
from secondread.geometry import Window
from secondread_texton.banks import RADIUS_PX
from secondread_texton.filtering import BLOCK_PX
from secondread_texton.maps import MPP, Stain, estimate_stain, glass_colour, is_tissue, tissue_mask

Item = TypeVar("Item")
Reader = Callable[[Window], ByteArray]

PIECE_PX = 3 * BLOCK_PX
_READ_PER_POINT_PX = 2048  # The most pixels that are read for each one sampled.
_CLUSTER_POINTS, _CLUSTER_PX, _CLUSTERS_PER_TASK = 16, 96, 64
_MOST_CANDIDATES = 2_000_000
_GOLDEN = (np.sqrt(5) - 1) / 2
_STAIN_WINDOWS, _STAIN_WINDOW_PX = 32, 96


@dataclass(frozen=True, eq=False)
class Piece:
    """A window's pixels with a margin of 24, and those of the window that are asked for.

    `wanted` is a (height, width) mask, or (n, 2) pixels of the window, x then y.
    """

    rgb: ByteArray
    wanted: BoolArray | IntArray


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of `items`, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def windows_of(outline_um: BaseGeometry, whole: Window) -> Iterator[Window]:
    """The pieces that an outline touches."""
    shapely.prepare(outline_um)
    for window in _box(outline_um, whole).tiles(PIECE_PX):
        if outline_um.intersects(shapely.box(*rasters.bounds_um(window))):
            yield window


def read_window(read: Reader, whole: Window, window: Window, outline_um: BaseGeometry) -> Piece:
    """Every pixel of `window` that the outline covers."""
    return Piece(_with_margin(read, whole, window), rasters.fill(outline_um, window))


def sample_points(
    outline_um: BaseGeometry, whole: Window, count: int, seed: int = 0
) -> list[list[IntArray]]:
    """About `count` pixels, evenly spread over an outline: for each task, (n, 2) for each piece.

    They are a lattice, or in a very large region a lattice of small clusters, so that what is read
    stays in proportion to `count`.
    """
    shapely.prepare(outline_um)
    box, shift = _box(outline_um, whole), np.random.default_rng(seed).random()
    if outline_um.area / MPP**2 <= count * _READ_PER_POINT_PX:
        points = _spread(outline_um, box, count, shift)
        cells = ((points - [box.x_px, box.y_px]) // (2 * PIECE_PX)) @ [1, 1 << 16]
        return [[points[cells == cell]] for cell in np.unique(cells)]
    pattern = _lattice(_CLUSTER_PX, _CLUSTER_PX, _CLUSTER_POINTS, shift) - _CLUSTER_PX // 2
    centres = _spread(outline_um, box, -(-count // _CLUSTER_POINTS), shift)
    clusters = list(filter(len, (_inside(outline_um, box, centre + pattern) for centre in centres)))
    starts = range(0, len(clusters), _CLUSTERS_PER_TASK)
    return [clusters[start : start + _CLUSTERS_PER_TASK] for start in starts]


def sample_squares(places: IntArray, side_um: float, whole: Window, count: int) -> IntArray:
    """(squares x count, 2) pixels: one lattice in each square, given by its column and row.

    Where a square overhangs the slide, its lattice is drawn into the part that is there.
    """
    side_px, size = round(side_um / MPP), np.array([whole.width_px, whole.height_px])
    corners = np.minimum(places * side_px, size - 1)
    sides = np.minimum(size - corners, side_px)
    lattice = _lattice(side_px, side_px, count, 0.5)
    return np.asarray((corners[:, None] + lattice * sides[:, None] // side_px).reshape(-1, 2))


def read_points(read: Reader, whole: Window, points_px: IntArray) -> Piece:
    """The smallest piece that holds (n, 2) pixels of the slide."""
    x, y = corner = points_px.min(0)
    width, height = points_px.max(0) + 1 - corner
    window = Window(int(x), int(y), int(width), int(height), MPP)
    return Piece(_with_margin(read, whole, window), points_px - corner)


def measure_stain(read: Reader, whole: Window, overview: ByteArray) -> Stain:
    """A slide's stain, from small windows spread over the tissue that `overview` shows."""
    rows, columns = np.nonzero(is_tissue(overview, glass_colour(overview[::2, ::2])))
    scale = np.array([whole.width_px / overview.shape[1], whole.height_px / overview.shape[0]])
    centres = (np.column_stack([columns, rows]) + 0.5) * scale
    # Golden steps, since equal ones could all fall in one column.
    picks = np.sort(np.arange(_STAIN_WINDOWS) * _GOLDEN % 1 * len(centres)).astype(int)
    corners = centres[picks] - _STAIN_WINDOW_PX // 2 if len(centres) else centres
    windows = [
        Window(x, y, _STAIN_WINDOW_PX, _STAIN_WINDOW_PX, MPP).clipped(whole)
        for x, y in corners.astype(int).tolist()
    ]
    images = [read(window) for window in windows]
    seen = [image[::2, ::2].reshape(-1, 3) for image in (overview, *images)]
    glass = glass_colour(np.concatenate(seen))
    tissue = [image[::2, ::2][tissue_mask(image, glass)[::2, ::2]] for image in images]
    return estimate_stain(np.concatenate([np.empty((0, 3), np.uint8), *tissue]), glass)


def _box(outline_um: BaseGeometry, whole: Window) -> Window:
    bounds = (0, 0, 0, 0) if outline_um.is_empty else outline_um.bounds
    return rasters.window_over(bounds, MPP).clipped(whole)


def _with_margin(read: Reader, whole: Window, window: Window) -> ByteArray:
    """Mirrored at the slide's edge, where white would look like an edge in the tissue."""
    outer = window.padded(RADIUS_PX)
    inner = outer.clipped(whole)
    rows, columns = inner.within(outer)
    edges = rows.start, outer.height_px - rows.stop, columns.start, outer.width_px - columns.stop
    return np.asarray(cv2.copyMakeBorder(read(inner), *edges, cv2.BORDER_REFLECT), np.uint8)


def _spread(outline_um: BaseGeometry, box: Window, count: int, shift: float) -> IntArray:
    """About `count` different pixels inside the outline, (n, 2)."""
    pixels = box.width_px * box.height_px
    if not (pixels and outline_um.area):
        return np.empty((0, 2), np.intp)
    candidates = min(round(count * pixels * MPP**2 / outline_um.area), _MOST_CANDIDATES)
    corner = np.array([box.x_px, box.y_px])
    lattice = _lattice(box.width_px, box.height_px, candidates, shift) + corner
    points = _inside(outline_um, box, lattice)
    if len(points):
        return points
    within = shapely.get_coordinates(outline_um.point_on_surface()) / MPP  # A sliver was missed.
    return _inside(outline_um, box, within.astype(np.intp))


def _lattice(width_px: int, height_px: int, count: int, shift: float) -> IntArray:
    """A golden-ratio lattice, which lines up with no row, column or JPEG block. Or every pixel."""
    steps = np.arange(min(count, width_px * height_px))
    if count >= width_px * height_px:
        flat = steps
    else:
        x, y = (shift + steps * _GOLDEN) % 1 * width_px, (steps + 0.5) / count * height_px
        flat = np.unique(y.astype(np.intp) * width_px + x.astype(np.intp))
    return np.column_stack([flat % width_px, flat // width_px])


def _inside(outline_um: BaseGeometry, box: Window, points_px: IntArray) -> IntArray:
    offsets = points_px - [box.x_px, box.y_px]
    boxed = ((offsets >= 0) & (offsets < [box.width_px, box.height_px])).all(1)
    return np.asarray(points_px[boxed & shapely.contains_xy(outline_um, (points_px + 0.5) * MPP)])
