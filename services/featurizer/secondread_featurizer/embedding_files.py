"""Patch embeddings made elsewhere: the HDF5 files of TRIDENT and CLAM."""

from typing import Any, BinaryIO

import h5py
import numpy as np
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from secondread.arrays import FloatArray, IntArray
from secondread.errors import Code, SecondreadError
from secondread.geometry import Frame
from secondread.limits import MAX_EMBEDDED_PATCHES, MAX_EMBEDDING_DIMENSIONS

_SPACING_SAMPLE = 2000
_MOST_OVERLAPS = 256  # Patches over one square.


def pool_into_squares(file: BinaryIO, frame: Frame, places: IntArray, side_um: float) -> FloatArray:
    """(squares, dimensions): the mean of the patches over each square, by the area that they share.

    `places` is (squares, 2), column then row. A square that no patch touches is NaN.
    """
    try:
        with h5py.File(file, "r") as opened:
            features, coords = (_dataset(opened, name) for name in ("features", "coords"))
            corners_px, patch_px = _layout(features, coords, frame)
            square_px = side_um / np.array([frame.mpp_x, frame.mpp_y])
            rows, weights = _overlaps(corners_px, patch_px, places * square_px, square_px)
            vectors = np.asarray(features[rows] if len(rows) else features[:0], np.float32)
    except (OSError, RuntimeError, TypeError, ValueError, KeyError):
        raise _bad("is not an HDF5 file of numbers, or is damaged") from None
    if not np.isfinite(vectors).all():
        raise _bad("holds values that are not finite")
    totals = weights.sum(1)[:, None]
    return np.asarray(weights @ vectors / np.where(totals > 0, totals, np.nan))


def _dataset(file: Any, name: str) -> Any:
    """Links and outside storage are refused, since they would read other files."""
    found = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
    if not isinstance(found, h5py.Dataset) or found.external or found.is_virtual:
        raise _bad(f"has no dataset named {name}")
    return found


def _layout(features: Any, coords: Any, frame: Frame) -> tuple[FloatArray, float]:
    """Each patch's top left corner, and their side, in level-0 pixels."""
    if features.ndim != 2 or not features.size or coords.shape != (len(features), 2):
        raise _bad("does not have a row of features, and an x and y, for each patch")
    if len(features) > MAX_EMBEDDED_PATCHES or features.shape[1] > MAX_EMBEDDING_DIMENSIONS:
        raise SecondreadError(
            f"An embeddings file may have at most {MAX_EMBEDDED_PATCHES:,} patches of "
            f"{MAX_EMBEDDING_DIMENSIONS:,} features.",
            Code.TOO_LARGE,
        )
    corners_px, size_px = np.asarray(coords, np.float64), [frame.width_px, frame.height_px]
    stated_px = [coords.attrs.get(f"level0_{side}") for side in ("width", "height")]
    inside = ((corners_px >= 0) & (corners_px < size_px)).all()
    if not inside or (None not in stated_px and stated_px != size_px):
        raise _bad("is of a slide of another size")
    patch_px = float(coords.attrs.get("patch_size_level0", 0)) or _spacing(corners_px)
    if not 0 < patch_px < np.inf:
        raise _bad("does not show how large its patches are")
    return corners_px, patch_px


def _spacing(corners_px: FloatArray) -> float:
    """CLAM does not store the patches' size with their features, but lays them edge to edge."""
    sample = corners_px[:_SPACING_SAMPLE]
    return float(np.median(KDTree(sample).query(sample, [2], p=np.inf)[0]))


def _overlaps(
    patches_px: FloatArray, patch_px: float, squares_px: FloatArray, square_px: FloatArray
) -> tuple[IntArray, Any]:
    """The patches near the squares, and the (squares, those patches) areas that they share."""
    low, high = squares_px.min(0) - patch_px, squares_px.max(0) + square_px
    near = np.flatnonzero(((patches_px > low) & (patches_px < high)).all(1))
    middles = KDTree(squares_px + square_px / 2), KDTree(patches_px[near] + patch_px / 2)
    reach_px = (patch_px + square_px.max()) / 2
    if middles[0].count_neighbors(middles[1], reach_px, np.inf) > _MOST_OVERLAPS * len(squares_px):
        raise _bad("has too many patches in one place")
    pairs = middles[0].sparse_distance_matrix(middles[1], reach_px, np.inf, "ndarray")
    square, patch = squares_px[pairs["i"]], patches_px[near[pairs["j"]]]
    sides = np.minimum(square + square_px, patch + patch_px) - np.maximum(square, patch)
    areas = np.maximum(sides, 0).prod(1)
    return near, coo_array((areas, (pairs["i"], pairs["j"])), (len(squares_px), len(near))).tocsr()


def _bad(what: str) -> SecondreadError:
    return SecondreadError(
        f"The embeddings file {what}. Give the .h5 file of patch features that TRIDENT or CLAM "
        "wrote for this slide, with `features` and `coords`."
    )
