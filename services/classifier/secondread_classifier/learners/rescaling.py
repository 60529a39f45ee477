"""What a region's features would be if its slide's resolution were a little wrong."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from secondread.features import FEATURES
from secondread_classifier.bags import Bags

_POWERS = {"µm": 1, "µm²": 2, "per mm²": -2}
_UNITS = {feature.name: feature.unit for feature in FEATURES}
_LOG_AREA_SD = 0.45  # Among a region's nuclei, whose areas are about log-normal.


def rescaled(bags: Bags, columns: Sequence[str], factor: float) -> Bags:
    """The bags with every length multiplied by `factor`. Textons are left as they are."""
    values = bags.values.copy()
    for index, name in enumerate(columns):
        values[:, index] *= factor ** _POWERS.get(_UNITS[name], 0)
        if name == "large_share":
            shares = np.clip(values[:, index], 0, 1)
            values[:, index] += ndtr(ndtri(shares) + 2 * np.log(factor) / _LOG_AREA_SD) - shares
    return replace(bags, values=values)
