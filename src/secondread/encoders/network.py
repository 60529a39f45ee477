"""Running an encoder, which needs no PyTorch."""

import numpy as np

from secondread import archives
from secondread.arrays import ByteArray, FloatArray
from secondread.inference.sessions import OnnxSession

INPUT = "rgb"


class Network:
    """Takes squares of `side_px` pixels at `mpp` µm per pixel. Threads may share it."""

    def __init__(self, onnx: bytes, side_px: int, mpp: float) -> None:
        self.side_px, self.mpp = side_px, mpp
        try:
            self._session = OnnxSession(onnx)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise archives.damaged("encoder") from error
        if (self._session.input, self._session.shape) != (INPUT, [side_px, side_px, 3]):
            raise archives.damaged("encoder")

    def maps(self, rgb: ByteArray) -> list[FloatArray]:
        """(images, channels, rows, columns) from each layer, of (images, side, side, 3) pixels."""
        return [np.stack(layer) for layer in zip(*map(self._session, rgb), strict=True)]
