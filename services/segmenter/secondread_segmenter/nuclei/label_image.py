"""A slide's nuclei as a tiled integer TIFF of the slide's own size, written a tile at a time."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import IO

import numpy as np
import tifffile

from secondread.geometry import Frame, Window
from secondread.outlines import Nuclei
from secondread_segmenter.nuclei.tiles import MAX_LENGTH_UM

_TILE_PX = 512
_BIG_TIFF_PIXELS = 2**31


def write_label_image(
    file: IO[bytes],
    frame: Frame,
    tiles: Sequence[Window],
    counts: Sequence[int],
    load: Callable[[int], Nuclei],
) -> None:
    """`load(i)` gives the `counts[i]` nuclei of `tiles[i]`. They are numbered from 1, in order."""
    dtype = np.dtype("<u2" if sum(counts) < 2**16 else "<u4")
    first_ids = np.cumsum([1, *counts])
    corners_um = np.array(
        [np.multiply((t.x_px, t.y_px, t.width_px, t.height_px), t.mpp) for t in tiles]
    ).reshape(-1, 2, 2)
    # Where each tile's nuclei can reach, in level-0 pixels.
    starts = (corners_um[:, 0] - MAX_LENGTH_UM) / (frame.mpp_x, frame.mpp_y)
    stops = (corners_um.sum(1) + MAX_LENGTH_UM) / (frame.mpp_x, frame.mpp_y)
    occupied = np.flatnonzero(counts)
    recent = lru_cache(maxsize=16)(load)
    blank = zlib.compress(bytes(_TILE_PX**2 * dtype.itemsize))

    def encoded_tiles() -> Iterator[bytes]:
        for y in range(0, frame.height_px, _TILE_PX):
            row = occupied[(starts[occupied, 1] < y + _TILE_PX) & (stops[occupied, 1] > y)]
            for x in range(0, frame.width_px, _TILE_PX):
                window = Window(x, y, _TILE_PX, _TILE_PX, frame.mpp_x)
                layers = [
                    recent(i).paint(window, np.arange(first_ids[i], first_ids[i + 1]), frame.mpp_y)
                    for i in row[(starts[row, 0] < x + _TILE_PX) & (stops[row, 0] > x)].tolist()
                ]
                yield zlib.compress(np.max(layers, 0).astype(dtype), 1) if layers else blank

    tifffile.imwrite(
        file,
        encoded_tiles(),
        shape=(frame.height_px, frame.width_px),
        dtype=dtype,
        byteorder="<",
        bigtiff=frame.width_px * frame.height_px > _BIG_TIFF_PIXELS,
        tile=(_TILE_PX, _TILE_PX),
        compression="zlib",
        photometric="minisblack",
        resolution=(1e4 / frame.mpp_x, 1e4 / frame.mpp_y),
        resolutionunit="centimeter",
        metadata=None,
    )
