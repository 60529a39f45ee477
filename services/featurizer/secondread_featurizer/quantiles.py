"""Quantiles of a region's nuclei. On so few values, `np.percentile` is nearly all overhead."""

import numpy as np

from secondread.arrays import FloatArray


def quantiles(values: FloatArray, *shares: float) -> list[float]:
    """Of one or more finite values of any shape, interpolated linearly."""
    ordered, found = np.sort(values, axis=None), []
    for share in shares:
        below, part = divmod(share * (len(ordered) - 1), 1)
        low, high = ordered.item(int(below)), ordered.item(int(below) + (part > 0))
        found.append(low + (high - low) * part)
    return found


def median(values: FloatArray) -> float:
    return quantiles(values, 0.5)[0]


def variation(values: FloatArray) -> float:
    """The interquartile range over the median, of positive values."""
    low, middle, high = quantiles(values, 0.25, 0.5, 0.75)
    return (high - low) / middle
