"""The squares of a fixed grid, which a patch model scores whatever the input."""

from collections.abc import Mapping, Sequence

import numpy as np

from secondread.blocks import BLOCKS
from secondread.cover import Cover, TissueMap
from secondread.v1.classifier_pb2 import SquareTables
from secondread.v1.work_pb2 import Squares, Tile, TileTable
from secondread_gateway.pipeline.blocks import describe_batch
from secondread_gateway.pipeline.describing import WithTiles, asked_map, tile_runs
from secondread_gateway.pipeline.patch_grid import Batches, Grid, tally
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen, each, spread


def choose_squares(run: Run, specimens: Sequence[Specimen], side_um: float) -> None:
    """Every square with usable tissue, in a batch for each run of tiles."""

    def choose(specimen: Specimen) -> None:
        asked = asked_map(run, specimen)
        rows, columns, _ = tally(asked, asked.cover == Cover.TISSUE.value, side_um)
        specimen.squares = {}
        for tiles in tile_runs(specimen):
            first, last = tiles[0], tiles[-1]
            top, bottom = np.array([0, first.height_px]) + first.y_px
            band = slice(*np.searchsorted(rows, np.array([top, bottom]) * first.mpp / side_um))
            x_px = columns[band] * side_um / first.mpp
            under = (x_px >= first.x_px) & (x_px < last.x_px + last.width_px)
            if under.any():
                batch = Squares(
                    side_um=side_um, rows=rows[band][under], columns=columns[band][under]
                )
                specimen.squares[first.x_px, first.y_px] = SquareTables(squares=batch)

    each(run, "squares", [one for one in specimens if one.squares is None], choose)


def while_decoded(blocks: Mapping[str, str]) -> WithTiles:
    """For `find_nuclei`: describes blocks of pixels alone, so that they are cached for later."""
    of_pixels = {name: part for name, part in blocks.items() if not BLOCKS[name].on_nuclei}

    def describe(run: Run, specimen: Specimen, tiles: Sequence[Tile]) -> None:
        if batch := (specimen.squares or {}).get((tiles[0].x_px, tiles[0].y_px)):
            describe_batch(run, of_pixels, specimen, batch.squares, ())

    return describe


def describe_squares(
    run: Run, specimens: Sequence[Specimen], side_um: float, blocks: Mapping[str, str]
) -> None:
    """Each of the `blocks` of each batch of squares, once the regions are described."""

    def with_tiles(specimen: Specimen) -> list[tuple[SquareTables, list[TileTable]]]:
        read = {(table.tile.x_px, table.tile.y_px): table for table in specimen.measured}
        side_px = max((max(t.width_px, t.height_px) for t in specimen.survey.tiles), default=0)
        return [
            (batch, [read[corner] for corner in _around(tiles, side_px) if corner in read])
            for tiles in tile_runs(specimen)
            if (batch := (specimen.squares or {}).get((tiles[0].x_px, tiles[0].y_px)))
        ]

    def describe(specimen: Specimen, unit: tuple[SquareTables, list[TileTable]]) -> None:
        batch, tiles = unit
        batch.blocks.clear()
        batch.blocks.update(describe_batch(run, blocks, specimen, batch.squares, tiles))

    def lay_grids(specimen: Specimen) -> None:
        batches, regions = Batches((specimen.squares or {}).values()), specimen.regions
        for core, ground in specimen.grounds.items():
            own = [region for region in regions if core in (0, region.id)]
            ground.grid = Grid.over(TissueMap.decode(ground.seen), side_um, batches, own)

    bare = [one for one in specimens if not all(g.grid for g in one.grounds.values())]
    each(run, "squares", bare, lay_grids)
    spread(run, "squares", specimens, with_tiles, describe)


def drop_squares(specimens: Sequence[Specimen]) -> None:
    """For a model that scores whole regions, after one that scored patches."""
    for ground in (ground for specimen in specimens for ground in specimen.grounds.values()):
        ground.grid = None


def _around(tiles: Sequence[Tile], side_px: int) -> list[tuple[int, int]]:
    """The corners of a run of tiles and of those beside it, in reading order."""
    x_px, y_px = tiles[0].x_px, tiles[0].y_px
    across = range(-1, len(tiles) + 1)
    return [(x_px + x * side_px, y_px + y * side_px) for y in (-1, 0, 1) for x in across]
