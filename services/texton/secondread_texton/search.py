"""Exact nearest-texton search.

Textons are turned onto their principal axes, which keeps distances and puts most of each distance
in the first few dimensions. A k-d tree groups them into leaves of sixteen. A point is compared
with the leaf that it falls in, then with only those that could still hold a nearer texton. Points
are sorted by leaf and taken 64 at a time, so that each leaf is fetched once for many points.
"""

from dataclasses import dataclass

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from secondread.arrays import FloatArray, IntArray, kernel
from secondread_texton.lanes import (
    WIDTH,
    add,
    aligned,
    at_most,
    clip,
    load,
    multiply_add,
    repeat,
    smallest,
    store,
    subtract,
)

_BOX_AXES = 4
_HEAD_AXES = 12
_BATCH = 64  # One bit of an integer for each point.
_SHRINK = np.float32(1 - 2e-5)  # More than float32 rounding can add to a bound.
_FAR = 1e15  # Fills unused lanes. Its square is finite in float32.


def principal_axes(points: FloatArray) -> FloatArray:
    """A rotation for (n, d) `points`: (d, padded), with zero columns up to a multiple of 16."""
    centred = points - points.mean(0, dtype=np.float64)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    return aligned(np.pad(axes, ((0, 0), (0, -len(axes) % WIDTH))))


@kernel()
def rotate(responses: FloatArray, chosen: IntArray, axes: FloatArray) -> FloatArray:
    """The `chosen` columns of (d, n) `responses`, on `axes`: (chosen, padded)."""
    dimensions, padded = axes.shape
    points = np.empty((len(chosen) + 3, padded), np.float32)
    last = len(chosen) - 1
    for i in range(0, len(chosen), 4):  # Four sums at once hide each other's latency.
        p, q = np.uintp(chosen[i]), np.uintp(chosen[min(i + 1, last)])
        r, s = np.uintp(chosen[min(i + 2, last)]), np.uintp(chosen[min(i + 3, last)])
        for start in range(0, padded, WIDTH):
            a = b = c = e = repeat(np.float32(0))
            for d in range(dimensions):
                axis = load(axes, d * padded + start)
                a = multiply_add(repeat(responses[d, p]), axis, a)
                b = multiply_add(repeat(responses[d, q]), axis, b)
                c = multiply_add(repeat(responses[d, r]), axis, c)
                e = multiply_add(repeat(responses[d, s]), axis, e)
            for j, total in enumerate((a, b, c, e)):
                store(points, (i + j) * padded + start, total)
    return points[: len(chosen)]


