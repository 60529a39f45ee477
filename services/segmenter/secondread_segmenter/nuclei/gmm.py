"""Nuclei by a colour mixture, a threshold on lightness and watershed (Dundar et al., 2011).

Colours are OpenCV's 8-bit Lab, in which L runs from 0 to 255 and a* and b* are offset by 128.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from secondread.arrays import BoolArray, ByteArray, FloatArray, IntArray
from secondread.errors import SecondreadError
from secondread_segmenter.nuclei.watershed import clean, distance_map, watershed

COMPONENTS = 4
PIXELS_PER_REGION = 10_000

_MIN_COLOURS = 64
_MAX_ITERATIONS = 300
_TOLERANCE = 1e-5
_VARIANCE_FLOOR = 0.25
_SURROUNDINGS_PX = (61, 61)
_PRIOR_SHARE = 0.25
_MAX_HOLE_PX = 135


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussians on a*b*: `weights` is (4,), `means` (4, 2) and `covariances` (4, 2, 2)."""

    weights: FloatArray
    means: FloatArray
    covariances: FloatArray

    def log_densities(self, chroma: FloatArray) -> FloatArray:
        """(4, n): each component's weighted log density at (n, 2) colours."""
        offsets = chroma - self.means[:, None]
        distances = (offsets @ np.linalg.inv(self.covariances) * offsets).sum(2)
        heights = self.weights / (2 * np.pi * np.sqrt(np.linalg.det(self.covariances)))
        return np.asarray(np.log(heights)[:, None] - distances / 2)

    def cellular(self, lab: ByteArray) -> BoolArray:
        """Which of the colours, (..., 3), belong to the bluest component."""
        return np.asarray(self._cellular_colours.take(_chroma_code(lab)))

    @cached_property
    def _cellular_colours(self) -> BoolArray:
        likeliest = self.log_densities(_chroma(np.arange(256 * 256))).argmax(0)
        return np.asarray(likeliest == self.means[:, 1].argmin())


def fit(rgb: ByteArray, seed: int) -> tuple[Mixture, float]:
    """The mixture of (n, 3) training pixels, and Otsu's threshold on the cellular ones' L."""
    from sklearn.cluster import KMeans

    lab = _lab(rgb[None])[0] if len(rgb) else rgb
    codes, counts = np.unique(_chroma_code(lab), return_counts=True)
    if len(codes) < _MIN_COLOURS:
        raise SecondreadError(
            "The training regions hold too few colours to fit the gmm segmenter. Check that they "
            "lie on H&E tissue, or choose another --segmenter."
        )
    chroma = _chroma(codes)
    clusters = KMeans(COMPONENTS, n_init=3, random_state=seed).fit(chroma, sample_weight=counts)
    mixture = expectation_maximisation(chroma, counts, clusters.labels_)
    lightness = lab[mixture.cellular(lab), :1]
    return mixture, cv2.threshold(lightness, 0, 1, cv2.THRESH_OTSU)[0]


def expectation_maximisation(chroma: FloatArray, counts: IntArray, start: IntArray) -> Mixture:
    """EM on distinct colours, (n, 2), seen `counts` times, from a first component for each.

    Millions of 8-bit pixels hold a few thousand colours, so this is exact and far less work.
    """
    shares = counts / counts.sum()
    membership = np.eye(COMPONENTS)[:, start]
    previous = -np.inf
    for _ in range(_MAX_ITERATIONS):
        mass = membership * shares + 1e-300
        weights = mass.sum(1)
        mass /= weights[:, None]
        means = mass @ chroma
        offsets = chroma - means[:, None]
        covariances = (offsets.mT * mass[:, None]) @ offsets + _VARIANCE_FLOOR * np.eye(2)
        mixture = Mixture(weights, means, covariances)
        densities = mixture.log_densities(chroma)
        total = np.logaddexp.reduce(densities)
        membership = np.exp(densities - total)
        if abs(total @ shares - previous) < _TOLERANCE:
            break
        previous = total @ shares
    return mixture


def segment(rgb: ByteArray, mixture: Mixture, lightness: float) -> IntArray:
    """A label image of `rgb`, (height, width, 3) at 0.5 µm per pixel.

    The darker cellular pixels are kept. The threshold is the mean L of those within 15 µm, drawn
    towards the fitted `lightness`: entirely so where there are few.
    """
    lab = _lab(rgb)
    cellular = mixture.cellular(lab)
    share = cv2.blur(cellular.astype(np.float32), _SURROUNDINGS_PX)
    total = cv2.blur((lab[..., 0] * cellular).astype(np.float32), _SURROUNDINGS_PX)
    threshold = (total + _PRIOR_SHARE * lightness) / (share + _PRIOR_SHARE)
    mask = clean(cellular & (lab[..., 0] <= threshold), _MAX_HOLE_PX)
    return watershed(mask, distance_map(mask), prominence=0.5)


def _lab(rgb: ByteArray) -> ByteArray:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), np.uint8)


def _chroma_code(lab: ByteArray) -> IntArray:
    return lab[..., 1].astype(np.uint16) * 256 + lab[..., 2]


def _chroma(codes: IntArray) -> FloatArray:
    return np.column_stack(np.divmod(codes, 256)).astype(np.float64)
