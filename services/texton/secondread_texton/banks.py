"""The four filter banks of Yang et al. (2009), section IV-A. Lengths are pixels at 0.5 µm."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from secondread.arrays import FloatArray
from secondread.errors import SecondreadError

RADIUS_PX = 24
"""Every filter is 49 by 49."""

_Y, _X = np.mgrid[-RADIUS_PX : RADIUS_PX + 1, -RADIUS_PX : RADIUS_PX + 1]
_R = np.hypot(_X, _Y)
_ANGLES = np.arange(6) * np.pi / 6
_ROOT_2 = np.sqrt(2)


@dataclass(frozen=True, eq=False)
class Bank:
    """`kernels` is (filters, 49, 49), applied by convolution.

    The first `pooled` runs of six kernels are one filter at six orientations, and each run gives
    one response: its largest magnitude.
    """

    name: str
    kernels: FloatArray
    pooled: int = 0

    def __reduce__(self) -> tuple[Callable[[str], "Bank"], tuple[str]]:
        """A bank travels by name, so that a worker keeps what it has derived from it."""
        return bank_named, (self.name,)

    @property
    def dimensions(self) -> int:
        """The length of a pixel's response."""
        return len(self.kernels) - self.pooled * (len(_ANGLES) - 1)

    def pool(self, filtered: FloatArray) -> FloatArray:
        """(filters, ...) outputs of the kernels, as (dimensions, ...) responses."""
        if not self.pooled:
            return filtered
        oriented, rest = np.split(filtered, [self.pooled * len(_ANGLES)])
        runs = np.split(oriented, self.pooled)
        return np.stack([*(np.maximum(run.max(0), -run.min(0)) for run in runs), *rest])


@cache
def bank_named(name: str) -> Bank:
    """One of `lm`, `gabor`, `schmid` and `mr8`."""
    if name not in _BANKS:
        raise SecondreadError(
            f"There is no filter bank named {name!r}. Give --bank one of: {', '.join(_BANKS)}."
        )
    make, pooled = _BANKS[name]
    return Bank(name, np.array(make(), np.float32), pooled)


def _leung_malik() -> list[FloatArray]:
    """18 edges, 18 bars, 8 Laplacians and 4 Gaussians."""
    sigmas = [1, _ROOT_2, 2, 2 * _ROOT_2]
    laplacians = [_laplacian(factor * sigma) for factor in (1, 3) for sigma in sigmas]
    return [*_edges_and_bars(sigmas[:3]), *laplacians, *map(_gaussian, sigmas)]


def _gabor() -> list[FloatArray]:
    """Even-symmetric, one octave wide, at four wavelengths and six orientations."""
    return [
        _balanced(_gaussian(0.56 * wavelength) * np.cos(2 * np.pi * _across(angle) / wavelength))
        for wavelength in (4, 6, 9, 13.5)
        for angle in _ANGLES
    ]


def _schmid() -> list[FloatArray]:
    """13 rings: a Gaussian of width σ, times a cosine with τ half-cycles in each σ."""
    return [
        _balanced(_gaussian(sigma) * np.cos(np.pi * tau * _R / sigma))
        for sigma, most in ((2, 1), (4, 2), (6, 3), (8, 3), (10, 4))
        for tau in range(1, most + 1)
    ]


def _maximum_response() -> list[FloatArray]:
    """Varma and Zisserman's 38 filters, which pool into 8 responses."""
    return [*_edges_and_bars([1, 2, 4]), _laplacian(10), _gaussian(10)]


def _edges_and_bars(sigmas: list[float]) -> list[FloatArray]:
    """First, then second, derivatives across a Gaussian three times as long as it is wide."""
    kernels = []
    for order in (1, 2):
        for sigma in sigmas:
            for angle in _ANGLES:
                across, along = _across(angle) / sigma, _across(angle + np.pi / 2) / (3 * sigma)
                profile = -across if order == 1 else across**2 - 1
                kernels.append(_balanced(profile * np.exp(-(across**2 + along**2) / 2)))
    return kernels


def _across(angle: float) -> FloatArray:
    return np.asarray(_X * np.sin(angle) + _Y * np.cos(angle))


def _gaussian(sigma: float) -> FloatArray:
    """Sums to one, so that it carries the map's intensity."""
    bell = np.exp(-(_R**2) / (2 * sigma**2))
    return np.asarray(bell / bell.sum())


def _laplacian(sigma: float) -> FloatArray:
    return _balanced((_R**2 - 2 * sigma**2) * _gaussian(sigma))


def _balanced(kernel: FloatArray) -> FloatArray:
    """Zero mean and unit L1 norm."""
    centred = kernel - kernel.mean()
    return np.asarray(centred / np.abs(centred).sum())


_BANKS: dict[str, tuple[Callable[[], list[FloatArray]], int]] = {
    "lm": (_leung_malik, 0),
    "gabor": (_gabor, 0),
    "schmid": (_schmid, 0),
    "mr8": (_maximum_response, 6),
}
