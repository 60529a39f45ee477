"""Reading the blocks' tables back, a batch of squares at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from secondread.arrays import BoolArray, FloatArray
from secondread.blocks import BLOCKS, VECTOR
from secondread.store.descriptors import to_matrix
from secondread_gateway.pipeline.patch_grid import Grid
from secondread_gateway.pipeline.run import Run


def batches_of(run: Run, grid: Grid, block: str) -> Iterator[tuple[slice, FloatArray]]:
    """Which of the grid's squares each batch holds, and their (squares, dimensions) values."""
    first = 0
    for batch in grid.batches:
        values = to_matrix(run.workspace.table(batch.blocks[block]))
        yield slice(first, first := first + len(values)), values


def column_names(run: Run, grid: Grid, block: str) -> list[str]:
    """Empty for a block that is one vector."""
    names = run.workspace.table(grid.batches[0].blocks[block]).column_names
    return [name for name in names if name != VECTOR]


def of_tissue(run: Run, grid: Grid, block: str) -> BoolArray:
    """Which of a block's named columns describe the tissue, and not its stain."""
    names = [one.name for one in BLOCKS[block].columns if one.group != "appearance"]
    return np.isin(column_names(run, grid, block), names)


def region_means(run: Run, grid: Grid, block: str) -> dict[int, FloatArray]:
    """By each region's id, the mean of its squares, weighted by tissue. NaN where it has none."""
    if not (grid.members and grid.batches):
        return {}
    squares = np.concatenate(list(grid.members.values()))
    regions = np.arange(len(grid.members)).repeat([len(one) for one in grid.members.values()])
    shape = len(grid.members), len(grid.tissue)
    weights = coo_array((grid.tissue[squares], (regions, squares)), shape).tocsc()
    sums: Any = None
    for own, values in batches_of(run, grid, block):
        sums = np.zeros((2, shape[0], values.shape[1])) if sums is None else sums
        rows = np.unique(weights[:, own].indices)
        sums[:, rows] += weighted_sums(weights[:, own][rows], values)
    return dict(zip(grid.members, mean_of(sums), strict=True))


def weighted_sums(weights: Any, values: FloatArray) -> FloatArray:
    """(2, rows of `weights`, dimensions): the sums of the values that are known, and of weights."""
    known = np.isfinite(values)
    return np.array([weights @ np.where(known, values, 0), weights @ known.astype(np.float32)])


def mean_of(sums: FloatArray) -> FloatArray:
    return np.asarray(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))