@dataclass(frozen=True, eq=False)
class Tree:
    """Rotated textons, laid out for `nearest`.

    Node i, from 1, sends a point to node 2i + 1 if its value on `axes[i]` exceeds `cuts[i]`, else
    to 2i. The last level's nodes are the leaves `homes`. `blocks` is (leaves, padded, 16). `heads`
    is (leaves, 13, 16): -2c on the first twelve axes, then |c|² over them. `boxes` is
    (leaves, 2, 4): each leaf's least and greatest value on the first four axes.
    `textons[slot]` is the texton in lane `slot % 16` of leaf `slot // 16`.
    """

    axes: IntArray
    cuts: FloatArray
    homes: IntArray
    blocks: FloatArray
    heads: FloatArray
    boxes: FloatArray
    textons: IntArray

    @classmethod
    def of(cls, centres: FloatArray) -> "Tree":
        """From (k, padded) centres that are already rotated."""
        count, padded = centres.shape
        nodes = 1 << ((count - 1) // WIDTH).bit_length()
        axes, cuts = np.zeros(nodes, np.intp), np.full(nodes, np.inf, np.float32)
        order, spans = np.arange(count), [(0, 0), (0, count)]
        for node in range(1, nodes):
            start, stop = spans[node]
            middle = min(start + ((stop - start - 1) // (2 * WIDTH) + 1) * WIDTH, stop)
            if middle < stop:
                part = centres[order[start:stop], :WIDTH]
                axes[node] = axis = part.var(0).argmax()
                order[start:stop] = order[start:stop][part[:, axis].argsort(kind="stable")]
                cuts[node] = centres[order[middle - 1 : middle + 1], axis].mean()
            spans += [(start, middle), (middle, stop)]
        homes = np.array([start // WIDTH for start, _ in spans[nodes:]])
        slots = np.pad(centres[order], ((0, -count % WIDTH), (0, 0)), constant_values=_FAR)
        blocks = aligned(slots.reshape(-1, WIDTH, padded).transpose(0, 2, 1))
        head = blocks[:, :_HEAD_AXES]
        heads = aligned(np.hstack([-2 * head, _SHRINK * (head**2).sum(1, keepdims=True)]))
        starts, leading = np.arange(0, count, WIDTH), centres[order, :_BOX_AXES]
        ends = [np.minimum.reduceat(leading, starts), np.maximum.reduceat(leading, starts)]
        return cls(axes, cuts, homes, blocks, heads, np.stack(ends, 1), order)

    def nearest(self, points: FloatArray) -> tuple[IntArray, FloatArray]:
        """The nearest texton to each of (n, padded) rotated `points`, and the squared distance."""
        homes = _descend(points, self.axes, self.cuts, self.homes)
        order = homes.argsort(kind="stable")
        slots, squares = _search(points, homes, order, self.blocks, self.heads, self.boxes)
        return self.textons[slots], squares


@kernel()
def _descend(points: FloatArray, axes: IntArray, cuts: FloatArray, homes: IntArray) -> IntArray:
    found = np.empty(len(points), np.int16)  # numpy sorts 16-bit integers in linear time.
    for i in range(len(points)):
        node = 1
        while node < len(homes):
            node = 2 * node + (points[i, np.uintp(axes[np.uintp(node)])] > cuts[np.uintp(node)])
        found[i] = homes[node - len(homes)]
    return found


@kernel(inline="always")
def _closest(batch: FloatArray, i: int, blocks: FloatArray, leaf: int) -> tuple[float, int]:
    """The squared distance and the slot of the leaf's nearest texton to point i."""
    padded = blocks.shape[1]
    total = repeat(np.float32(0))
    for start in range(0, padded, WIDTH):
        part = repeat(np.float32(0))
        for d in range(WIDTH):
            value = repeat(batch[np.uintp(i * padded + start + d)])
            gap = subtract(value, load(blocks, (leaf * padded + start + d) * WIDTH))
            part = multiply_add(gap, gap, part)
        total = add(total, part)
    least = smallest(total)
    return least, leaf * WIDTH + trailing_zeros(at_most(total, least))


@kernel(inline="always")
def _head_within(batch: FloatArray, at: int, heads: FloatArray, leaf: int, limit: float) -> bool:
    """Whether |c|² - 2 x·c over the first axes is within `limit` for any texton c of the leaf."""
    row = leaf * (_HEAD_AXES + 1)
    even, odd = load(heads, (row + _HEAD_AXES) * WIDTH), repeat(np.float32(0))
    for d in range(0, _HEAD_AXES, 2):
        x, y = repeat(batch[np.uintp(at + d)]), repeat(batch[np.uintp(at + d + 1)])
        even = multiply_add(x, load(heads, (row + d) * WIDTH), even)
        odd = multiply_add(y, load(heads, (row + d + 1) * WIDTH), odd)
    return bool(at_most(add(even, odd), limit))


@kernel(inline="always")
def _near_box(leading: FloatArray, best: FloatArray, boxes: FloatArray, leaf: int) -> int:
    """A bit for each point of the batch: whether the leaf's box is within its best so far."""
    bits = 0
    for start in range(0, _BATCH, WIDTH):
        total = repeat(np.float32(0))
        for d in range(_BOX_AXES):
            values = load(leading, d * _BATCH + start)
            low, high = repeat(boxes[leaf, 0, d]), repeat(boxes[leaf, 1, d])
            gap = subtract(values, clip(values, low, high))
            total = multiply_add(gap, gap, total)
        bits |= at_most(subtract(total, load(best, start)), np.float32(0)) << start
    return bits


@kernel()
def _search(
    points: FloatArray,
    homes: IntArray,
    order: IntArray,
    blocks: FloatArray,
    heads: FloatArray,
    boxes: FloatArray,
) -> tuple[IntArray, FloatArray]:
    """A leaf is skipped only if its box, or each texton's head, is farther than the best so far.

    That is exact in floating point too: a box's terms are the first of the distance's, none
    larger, and a head is shrunk by more than its rounding. Ties go to the lowest slot.
    """
    count, padded = points.shape
    slots, squares = np.empty(count, np.intp), np.empty(count, np.float32)
    batch, leading = (
        np.empty(_BATCH * padded, np.float32),
        np.zeros((_HEAD_AXES, _BATCH), np.float32),
    )
    best, slot = np.empty(_BATCH, np.float32), np.empty(_BATCH, np.intp)
    norms = np.empty(_BATCH, np.float32)
    for first in range(0, count, _BATCH):
        size = min(_BATCH, count - first)
        for i in range(size):
            for d in range(0, padded, WIDTH):
                store(batch, i * padded + d, load(points, order[first + i] * padded + d))
        home = int(homes[order[first + size // 2]])
        at_home = 0
        for i in range(size):
            own = int(homes[order[first + i]])
            best[i], slot[i] = _closest(batch, i, blocks, own)
            at_home |= (own == home) << i
            norm = np.float32(0)
            for d in range(_HEAD_AXES):
                leading[d, i] = value = batch[i * padded + d]
                norm += value * value
            norms[i] = _SHRINK * norm
        best[size:] = -1  # No box is that near.
        for step in range(2 * max(home + 1, len(blocks) - home)):
            leaf = home + ((step >> 1) ^ -(step & 1))  # Outwards: 0, -1, 1, -2, 2, ...
            if not 0 <= leaf < len(blocks):
                continue
            near, rivals = _near_box(leading, best, boxes, leaf) & ~(at_home * (step == 0)), 0
            while near:
                i = trailing_zeros(near)
                near &= near - 1
                rivals |= _head_within(batch, i * padded, heads, leaf, best[i] - norms[i]) << i
            while rivals:
                i = trailing_zeros(rivals)
                rivals &= rivals - 1
                least, other = _closest(batch, i, blocks, leaf)
                wins = (least < best[i]) | ((least == best[i]) & (other < slot[i]))
                best[i], slot[i] = min(least, best[i]), other if wins else slot[i]
        for i in range(size):
            slots[order[first + i]], squares[order[first + i]] = slot[i], best[i]
    return slots, squares
