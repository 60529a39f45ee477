"""One scanned area of a slide: choosing its level, and turning stored tiles into a reading."""

from collections.abc import Sequence

import numpy as np

from secondread import limits
from secondread.slides.axes import Axis
from secondread.slides.cache import Tile, TileCache
from secondread.slides.colour import ColourConverter
from secondread.slides.pyramid import DamageError, Level, Pyramid, Samples
from secondread.slides.seen import Reading, Seen

_BATCH_PIXELS = 4_000_000
_SMALL_TILE_PIXELS = 1024**2
_BYTES_A_CALLER = 32 * 2**20  # For the few tiles that one call works on.

_CACHE = TileCache(limits.TILE_CACHE_BYTES)
"""For strips and whole images, which many windows share."""
_SMALL_TILES = TileCache(2 * _BYTES_A_CALLER)


def make_room(callers: int) -> None:
    """From now on, keep enough of what was read for so many callers at once."""
    wanted = min(callers * _BYTES_A_CALLER, limits.TILE_CACHE_BYTES)
    _SMALL_TILES.capacity_bytes = max(_SMALL_TILES.capacity_bytes, wanted)


class SceneReader:
    """Reads one pyramid, in its own full-resolution pixels."""

    def __init__(self, pyramid: Pyramid) -> None:
        self.pyramid = pyramid
        self.converter = ColourConverter(pyramid)

    def close(self) -> None:
        _CACHE.forget(self.pyramid.levels)
        _SMALL_TILES.forget(self.pyramid.levels)

    def read(self, across: Axis, down: Axis, strict: bool) -> Reading:
        """From the coarsest level that is fine enough. If `strict`, damage is an error."""
        from secondread.slides.resampling import SAME_SCALE, highest

        full, *coarser = self.pyramid.levels
        level = full
        for candidate in coarser:
            shrink_x, shrink_y = self.pyramid.downsample(candidate)
            if min(across.step / shrink_x, down.step / shrink_y) >= 1 - SAME_SCALE:
                level = candidate
        reading, damage = self._resample(level, across, down)
        if damage and strict:
            raise DamageError(damage)
        if gaps := full.gaps:
            columns = across.taps(1, full.width_px).cells(gaps.width_px)
            rows = down.taps(1, full.height_px).cells(gaps.height_px)
            absent = highest(gaps.absent.view(np.uint8), columns, rows) * np.uint8(Seen.ABSENT)
            np.maximum(reading.seen, absent, out=reading.seen)
        return reading

    def _resample(self, level: Level, x: Axis, y: Axis) -> tuple[Reading, str]:
        """The reading from one level, and what to say of any damage in it."""
        from secondread.slides.resampling import Canvas

        shrink_x, shrink_y = self.pyramid.downsample(level)
        across, down = x.taps(shrink_x, level.width_px), y.taps(shrink_y, level.height_px)
        columns, rows = across.tiles(level.tile_width_px), down.tiles(level.tile_height_px)
        indices = np.add.outer(np.array(rows) * level.columns, columns).ravel()
        canvas, damage = Canvas(across, down), ""
        batch_size = max(_BATCH_PIXELS // level.tile_pixels, 1)
        small = level.columns > 1 and level.tile_pixels <= _SMALL_TILE_PIXELS
        cache = _SMALL_TILES if small else _CACHE
        for start in range(0, len(indices), batch_size):
            batch = indices[start : start + batch_size].tolist()
            for index, tile in zip(batch, cache.get(level, batch, self._load), strict=True):
                left, top, width, height = level.box(index)
                if tile.pixels is not None:
                    canvas.add(tile.pixels, left, top)
                if tile.seen is not None:
                    canvas.mark(tile.seen, left, top, width, height)
                damage = damage or tile.damage
        return Reading(canvas.finish(), canvas.seen), damage

    def _load(self, level: Level, indices: list[int]) -> list[Tile]:
        tiles = self._decode(level, indices)
        if level is self.pyramid.levels[0]:
            return tiles
        return [self._mended(level, *pair) for pair in zip(indices, tiles, strict=True)]

    def _decode(self, level: Level, indices: Sequence[int]) -> list[Tile]:
        try:
            stored = level.decode(indices)
        except DamageError as error:
            if len(indices) == 1:
                return [Tile(None, Seen.DAMAGED, error.message)]
            return [tile for index in indices for tile in self._decode(level, [index])]
        return [self._convert(level, *pair) for pair in zip(indices, stored, strict=True)]

    def _convert(self, level: Level, index: int, stored: Samples | None) -> Tile:
        if stored is None:
            return Tile(None, Seen.ABSENT)
        _, _, width, height = level.box(index)
        return Tile(*self.converter.to_srgb(stored[:height, :width]))

    def _mended(self, level: Level, index: int, tile: Tile) -> Tile:
        """A reduced tile, made from the level under it if it lacks what full resolution holds."""
        left, top, width, height = box = level.box(index)
        if tile.pixels is not None and not (level.gaps and level.gaps.within(*box).any()):
            return tile
        levels, (x, y) = self.pyramid.levels, self.pyramid.downsample(level)
        gaps = levels[0].gaps
        if gaps and gaps.within(left * x, top * y, width * x, height * y).all():
            return Tile(tile.pixels, Seen.ABSENT)
        if not (level.gaps or tile.damage):
            return tile  # A level with no list of gaps is empty only where every level is.
        finer = levels[levels.index(level) - 1]
        (pixels, seen), damage = self._resample(finer, Axis(left, width, x), Axis(top, height, y))
        return Tile(pixels, seen if seen.any() else None, damage)
