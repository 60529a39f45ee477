"""Tissue against glass.

No threshold is taken from the image's histogram, which would split blank glass in two, and an
image that is all tissue too. Tissue is what has a colour that the glass lacks, or fine dark
structure: the second finds fat and very pale stain.
"""

from collections.abc import Callable

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.cover import Cover, TissueMap
from secondread.geometry import Frame, Window
from secondread.masks import bridged, disc, grown, smaller_than
from secondread.slides import Reading, Seen
from secondread_segmenter.tissue.artefacts import (
    find_coverslip_edges,
    find_folds,
    find_pen,
    hidden_tissue,
)

SMALL_IMAGE_UM2 = 1e6
"""An image no larger is a microscope's field rather than a slide."""

_FINEST_MPP = 8.0
_LONGEST_PX = 4096
_STRUCTURE_UM = 64.0
_LEAST_STRUCTURE = 5  # Grey levels below the surroundings.
_LEAST_COLOUR = 9  # Grey levels between the channels, once the glass is white.
_PLAIN_COLOUR = 20
_SPECK_PX = 6  # Noise marks fewer pixels in a row than the wall of a fat cell.
_FAT_CELL_UM = 120.0
_LEAST_TISSUE_UM2 = 2_500.0
_LARGEST_HOLE_UM2 = 500_000.0
_UNDER_INK_UM = 250.0  # How far tissue is taken to run on under a mark or a gap at its edge.
_PEN_FRINGE_UM = 24.0
_LEAST_CUT_UM = 50.0
_MOST_DAMAGED = 0.25
_MOST_DAMAGED_UM2 = 4e6


def find_tissue(read: Callable[[Window, bool], Reading], frame: Frame) -> TissueMap:
    """Map a slide from a view at 8 µm per pixel, or coarser if it is over 32 mm long.

    `read` is `Slide.read_seen`. A damaged part may be tissue, and is mapped as such, so that it is
    not passed over. Wider damage, as in half a copy, raises.
    """
    longest_um = max(frame.width_px * frame.mpp_x, frame.height_px * frame.mpp_y)
    view = frame.whole(max(_FINEST_MPP, float(np.ceil(longest_um / _LONGEST_PX))))
    rgb = np.empty((view.height_px, view.width_px, 3), np.uint8)
    seen = np.empty(rgb.shape[:2], np.uint8)
    allowed_px = min(_MOST_DAMAGED * seen.size, _MOST_DAMAGED_UM2 / view.mpp**2)
    for part in view.tiles(512):
        at = part.within(view)
        rgb[at], seen[at] = read(part, False)
        if damaged_px := np.count_nonzero(seen[at] == Seen.DAMAGED):
            allowed_px -= damaged_px
            if allowed_px < 0:
                read(part, True)  # For the reader's own account of the damage.
    if (black := seen == Seen.BLACKED_OUT).any():
        # Black that has scanned slide all around it is opaque ink, not a scanner's filling.
        black &= smaller_than(seen > Seen.SCANNED, np.inf, view.mpp, enclosed=True)
        rgb[black], seen[black] = 0, Seen.SCANNED
    tissue = _map(rgb, view.mpp)
    if (unscanned := (seen == Seen.ABSENT) | (seen == Seen.BLACKED_OUT)).any():
        tissue.cover[_cut_off(tissue.cover > 0, unscanned, view.mpp)] = Cover.NOT_SCANNED
    tissue.cover[seen == Seen.DAMAGED] = Cover.TISSUE
    return tissue


def _cut_off(tissue: BoolArray, unscanned: BoolArray, mpp: float) -> BoolArray:
    """The unscanned places that hold tissue, or that tissue runs into.

    Many scanners skip bare glass, but they leave a margin of it around the tissue.
    """
    cut = tissue & grown(unscanned, 2 * mpp, mpp)
    cut &= ~smaller_than(cut, _LEAST_CUT_UM * 2 * mpp, mpp)
    if not cut.any():
        return unscanned & tissue
    edges = tissue & grown(cut, _FAT_CELL_UM, mpp)
    return unscanned & (tissue | hidden_tissue(edges, unscanned, mpp, _UNDER_INK_UM))


