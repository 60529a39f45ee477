"""Find round cores of one size on an overview, without knowing its resolution.

Tissue is whatever is darker than the glass around it, so a pale core counts as much as a dark one.
A core is a disc of tissue inside a ring of glass.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.errors import SecondreadError

NO_CORES = (
    "No array of cores was found on the image. Check that it is a brightfield tissue array, or "
    "draw its cores in QuPath and give them with --regions."
)

_SURVEY_PX = 1024
_SMALLEST_RADIUS_PX = 3.5
_WORKING_RADIUS_PX = 16
_FILTER_RADIUS_PX = 8
_RING = 1.3
_LEAST_ROUNDNESS = 0.42


@dataclass(frozen=True, eq=False)
class TissueMap:
    """`share` is (height, width), 0 on glass to 1 on tissue, at `scale` times the overview's size.

    `radius_px` is the usual core's, in the overview's pixels.
    """

    share: FloatArray
    scale: float
    radius_px: float

    def around(self, centre_px: FloatArray, reach_px: float) -> tuple[FloatArray, FloatArray]:
        """A square of `share` about a point, and its pixels' offsets as x + iy overview pixels."""
        half = int(reach_px * self.scale) + 1
        steps = np.arange(-half, half + 1) / self.scale
        shift = half + 0.5 - centre_px * self.scale
        size = (len(steps), len(steps))
        patch = cv2.warpAffine(self.share, np.column_stack([np.eye(2), shift]), size)
        return np.asarray(patch, np.float32), steps + 1j * steps[:, None]

    def cover(self, centre_px: FloatArray, radius_px: float) -> float:
        """The share of a disc that is tissue."""
        patch, offsets = self.around(centre_px, radius_px)
        return float(patch[np.abs(offsets) <= radius_px].mean())

    def without(self, circles_px: FloatArray) -> "TissueMap":
        """What is left outside circles, (n, 3) as x, y and radius, once specks are wiped off."""
        share = (255 * self.share).astype(np.uint8)
        for x, y, radius in (circles_px * self.scale).tolist():
            cv2.circle(share, (int(x), int(y)), round(1.12 * radius), 0, cv2.FILLED)
        wiped = cv2.medianBlur(share, int(self.radius_px * self.scale / 3) | 1)
        return TissueMap(np.asarray(wiped / np.float32(255)), self.scale, self.radius_px)


def map_tissue(rgb: ByteArray, radius_px: float | None = None) -> TissueMap:
    """Tell tissue from glass, first finding the cores' radius unless it is given."""
    if radius_px is None:
        scale = min(_SURVEY_PX / max(rgb.shape), 1)
        radius_px = _usual_radius(shrink(rgb, scale)) / scale
    scale = min(_WORKING_RADIUS_PX / radius_px, 1)
    share = _tissue(shrink(rgb, scale), round(4 * radius_px * scale))
    return TissueMap(share, scale, radius_px)


def find_cores(tissue: TissueMap) -> FloatArray:
    """The clear cores, (n, 3) as x, y and radius in the overview's pixels.

    Fragments are left for the grid to find, since only their place tells them from debris.
    """
    radius = tissue.radius_px * tissue.scale
    share = tissue.share * ~_larger_than_cores(tissue.share, radius)
    points, _ = _round_spots(share, radius, _FILTER_RADIUS_PX)
    fitted = [_fit_circle(tissue, point / tissue.scale) for point in points]
    circles = np.array(fitted).reshape(-1, 3)
    return circles[_spaced(circles[:, :2], 1.4 * tissue.radius_px)]


def find_remnant(tissue: TissueMap, centre_px: FloatArray) -> FloatArray:
    """The centre, within half a radius of `centre_px`, whose disc holds the most tissue."""
    radius = tissue.radius_px
    patch, offsets = tissue.around(centre_px, 1.5 * radius)
    disc = _disc(radius * tissue.scale, 1)
    cover = cv2.filter2D(patch, -1, disc / disc.sum(), borderType=cv2.BORDER_CONSTANT)
    distance = np.abs(offsets) / radius
    best = offsets.ravel()[np.argmax(np.where(distance <= 0.5, cover - 0.05 * distance, -1))]
    return np.asarray(centre_px + np.array([best.real, best.imag]))


def _fit_circle(tissue: TissueMap, centre_px: FloatArray) -> tuple[float, float, float]:
    """The x, y and radius of the core near a point: its own outline's if it stands clear."""
    usual = tissue.radius_px
    patch, offsets = tissue.around(centre_px, 2.2 * usual)
    _, pieces = cv2.connectedComponents(cv2.medianBlur((patch > 0.5).astype(np.uint8), 3))
    distance = np.abs(offsets)
    ours = np.isin(pieces, pieces[distance < 0.75 * usual]) & (pieces > 0)
    if ours.any():
        outline = np.column_stack([offsets[ours].real, offsets[ours].imag]).astype(np.float32)
        hull = cv2.convexHull(outline)
        (x, y), radius = cv2.minEnclosingCircle(hull)
        if 0.7 * usual < radius < 1.8 * usual and cv2.contourArea(hull) > 0.7 * np.pi * radius**2:
            return centre_px[0] + x, centre_px[1] + y, radius + 0.5 / tissue.scale
    return centre_px[0], centre_px[1], 1.05 * usual


