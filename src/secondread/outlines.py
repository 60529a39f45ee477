"""The nuclei of a tile, as flat arrays: what the segmenter writes and the other stages read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from secondread.arrays import BoolArray, ByteArray, FloatArray, IntArray, kernel
from secondread.errors import Code, SecondreadError
from secondread.geometry import Window

_FORMAT = b"1"
_BOX_COLUMNS = ("left_px", "top_px", "width_px", "height_px")


@dataclass(frozen=True, eq=False)
class Nuclei:
    """A small mask for each of n nuclei, on the slide resampled to `mpp`.

    `boxes` is (n, 4): left, top, width and height in whole-slide pixels at `mpp`. Nucleus i's mask
    is `masks[offsets[i]:offsets[i + 1]]`, its box row by row, 1 inside and 0 outside.
    `centroids_um` is (n, 2), x then y, and `areas_um2` is (n,).
    """

    mpp: float
    boxes: NDArray[np.int32]
    masks: ByteArray
    offsets: NDArray[np.int64]
    centroids_um: NDArray[np.float64]
    areas_um2: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.boxes)

    @classmethod
    def from_labels(cls, labels: IntArray, window: Window) -> "Nuclei":
        """The nuclei of a label image (0 is background) that covers `window`, in label order."""
        labels = np.ascontiguousarray(labels, np.int32)
        present, boxes, sums = _survey(labels)
        offsets = _offsets(boxes)
        masks = _cut_masks(labels, present, boxes, offsets)
        corner, counts = np.array([window.x_px, window.y_px]), sums[:, 2:]
        boxes[:, :2] += corner
        # Whole-slide integer sums, so that rounding is the same from whichever window.
        centroids_um = ((sums[:, :2] + counts * corner) / counts + 0.5) * window.mpp
        areas_um2 = counts[:, 0].astype(np.float64) * window.mpp**2
        return cls(window.mpp, boxes, masks, offsets, centroids_um, areas_um2)

    @classmethod
    def concatenate(cls, parts: Sequence["Nuclei"]) -> "Nuclei":
        """One or more sets of the same resolution, in order."""
        boxes = np.concatenate([part.boxes for part in parts])
        return cls(
            parts[0].mpp,
            boxes,
            np.concatenate([part.masks for part in parts]),
            _offsets(boxes),
            np.concatenate([part.centroids_um for part in parts]),
            np.concatenate([part.areas_um2 for part in parts]),
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> "Nuclei":
        """The inverse of `to_table`."""
        metadata = table.schema.metadata or {}
        if metadata.get(b"nuclei_format") != _FORMAT:
            raise SecondreadError(
                "These nuclei were stored by another version. Prune the cache and run again.",
                Code.NOT_READY,
            )
        boxes = np.column_stack([table[name].to_numpy() for name in _BOX_COLUMNS])
        return cls(
            float(metadata[b"mpp"]),
            boxes,
            np.frombuffer(bytearray().join(table["mask"].to_pylist()), np.uint8),
            _offsets(boxes),
            np.column_stack([table["x_um"].to_numpy(), table["y_um"].to_numpy()]),
            np.array(table["area_um2"].to_numpy()),
        )

    def to_table(self) -> pa.Table:
        """A row a nucleus. `x_um`, `y_um` and `area_um2` can be read without the masks."""
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.masks)]
        columns = {
            "x_um": self.centroids_um[:, 0],
            "y_um": self.centroids_um[:, 1],
            "area_um2": self.areas_um2,
            **dict(zip(_BOX_COLUMNS, self.boxes.T, strict=True)),
            "mask": pa.Array.from_buffers(pa.large_binary(), len(self), buffers),
        }
        return pa.table(columns, metadata={"nuclei_format": _FORMAT, "mpp": str(self.mpp)})

    def select(self, keep: BoolArray) -> "Nuclei":
        """The nuclei where `keep`, (n,), is true."""
        boxes = self.boxes[keep]
        masks = self.masks[np.repeat(keep, np.diff(self.offsets))]
        return Nuclei(
            self.mpp, boxes, masks, _offsets(boxes), self.centroids_um[keep], self.areas_um2[keep]
        )

    def centred_in(self, window: Window) -> BoolArray:
        """(n,): whose centroid lies in `window`. Windows that tile a slide share none."""
        x, y = self.centroids_um.T / window.mpp
        across = (window.x_px <= x) & (x < window.x_px + window.width_px)
        return np.asarray(across & (window.y_px <= y) & (y < window.y_px + window.height_px))

    def mask(self, index: int) -> BoolArray:
        """(height, width): one nucleus inside its box."""
        flat = self.masks[self.offsets[index] : self.offsets[index + 1]]
        return flat.reshape(self.boxes[index, 3], self.boxes[index, 2]).view(np.bool_)

    def paint(
        self, window: Window, ids: IntArray | None = None, mpp_y: float | None = None
    ) -> NDArray[np.int32]:
        """A label image of `window`: 0 for background, else `ids[i]`, by default i + 1.

        At the nuclei's own resolution the masks are copied; at any other they are resampled with
        smooth outlines. Give `mpp_y` if the window's pixels are not square.
        """
        labels = np.zeros((window.height_px, window.width_px), np.int32)
        values = (np.arange(1, len(self) + 1) if ids is None else ids).astype(np.int32)
        step = window.mpp / self.mpp, (mpp_y or window.mpp) / self.mpp
        _paint(labels, window.x_px, window.y_px, step, values, self.boxes, self.masks, self.offsets)
        return labels

    def contours_um(self) -> list[FloatArray]:
        """Each nucleus's outer outline, (vertices, 2), x then y. The first vertex is not repeated.

        Vertices are the middles of pixel edges, so the polygon has very nearly the mask's area.
        """
        points, ends = _trace(self.boxes, self.masks, self.offsets)
        return list(np.split(points * self.mpp, ends)[:-1])


def _offsets(boxes: IntArray) -> NDArray[np.int64]:
    return np.append(0, np.cumsum(boxes[:, 2] * boxes[:, 3], dtype=np.int64))


@kernel()
def _survey(labels: IntArray) -> tuple[IntArray, NDArray[np.int32], IntArray]:
    """The labels that occur, their boxes, and their sums of x, y and 1."""
    count = labels.max() + 1 if labels.size else 1
    boxes = np.zeros((count, 4), np.int32)
    boxes[:, 0], boxes[:, 1] = labels.shape[1], labels.shape[0]
    sums = np.zeros((count, 3), np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            i = labels[y, x]
            if i > 0:
                boxes[i, 0], boxes[i, 1] = min(boxes[i, 0], x), min(boxes[i, 1], y)
                boxes[i, 2], boxes[i, 3] = max(boxes[i, 2], x + 1), y + 1
                sums[i, 0] += x
                sums[i, 1] += y
                sums[i, 2] += 1
    boxes[:, 2:] -= boxes[:, :2]
    present = np.flatnonzero(sums[:, 2])
    return present, boxes[present], sums[present]


@kernel()
def _cut_masks(labels: IntArray, ids: IntArray, boxes: IntArray, offsets: IntArray) -> ByteArray:
    masks = np.empty(offsets[-1], np.uint8)
    for i in range(len(ids)):
        left, top, width, height = boxes[i]
        for y in range(height):
            for x in range(width):
                masks[offsets[i] + y * width + x] = labels[top + y, left + x] == ids[i]
    return masks


@kernel(inline="always")
def _spline(t: float) -> tuple[float, float, float, float]:
    """Cubic B-spline weights of four pixels, for a point `t` past the second.

    It is the narrowest spline whose half level rounds the corners of a pixel.
    """
    s = 1 - t
    return s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6


@kernel()
def _paint(
    labels: IntArray,
    x_px: int,
    y_px: int,
    step: tuple[float, float],
    ids: IntArray,
    boxes: IntArray,
    masks: ByteArray,
    offsets: IntArray,
) -> None:
    """`step` is the width and height of a pixel of `labels`, in the masks' pixels."""
    same_grid = step[0] == 1 and step[1] == 1
    for i in range(len(ids)):
        left, top, width, height = boxes[i]
        mask = masks[offsets[i] : offsets[i + 1]].reshape(height, width)
        x_stop = min(int(np.ceil((left + width) / step[0])) - x_px, labels.shape[1])
        y_stop = min(int(np.ceil((top + height) / step[1])) - y_px, labels.shape[0])
        for y in range(max(int(np.floor(top / step[1])) - y_px, 0), y_stop):
            v = (y + y_px + 0.5) * step[1] - 0.5 - top
            for x in range(max(int(np.floor(left / step[0])) - x_px, 0), x_stop):
                u = (x + x_px + 0.5) * step[0] - 0.5 - left
                if mask[int(v), int(u)] if same_grid else _smoothed(mask, u, v) > 0.5:
                    labels[y, x] = ids[i]


