"""Nuclei belong to a region by their centroid."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread.arrays import BoolArray, FloatArray, IntArray


def contains(outline_um: BaseGeometry, x_um: FloatArray, y_um: FloatArray) -> BoolArray:
    """Which centroids lie in a region. A nudge gives one on a shared border to just one side."""
    shapely.prepare(outline_um)
    return np.asarray(shapely.contains_xy(outline_um, x_um + 1e-6, y_um + 2e-6))


def smallest_containing(
    outlines_um: shapely.STRtree, x_um: FloatArray, y_um: FloatArray
) -> IntArray:
    """For each of one or more centroids, the index of the smallest outline around it, or -1."""
    near = outlines_um.query(shapely.box(x_um.min(), y_um.min(), x_um.max() + 1, y_um.max() + 1))
    areas_um2 = shapely.area(outlines_um.geometries[near])
    owners = np.full(len(x_um), -1)
    for index in near[np.lexsort((near, areas_um2))[::-1]]:
        owners[contains(outlines_um.geometries[index], x_um, y_um)] = index
    return owners