def shrink(image: ByteArray, scale: float) -> ByteArray:
    scale = max(scale, 1 / min(image.shape[:2]))
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)


def _tissue(rgb: ByteArray, span_px: int) -> FloatArray:
    """How surely each pixel is tissue. Glass is the brightest level within `span_px`."""
    smooth = cv2.medianBlur(rgb, 5)
    glass = cv2.morphologyEx(smooth, cv2.MORPH_CLOSE, np.ones((span_px | 1,) * 2, np.uint8))
    red, green, blue = cv2.split(cv2.subtract(glass, cv2.GaussianBlur(rgb, (3, 3), 0.6)))
    darkness = cv2.max(cv2.max(red, green), blue)
    counts = np.bincount(darkness.ravel(), minlength=256)
    # Noise lifts the brightest level above the usual one, by a few of its standard deviations.
    noise = int(counts[:24].argmax())
    floor = 2 * noise + 3
    stained = np.cumsum(counts[floor:])
    usual = floor + np.searchsorted(stained, stained[-1] / 2)
    # Beside darker tissue the bar is higher, which parts cores that lie under one faint shadow.
    nearby = cv2.dilate(cv2.medianBlur(darkness, 5), np.ones((7, 7), np.uint8))
    bars = np.maximum(np.clip(0.45 * np.arange(256), 0.15 * usual, 0.4 * usual), floor)
    bar = cv2.LUT(nearby, bars.astype(np.float32))
    return np.asarray(np.clip(darkness / bar * 1.5 - 1, 0, 1), np.float32)


def _usual_radius(rgb: ByteArray) -> float:
    """The radius at which round spots explain the most tissue."""

    @cache
    def tissue(octave: int) -> FloatArray:
        """Tissue on the image halved `octave` times, for cores of up to 20 pixels' radius there."""
        return _tissue(shrink(rgb, 0.5**octave), 48)

    def merit(radius: float, filter_px: int) -> float:
        octave = max(int(np.log2(radius / (filter_px + 1))), 0)
        _, roundness = _round_spots(tissue(octave), radius / 2**octave, filter_px)
        # The best spot is left out, so that one large round thing is not an array.
        return float(np.square(roundness[1:] - _LEAST_ROUNDNESS).sum())

    radii = _SMALLEST_RADIUS_PX * 1.2 ** np.arange(24)
    merits = {r: merit(r, 5) * r**1.5 for r in radii[radii < max(rgb.shape) / 4].tolist()}
    if not any(merits.values()):
        raise SecondreadError(NO_CORES)
    rough = max(merits, key=lambda radius: merits[radius])
    closer = [rough * 1.06**step for step in range(-3, 3)]
    return float(max(closer, key=lambda radius: merit(radius, _FILTER_RADIUS_PX)))


def _round_spots(share: FloatArray, radius: float, filter_px: int) -> tuple[FloatArray, FloatArray]:
    """Centres and roundness (tissue in the disc less tissue in its ring), the roundest first."""
    scale = max(min(filter_px / radius, 1), 1 / min(share.shape))
    small = cv2.resize(share, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    disc, outer = _disc(radius * scale, _RING), _disc(_RING * radius * scale, 1)
    weights = disc / disc.sum() - (outer - disc) / (outer - disc).sum()
    roundness = np.asarray(cv2.filter2D(small, -1, weights, borderType=cv2.BORDER_REPLICATE))
    peaks = roundness == cv2.dilate(roundness, np.ones((5, 5), np.uint8))
    y, x = np.nonzero(peaks & (roundness > _LEAST_ROUNDNESS))
    order = np.argsort(-roundness[y, x], kind="stable")[:4000]
    points = (np.column_stack([x, y])[order] + 0.5) / scale
    kept = _spaced(points, 1.5 * radius)
    return points[kept], np.asarray(roundness[y, x][order][kept], float)


def _disc(radius: float, room: float) -> FloatArray:
    """A disc with a soft edge, in a square that would hold `room` times its radius."""
    half = int(round(radius * room, 6)) + 1
    steps = np.arange(-half, half + 1, dtype=np.float32)
    return np.asarray(np.clip(radius + 0.5 - np.hypot(steps, steps[:, None]), 0, 1))


def _spaced(points: FloatArray, distance: float) -> list[int]:
    """The points that are not within `distance` of an earlier one that is kept."""
    as_complex, free, kept = points @ [1, 1j], np.ones(len(points), bool), []
    for index in range(len(points)):
        if free[index]:
            kept.append(index)
            free &= np.abs(as_complex - as_complex[index]) >= distance
    return kept


def _larger_than_cores(share: FloatArray, radius: float) -> BoolArray:
    """Where a whole section or a label lies: solid areas that hold a disc of twice the radius."""
    depth = cv2.distanceTransform((share > 0.5).astype(np.uint8), cv2.DIST_L2, 5)
    distance = cv2.distanceTransform((depth < 2 * radius).astype(np.uint8), cv2.DIST_L2, 5)
    return np.asarray(distance < 2.5 * radius)
