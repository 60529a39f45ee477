"""Between a map of tissue and the squares of the fixed grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray
from secondread.cover import TissueMap
from secondread.messages import outline_um
from secondread.v1 import common_pb2
from secondread.v1.classifier_pb2 import SquareTables
from secondread.v1.work_pb2 import Region
from secondread_gateway.pipeline.coverage import inside

_MEMBER = 0.5  # Of the most that any region holds of a square.


def tally(
    tissue: TissueMap, mask: BoolArray, side_um: float
) -> tuple[IntArray, IntArray, IntArray]:
    """The row, the column and the pixels of each square that holds any of a mask of the map."""
    (rows, tops), (columns, lefts) = (
        np.unique(c, return_index=True) for c in tissue.cells(side_um)
    )
    bands = np.array([band.sum(axis=0, dtype=np.int32) for band in np.split(mask, tops[1:])])
    counts = np.add.reduceat(bands, lefts, axis=1)
    down, across = np.nonzero(counts)
    return rows[down], columns[across], counts[down, across]


class Batches:
    """An image's batches of squares, indexed by row and column."""

    def __init__(self, batches: Iterable[SquareTables]) -> None:
        self._all = list(batches)
        self._numbers = {key: n for n, batch in enumerate(self._all) for key in _keys_of(batch)}

    def holding(self, squares: Iterable[tuple[int, int]]) -> list[SquareTables]:
        numbers = {self._numbers[key] for key in squares if key in self._numbers}
        return [self._all[number] for number in sorted(numbers)]


@dataclass(frozen=True, eq=False)
class Grid:
    """The squares of one image or core, in the order of its `batches`.

    `tissue` is the share of each that is tissue and was seen. `members` gives the indices of each
    region's squares, by its id.
    """

    side_um: float
    batches: Sequence[SquareTables]
    rows: IntArray
    columns: IntArray
    tissue: FloatArray
    members: dict[int, IntArray]

    @classmethod
    def over(
        cls, seen: TissueMap, side_um: float, batches: Batches, regions: list[Region]
    ) -> "Grid":
        """Those of the `batches` that hold any of the tissue that was seen."""
        rows, columns, counts = tally(seen, seen.seen, side_um)
        shares = dict(zip(_keys(rows, columns), counts * (seen.mpp / side_um) ** 2, strict=True))
        kept = batches.holding(shares)
        places = [key for batch in kept for key in _keys_of(batch)]
        tissue = np.minimum([shares.get(key, 0) for key in places], 1).astype(np.float32)
        rows, columns = np.array(places, np.int64).reshape(-1, 2).T
        return cls(side_um, kept, rows, columns, tissue, _members(seen, side_um, places, regions))

    def tables(self, image: int) -> list[SquareTables]:
        """For the classifier."""
        ends = np.cumsum([len(batch.squares.rows) for batch in self.batches])
        return [
            SquareTables(squares=b.squares, image=image, blocks=b.blocks, tissue=shares.tolist())
            for b, shares in zip(self.batches, np.split(self.tissue, ends), strict=False)
        ]

    def mask(self, which: BoolArray, tissue: TissueMap) -> BoolArray:
        """The pixels of a map that lie in the squares chosen by `which`."""
        rows, columns = tissue.cells(self.side_um)
        chosen = np.zeros((rows[-1] + 2, columns[-1] + 2), np.bool_)
        down, across = self.rows[which], self.columns[which]
        chosen[np.minimum(down, rows[-1] + 1), np.minimum(across, columns[-1] + 1)] = True
        return chosen[rows][:, columns]


def _keys(rows: IntArray, columns: IntArray) -> list[tuple[int, int]]:
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


def _keys_of(batch: SquareTables) -> Iterable[tuple[int, int]]:
    return zip(batch.squares.rows, batch.squares.columns, strict=True)


def _members(
    seen: TissueMap, side_um: float, places: list[tuple[int, int]], regions: list[Region]
) -> dict[int, IntArray]:
    """A drawn region has every square that it touches. A found one has those that are mainly its
    own, or else the regions around a lesion would all rank with it.
    """
    index = {place: number for number, place in enumerate(places)}
    most = np.zeros(len(places) + 1, np.int64)
    held = []
    for region in regions:
        part, mask = inside(seen, outline_um(region))
        rows, columns, counts = tally(part, mask & part.seen, side_um)
        squares = np.array([index.get(key, -1) for key in _keys(rows, columns)], np.int64)
        most[squares] = np.maximum(most[squares], counts)
        held.append((region, squares[squares >= 0], counts[squares >= 0]))
    members: dict[int, IntArray] = {}
    for region, squares, counts in held:
        own = counts >= _MEMBER * most[squares]
        found = region.kind in (common_pb2.DUCT, common_pb2.FIELD) and own.any()
        members[region.id] = squares[own] if found else squares
    return members
