"""Filter responses of a map: everywhere by FFT, or at scattered pixels directly.

A map comes with a margin of 24 pixels on each side, which is read but gets no response.
Coordinates are counted from inside the margin.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import cv2
import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray, kernel
from secondread_texton.banks import RADIUS_PX, Bank
from secondread_texton.lanes import WIDTH, add, load, reverse, store, subtract

_FFT_PX = 256
BLOCK_PX = _FFT_PX - 2 * RADIUS_PX
_HALF_PX = RADIUS_PX + 1
_POINTS_AT_ONCE = 48  # Their quadrants stay in the processor's cache.


def responses_in(
    bank: Bank, maps: Sequence[FloatArray], mask: BoolArray
) -> Iterator[tuple[FloatArray, IntArray]]:
    """The responses where `mask` is true: for each square of 208 pixels, a block for each map.

    A block is (dimensions, n) responses and the columns that the mask selects. Squares and
    columns are in reading order. The next block overwrites this one.
    """
    # Rows a multiple of 4 KB apart would all fall in one set of the processor's cache.
    filtered = np.empty((len(bank.kernels), _FFT_PX**2 + 16), np.float32)
    filtered[:, _FFT_PX**2 :] = 0
    planes = [row[: _FFT_PX**2].reshape(_FFT_PX, _FFT_PX) for row in filtered]
    scratch = np.empty_like(planes[0])
    for top, left in product(*(range(0, side, BLOCK_PX) for side in mask.shape)):
        rows, columns = np.nonzero(mask[top : top + BLOCK_PX, left : left + BLOCK_PX])
        # The circular convolution wraps only in the first 48 rows and columns.
        chosen = (rows + 2 * RADIUS_PX) * _FFT_PX + columns + 2 * RADIUS_PX
        for padded in maps if len(chosen) else ():
            spectrum = _spectrum(padded[top : top + _FFT_PX, left : left + _FFT_PX])
            for other, plane in zip(_spectra(bank), planes, strict=True):
                cv2.mulSpectrums(spectrum, other, 0, scratch)
                cv2.idft(scratch, plane, cv2.DFT_REAL_OUTPUT)
            yield bank.pool(filtered), chosen


def responses_at(bank: Bank, padded: FloatArray, points_px: IntArray) -> FloatArray:
    """(dimensions, n) responses at (n, 2) pixels, x then y. The cost is in proportion to n.

    A patch is folded into four quadrants, each even or odd in x and in y. A bank holds each
    filter's mirror image, so a few combinations of each quadrant give every response.
    """
    bases, mixture = _quadrant_bases(bank)
    padded = np.ascontiguousarray(padded, np.float32)
    parts = [np.empty((len(points_px), basis.shape[1]), np.float32) for basis in bases]
    for start in range(0, len(points_px), _POINTS_AT_ONCE):
        some = slice(start, start + _POINTS_AT_ONCE)
        for quadrant, basis, part in zip(_fold(padded, points_px[some]), bases, parts, strict=True):
            np.matmul(quadrant, basis, out=part[some])
    return bank.pool(mixture @ np.hstack(parts).T)


def _spectrum(image: FloatArray) -> FloatArray:
    square = np.zeros((_FFT_PX, _FFT_PX), np.float32)
    square[: image.shape[0], : image.shape[1]] = image
    return np.asarray(cv2.dft(square), np.float32)


@cache
def _spectra(bank: Bank) -> list[FloatArray]:
    return [_spectrum(kernel) / _FFT_PX**2 for kernel in bank.kernels]


@cache
def _quadrant_bases(bank: Bank) -> tuple[list[FloatArray], FloatArray]:
    """A (625, rank) basis for each quadrant, and the (filters, all ranks) weights that mix them."""
    corner = np.zeros((1, 2), np.intp)
    folded = np.hstack([_fold(kernel[::-1, ::-1].copy(), corner) for kernel in bank.kernels])
    once = np.r_[0.5, np.ones(RADIUS_PX)]  # Folding counts the middle row and column twice.
    bases, mixtures = [], []
    for quadrant in folded * np.outer(once, once).ravel() / 4:
        left, strengths, right = np.linalg.svd(quadrant, full_matrices=False)
        kept = strengths > 1e-8
        bases.append(np.ascontiguousarray(right[kept].T, np.float32))
        mixtures.append(left[:, kept] * strengths[kept])
    return bases, np.hstack(mixtures, dtype=np.float32)


@kernel()
def _fold(padded: FloatArray, points_px: IntArray) -> FloatArray:
    """(4, n, 625): the patch around each point, summed with its mirror images under each sign."""
    count, width, area = len(points_px), padded.shape[1], _HALF_PX * _HALF_PX
    quadrants = np.empty((4, count, area), np.float32)
    for i in range(count):
        middle = (points_px[i, 1] + RADIUS_PX) * width + points_px[i, 0] + RADIUS_PX
        for v in range(_HALF_PX):
            below, above = middle + v * width, middle - v * width
            for u in (0, _HALF_PX - WIDTH):  # Two overlapping runs of 16 cover 25.
                a, b = load(padded, below + u), reverse(load(padded, below - u - WIDTH + 1))
                c, d = load(padded, above + u), reverse(load(padded, above - u - WIDTH + 1))
                at, step = i * area + v * _HALF_PX + u, count * area
                store(quadrants, at, add(add(a, b), add(c, d)))
                store(quadrants, at + step, subtract(add(a, b), add(c, d)))
                store(quadrants, at + 2 * step, add(subtract(a, b), subtract(c, d)))
                store(quadrants, at + 3 * step, subtract(subtract(a, b), subtract(c, d)))
    return quadrants
