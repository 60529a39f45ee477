"""Reading a bag's region tables from the store."""

import numpy as np

from secondread.arrays import BoolArray, FloatArray
from secondread.errors import SecondreadError
from secondread.serving.workspace import Workspace
from secondread.v1.classifier_pb2 import Bag
from secondread_classifier.model import COLUMNS, Regions


def read_bag(bag: Bag, workspace: Workspace, textons: bool) -> tuple[Regions, BoolArray, BoolArray]:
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
    return Regions(rows[:, :-2], histograms, rows[:, -2], bag.kind)[usable], usable, scorable


def _histograms(key: str, regions: int, workspace: Workspace) -> FloatArray:
    if not key or len(column := workspace.table(key, ["histogram"])["histogram"]) != regions:
        raise SecondreadError("The method needs a texton histogram of each region. Encode them.")
    return np.asarray(column.combine_chunks().flatten()).reshape(regions, -1)
