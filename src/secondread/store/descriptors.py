"""A block's table: a row for each square, with named columns or one vector."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from secondread.arrays import FloatArray
from secondread.blocks import VECTOR

Descriptors = FloatArray | Mapping[str, FloatArray]
"""(squares, dimensions), or (squares,) for each named feature."""


def to_table(values: Descriptors) -> pa.Table:
    if isinstance(values, Mapping):
        return pa.table({name: np.asarray(column, np.float32) for name, column in values.items()})
    flat = pa.array(np.asarray(values, np.float32).ravel())
    return pa.table({VECTOR: pa.FixedSizeListArray.from_arrays(flat, values.shape[1])})


def to_matrix(table: pa.Table) -> FloatArray:
    """(squares, dimensions), whichever form the table has."""
    if not pa.types.is_fixed_size_list(table.schema.types[0]):
        return np.column_stack([column.to_numpy() for column in table.columns])
    vectors = table[0].combine_chunks()
    return np.asarray(vectors.flatten().to_numpy().reshape(len(vectors), vectors.type.list_size))
