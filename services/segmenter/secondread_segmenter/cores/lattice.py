"""Give core centres whole-number indices. Pairs are (across, down) throughout.

Cores are joined into ever larger patches of lattice, the surest joins first. Only near neighbours
vote on a join, so a slow warp never adds up to a wrong row.
"""

import numpy as np
from numpy.typing import NDArray

from secondread.arrays import FloatArray, IntArray

MOST_DISPLACEMENT = 0.38
"""How far a core may lie from its place, in pitches."""


def rough_basis(points: NDArray[np.complexfloating]) -> FloatArray:
    """(2, 2): the step to the next column, then to the next row. `points` are x + iy."""
    steps = points - points[:, None]
    lengths = np.where(np.eye(len(points), dtype=bool), np.inf, np.abs(steps))
    nearest = steps[np.arange(len(points)), lengths.argmin(axis=1)]
    nearest = nearest[np.abs(nearest) <= 1.3 * np.quantile(np.abs(nearest), 0.25)]
    shortest = np.median(np.abs(nearest))
    heading = np.exp(1j * np.angle(np.sum((nearest / np.abs(nearest)) ** 4)) / 4)
    steps = steps[np.arange(len(points))[:, None], np.argsort(lengths, axis=1)[:, :24]]

    def usual_step(step: complex) -> complex:
        for _ in range(3):
            seen = steps / (step / abs(step))
            ahead = (seen.real > 0.5 * shortest) & (np.abs(seen.imag) < 0.45 * shortest)
            if not ahead.any():
                break
            following = steps[np.arange(len(steps)), ahead.argmax(axis=1)][ahead.any(axis=1)]
            # Where cores are missing the next one is two or more steps away: keep single steps.
            ratio = np.abs(following) / np.quantile(np.abs(following), 0.25, method="lower")
            single = following[(ratio > 0.7) & (ratio < 1.45)]
            step = complex(np.median(single.real), np.median(single.imag))
            step = complex(np.append(single[np.abs(single - step) < 0.28 * abs(step)], step).mean())
        return step

    across, down = usual_step(shortest * heading), usual_step(shortest * heading * 1j)
    if abs(np.angle(down / across) - np.pi / 2) > np.pi / 4:
        down = across * 1j
    return np.array([[across.real, across.imag], [down.real, down.imag]])


def join(positions: FloatArray, pairs: IntArray) -> tuple[IntArray, IntArray]:
    """Each core's patch, (n,), and its indices within it, (n, 2). `pairs` are near neighbours."""
    patches, indices = np.arange(len(positions)), np.zeros(positions.shape, int)
    first, second = pairs.T
    steps = positions[second] - positions[first]
    whole, lengths = np.rint(steps).astype(int), np.linalg.norm(steps, axis=1)
    errors = np.abs(steps - whole).max(axis=1)
    refused = set()
    for pair in np.argsort(errors + 0.1 * lengths, kind="stable").tolist():
        ours, theirs = patches[first[pair]], patches[second[pair]]
        if ours == theirs:
            continue
        stay, move = patches == ours, patches == theirs
        shift = indices[first[pair]] + whole[pair] - indices[second[pair]]
        attempt = (ours, theirs, stay.sum(), move.sum(), *shift)
        if attempt in refused:
            continue
        moved = indices + shift * move[:, None]
        side = (move[second] & stay[first]).astype(int) - (move[first] & stay[second])
        voters = np.flatnonzero(side)
        misfits = (steps[voters] - moved[second[voters]] + moved[first[voters]]) * side[
            voters, None
        ]
        weights = np.maximum(lengths[voters], 1) ** -4.0
        error = np.abs(np.average(misfits, axis=0, weights=weights)).max()
        dissent = np.average(np.abs(misfits).max(axis=1) > 0.65, weights=weights)
        clash = np.isin(moved[move] @ [1, 2**20], moved[stay] @ [1, 2**20]).any()
        if error < MOST_DISPLACEMENT and dissent < 0.15 and not clash:
            patches[move], indices = ours, moved
        else:
            refused.add(attempt)
    return patches, indices
