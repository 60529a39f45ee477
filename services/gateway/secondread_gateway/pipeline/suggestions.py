"""The regions whose classes would teach a model the most.

Regions are clustered by their nuclear features, weighted by what each would teach, and each
cluster gives its most typical one. So ten suggestions are of ten kinds, and none is a freak.
"""

import heapq
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from google.protobuf.json_format import MessageToDict
from shapely.geometry.base import BaseGeometry
from sklearn.cluster import KMeans

from secondread.arrays import FloatArray, IntArray
from secondread.blocks import WEIGHING_BLOCK
from secondread.cohort_rules import spelling
from secondread.features import FEATURES
from secondread.messages import from_shape, outline_um
from secondread.v1.common_pb2 import CohortImage, DrawnRegion
from secondread.v1.jobs_pb2 import Job, Suggestion
from secondread.v1.models_pb2 import Manifest
from secondread_gateway.models.files import ModelFile
from secondread_gateway.pipeline import cohorts, exports
from secondread_gateway.pipeline.bags import Row, bags_of, predict
from secondread_gateway.pipeline.coverage import in_pixels
from secondread_gateway.pipeline.descriptors import of_tissue, region_means
from secondread_gateway.pipeline.fitting import Fitted
from secondread_gateway.pipeline.marks import outlines_um
from secondread_gateway.pipeline.patch_grid import Grid
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen

_COUNT = 20
_LITTLE_WORTH = 0.25
_MOST_CANDIDATES = 20_000
_MOST_SQUARES, _PIECE_SQUARES = 9, 2
_SHAPES = np.array([feature.group == "morphology" for feature in FEATURES])


@dataclass(frozen=True)
class Candidate:
    """`worth` is from 0 to 1. `image` is a row of the cohort."""

    image: int
    patient: str
    region: int
    outline_px: BaseGeometry
    score: float
    worth: float
    why: str
    features: FloatArray


def suggest(run: Run, suggestion: Suggestion, model: ModelFile) -> Job:
    manifest, fitted, images = model.manifest, Fitted.load(run, model), suggestion.cohort
    specimens = cohorts.survey_images(run, images, drawn=not manifest.recipe.auto_regions)
    fitted.describe(run, specimens)
    cohorts.require_sound(specimens)

    def best_of(index: int) -> list[Candidate]:
        found = _candidates(run, index, images[index], specimens[index], fitted, manifest)
        return heapq.nlargest(_MOST_CANDIDATES // len(images) + 1, found, lambda one: one.worth)

    candidates = [one for found in run.map("scores", best_of, range(len(images))) for one in found]
    rows = [
        {
            "image": one.image,
            "patient": one.patient,
            "region": one.region,
            "score": one.score,
            "why": one.why,
            "outline": MessageToDict(DrawnRegion(polygons=from_shape(one.outline_px))),
        }
        for one in choose(candidates, suggestion.count or _COUNT)
    ]
    run.write("suggestions.json", json.dumps(rows).encode())
    return Job()


def choose(candidates: Sequence[Candidate], count: int) -> list[Candidate]:
    """At most `count`, from the cluster that would teach the most to that which would the least."""
    if len(candidates) <= count:
        return sorted(candidates, key=lambda one: -one.worth)
    known = np.ma.masked_invalid([one.features for one in candidates])
    points = np.clip(((known - known.mean(0)) / known.std(0)).filled(0), -4, 4)
    worth = np.array([one.worth for one in candidates]) + 1e-6
    count = min(count, len(np.unique(points, axis=0)))
    clusters = KMeans(count, random_state=0).fit(points, sample_weight=worth)
    distances = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1)
    merit = worth / (1 + distances)
    order = np.argsort(-np.bincount(clusters.labels_, worth))
    return [candidates[int(np.where(clusters.labels_ == n, merit, -1).argmax())] for n in order]


def _candidates(
    run: Run,
    index: int,
    image: CohortImage,
    specimen: Specimen,
    fitted: Fitted,
    manifest: Manifest,
) -> Iterator[Candidate]:
    frame, bags = specimen.survey.frame, bags_of(specimen)
    marks = shapely.union_all(outlines_um(image.marks, frame))
    features = {} if fitted.blocks else exports.region_features(run, specimen)
    answers = predict(run, fitted.classifier, bags, explain=False).verdicts
    for bag, answer in zip(bags, answers, strict=True):
        owner = bag.place.entry if bag.place else image
        mildest = spelling(owner.label) == spelling(manifest.classes[0])
        if mildest and image.input.sha256 in manifest.trained_on:
            continue  # Its label has already taught the class of every region in it.
        rows = [row for row in bag.rows(answer) if not row.unscored]
        if bag.grids and rows:
            pieces = _pieces(run, bag.grids[0], rows, np.array(answer.square_scores))
        else:
            pieces = (
                (r.region.id, outline_um(r.region), r.score.score, features[r.region.id][_SHAPES])
                for r in rows
            )
        for region, outline, score, values in pieces:
            if marks.intersection(outline).area >= outline.area / 2:
                continue
            worth, why = max(
                (1 - abs(2 * score - 1), "The model is unsure."),
                (score / 2, "It looks suspicious, and no mark says that it is."),
                (score * mildest, f"It looks suspicious, on a slide that is {owner.label}."),
            )
            why = why if worth >= _LITTLE_WORTH else "It is typical of tissue that has no marks."
            where = index, owner.patient, region, in_pixels(outline, frame)
            yield Candidate(*where, score, worth, why, values)


def _pieces(
    run: Run, grid: Grid, rows: Sequence[Row], scores: FloatArray
) -> Iterator[tuple[int, BaseGeometry, float, FloatArray]]:
    """The region, outline, score and features of each piece that could be marked as one thing.

    A small region is one piece. A larger one may hold several lesions, and is cut along the grid.
    """
    pieces: list[tuple[int, BaseGeometry, IntArray]] = []
    for row in rows:
        own, outline = grid.members[row.region.id], outline_um(row.region)
        own = own[~np.isnan(scores[own])]
        if len(own) <= _MOST_SQUARES:
            pieces += [(row.region.id, outline, own)] * bool(len(own))
            continue
        places = np.column_stack([grid.columns[own], grid.rows[own]]) // _PIECE_SQUARES
        corners, groups = np.unique(places, axis=0, return_inverse=True)
        boxes = shapely.box(*np.hstack([corners, corners + 1]).T * _PIECE_SQUARES * grid.side_um)
        squares = np.split(own[np.argsort(groups)], np.cumsum(np.bincount(groups))[:-1])
        areas = shapely.buffer(shapely.intersection(boxes, outline), 0)  # Without stray lines.
        cut = zip(areas, squares, strict=True)
        pieces += [(row.region.id, part, inside) for part, inside in cut]
    members = {number: inside for number, (_, _, inside) in enumerate(pieces)}
    means = region_means(run, replace(grid, members=members), WEIGHING_BLOCK)
    shapes = of_tissue(run, grid, WEIGHING_BLOCK)
    for number, (region, outline, inside) in enumerate(pieces):
        yield region, outline, float(scores[inside].max()), means[number][shapes]
