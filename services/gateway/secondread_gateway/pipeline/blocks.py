"""Asking each block's service to describe a batch of squares."""

from collections.abc import Mapping, Sequence

from secondread.blocks import BLOCKS
from secondread.errors import SecondreadError
from secondread.v1.work_pb2 import DescribeRequest, Squares, TileTable
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen


def describe_batch(
    run: Run,
    blocks: Mapping[str, str],
    specimen: Specimen,
    squares: Squares,
    tiles: Sequence[TileTable],
) -> dict[str, str]:
    """The key of each block's table. `blocks` gives the key of each one's fitted part.

    `tiles` are the measured tiles under the squares and beside them.
    """
    tables = {}
    for name, part in blocks.items():
        block = BLOCKS[name]
        if block.from_file and not specimen.input.embeddings:
            raise SecondreadError(
                "The model was trained on imported embeddings. Give this slide's HDF5 file, from "
                "the same encoder, with --embeddings or in an `embeddings` column."
            )
        request = DescribeRequest(
            slide=specimen.ref,
            block=name,
            squares=squares,
            tiles=tiles if block.on_nuclei else (),
            part=specimen.input.embeddings if block.from_file else part,
        )
        tables[name] = getattr(run, block.service).Describe(request).table
    return tables