@kernel(inline="always")
def _smoothed(mask: ByteArray, u: float, v: float) -> float:
    left, top = int(np.floor(u)) - 1, int(np.floor(v)) - 1
    across, down = _spline(u - left - 1), _spline(v - top - 1)
    total = 0.0
    for row in range(4):
        for column in range(4):
            if 0 <= top + row < mask.shape[0] and 0 <= left + column < mask.shape[1]:
                total += mask[top + row, left + column] * across[column] * down[row]
    return total


@kernel()
def _trace(boxes: IntArray, masks: ByteArray, offsets: IntArray) -> tuple[FloatArray, IntArray]:
    """Walk clockwise along the pixel edges of each mask, keeping the edges beside a turn."""
    points = np.empty((2 * len(masks) + 2 * len(boxes), 2))
    ends = np.empty(len(boxes), np.int64)
    count = 0
    for i in range(len(boxes)):
        left, top, width, height = boxes[i]
        mask = np.zeros((height + 2, width + 2), np.uint8)
        mask[1:-1, 1:-1] = masks[offsets[i] : offsets[i + 1]].reshape(height, width)
        start = (int(np.argmax(mask[1])), 1, 1, 0)
        x, y, dx, dy = start  # On the edge of pixel (x, y) that is to the left of the heading.
        turned = True
        while True:
            middle_x, middle_y = left + x - 0.5 + dy / 2, top + y - 0.5 - dx / 2
            after_turn, turned = turned, True
            if mask[y + dy - dx, x + dx + dy]:
                x, y, dx, dy = x + dx + dy, y + dy - dx, dy, -dx
            elif mask[y + dy, x + dx]:
                x, y, turned = x + dx, y + dy, False
            else:
                dx, dy = -dy, dx
            if turned or after_turn:
                points[count, 0], points[count, 1] = middle_x, middle_y
                count += 1
            if (x, y, dx, dy) == start:
                break
        ends[i] = count
    return points[:count], ends
