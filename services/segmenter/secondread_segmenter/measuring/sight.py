"""What could be seen in a tile, at working resolution."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.cover import Cover, TissueMap
from secondread.focus import judge_focus
from secondread.masks import bridged, disc, grown, wider_than
from secondread.measured import FOCUS_MPP, GREY_MPP, Measurements
from secondread.rasters import window_at
from secondread.slides import Seen
from secondread.stains import OPTICAL_DENSITY
from secondread_segmenter.measuring.ink import find_ink, find_thick

SIGHT_MPP = 8.0
_BLURRED, _INKED = 0.25, 0.125  # The least share of a pixel of the map.
_FLAT = 4.0  # Grey levels of coarse detail. One nucleus blurred over 8 µm has more.
_SMEAR_UM, _LEAST_SMEAR = 48.0, 6  # Grey levels below what lies around it.
_EOSIN = 0.45  # The most red density, against green, in a stain without haematoxylin.
_PALE = 0.25  # Red density. Mucin may be blue, but a sheet of cells is darker.
_BLEMISH_UM, _RIM_UM = 32.0, 24.0
_MASS_UM = 60.0  # Wider than the wall of a duct.
_MASS_RED, _MASS_EXCESS = 0.28, 0.1  # Red density: the least, and the least above sharp tissue's.
_MASS_VEILED = 0.2
_ORDINARY = 1.25  # Times the area of the tile's usual nucleus.
_BARE, _DIMMEST_GLASS = 12, 200  # Grey levels: below the palest place, and in all.
_LEAST_SOUND, _LEAST_LARGE = 10, 4  # Nuclei.
_LARGE, _RING_UM = 1.6, 128.0  # Times the area of the tile's usual nucleus; and how close they lie.


@dataclass(frozen=True, eq=False)
class Sight:
    """`sound` has a row a nucleus: it is whole, and clear of ink, folds and blur.

    `masses` is 1 where a solid mass of cells shows through them, or large nuclei ring them.
    """

    cover: TissueMap
    sound: BoolArray
    masses: TissueMap


def map_sight(rgb: ByteArray, seen: ByteArray, mpp: float, measured: Measurements) -> Sight:
    """`rgb` is the tile at `mpp`, and `seen` has the reader's `Seen` for each of its pixels."""
    maps, nuclei = measured.maps, measured.nuclei
    window, full = window_at(maps.window, SIGHT_MPP), window_at(maps.window, mpp)
    margins = 0, full.height_px - seen.shape[0], 0, full.width_px - seen.shape[1]
    rgb, seen = (
        np.asarray(cv2.copyMakeBorder(a, *margins, cv2.BORDER_REFLECT), np.uint8)
        for a in (rgb, seen)
    )
    step, cell = round(SIGHT_MPP / GREY_MPP), round(FOCUS_MPP / SIGHT_MPP)
    blocks = window.height_px, step, window.width_px, step
    focus = judge_focus(maps, np.ones(maps.grey.shape, np.bool_))
    blurred = focus.blurred.reshape(blocks).mean(axis=(1, 3)) >= _BLURRED
    close = _shrunk(rgb, maps.grey.shape)
    ink, veiled = (one.reshape(blocks).mean(axis=(1, 3)) for one in find_ink(close, GREY_MPP))
    coarse, soft = _shrunk(close, blurred.shape), focus.soft[::step, ::step]
    # Blurred fat is as pale as glass, but its walls leave smears.
    smears = cv2.morphologyEx(coarse[..., 1], cv2.MORPH_BLACKHAT, disc(_SMEAR_UM, SIGHT_MPP))
    blurred |= soft & (smears >= _LEAST_SMEAR)
    red, green, _ = np.moveaxis(OPTICAL_DENSITY[coarse], 2, 0)
    flat = (maps.detail[..., 1] < _FLAT**2).repeat(cell, axis=0).repeat(cell, axis=1)

    cover = np.full(blurred.shape, Cover.TISSUE, np.uint8)
    places = (np.column_stack([nuclei["x_um"], nuclei["y_um"]]) // SIGHT_MPP).astype(int)
    last = np.array(cover.shape[::-1]) - 1
    columns, rows = np.minimum(places - [window.x_px, window.y_px], last).T
    cover[rows, columns] = Cover.NUCLEUS
    cover[soft] = Cover.CLEAR
    cover[blurred] = Cover.BLUR
    cover[blurred & flat & (red < np.maximum(_EOSIN * green, _PALE))] = Cover.PLAIN
    cover[find_thick(coarse, SIGHT_MPP)] = Cover.FOLD
    cover[ink >= _INKED] = Cover.PEN
    stride = round(SIGHT_MPP / mpp)
    cover[seen[stride // 2 :: stride, stride // 2 :: stride] > Seen.OUTSIDE] = Cover.NOT_SCANNED
    found = TissueMap(cover, SIGHT_MPP, window.x_px, window.y_px)
    near = _near_spoilt(found)
    sound, masses = ~near[rows, columns], _masses(found, near, red, veiled)
    if np.count_nonzero(sound) >= _LEAST_SOUND:
        large = ~sound & (nuclei["area_um2"] > _LARGE * np.median(nuclei["area_um2"][sound]))
        large &= cover[rows, columns] == Cover.NUCLEUS.value
        # The fringe of a clear ink swells nuclei. There, what shows through it is the evidence.
        large &= ~grown(veiled > _MASS_VEILED * 0.75, _BLEMISH_UM, SIGHT_MPP)[rows, columns]
        counts = np.zeros(cover.shape, np.float32)
        counts[rows[large], columns[large]] = 1
        crowd = cv2.filter2D(counts, -1, disc(_RING_UM, SIGHT_MPP), borderType=cv2.BORDER_CONSTANT)
        masses |= near & (crowd > _LEAST_LARGE - 0.5)
    return Sight(found, sound & ~_cut(measured), replace(found, cover=masses.view(np.uint8)))


def _cut(measured: Measurements) -> BoolArray:
    """Nuclei that the tissue's edge has sliced. Large ones stay: they may be a cancer's, in fat."""
    grey, window = measured.maps.grey, window_at(measured.maps.window, GREY_MPP)
    x_um, y_um, area_um2 = (measured.nuclei[name] for name in ("x_um", "y_um", "area_um2"))
    bare = wider_than(grey > max(int(grey.max()) - _BARE, _DIMMEST_GLASS), _BLEMISH_UM, GREY_MPP)
    if not len(area_um2) or not bare.any():
        return np.zeros(len(area_um2), np.bool_)
    away_um = cv2.distanceTransform((~bare).view(np.uint8), cv2.DIST_L2, 3) * GREY_MPP
    rows = np.minimum(y_um // GREY_MPP - window.y_px, window.height_px - 1).astype(int)
    columns = np.minimum(x_um // GREY_MPP - window.x_px, window.width_px - 1).astype(int)
    touching = away_um[rows, columns] <= np.sqrt(area_um2 / np.pi) + GREY_MPP
    return np.asarray(touching & (area_um2 < _ORDINARY * np.median(area_um2)))


def _near_spoilt(found: TissueMap) -> BoolArray:
    """The edge of a blemish cuts and smears nuclei into shapes that look atypical."""
    blur = found.cover == Cover.BLUR.value
    wide = wider_than(bridged(blur, _SMEAR_UM, SIGHT_MPP), _BLEMISH_UM, SIGHT_MPP)
    wide[[0, -1]] |= blur[[0, -1]]  # The rest of it may lie in the next tile.
    wide[:, [0, -1]] |= blur[:, [0, -1]]
    near = grown(wide, _RIM_UM, SIGHT_MPP) | grown(found.unread & ~blur, SIGHT_MPP, SIGHT_MPP)
    return np.asarray(blur | near)


def _masses(found: TissueMap, near: BoolArray, red: FloatArray, veiled: FloatArray) -> BoolArray:
    """By haematoxylin's density: that of `red` under blur, and `veiled` under the rest."""
    sharp = red[found.cover == Cover.TISSUE.value]
    least = max(_MASS_RED, float(np.median(sharp)) + _MASS_EXCESS if len(sharp) else 0)
    blur = near & (~found.unread | (found.cover == Cover.BLUR.value))
    dense = np.where(blur, cv2.blur(red, (2, 2)) > least, cv2.blur(veiled, (3, 3)) > _MASS_VEILED)
    return wider_than(dense, _MASS_UM, SIGHT_MPP) & found.unread


def _shrunk(rgb: ByteArray, shape: tuple[int, ...]) -> ByteArray:
    return np.asarray(cv2.resize(rgb, shape[::-1], interpolation=cv2.INTER_AREA), np.uint8)
