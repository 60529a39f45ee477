"""Fitting an Isomap (Tenenbaum et al. 2000).

The tests hold this to scikit-learn's, which cannot be used as it is: it refuses more dimensions
than the geodesic kernel has positive eigenvalues, a number unknown until it has been fitted.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

from secondread.arrays import FloatArray
from secondread_classifier.textures import Isomap, squared_distances

NEIGHBOURS = 10


def fit_isomap(histograms: FloatArray, dimensions: int) -> tuple[Isomap, FloatArray]:
    """The transform and the (points, dimensions) embedding, with as many dimensions as exist.

    The minimum spanning tree is added to the neighbour graph, so separate clusters stay joined.
    """
    points = histograms.astype(np.float32)
    neighbours = min(NEIGHBOURS, len(points) - 1)
    # The graph routines read a near-zero length as no edge, and duplicates are that close.
    distances = np.maximum(np.sqrt(squared_distances(points, points)), 1e-7)
    np.fill_diagonal(distances, 0)
    linked = minimum_spanning_tree(distances).toarray() > 0
    nearest = np.argsort(distances, axis=1, kind="stable")[:, 1 : neighbours + 1]
    np.put_along_axis(linked, nearest, True, axis=1)
    # From a few points at a time, because scipy holds the interpreter lock throughout a call.
    graph, starts = csr_array(distances * linked), np.arange(len(points))
    geodesics = np.vstack(
        [dijkstra(graph, False, some) for some in np.array_split(starts, len(starts) // 32 + 1)]
    )

    kernel = -0.5 * geodesics**2
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(kernel)
    kept = max(1, min(dimensions, int((values > 1e-6 * values[-1]).sum())))
    roots, vectors = np.sqrt(values[::-1][:kept]), vectors[:, ::-1][:, :kept]
    return Isomap(
        points, geodesics.astype(np.float32), neighbours, vectors / roots
    ), vectors * roots
