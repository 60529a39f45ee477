"""From pieces of a slide to responses and texton counts: the pure functions that Ray runs."""

from collections.abc import Iterator, Sequence

import numpy as np

from secondread.arrays import FloatArray, IntArray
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


def collect_responses(
    bank: Bank, normalise: bool, stain: Stain, pieces: Sequence[Piece]
) -> FloatArray:
    """(3 n, dimensions): the responses of the three maps at the n wanted tissue pixels."""
    rows = [block[:, chosen].T for block, chosen in _responses(bank, normalise, stain, pieces)]
    return np.concatenate([np.empty((0, bank.dimensions), np.float32), *rows])


def _responses(
    bank: Bank, normalise: bool, stain: Stain, pieces: Sequence[Piece]
) -> Iterator[tuple[FloatArray, IntArray]]:
    inner = slice(RADIUS_PX, -RADIUS_PX)
    for piece in pieces:
        tissue = tissue_mask(piece.rgb, stain.glass)[inner, inner]
        maps = three_maps(piece.rgb, stain if normalise else None)
        if piece.wanted.dtype == np.bool_:
            yield from responses_in(bank, maps, np.logical_and(tissue, piece.wanted))
        else:
            x, y = piece.wanted.T
            points = np.column_stack([x, y])[tissue[y, x]]
            for padded in maps:
                yield responses_at(bank, padded, points), np.arange(len(points))
