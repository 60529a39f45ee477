"""What pathology expects of a more severe lesion, before any case is seen.

A few patients cannot tell the marks of a lesion from the marks of a laboratory. So `auto` starts
from the criteria that breast lesions are graded by, and the cases move it from there.
"""

from collections.abc import Sequence

import numpy as np

from secondread.arrays import FloatArray

STRENGTH = 0.5
"""What a field scores that is one standard deviation worse by every criterion. Classes are ±0.5."""

_CRITERIA = {
    # Nuclear grade: enlarged, pleomorphic, vesicular, with visible nucleoli.
    "patch_area_um2": 1,
    "patch_relative_size": 1,
    "patch_outsized_share": 1,
    "patch_pleomorphism": 0.5,
    "patch_nucleolus": 0.5,
    "patch_margination": 0.5,
    "patch_relative_pallor": 0.5,
    # Benign proliferations stream and overlap, and keep their stromal and myoepithelial cells.
    "patch_streaming": -0.5,
    "patch_elongation": -0.5,
    "patch_touching_share": -0.5,
    "patch_spindle_neighbours": -0.5,
    "patch_mixed_darkness": -0.5,
    # Tubules give way to solid sheets.
    "patch_in_sheets": 1,
    "patch_duct_cover": 1,
    "patch_in_rows": -0.5,
    "patch_beside_lumens": -0.5,
    "patch_nest_contrast": -0.5,
}


def expected_weights(columns: Sequence[str]) -> FloatArray:
    """A weight for each column, on standardised features; 0 where nothing is expected."""
    signs = np.array([_CRITERIA.get(name, 0.0) for name in columns])
    return np.asarray(STRENGTH * signs / sum(map(abs, _CRITERIA.values())))
