"""Region features that need no positions: size, shape, chromatin, nucleoli and colour."""

from typing import SupportsFloat

import numpy as np

from secondread.arrays import FloatArray
from secondread.measured import Columns
from secondread_featurizer.colours import nucleus_colours
from secondread_featurizer.quantiles import median, quantiles, variation

_SPINDLE_RATIO = 2.2
_LARGE_UM2 = 55.0  # Wider than a red cell, by a little.
_SMALL_UM2 = 28.0  # A lymphocyte is smaller.
_VESICULAR = 0.02  # Margination, over the nucleus's darkness.
_NUCLEOLUS = 0.16  # A spot's contrast, over the nucleus's darkness.


def mode(values: FloatArray) -> float:
    """The half-sample mode (Bickel and Frühwirth, 2006), which needs no choice of bin width.

    The shortest interval that holds half of the values is kept, again and again.
    """
    values = np.sort(values)
    while len(values) > 2:
        half = (len(values) + 1) // 2
        widths = values[half - 1 :] - values[: len(values) - half + 1]
        shortest = np.flatnonzero(widths == widths.min())
        start = shortest[len(shortest) // 2]
        values = values[start : start + half]
    return float(values.mean())


def describe_as_paper(nuclei: Columns) -> dict[str, float]:
    """The twelve features of Dundar et al. (2011), section II-C."""
    return {
        f"{name}_{statistic}": float(value)
        for name in ("perimeter_um", "axis_ratio", "grey")
        for statistic, value in (
            ("mean", nuclei[name].mean()),
            ("sd", nuclei[name].std(ddof=1)),
            ("median", median(nuclei[name])),
            ("mode", mode(nuclei[name])),
        )
    }


def describe_cytology(nuclei: Columns, darkness: FloatArray) -> dict[str, float]:
    """`darkness` is (n,): each nucleus's optical density above the region's palest places.

    Intensities enter only as ratios to it, in which the stain's strength and the lamp's cancel.
    Size and chromatin are those of the plump nuclei, so that stroma does not dilute them.
    """
    ratio = nuclei["axis_ratio"]
    plump = ratio <= max(_SPINDLE_RATIO, median(ratio))
    area, dark = nuclei["area_um2"][plump], darkness[plump]
    typical_um2, largest_um2 = quantiles(area, 0.5, 0.9)
    larger = area >= typical_um2
    unevenness, clumping, margination, clearing, nucleolus = (
        (nuclei[f"{name}_od"][plump] / dark)[larger]  # Small nuclei have too few pixels.
        for name in ("unevenness", "clumping", "margination", "clearing", "nucleolus")
    )
    elongation = 1 - 1 / ratio
    small_dark = (nuclei["area_um2"] < _SMALL_UM2) & (ratio < 1.5)
    small_dark &= darkness > 1.1 * median(darkness)
    features: dict[str, SupportsFloat] = {
        "area_um2_median": typical_um2,
        "area_um2_p90": largest_um2,
        "width_um_median": median(nuclei["width_um"]),
        "size_variation": variation(area),
        "size_excess": largest_um2 / typical_um2,
        "large_share": np.mean(area > _LARGE_UM2),
        "small_dark_share": np.mean(small_dark),
        "elongation": np.mean(elongation),
        "elongation_variation": np.std(elongation),
        "spindle_share": np.mean(ratio > _SPINDLE_RATIO),
        "irregularity": np.mean(nuclei["irregularity"][plump][larger]),
        "chromatin_unevenness": median(unevenness),
        "chromatin_clumping": median(clumping),
        "chromatin_margination": median(margination),
        "chromatin_clearing": median(clearing),
        "vesicular_share": np.mean(margination > _VESICULAR),
        "pallor": 1 - median(dark) / quantiles(darkness, 0.95)[0],
        "darkness_variation": variation(darkness),
        "large_nucleus_pallor": _correlation(np.log(area), -np.log(dark)),
        "nucleolus_prominence": quantiles(nucleolus, 0.8)[0],
        "nucleolus_share": np.mean(nucleolus > _NUCLEOLUS),
    }
    return {name: float(value) for name, value in features.items()}


def describe_colour(nuclei: Columns) -> dict[str, float]:
    colours = nucleus_colours(nuclei)
    spread = np.hypot(colours["nuclear_blueness"].std(), colours["nuclear_pinkness"].std())
    medians = {name: median(values) for name, values in colours.items()}
    return medians | {"hue_variation": float(spread)}


def _correlation(first: FloatArray, second: FloatArray) -> float:
    """Pearson's, and 0 if either is constant."""
    covariance = np.mean((first - first.mean()) * (second - second.mean()))
    return float(covariance / (first.std() * second.std() + 1e-6))
