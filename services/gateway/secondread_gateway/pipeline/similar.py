"""Finding the training patches that are most like a region, in the model's own descriptors."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from secondread.arrays import FloatArray
from secondread.blocks import BLOCKS
from secondread.errors import SecondreadError
from secondread.v1.jobs_pb2 import Job, JobSpec, SimilaritySearch
from secondread_gateway.models.files import ModelFile
from secondread_gateway.models.training_patches import picture
from secondread_gateway.pipeline import cohorts
from secondread_gateway.pipeline.bags import Row, bags_of, predict
from secondread_gateway.pipeline.describing import find_tissue
from secondread_gateway.pipeline.descriptors import (
    batches_of,
    mean_of,
    of_tissue,
    weighted_sums,
)
from secondread_gateway.pipeline.fitting import Fitted
from secondread_gateway.pipeline.patch_grid import Grid
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen

_COUNT = 8
_SAMPLED_GRIDS, _SAMPLED_BATCHES = 64, 2


def find_similar(run: Run, search: SimilaritySearch, model: ModelFile, trained_by: JobSpec) -> Job:
    """Writes where each patch lies, and nothing that names its patient."""
    fitted = Fitted.load(run, model)
    if not fitted.blocks:
        raise SecondreadError("This model scores whole regions, and has no patches. Train `auto`.")
    others = set(model.manifest.trained_on) - {search.slide.sha256}
    images = [image for image in trained_by.training.cohort if image.input.sha256 in others]
    query = Specimen(search.slide)
    training = cohorts.specimens_of(images, drawn=not fitted.recipe.auto_regions)
    find_tissue(run, [query, *training])
    fitted.describe(run, [query, *training])
    if query.error:
        raise query.error
    if gone := sum(bool(specimen.error) for specimen in training):
        run.notes.append(f"{gone} of {len(training)} training images could no longer be read.")
    row, grid, square = _worst_square(run, query, fitted, search.region)
    wanted = {
        name: next(islice(chain.from_iterable(_patches(run, grid, name)), square, None))
        for name in fitted.blocks
    }
    cases = [
        (image, bag)
        for image, specimen in zip(images, training, strict=True)
        for bag in ([] if specimen.error else bags_of(specimen))
        if bag.scorable
    ]
    scales = _scales(run, [bag.grids[0] for _, bag in cases], wanted) if cases else {}
    nearest = run.map("patches", lambda c: _nearest(run, c[1].grids[0], wanted, scales), cases)
    patches = [
        {
            "image": image.input.sha256,
            "label": bag.place.entry.label if bag.place else image.label,
            **dict(zip(("distance", "x_um", "y_um"), found, strict=True)),
        }
        for found, (image, bag) in sorted(zip(nearest, cases, strict=True), key=lambda p: p[0])
    ]
    run.write("region.jpg", picture(run.workspace, query.ref, *_middle_um(grid, square)))
    region = {"id": row.region.id, "score": row.score.score}
    answer = {"region": region, "patches": patches[: search.count or _COUNT]}
    run.write("similar.json", json.dumps(answer).encode())
    return Job()


def _worst_square(
    run: Run, specimen: Specimen, fitted: Fitted, number: int
) -> tuple[Row, Grid, int]:
    """A region, or else the most suspicious one, with the index of its most suspicious square."""
    bags = bags_of(specimen)
    answers = zip(bags, predict(run, fitted.classifier, bags, False).verdicts, strict=True)
    found = [
        (row, bag.grids[0], answer)
        for bag, answer in answers
        for row in bag.rows(answer)
        if number in (0, row.region.id) and not row.unscored
    ]
    if not found:
        raise SecondreadError(
            f"No region{f' {number}' * bool(number)} of the image was scored. Take a region's id "
            "from regions.csv, and give the options that `analyze` had."
        )
    row, grid, answer = max(found, key=lambda one: (one[0].score.score, one[0].heat))
    own = grid.members[row.region.id]
    return row, grid, int(own[np.nanargmax(np.array(answer.square_scores)[own])])


def _middle_um(grid: Grid, square: int) -> tuple[float, float]:
    return (grid.columns[square] + 0.5) * grid.side_um, (grid.rows[square] + 0.5) * grid.side_um


def _patches(run: Run, grid: Grid, block: str) -> Iterator[FloatArray]:
    """For each batch, the mean of each square with its neighbours there."""
    for own, values in batches_of(run, grid, block):
        apart = (np.abs(np.subtract.outer(one[own], one[own])) for one in (grid.rows, grid.columns))
        weights = (np.maximum(*apart) <= 1) * grid.tissue[own]
        means = mean_of(weighted_sums(weights, values))
        yield np.sqrt(means) if BLOCKS[block].scaling == "hellinger" else means


def _scales(
    run: Run, grids: Sequence[Grid], wanted: Mapping[str, FloatArray]
) -> dict[str, FloatArray]:
    """What each column's squared difference is divided by, so that blocks count alike.

    It is the variance in a sample of the training patches. Measures of the stain do not count.
    """
    scales = {}
    for block in wanted:
        sample = [
            patches
            for grid in grids[:: -(-len(grids) // _SAMPLED_GRIDS)]
            for patches in islice(_patches(run, grid, block), _SAMPLED_BATCHES)
        ]
        variance = np.ma.masked_invalid(np.concatenate(sample)).var(0).filled(0)
        if BLOCKS[block].scaling != "standard":
            variance[:] = variance.mean()
        if BLOCKS[block].columns:
            variance *= of_tissue(run, grids[0], block)
        scales[block] = np.where(variance > 0, variance * np.mean(variance > 0), np.inf)
    return scales


def _nearest(
    run: Run, grid: Grid, wanted: Mapping[str, FloatArray], scales: Mapping[str, FloatArray]
) -> tuple[float, float, float]:
    """The least distance, in standard deviations, and the middle of that patch in µm."""
    total = np.zeros(len(grid.tissue))
    for block, target in wanted.items():
        squared = ((p - target) ** 2 / scales[block] for p in _patches(run, grid, block))
        # Two unrelated values differ by 2 variances, so a value that is not known counts as that.
        total += np.concatenate([np.nan_to_num(one, nan=2).mean(1) for one in squared])
    best = int(np.where(grid.tissue > 0, total, np.inf).argmin())
    return float(np.sqrt(total[best] / len(wanted))), *_middle_um(grid, best)
