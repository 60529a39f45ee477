"""K-means, grown by splitting clusters and settled by Lloyd's iterations on the exact search."""

import numpy as np

from secondread.arrays import FloatArray, IntArray, kernel
from secondread.errors import SecondreadError
from secondread_texton.search import Tree, principal_axes, rotate

_GROWTH = 0.25
_POWER_STEPS = 3
_MOST_ITERATIONS = 100
_TOLERANCE = 2e-4


def kmeans(samples: FloatArray, size: int, seed: int) -> FloatArray:
    """(size, d) centres for (n, d) float32 `samples`.

    Each round halves the clusters that gain most by it. Then Lloyd's iterations run until one
    lowers the inertia by less than 0.02%.
    """
    axes = principal_axes(samples)
    points = rotate(np.ascontiguousarray(samples.T), np.arange(len(samples)), axes)
    rng = np.random.default_rng(seed)
    centres, labels, _ = _lloyd(points, points[:1])
    while len(centres) < size:
        wanted = min(int(len(centres) * _GROWTH) + 1, size - len(centres))
        grown, labels, _ = _lloyd(points, _split(points, centres, labels, wanted, rng))
        if len(grown) <= len(centres):
            raise SecondreadError(
                f"The tissue shows only about {len(centres):,} distinct textures, too few for "
                f"{size:,} textons. Add images, or lower --size."
            )
        centres = grown
    previous = np.inf
    for _ in range(_MOST_ITERATIONS):
        moved, _, inertia = _lloyd(points, centres)
        if len(moved) < size or inertia >= previous * (1 - _TOLERANCE):
            break
        centres, previous = moved, inertia
    return np.asarray(centres.astype(np.float64) @ axes.T, np.float32)


def _lloyd(points: FloatArray, centres: FloatArray) -> tuple[FloatArray, IntArray, float]:
    """The new centres without any that is empty, each point's, and the inertia of the old."""
    labels, squares = Tree.of(centres).nearest(points)
    counts = np.bincount(labels, minlength=len(centres))
    used = counts > 0
    means = _sums(points, labels, len(centres))[used] / counts[used, None]
    return means.astype(np.float32), (used.cumsum() - 1)[labels], float(squares.sum(dtype=float))


def _split(
    points: FloatArray, centres: FloatArray, labels: IntArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Replace the `count` clusters with most scatter along one axis by two centres on that axis."""
    axes = rng.standard_normal(centres.shape, np.float32)
    for _ in range(_POWER_STEPS):
        axes = _scatter_times(points, labels, centres, axes)
        scatter = np.linalg.norm(axes, axis=1, keepdims=True)
        axes /= np.maximum(scatter, np.float32(1e-30))
    chosen = np.argsort(-scatter[:, 0], kind="stable")[:count]
    # The halves of a Gaussian have their means 0.8 σ from its own.
    step = 0.8 * axes[chosen] * np.sqrt(scatter[chosen] / np.bincount(labels)[chosen, None])
    halves = [centres[chosen] - step, centres[chosen] + step]
    return np.concatenate([np.delete(centres, chosen, 0), *halves], dtype=np.float32)


@kernel()
def _sums(points: FloatArray, labels: IntArray, count: int) -> FloatArray:
    sums = np.zeros((count, points.shape[1]))
    for i, label in enumerate(labels):
        for d in range(points.shape[1]):
            sums[label, d] += points[i, d]
    return sums


@kernel(fastmath={"reassoc"})
def _scatter_times(
    points: FloatArray, labels: IntArray, centres: FloatArray, vectors: FloatArray
) -> FloatArray:
    """Each cluster's scatter matrix times its vector: one step of power iteration."""
    products = np.zeros_like(vectors)
    for i, label in enumerate(labels):
        along = np.float32(0)
        for d in range(points.shape[1]):
            along += (points[i, d] - centres[label, d]) * vectors[label, d]
        for d in range(points.shape[1]):
            products[label, d] += (points[i, d] - centres[label, d]) * along
    return products
