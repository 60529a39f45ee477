"""Keeping a few odd or mislabelled training cases from loosening a guard for every slide."""

import numpy as np

from secondread.arrays import BoolArray, FloatArray

_MOST_MADS = 5  # Above the median. For normal values that is 3.4 standard deviations.


def ordinary(values: FloatArray) -> BoolArray:
    """Which values are not far above the rest of their column. NaN is not ordinary."""
    above = values - np.nanmedian(values, axis=0)
    return np.asarray(above <= _MOST_MADS * np.nanmedian(np.abs(above), axis=0))
