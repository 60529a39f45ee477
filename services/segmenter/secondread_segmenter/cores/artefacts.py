"""Name what is wrong with a core, from the overview and against the array's other cores."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.stains import OPTICAL_DENSITY
from secondread_segmenter.cores.detection import TissueMap, find_remnant, shrink

_PATCH_RADIUS_PX = 32
_LEAST_TRACE = 0.1
_LEAST_COVER = 0.3
_LEAST_REMNANT_COVER = 0.5
_LEAST_SHARPNESS = 0.3
_FOLD_CONTRAST = 2.0


class Status(StrEnum):
    OK = "ok"
    MISSING = "missing"
    TOO_LITTLE_TISSUE = "too_little_tissue"
    FOLD = "fold"
    BLUR = "blur"
    DISPLACED = "displaced"
    UNMAPPED = "unmapped"


@dataclass(frozen=True, eq=False)
class _View:
    """A core's optical density above the glass's, and the mask of its disc."""

    density: FloatArray
    disc: BoolArray
    radius_px: float

    def band(self, sigma_px: float) -> FloatArray:
        """The squared detail between one scale and twice that."""
        fine, coarse = (cv2.GaussianBlur(self.density, (0, 0), k * sigma_px) for k in (1, 2))
        return np.asarray(np.square(fine - coarse))

    @property
    def sharpness(self) -> float:
        """Fine detail over coarse detail, the core's own edge included. Stain cancels out."""
        return float(self.band(0.6).sum() / (self.band(1.2).sum() + 1e-9))

    @property
    def grain(self) -> float:
        """The strength of fine detail, in optical density."""
        return float(np.sqrt(self.band(0.6)[self.disc].mean()))

    @property
    def smooth(self) -> FloatArray:
        return np.asarray(cv2.GaussianBlur(self.density, (0, 0), self.radius_px / 16), np.float32)

    def has_fold(self, least_density: float) -> bool:
        """A long narrow band, far darker than the rest of this core and than the array's tissue."""
        smooth = self.smooth
        limit = max(_FOLD_CONTRAST * float(np.quantile(smooth[self.disc], 0.6)), least_density)
        dark = ((smooth > limit) & self.disc).astype(np.uint8)
        outlines = cv2.findContours(dark, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        large = [piece for piece in outlines if cv2.contourArea(piece) > 0.02 * self.disc.sum()]
        # Where a fold crosses pale stroma it breaks into pieces, which still lie in one band.
        for pieces in (*combinations(large, 1), *combinations(large, 2)):
            width, length = sorted(cv2.minAreaRect(np.concatenate(pieces))[1])
            area = sum(map(cv2.contourArea, pieces))
            solid = area > max(0.45 * width * length, 0.04 * self.disc.sum())
            if solid and length > max(2.5 * width, len(pieces) ** 0.5 * self.radius_px):
                return True
        return False


class Inspector:
    """Judges cores against the clear ones of their array: `circles_px`, (n, 3) as x, y, radius.

    `dirt` is the share of the glass between those cores that looks like tissue.
    """

    def __init__(self, rgb: ByteArray, tissue: TissueMap, circles_px: FloatArray) -> None:
        self._tissue, self._rest = tissue, tissue.without(circles_px)
        self._radius_px = float(np.median(circles_px[:, 2]))
        self._scale = min(_PATCH_RADIUS_PX / tissue.radius_px, 1)
        # Both stains absorb green, so in green a fold stands out more than epithelium does.
        self._density = cv2.LUT(shrink(rgb, self._scale)[..., 1], OPTICAL_DENSITY)
        sample = circles_px[:: len(circles_px) // 40 + 1, :2]
        views = [self._view(centre, tissue.radius_px) for centre in sample]
        self._sharpness = np.median([view.sharpness for view in views])
        self._grain = np.median([view.grain for view in views])
        self._darkest = float(np.median([np.quantile(v.smooth[v.disc], 0.95) for v in views]))
        self.dirt = np.median([self._rest.cover(at, 3 * tissue.radius_px) for at in sample])

    def status(self, centre_px: FloatArray, radius_px: float) -> Status:
        """The status of a core that was found or drawn."""
        cover = self._tissue.cover(centre_px, min(radius_px, self._radius_px))
        if cover < _LEAST_COVER:
            return Status.MISSING if cover < _LEAST_TRACE / 2 else Status.TOO_LITTLE_TISSUE
        view = self._view(centre_px, radius_px)
        if view.sharpness < _LEAST_SHARPNESS * self._sharpness:
            return Status.BLUR
        return Status.FOLD if view.has_fold(1.3 * self._darkest) else Status.OK

    def is_speck(self, centre_px: FloatArray) -> bool:
        """Whether a spot is small and smooth, like the shadow of dust on the coverslip."""
        small = self._tissue.cover(centre_px, self._tissue.radius_px) < 0.6
        return small and self._relative_grain(centre_px) < 0.3

    def remnant(self, expected_px: FloatArray) -> tuple[FloatArray, float, Status]:
        """The centre, radius and status of whatever lies at a place where no core was found."""
        centre = find_remnant(self._rest, expected_px)
        cover = self._rest.cover(centre, self._tissue.radius_px)
        if cover < _LEAST_TRACE + 4 * self.dirt or self._relative_grain(centre) < 0.15:
            return expected_px, self._radius_px, Status.MISSING
        # A small piece may have floated here from another patient's core.
        if cover < _LEAST_REMNANT_COVER:
            return centre, self._radius_px, Status.TOO_LITTLE_TISSUE
        return centre, self._radius_px, self.status(centre, self._radius_px)

    def _relative_grain(self, centre_px: FloatArray) -> float:
        return float(
            self._view(centre_px, 0.8 * self._tissue.radius_px).grain / (self._grain + 1e-9)
        )

    def _view(self, centre_px: FloatArray, radius_px: float) -> _View:
        radius = radius_px * self._scale
        half = int(1.1 * radius) + 2
        x, y = np.rint(centre_px * self._scale - 0.5).astype(int)
        steps = np.arange(-half, half + 1)
        density = self._density.take(y + steps, 0, mode="clip").take(x + steps, 1, mode="clip")
        disc = np.hypot(steps, steps[:, None]) <= radius
        return _View(density - np.quantile(density, 0.05), disc, radius)
