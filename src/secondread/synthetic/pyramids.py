"""Write a tiled pyramidal TIFF, one tile in memory at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import cv2
import numpy as np
import tifffile

from secondread.arrays import ByteArray
from secondread.geometry import Window

_TILE_PX = 512
_STEP = 4
_PIECE_PX = _TILE_PX // _STEP
_PIECE_BYTES = _PIECE_PX**2 * 3
_SMALLEST_PX = 1024

Painter = Callable[[Window], ByteArray]


def write_pyramid(path: Path, whole: Window, paint: Painter) -> None:
    """Write `whole` as JPEG tiles, with its resolution stated. `paint` draws any window of it.

    Each tile is also shrunk into a scratch file, from which the next level is put together.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    level = whole
    with tifffile.TiffWriter(path, bigtiff=True) as tiff, ExitStack() as scratch:
        while True:
            pieces = scratch.enter_context(TemporaryFile(dir=path.parent))
            tiff.write(
                _tiles(level, paint, pieces),
                shape=(level.height_px, level.width_px, 3),
                dtype=np.uint8,
                tile=(_TILE_PX, _TILE_PX),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": 90},
                resolution=(1e4 / level.mpp, 1e4 / level.mpp),
                resolutionunit="centimeter",
                subfiletype=int(level is not whole),
                description="Synthetic tissue, from no patient",
                metadata=None,
                maxworkers=1,
            )
            if max(level.width_px, level.height_px) <= _SMALLEST_PX:
                return
            paint = partial(_assemble, pieces, level)
            width_px, height_px = -(-level.width_px // _STEP), -(-level.height_px // _STEP)
            level = Window(0, 0, width_px, height_px, level.mpp * _STEP)


def _tiles(level: Window, paint: Painter, pieces: IO[bytes]) -> Iterator[ByteArray]:
    for window in level.tiles(_TILE_PX):
        below, beside = _TILE_PX - window.height_px, _TILE_PX - window.width_px
        tile = cv2.copyMakeBorder(paint(window), 0, below, 0, beside, cv2.BORDER_REPLICATE)
        piece = cv2.resize(tile, (_PIECE_PX, _PIECE_PX), interpolation=cv2.INTER_AREA)
        pieces.write(piece.tobytes())
        yield np.asarray(tile, np.uint8)


def _assemble(pieces: IO[bytes], finer: Window, window: Window) -> ByteArray:
    """One tile of the level above `finer`, from the shrunken tiles of `finer`."""
    tile = np.empty((_TILE_PX, _TILE_PX, 3), np.uint8)
    across = -(-finer.width_px // _TILE_PX)
    for y, x in product(
        range(0, window.height_px, _PIECE_PX), range(0, window.width_px, _PIECE_PX)
    ):
        index = (window.y_px + y) // _PIECE_PX * across + (window.x_px + x) // _PIECE_PX
        pieces.seek(index * _PIECE_BYTES)
        piece = np.frombuffer(pieces.read(_PIECE_BYTES), np.uint8)
        tile[y : y + _PIECE_PX, x : x + _PIECE_PX] = piece.reshape(_PIECE_PX, _PIECE_PX, 3)
    return tile[: window.height_px, : window.width_px]
