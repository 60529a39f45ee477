"""What a report's viewer shows: an overview, tiles, and the masks of their nuclei."""

import base64
import json
from collections.abc import Callable, Iterable

import cv2
import numpy as np
import simplejpeg

from secondread.arrays import ByteArray
from secondread.errors import Code, SecondreadError
from secondread.geometry import Frame, Window
from secondread.outlines import Nuclei

UNREADABLE_GREY = 128

_JPEG_QUALITY = 80
_PIECE_PX = 512


def overview_window(frame: Frame) -> Window:
    """The whole slide in 2,048 pixels, or up to 4,096 where that keeps 8 µm per pixel.

    It is at least four times coarser than the scan, so a pyramid's glass is never decoded in full.
    """
    longest_um = max(frame.width_px * frame.mpp_x, frame.height_px * frame.mpp_y)
    finest_mpp = 4 * max(frame.mpp_x, frame.mpp_y, 0.5)
    return frame.whole(max(finest_mpp, min(longest_um / 2048, 8), longest_um / 4096))


def readable_pixels(read: Callable[[Window], ByteArray], window: Window) -> ByteArray:
    """(height, width, 3), grey where the file is damaged."""
    rgb = np.full((window.height_px, window.width_px, 3), UNREADABLE_GREY, np.uint8)
    for piece in window.tiles(_PIECE_PX):
        if (pixels := read_if_sound(read, piece)) is not None:
            rgb[piece.within(window)] = pixels
    return rgb


def read_if_sound(read: Callable[[Window], ByteArray], window: Window) -> ByteArray | None:
    try:
        return read(window)
    except SecondreadError as error:
        if error.code != Code.BAD_INPUT:
            raise
        return None


def tile_files(
    rgb: ByteArray, nuclei: Nuclei, tile: Window, shrinks: Iterable[int]
) -> dict[str, bytes]:
    """By name: a picture at each size, and a script that hands the nuclei's masks to the page."""
    name = f"{tile.x_px}-{tile.y_px}"
    script = f'receive("{name}",{json.dumps(packed_masks(nuclei, tile))})'
    pictures = {f"{name}-{shrink}.jpg": jpeg(rgb, shrink) for shrink in shrinks}
    return pictures | {f"{name}.js": script.encode()}


def jpeg(rgb: ByteArray, shrink: int = 1) -> bytes:
    """(height, width, 3) made `shrink` times smaller, rounding its size up."""
    if shrink > 1:
        height, width = (-(-side // shrink) for side in rgb.shape[:2])
        rgb = np.asarray(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
    return bytes(simplejpeg.encode_jpeg(rgb, _JPEG_QUALITY, colorsubsampling="420", fastdct=True))


def packed_masks(nuclei: Nuclei, tile: Window) -> dict[str, str]:
    """In base 64: `boxes` as little-endian int16 from the tile's corner, `masks` a bit a pixel.

    The page traces the few outlines in view. Tracing them all here would take longer than
    everything else in a report, and more room than its pictures.
    """
    boxes = (nuclei.boxes - np.array([tile.x_px, tile.y_px, 0, 0])).astype("<i2")
    arrays = {"boxes": boxes, "masks": np.packbits(nuclei.masks, bitorder="little")}
    return {name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()}
