"""Each point's nearest neighbours. SciPy's k-d tree takes longer, to load and to search."""

import numpy as np

from secondread.arrays import FloatArray, IntArray, kernel

_BAND_UM = 24.0


def nearest(points: FloatArray, count: int) -> IntArray:
    """(n, count): the nearest others to each of n > count points (n, 2) in µm, the nearest first.

    Of two that are as near, the one closer to it in the order of y comes first.
    """
    by_y = np.argsort(points[:, 1], kind="stable")
    x, y = np.asarray(points[by_y], np.float64).T
    bands = y // _BAND_UM
    starts = np.flatnonzero(np.diff(bands, prepend=-np.inf, append=np.inf))
    ranks = np.lexsort((x, bands))
    spans = np.column_stack([y[starts[:-1]], y[starts[1:] - 1]])
    found = np.empty((len(points), count), np.int64)
    found[by_y[ranks]] = by_y[_search(x[ranks], y[ranks], ranks, starts, spans, count)]
    return found


@kernel()
def _search(
    x: FloatArray, y: FloatArray, ranks: IntArray, starts: IntArray, spans: FloatArray, count: int
) -> IntArray:
    """The neighbours' `ranks`. Band b is sorted by x from `starts[b]`, with y in `spans[b]`.

    The search goes outwards, by bands and along each, until nothing further on can be nearer.
    """
    found, kept = np.zeros((len(x), count), np.int64), np.empty(count)
    bands, cursors = len(spans), starts[:-1].copy()
    for own in range(bands):
        for i in range(starts[own], starts[own + 1]):
            kept[:] = np.inf
            for step in range(bands):
                searching = False
                for band in range(own - step, own + step + 1, max(2 * step, 1)):
                    if not 0 <= band < bands:
                        continue
                    apart = max(spans[band, 0] - y[i], y[i] - spans[band, 1], 0.0) ** 2
                    if apart > kept[-1]:
                        continue
                    searching, first, stop = True, starts[band], starts[band + 1]
                    at = cursors[band]  # Where the last point met this band, which is close.
                    while at > first and x[at - 1] >= x[i]:
                        at -= 1
                    while at < stop and x[at] < x[i]:
                        at += 1
                    cursors[band] = at
                    for start, end, way in (at, stop, 1), (at - 1, first - 1, -1):
                        for j in range(start, end, way):
                            if (x[j] - x[i]) ** 2 + apart > kept[-1]:
                                break
                            square = (x[j] - x[i]) ** 2 + (y[j] - y[i]) ** 2
                            if j != i and square <= kept[-1]:
                                _keep(kept, found, i, square, ranks[j], ranks[i])
                if not searching:
                    break
    return found


@kernel(inline="always")
def _keep(kept: FloatArray, found: IntArray, i: int, square: float, rank: int, own: int) -> None:
    """Insert a neighbour into row i of `found`, whose squared distances are `kept`."""
    k = len(kept)
    while k and kept[k - 1] >= square:
        if kept[k - 1] == square and abs(found[i, k - 1] - own + 0.25) < abs(rank - own + 0.25):
            break
        if k < len(kept):
            kept[k], found[i, k] = kept[k - 1], found[i, k - 1]
        k -= 1
    if k < len(kept):
        kept[k], found[i, k] = square, rank
