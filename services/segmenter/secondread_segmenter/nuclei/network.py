"""Nuclei by a small U-Net, at 0.5 µm per pixel. See docs/model-card-nuclei.md.

Weights are files named by their hash. A released file is never changed or removed, because
models name the weights that their measurements came from.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from secondread.arrays import ByteArray, IntArray
from secondread.errors import Code, SecondreadError
from secondread.onnx_sessions import open_session
from secondread_segmenter.nuclei.watershed import watershed

CURRENT_WEIGHTS = "f665d7e65f8e206564a2bdf48ebaf170eca28bcff16c4468cafc003c43a935e6"
"""The SHA-256 of the weights that new models get."""
STRIDE_PX = 8
"""Windows whose corners differ by multiples of this give the same maps."""
WEIGHTS_FOLDER = Path(__file__).with_name("weights")


def weights_path(sha256: str) -> Path:
    return WEIGHTS_FOLDER / f"{sha256[:16]}.onnx"


@cache
def load(sha256: str) -> Any:
    """The ONNX Runtime session for the bundled weights with this hash. Threads may share it."""
    path = weights_path(sha256)
    weights = path.read_bytes() if path in WEIGHTS_FOLDER.glob("*.onnx") else None
    if weights is None or hashlib.sha256(weights).hexdigest() != sha256:
        raise SecondreadError(
            "The model needs nucleus weights that this installation lacks. Upgrade or reinstall "
            "secondread, or train the model again.",
            Code.NOT_READY,
        )
    return open_session(weights)


def segment(rgb: ByteArray, session: Any) -> IntArray:
    """A label image of `rgb`, which is (height, width, 3).

    The network gives two maps from 0 to 1: the inside of nuclei, and a hill for each nucleus.
    """
    height, width = rgb.shape[:2]
    padding = (0, 0), (0, -height % STRIDE_PX), (0, -width % STRIDE_PX)
    planes = np.pad(rgb.transpose(2, 0, 1), padding, "symmetric").astype(np.float32, order="C")
    inside, hills = session.run(None, {"rgb": planes[None]})[0][0, :, :height, :width]
    return watershed(inside > 0.52, hills, prominence=0.18, min_peak=0.52)
