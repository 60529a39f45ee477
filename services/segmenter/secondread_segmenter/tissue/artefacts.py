"""Pen marks, coverslip edges and folds, in a low-resolution view whose glass is white.

Each rule is narrow on purpose. Dense tumour is dark and blue too, and must never be left out.
"""

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray
from secondread.geometry import Window
from secondread.masks import bridged, disc, grown, pieces, wider_than
from secondread.stains import OPTICAL_DENSITY

_PEN_WIDTH_UM = 100.0  # No marker is finer, and no group of nuclei is so wide without eosin.
_WIDEST_MARK_UM = 2_000.0
_EDGE_LENGTH_UM = 2_000.0
_EDGE_WIDTH_UM = 240.0
_FOLD_WIDTH_UM = 32.0
_FOLD_LENGTH_UM = 400.0
_FOLD_DENSITY = 1.7  # Times that of the tissue beside it: a fold is two or three layers.
_FLAP_UM, _FLAP_DENSITY = 150.0, 2.2  # A fold of any other shape must be wider and denser.
_FLAP_HUE = 0.85  # And nearer in hue, both ways.
_FOLD_HUE = 0.75  # The least ratio of eosin to haematoxylin, against the tissue beside it.


def find_pen(rgb: ByteArray, mpp: float) -> BoolArray:
    """Wide marks. Where tissue shows through the ink, its palest places have the ink's colour."""
    palest = cv2.morphologyEx(rgb, cv2.MORPH_CLOSE, disc(_PEN_WIDTH_UM / 2, mpp))
    ink = _is_ink(rgb)
    ink |= _is_ink(np.asarray(palest, np.uint8))
    return wider_than(ink, _PEN_WIDTH_UM, mpp)


def _is_ink(rgb: ByteArray) -> BoolArray:
    """Colours that no mixture of H and E has. Both absorb green most, and blue little.

    The ratios hold where the tissue under the ink has darkened it.
    """
    red, green, blue = cv2.split(rgb)
    ink = (cv2.subtract(green, red) > 25) & (red < 160)  # Green or blue. A green lamp is brighter.
    ink |= (blue // 4 > red) & (green > red)  # Dark blue.
    ink |= cv2.subtract(green, blue) > 80  # Yellow.
    red_or_orange = (cv2.subtract(red, blue) > 110) & (blue < 90)
    red_or_orange |= red // 3 > np.maximum(green, blue)
    ink |= red_or_orange & (cv2.subtract(blue, green) < 25)
    black = (np.maximum(np.maximum(red, green), blue) < 90) & (cv2.absdiff(blue, green) < 20)
    return np.asarray(ink | (black & (cv2.absdiff(red, green) < 25)))


def find_coverslip_edges(
    rgb: ByteArray, marked: BoolArray, coloured: BoolArray, mpp: float
) -> BoolArray:
    """Long, straight, thin, grey lines on the glass. `marked` is all that is not bare glass.

    A line is followed through tissue if it comes out on the other side.
    """
    length_px, width_px = round(_EDGE_LENGTH_UM / mpp), round(_EDGE_WIDTH_UM / mpp)
    thin = marked & ~wider_than(bridged(marked, _EDGE_WIDTH_UM / 2, mpp), _EDGE_WIDTH_UM, mpp)
    grey = (thin & ~coloured & (rgb[..., 1] < 235)).view(np.uint8)
    lines = cv2.HoughLinesP(grey, 1, np.pi / 720, length_px // 2, None, length_px, max(grey.shape))
    edges = np.zeros(marked.shape, np.uint8)
    if lines is not None:
        ends = list(lines.reshape(-1, 2, 2))
        cv2.polylines(edges, ends, False, 1, width_px)
        edges &= thin
        cv2.polylines(edges, ends, False, 1, max(width_px // 4, 1))
    return edges.view(np.bool_)


def find_folds(rgb: ByteArray, tissue: BoolArray, mpp: float) -> BoolArray:
    """Ribbons and flaps much darker than the tissue beside, but of its hue. A duct is bluer."""
    folds, whole = np.zeros_like(tissue), Window(0, 0, tissue.shape[1], tissue.shape[0], mpp)
    stained = tissue & (rgb[..., 1] < 225)
    if not stained.any():
        return folds
    typical = float(np.median(rgb[..., 1][stained])) / 255
    green = cv2.medianBlur(np.ascontiguousarray(rgb[..., 1]), 5)  # Real layers are patchy.
    dark = tissue & (green < 255 * min(typical**_FOLD_DENSITY, 0.6))
    ribbons = wider_than(dark, _FOLD_WIDTH_UM, mpp)
    for box, piece in pieces(ribbons, _FOLD_WIDTH_UM * _FOLD_LENGTH_UM, mpp):
        ribbon = _is_ribbon(piece, mpp)
        if not ribbon and not wider_than(np.pad(piece, 1), _FLAP_UM, mpp).any():
            continue
        around = box.padded(round(3 * _FOLD_WIDTH_UM / mpp)).clipped(whole)
        at = around.within(whole)
        own = np.zeros_like(tissue[at])
        own[box.within(around)] = piece
        beside = grown(own, 3 * _FOLD_WIDTH_UM, mpp) & stained[at] & ~dark[at]
        if beside.sum() > own.sum() / 4:
            inner, outer = (OPTICAL_DENSITY[rgb[at][mask]].mean(axis=0) for mask in (own, beside))
            # Eosin takes more blue than red, and haematoxylin the reverse. Green is saturated.
            hue = inner[2] * outer[0] / max(outer[2] * inner[0], 1e-6)
            same_hue = hue > _FOLD_HUE if ribbon else _FLAP_HUE < hue < 1 / _FLAP_HUE
            least = _FOLD_DENSITY if ribbon else _FLAP_DENSITY
            if same_hue and inner.sum() > least * outer.sum():
                folds[at] |= own
    return folds


def _is_ribbon(piece: BoolArray, mpp: float) -> bool:
    length_px = max(cv2.minAreaRect(cv2.findNonZero(piece.view(np.uint8)))[1])
    return length_px * mpp >= _FOLD_LENGTH_UM and length_px**2 >= 4 * int(piece.sum())


def hidden_tissue(tissue: BoolArray, artefact: BoolArray, mpp: float, reach_um: float) -> BoolArray:
    """Where tissue may run on under an artefact: it shows on both sides, or within `reach_um`."""
    if not artefact.any():
        return artefact
    # A disc this wide is slow, so close a reduced copy.
    height, width = tissue.shape
    step = max(round(_WIDEST_MARK_UM / mpp / 24), 1)
    closed = bridged(tissue[::step, ::step], _WIDEST_MARK_UM, mpp * step)
    if reach_um:
        closed = grown(closed, reach_um, mpp * step)
    return np.asarray(closed.repeat(step, axis=0).repeat(step, axis=1)[:height, :width])
