"""What pathology expects of a more severe lesion, before any case is seen.

A few patients cannot tell the marks of a lesion from the marks of a laboratory. So `auto` starts
from the criteria that breast lesions are graded by, and the cases move it from there.
"""

from collections.abc import Sequence

import numpy as np

from secondread.arrays import FloatArray

STRENGTH = 3.0
"""The log odds of a region that is one standard deviation worse by every criterion."""

_CRITERIA = {
    # Nuclear grade: enlarged, pleomorphic, vesicular, with visible nucleoli.
    "area_um2_median": 1,
    "area_um2_p90": 1,
    "width_um_median": 1,
    "large_share": 1,
    "size_variation": 0.5,
    "size_excess": 0.5,
    "nucleolus_prominence": 0.5,
    "nucleolus_share": 0.5,
    "vesicular_share": 0.5,
    # Benign proliferations stream, and keep their spindled stromal and myoepithelial cells.
    "streaming": -1,
    "spindle_share": -0.5,
    "elongation": -0.5,
    # Tubules give way to solid sheets.
    "sheet_share": 1,
    "row_share": -0.5,
    "lumen_lining_share": -0.5,
}


def expected_weights(columns: Sequence[str]) -> FloatArray:
    """A weight for each column, on standardised features; 0 where nothing is expected."""
    signs = np.array([_CRITERIA.get(name, 0.0) for name in columns])
    return np.asarray(STRENGTH * signs / sum(map(abs, _CRITERIA.values())))
