"""Running an encoder, which needs no PyTorch."""

import numpy as np

from secondread import archives
from secondread.arrays import ByteArray, FloatArray
from secondread.onnx_sessions import open_session

INPUT = "rgb"


class Network:
    """Takes squares of `side_px` pixels at `mpp` µm per pixel. Threads may share it."""

    def __init__(self, onnx: bytes, side_px: int, mpp: float) -> None:
        self.side_px, self.mpp = side_px, mpp
        try:
            self._session = open_session(onnx)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise archives.damaged("encoder") from error
        if [(one.name, one.shape) for one in self._session.get_inputs()] != [
            (INPUT, [1, side_px, side_px, 3])
        ]:
            raise archives.damaged("encoder")

    def maps(self, rgb: ByteArray) -> list[FloatArray]:
        """(images, channels, rows, columns) from each layer, of (images, side, side, 3) pixels.

        Images go through one at a time: 8-bit layers scale by the range of all that they are
        given, so in a batch one image would change another's result.
        """
        each = [self._session.run(None, {INPUT: np.ascontiguousarray(one[None])}) for one in rgb]
        return [np.concatenate(layer) for layer in zip(*each, strict=True)]
