"""From pieces of a slide to responses and texton counts: the pure functions that Ray runs."""

from collections.abc import Iterator, Sequence

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread_texton.banks import RADIUS_PX, Bank
from secondread_texton.codebook import Codebook
from secondread_texton.filtering import responses_at, responses_in
from secondread_texton.maps import Stain, three_maps, tissue_mask
from secondread_texton.sampling import Piece


def count_textons(codebook: Codebook, stain: Stain, pieces: Sequence[Piece]) -> IntArray:
    """(textons,): equation 1 of Yang et al. (2009), over the wanted tissue pixels of three maps."""
    counts = np.zeros(len(codebook), np.int64)
    for responses, chosen in _responses(codebook.bank, codebook.normalise, stain, pieces):
        counts += np.bincount(codebook.nearest(responses, chosen), minlength=len(codebook))
    return counts


def count_textons_by_group(codebook: Codebook, stain: Stain, piece: Piece, groups: int) -> IntArray:
    """(groups, textons), where the wanted pixels of `piece` are `groups` runs of equal length."""
    x, y = piece.wanted.T
    on_tissue = _tissue(piece, stain)[y, x]
    points = np.column_stack([x, y])[on_tissue]
    group = np.flatnonzero(on_tissue) // (len(x) // groups)
    counts = np.zeros(groups * len(codebook), np.int64)
    for padded in three_maps(piece.rgb, stain if codebook.normalise else None):
        responses = responses_at(codebook.bank, padded, points)
        textons = codebook.nearest(responses, np.arange(len(points)))
        counts += np.bincount(group * len(codebook) + textons, minlength=len(counts))
    return counts.reshape(groups, -1)


def collect_responses(
    bank: Bank, normalise: bool, stain: Stain, pieces: Sequence[Piece]
) -> FloatArray:
    """(3 n, dimensions): the responses of the three maps at the n wanted tissue pixels."""
    rows = [block[:, chosen].T for block, chosen in _responses(bank, normalise, stain, pieces)]
    return np.concatenate([np.empty((0, bank.dimensions), np.float32), *rows])


def _responses(
    bank: Bank, normalise: bool, stain: Stain, pieces: Sequence[Piece]
) -> Iterator[tuple[FloatArray, IntArray]]:
    for piece in pieces:
        tissue = _tissue(piece, stain)
        maps = three_maps(piece.rgb, stain if normalise else None)
        if piece.wanted.dtype == np.bool_:
            yield from responses_in(bank, maps, np.logical_and(tissue, piece.wanted))
        else:
            x, y = piece.wanted.T
            points = np.column_stack([x, y])[tissue[y, x]]
            for padded in maps:
                yield responses_at(bank, padded, points), np.arange(len(points))


def _tissue(piece: Piece, stain: Stain) -> BoolArray:
    inner = slice(RADIUS_PX, -RADIUS_PX)
    return tissue_mask(piece.rgb, stain.glass)[inner, inner]
