"""Reading a bag's tables from the store."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from secondread.arrays import BoolArray, FloatArray
from secondread.blocks import BLOCKS
from secondread.errors import SecondreadError
from secondread.serving.workspace import Workspace
from secondread.square_features import COUNT
from secondread.store.descriptors import to_matrix
from secondread.v1.classifier_pb2 import Bag, SquareTables
from secondread_classifier.model import COLUMNS, Regions
from secondread_classifier.patches.model import LEAST_NUCLEI
from secondread_classifier.patches.squares import Squares
from secondread_classifier.sources import Origin


def read_regions(
    bag: Bag, workspace: Workspace, textons: bool
) -> tuple[Regions, BoolArray, BoolArray]:
    """The regions that can be scored, which rows they are, and which rows claimed to be."""
    columns = [*COLUMNS, "nuclei", "scorable"]
    blocks, textures = [np.empty((0, len(columns)))], []
    for keys in bag.tables:
        table = workspace.table(keys.features, columns)
        blocks.append(np.column_stack([table[name].to_numpy() for name in columns]))
        if textons and table.num_rows:
            textures.append(_histograms(keys.histograms, table.num_rows, workspace))
    if len({texture.shape[1] for texture in textures}) > 1:
        raise SecondreadError("A slide's histograms differ in size. Use one codebook for all.")
    rows = np.concatenate(blocks)
    histograms = np.concatenate(textures) if textures else np.empty((len(rows), 0), np.float32)
    scorable = rows[:, -1] > 0
    usable = scorable & np.isfinite(rows).all(axis=1) & np.isfinite(histograms).all(axis=1)
    if textons:
        usable &= histograms.any(axis=1)  # All zeros: no pixel of the region was counted.
    regions = Regions(rows[:, :-2], histograms, rows[:, -2], bag.kind, _origins(bag))
    return regions[usable], usable, scorable


def read_squares(bag: Bag, workspace: Workspace) -> tuple[Squares | None, BoolArray]:
    """The squares that hold tissue, unless they have too few nuclei, and which squares they are."""
    shares = [_described_tissue(batch, workspace) for batch in bag.squares]
    tissue = np.concatenate([np.empty(0), *shares])
    batches = [batch for batch, own in zip(bag.squares, shares, strict=True) if own.any()]
    kept = [own > 0 for own in shares if own.any()]
    pairs = list(zip(batches, kept, strict=True))
    pieces = defaultdict(list)
    for batch, own in pairs:
        for name in (name for name in batch.blocks if BLOCKS[name].columns):
            table = workspace.table(batch.blocks[name])
            for column, values in zip(table.column_names, to_matrix(table)[own].T, strict=True):
                pieces[column].append(values)
    named = {column: np.concatenate(values) for column, values in pieces.items()}
    if not named or named[COUNT].sum() < LEAST_NUCLEI:
        return None, tissue > 0

    def vectors(name: str) -> Iterator[FloatArray]:
        return (to_matrix(workspace.table(batch.blocks[name]))[own] for batch, own in pairs)

    unnamed = [name for name in batches[0].blocks if not BLOCKS[name].columns]
    places = [np.column_stack([b.squares.columns, b.squares.rows])[own] for b, own in pairs]
    marks = [np.array(b.marks or [0] * len(own), int)[own] - 1 for b, own in pairs]
    squares = Squares(
        np.concatenate(places, dtype=np.int64),
        np.repeat([batch.image for batch in batches], [own.sum() for own in kept]),
        tissue[tissue > 0],
        named,
        {name: next(vectors(name)).shape[1] for name in unnamed},
        vectors,
        np.concatenate(marks),
        _origins(bag),
    )
    return squares, tissue > 0


def _described_tissue(batch: SquareTables, workspace: Workspace) -> FloatArray:
    """Each square's share of tissue, or 0 where a file that came with the slide leaves a gap."""
    tissue = np.array(batch.tissue)
    for name in (name for name in batch.blocks if BLOCKS[name].from_file):
        tissue *= np.isfinite(to_matrix(workspace.table(batch.blocks[name]))).all(axis=1)
    return tissue


def _origins(bag: Bag) -> list[Origin]:
    return [Origin(one.scanner, one.mpp, one.stated_mpp) for one in bag.origins] or [Origin()]


def _histograms(key: str, regions: int, workspace: Workspace) -> FloatArray:
    if not key or len(column := workspace.table(key, ["histogram"])["histogram"]) != regions:
        raise SecondreadError("The method needs a texton histogram of each region. Encode them.")
    return np.asarray(column.combine_chunks().flatten()).reshape(regions, -1)
