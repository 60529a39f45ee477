"""Nuclei by a small U-Net, at 0.5 µm per pixel. See docs/model-card-nuclei.md.

Weights are files named by their hash. A released file is never changed or removed, because
models name the weights that their measurements came from.
"""

import hashlib
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from secondread.arrays import ByteArray, FloatArray, IntArray
from secondread.errors import Code, SecondreadError
from secondread.inference.sessions import OnnxSession
from secondread_segmenter.nuclei.watershed import watershed

CURRENT_WEIGHTS = "1b1d6366c6941275ac9756a8817dd2d3bc778f7ec32459ce187c24cad26d81ec"
"""The SHA-256 of the weights that new models get."""
STRIDE_PX = 8
"""Windows whose corners differ by multiples of this give the same maps."""
THRESHOLD = 0.52
WEIGHTS_FOLDER = Path(__file__).with_name("weights")


def weights_path(sha256: str) -> Path:
    return WEIGHTS_FOLDER / f"{sha256[:16]}.onnx"


@cache
def load(sha256: str) -> OnnxSession:
    """The ONNX Runtime session for the bundled weights with this hash. Threads may share it."""
    path = weights_path(sha256)
    weights = path.read_bytes() if path in WEIGHTS_FOLDER.glob("*.onnx") else None
    if weights is None or hashlib.sha256(weights).hexdigest() != sha256:
        raise SecondreadError(
            "The model needs nucleus weights that this installation lacks. Upgrade or reinstall "
            "secondread, or train the model again.",
            Code.NOT_READY,
        )
    return OnnxSession(weights)


def is_8_bit(session: OnnxSession) -> bool:
    return session.input == "cells"


def segment(rgb: ByteArray, session: OnnxSession) -> IntArray:
    """A label image of `rgb`, which is (height, width, 3).

    The network gives two maps from 0 to 1: the inside of nuclei, and a hill for each nucleus.
    """
    height, width = rgb.shape[:2]
    padded = np.pad(rgb, ((0, -height % STRIDE_PX), (0, -width % STRIDE_PX), (0, 0)), "symmetric")
    inside, hills = _maps(padded, session)[:, :height, :width]
    return watershed(inside > THRESHOLD, hills, prominence=0.18, min_peak=THRESHOLD)


def cells_of(rgb: ByteArray) -> ByteArray:
    """(height / 2, width / 2, 12): the colours of each 2 × 2 pixels, as 8-bit weights take them."""
    pairs = np.ascontiguousarray(rgb).reshape(len(rgb), -1).view(np.uint16)
    rows = [pairs[first::2].reshape(len(rgb) // 2, -1, 3) for first in (0, 1)]
    return np.asarray(cv2.merge(rows)).view(np.uint8)


def _maps(rgb: ByteArray, session: OnnxSession) -> FloatArray:
    """(2, height, width). Full-precision weights take and give planes, and 8-bit ones cells."""
    if not is_8_bit(session):
        return session(rgb.transpose(2, 0, 1).astype(np.float32, order="C"))[0]
    (cells,) = session(cells_of(rgb))
    pairs = cells.view(np.uint64).reshape(*cells.shape[:2], 2, 2).transpose(2, 0, 3, 1)
    return np.ascontiguousarray(pairs).view(np.float32).reshape(2, *rgb.shape[:2])
