"""8-bit colour JPEG, decoded strictly.

Other decoders paint damaged data grey and carry on, and tissue that was never seen would then
count as scored.
"""

import numpy as np
import simplejpeg

from secondread.arrays import ByteArray

START, END = b"\xff\xd8", b"\xff\xd9"
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def decode_jpeg(stream: bytes, most_pixels: int, stored_as_rgb: bool = False) -> ByteArray:
    """(height, width, 3) RGB. Raises ValueError if it is damaged, or has more pixels than said.

    Aperio stores RGB with no marker that says so. A marker of the stream's own still wins.
    """
    if stored_as_rgb:
        stream = START + _ADOBE_RGB_MARKER + stream[len(START) :]
    buffer = np.empty(3 * most_pixels, np.uint8)
    return np.asarray(simplejpeg.decode_jpeg(stream, buffer=buffer, strict=True))
