"""JPEG 2000 whose container says that it holds luminance and chroma."""

import imagecodecs
import numpy as np
from PIL import Image

from secondread.slides.pyramid import Samples

_SIZE, _CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52"
_BOXED_AS_YCC = b"colr\x01\x00\x00\x00\x00\x00\x12"
_SECOND_COMPONENT_STEP_AT, _TRANSFORM_AT = 46, 8


def decode_ycbcr(stream: bytes, or_transformed: bool = False) -> Samples:
    """RGB. The decoder converts only chroma that is subsampled, or that a JP2 box declares.

    `or_transformed` is for a label that may instead mean the codec's own colour transform, which
    decoding undoes. The codestream says which.
    """
    samples = np.asarray(imagecodecs.jpeg2k_decode(stream))
    start = stream.index(_SIZE)
    converted = stream[start + _SECOND_COMPONENT_STEP_AT] > 1 or _BOXED_AS_YCC in stream[:start]
    if converted or (or_transformed and _is_transformed(stream, start + 2)):
        return samples
    return ycbcr_to_rgb(samples)


def ycbcr_to_rgb(samples: Samples) -> Samples:
    stored = Image.frombytes("YCbCr", samples.shape[1::-1], samples.tobytes())
    return np.asarray(stored.convert("RGB"))


def _is_transformed(stream: bytes, marker_at: int) -> bool:
    while stream[marker_at] == 0xFF and stream[marker_at : marker_at + 2] != _CODING_STYLE:
        marker_at += 2 + int.from_bytes(stream[marker_at + 2 : marker_at + 4])
    return bool(stream[marker_at + _TRANSFORM_AT])
