"""Regions with nothing drawn: dense epithelium with its lumens, and the other tissue as fields."""

from collections.abc import Iterable

import cv2
import numpy as np

from secondread.arrays import BoolArray, FloatArray
from secondread.cover import Cover, TissueMap
from secondread.masks import bridged, grown, pieces, smaller_than
from secondread_segmenter.regions.fields import FIELD_UM, cut
from secondread_segmenter.regions.region import Region

_SMOOTHING_UM = 12.0
_DENSE = 0.17  # Of the area is nuclei. A count would miss sheets of large, well-spaced ones.
_LEAST_NEST_UM2 = 1_000.0  # A few stromal nuclei that happen to touch cover less.
_LOBULE_GAP_UM = 48.0
_CUFF_UM = 16.0  # For cytoplasm and the myoepithelium.
_LARGEST_LUMEN_UM2 = 50_000.0
_LEAST_EPITHELIUM_UM2 = 12_000.0  # About a hundred nuclei.
_BAND_UM = 1_024.0


def find_ducts_and_fields(tissue: TissueMap, tiles: Iterable[FloatArray]) -> list[Region]:
    """Regions that cover the usable tissue once, with neighbours near each other in the list.

    Each of `tiles` is (nuclei, 3): x and y in µm, and area in µm². One is held at a time. A lobule
    or a duct that is larger than a field is cut into pieces of that size, and one that is too
    small to describe stays in its field.
    """
    usable, mpp = tissue.cover == Cover.TISSUE, tissue.mpp
    dense = _dense(tissue, tiles) & usable
    dense &= ~smaller_than(dense, _LEAST_NEST_UM2, mpp)
    groups = grown(bridged(dense, _LOBULE_GAP_UM, mpp), _CUFF_UM, mpp) & usable
    groups |= smaller_than(usable & ~groups, _LARGEST_LUMEN_UM2, mpp)

    regions: list[Region] = []
    for box, group in pieces(groups, _LEAST_EPITHELIUM_UM2, mpp):
        at = box.within(tissue.window)
        if np.count_nonzero(group & dense[at]) * mpp**2 >= _LEAST_EPITHELIUM_UM2:
            regions += cut(group, box, "DUCT")
            usable[at] &= ~group
    # Joined to a field across the glass, a fragment of tumour would be averaged away.
    fragments = usable & smaller_than(tissue.cover > 0, FIELD_UM**2, mpp)
    for box, fragment in pieces(fragments, 0, mpp):
        regions += cut(fragment, box, "FIELD")
    usable &= ~fragments
    regions += cut(usable, tissue.window, "FIELD")
    return sorted(regions, key=_place)


def _dense(tissue: TissueMap, tiles: Iterable[FloatArray]) -> BoolArray:
    coverage = np.zeros(tissue.cover.shape, np.float32)
    for nuclei in tiles:
        places = np.minimum(nuclei[:, 1::-1] // tissue.mpp, np.array(coverage.shape) - 1)
        rows, columns = places.astype(int).T
        np.add.at(coverage, (rows, columns), (nuclei[:, 2] / tissue.mpp**2).astype(np.float32))
    cv2.GaussianBlur(coverage, (0, 0), _SMOOTHING_UM / tissue.mpp, dst=coverage)
    return coverage > _DENSE


def _place(region: Region) -> tuple[float, float, float]:
    left, top, right, bottom = region.outline_um.bounds
    return (top + bottom) / 2 // _BAND_UM, left + right, top
