"""Name what is wrong with a core, from the overview and against the array's other cores."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray
from secondread.stains import OPTICAL_DENSITY
from secondread_segmenter.cores.detection import TissueMap, shrink

_PATCH_RADIUS_PX = 32
_LEAST_TRACE = 0.08
_LEAST_COVER = 0.3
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

    @property
    def sharpness(self) -> float:
        """Fine detail over coarse detail, the core's own edge included. Stain cancels out."""
        fine, middle, coarse = (cv2.GaussianBlur(self.density, (0, 0), s) for s in (0.6, 1.2, 2.4))
        return float(np.square(fine - middle).sum() / (np.square(middle - coarse).sum() + 1e-9))

    @property
    def smooth(self) -> FloatArray:
        return np.asarray(cv2.GaussianBlur(self.density, (0, 0), self.radius_px / 16), np.float32)

    def has_fold(self, least_density: float) -> bool:
        """A long narrow band, far darker than the rest of this core and than the array's tissue."""
        smooth = self.smooth
        limit = max(_FOLD_CONTRAST * float(np.quantile(smooth[self.disc], 0.6)), least_density)
        dark = ((smooth > limit) & self.disc).astype(np.uint8)
        for outline in cv2.findContours(dark, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            width, length = sorted(cv2.minAreaRect(outline)[1])
            solid = cv2.contourArea(outline) > max(0.5 * width * length, 0.04 * self.disc.sum())
            if solid and length > max(2.5 * width, self.radius_px):
                return True
        return False


class Inspector:
    """Judges cores against the usual ones, at `centres_px`, of their array."""

    def __init__(self, rgb: ByteArray, tissue: TissueMap, centres_px: FloatArray) -> None:
        self._tissue = tissue
        self._scale = min(_PATCH_RADIUS_PX / tissue.radius_px, 1)
        grey = cv2.cvtColor(shrink(rgb, self._scale), cv2.COLOR_RGB2GRAY)
        self._density = cv2.LUT(grey, OPTICAL_DENSITY)
        sample = centres_px[:: len(centres_px) // 50 + 1]
        views = [self._view(centre, tissue.radius_px) for centre in sample]
        self._sharpness = np.median([view.sharpness for view in views])
        self._darkest = float(np.median([np.quantile(v.smooth[v.disc], 0.95) for v in views]))

    def status(self, centre_px: FloatArray, radius_px: float, cover: float) -> Status:
        """The status of a core, the share `cover` of whose disc is tissue."""
        if cover < _LEAST_COVER:
            return Status.MISSING if cover < _LEAST_TRACE else Status.TOO_LITTLE_TISSUE
        view = self._view(centre_px, radius_px)
        if view.sharpness < _LEAST_SHARPNESS * self._sharpness:
            return Status.BLUR
        return Status.FOLD if view.has_fold(1.3 * self._darkest) else Status.OK

    def _view(self, centre_px: FloatArray, radius_px: float) -> _View:
        radius = radius_px * self._scale
        half = int(1.1 * radius) + 2
        x, y = np.rint(centre_px * self._scale - 0.5).astype(int)
        steps = np.arange(-half, half + 1)
        density = self._density.take(y + steps, 0, mode="clip").take(x + steps, 1, mode="clip")
        disc = np.hypot(steps, steps[:, None]) <= radius
        return _View(density - np.quantile(density, 0.05), disc, radius)
