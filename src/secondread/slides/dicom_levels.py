"""A DICOM level from the instances that hold it: parts of a concatenation, and planes of focus."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from wsidicom.instance import TileType

from secondread.arrays import FloatArray, IntArray
from secondread.errors import SecondreadError
from secondread.slides.dicom_frames import Instance
from secondread.slides.pyramid import Level, Samples, damage_reported
from secondread.slides.seen import Gaps

_INCOMPLETE = "The DICOM slide lacks some of its frames or files. Copy the whole folder again."


class Frames:
    """The frames of one instance or concatenation, and the tile and depth of each."""

    def __init__(self, parts: Sequence[Instance]) -> None:
        self.instances = sorted(parts, key=_frame_offset)
        self.first = self.instances[0]
        header = self.first.header
        width, height = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
        self._grid = Level(width, height, header.Columns, header.Rows, self._decode)
        self._check_parts()
        is_full = self.first.dataset.tile_type == TileType.FULL
        self._tiles, self._depths_um = self._full() if is_full else self._sparse()

    def add_plane(self, other: "Frames") -> bool:
        """Take in frames of the same area, unless some lie at a place and depth already held."""
        tiles = np.concatenate([self._tiles, other._tiles])
        depths_um = np.concatenate([self._depths_um, other._depths_um])
        if _places(self._tiles, self._depths_um) & _places(other._tiles, other._depths_um):
            return False
        self.instances += other.instances
        self._tiles, self._depths_um = tiles, depths_um
        return True

    def level(self, downsample: tuple[float, float]) -> Level:
        """The middle depth of each tile. Scanners follow the section, so no one depth has all."""
        order = np.lexsort((self._depths_um, self._tiles))
        order = order[self._tiles[order] >= 0]
        tiles, starts, counts = np.unique(self._tiles[order], return_index=True, return_counts=True)
        self._frame_of = np.full(self._grid.tile_count, -1)
        self._frame_of[tiles] = order[starts + counts // 2]
        absent = (self._frame_of < 0).reshape(-1, self._grid.columns)
        gaps = Gaps.of(absent, self._grid.tile_width_px, self._grid.tile_height_px)
        return replace(self._grid, gaps=gaps, downsample=downsample)

    def _decode(self, indices: Sequence[int]) -> list[Samples | None]:
        tiles: dict[int, Samples] = {}
        first = 0
        for instance in self.instances:
            count = instance.dataset.frame_count
            wanted = [index for index in indices if 0 <= self._frame_of[index] - first < count]
            frames = instance.fetch((self._frame_of[wanted] - first).tolist()) if wanted else []
            for index, content in zip(wanted, frames, strict=True):
                with damage_reported("the tile at x {}, y {}".format(*self._grid.box(index))):
                    tiles[index] = instance.decode(content)
            first += count
        return [tiles.get(index) for index in indices]

    def _check_parts(self) -> None:
        header, reached = self.first.header, 0
        least = 2 if "ConcatenationUID" in header else 1
        if len(self.instances) < int(header.get("InConcatenationTotalNumber") or least):
            raise SecondreadError(_INCOMPLETE)
        for instance in self.instances:
            if _frame_offset(instance) != reached:
                raise SecondreadError(_INCOMPLETE)
            reached += instance.dataset.frame_count

    def _full(self) -> tuple[IntArray, FloatArray]:
        """Frames run through the tiles, then the planes, then the optical paths."""
        dataset, tile_count = self.first.dataset, self._grid.tile_count
        count = sum(instance.dataset.frame_count for instance in self.instances)
        planes = int(dataset.number_of_focal_planes or 1)
        if count < tile_count * planes or count % tile_count:
            raise SecondreadError(_INCOMPLETE)
        plane, tiles = np.divmod(np.arange(count), tile_count)
        step_um = 1e3 * float(dataset.spacing_between_slices or 1e-3)
        return np.where(plane < planes, tiles, -1), dataset.z_offset + plane * step_um

    def _sparse(self) -> tuple[IntArray, FloatArray]:
        grid, tiles, depths_um = self._grid, [], []
        for instance in self.instances:
            at = instance.dataset.frame_positions
            if len(at.columns) != instance.dataset.frame_count:
                raise SecondreadError(_INCOMPLETE)
            columns, off_x = np.divmod(at.columns - 1, grid.tile_width_px)
            rows, off_y = np.divmod(at.rows - 1, grid.tile_height_px)
            if off_x.any() or off_y.any():
                raise SecondreadError(
                    "The DICOM slide's frames overlap or lie off a regular grid. "
                    "Export it as TILED_FULL."
                )
            numbers = rows * grid.columns + columns
            used = (columns >= 0) & (columns < grid.columns) & (numbers < grid.tile_count)
            if (paths := at.optical_path_identifiers) is not None and len(set(paths)) > 1:
                used &= paths == self.first.dataset.optical_path_identifiers[0]
            tiles.append(np.where(used, numbers, -1))
            depth_um = instance.dataset.z_offset if at.z_offsets is None else at.z_offsets
            depths_um.append(np.broadcast_to(depth_um, numbers.shape))
        return np.concatenate(tiles), np.concatenate(depths_um)


def _frame_offset(instance: Instance) -> int:
    return int(instance.header.get("ConcatenationFrameOffsetNumber") or 0)


def _places(tiles: IntArray, depths_um: FloatArray) -> set[tuple[int, float]]:
    return set(zip(tiles[tiles >= 0].tolist(), depths_um[tiles >= 0].tolist(), strict=True))