def _map(rgb: ByteArray, mpp: float) -> TissueMap:
    """`rgb` is changed in place, to save memory: its glass becomes white."""
    marked = _structured(rgb, mpp)
    if not marked.any() and rgb.min() > 200:
        return TissueMap(marked.view(np.uint8), mpp)  # Blank, whatever its tint.

    cv2.transform(rgb, np.diag(255 / _glass(rgb, marked, mpp)), dst=rgb)
    coloured = _brightest(rgb) - _darkest(rgb) >= _LEAST_COLOUR
    marked |= coloured
    marked &= ~smaller_than(marked, _SPECK_PX * mpp**2, mpp)
    pen = find_pen(rgb, mpp)
    fringed = grown(pen, _PEN_FRINGE_UM, mpp) if pen.any() else pen
    edges = find_coverslip_edges(rgb, marked & ~fringed, coloured, mpp)
    tissue = _solid(marked & ~fringed & ~edges, mpp)
    if pen.any():  # A mark's fringe is tissue only where tissue runs up to it.
        tissue |= fringed & ~pen & grown(tissue, _PEN_FRINGE_UM, mpp)
    small = tissue.size * mpp**2 <= SMALL_IMAGE_UM2
    if small:
        # On a slide, a stray cell is debris. Here it may be all that the user wants measured.
        tissue |= (_brightest(rgb) - _darkest(rgb) >= _PLAIN_COLOUR) & ~fringed

    cover = tissue.astype(np.uint8)
    cover[find_folds(rgb, tissue & ~pen, mpp)] = Cover.FOLD
    cover[edges & hidden_tissue(tissue & ~edges, edges, mpp, 0)] = Cover.COVERSLIP
    # A microscope's field was chosen for its tissue, so any ink on it may hide some.
    cover[pen if small else pen & hidden_tissue(tissue & ~pen, pen, mpp, _UNDER_INK_UM)] = Cover.PEN
    return TissueMap(cover, mpp)


def _structured(rgb: ByteArray, mpp: float) -> BoolArray:
    """Places darker than their near surroundings. A step or a slow shading of the glass is not."""
    green = np.ascontiguousarray(rgb[..., 1])
    depth = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, disc(_STRUCTURE_UM, mpp))
    return np.asarray(depth >= _LEAST_STRUCTURE)


def _brightest(rgb: ByteArray) -> ByteArray:
    return np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])


def _darkest(rgb: ByteArray) -> ByteArray:
    return np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])


def _glass(rgb: ByteArray, structured: BoolArray, mpp: float) -> FloatArray:
    """The colour of bare glass: smooth, bright and not pink. White, if there is none."""
    step = max(max(structured.shape) // 512, 1)
    smooth = ~grown(structured, _STRUCTURE_UM / 2, mpp)[::step, ::step]
    sample = rgb[::step, ::step][smooth].astype(np.float32)
    pinkness = np.minimum(sample[:, 0], sample[:, 2]) - sample[:, 1]
    likely = (sample.min(axis=1) > 120) & (np.ptp(sample, axis=1) < 40) & (pinkness < 12)
    # Pure white is where the scanner did not look, and says nothing about the glass.
    likely &= sample.min(axis=1) < 254
    if np.count_nonzero(likely) < smooth.size / 100:
        return np.full(3, 255.0)
    return np.asarray(np.median(sample[likely], axis=0), np.float64)


def _solid(marked: BoolArray, mpp: float) -> BoolArray:
    """Join the walls of fat cells, drop dust, and take in lumens and cysts."""
    tissue = bridged(marked, _FAT_CELL_UM, mpp)
    tissue &= ~smaller_than(tissue, _LEAST_TISSUE_UM2, mpp)
    return tissue | smaller_than(~tissue, _LARGEST_HOLE_UM2, mpp, enclosed=True)
