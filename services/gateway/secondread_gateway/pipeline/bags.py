"""What gets one verdict: a slide, several fields of one slide, or a core."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from secondread.arrays import BoolArray
from secondread.cover import Cover, TissueMap
from secondread.messages import outline_um, to_shape
from secondread.v1 import classifier_pb2, common_pb2, result_pb2
from secondread.v1.classifier_pb2 import BagVerdict, PredictRequest, PredictResponse, RegionScore
from secondread.v1.featurizer_pb2 import RegionState
from secondread.v1.result_pb2 import Coverage, ReasonCode
from secondread.v1.work_pb2 import Region
from secondread_gateway import verdicts
from secondread_gateway.pipeline import coverage
from secondread_gateway.pipeline.patch_grid import Grid
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Batch, Ground, Place, Specimen

_SUSPICIOUS = 0.5
_NEST_NUCLEI = 5
_NEST_PER_UM2 = 2e-3  # Stroma has well under half as many nuclei.
_AS_COVER = {
    result_pb2.TOO_FEW_NUCLEI: Cover.TOO_FEW_NUCLEI,
    result_pb2.OUT_OF_FOCUS: Cover.BLUR,
    result_pb2.UNLIKE_TRAINING_DATA: Cover.UNLIKE_TRAINING_DATA,
    result_pb2.ARTEFACT: Cover.ARTEFACT,
    result_pb2.UNREADABLE: Cover.UNREADABLE,
}


@dataclass
class Row:
    """A region with what became of it. `heat`, the mean score of its squares, breaks ties."""

    region: Region
    state: RegionState
    score: RegionScore
    heat: float = 0

    @property
    def unscored(self) -> "ReasonCode.ValueType":
        if self.score.HasField("score"):
            return result_pb2.REASON_CODE_UNSPECIFIED
        return self.score.unscored or self.state.unscored or result_pb2.INCOMPLETE

    @property
    def suspicious(self) -> bool:
        """It leans away from the mildest class, or is a nest of cells too small for a score."""
        if self.unscored == result_pb2.TOO_FEW_NUCLEI:
            return self.state.nuclei >= max(_NEST_NUCLEI, _NEST_PER_UM2 * self.region.tissue_um2)
        return self.score.score > _SUSPICIOUS


@dataclass
class Bag:
    """`place` makes it one core of its one specimen."""

    specimens: list[Specimen]
    place: Place | None = None

    @property
    def batches(self) -> list[Batch]:
        return [batch for specimen in self.specimens for batch in self._batches_of(specimen)]

    @property
    def grounds(self) -> list[Ground]:
        """One for each specimen. None for a lost core, or before the regions are described."""
        key = self.place.region_id if self.place else 0
        return [one.grounds[key] for one in self.specimens if key in one.grounds]

    @property
    def grids(self) -> list[Grid]:
        """One for each ground under a patch model, and otherwise none."""
        return [ground.grid for ground in self.grounds if ground.grid]

    @property
    def lost(self) -> bool:
        """A core that is missing, or left out as an artefact."""
        return self.place is not None and not self.place.region_id

    @property
    def scorable(self) -> bool:
        if grids := self.grids:
            return any(grid.tissue.any() for grid in grids)
        return any(not state.unscored for batch in self.batches for state in batch.states)

    def message(self) -> classifier_pb2.Bag:
        kinds = {region.kind for batch in self.batches for region in batch.regions}
        found = any(specimen.survey.find_ducts for specimen in self.specimens)
        bag = classifier_pb2.Bag(
            kind=common_pb2.DUCT if found else min(kinds, default=common_pb2.IMAGE),
            origins=[specimen.survey.origin for specimen in self.specimens],
        )
        first = 0
        for image, grid in enumerate(self.grids):
            bag.squares.extend(grid.tables(image))
            for members in grid.members.values():
                bag.regions.add(indices=(first + members).tolist())
            first += len(grid.tissue)
        if not self.grids:
            bag.tables.extend(batch.tables for batch in self.batches)
        return bag

    def rows(self, answer: BagVerdict) -> Iterator[Row]:
        return (row for _, _, rows, _ in self._by_image(answer) for row in rows)

    def coverage(self, answer: BagVerdict) -> Coverage:
        if self.place and self.lost:
            return _of_lost_core(self.place, self.specimens[0].survey.frame)
        return coverage.summed([_coverage(*image) for image in self._by_image(answer)])

    def verdict(
        self, answer: BagVerdict, classes: int, advisory: bool, covered: Coverage | None = None
    ) -> verdicts.Verdict:
        """The classifier's answer, held to the rules on what was not scored.

        `covered` is its `coverage`, if that is at hand.
        """
        if self.place and self.lost:
            return verdicts.of_lost_core(self.place.core.status)
        rows, covered = list(self.rows(answer)), covered or self.coverage(answer)
        unreadable = "unreadable" in covered.left_out_um2
        unreadable |= not self.place and any(one.unreadable for one in self.specimens)
        if not answer.probabilities:
            causes = [result_pb2.UNREADABLE] if unreadable else [row.unscored for row in rows]
            return verdicts.of_nothing_scored(causes, covered)
        drawn_failed = sum(row.region.kind == common_pb2.DRAWN and row.unscored > 0 for row in rows)
        verdict = verdicts.qualified(answer, classes, covered, unreadable, drawn_failed, advisory)
        if any(one.survey.scene_in_doubt for one in self.specimens):
            return verdicts.of_doubtful_scene(verdict)
        return verdict

    def _batches_of(self, specimen: Specimen) -> list[Batch]:
        if self.place:
            return [b for b in specimen.batches if b.regions[0].id == self.place.region_id]
        return specimen.batches

    def _by_image(
        self, answer: BagVerdict
    ) -> Iterator[tuple[Specimen, Ground, list[Row], BagVerdict]]:
        """Each image with its rows, and the part of the answer that is about its squares."""
        scores, first = iter(answer.regions), 0
        for specimen, ground in zip(self.specimens, self.grounds, strict=not self.lost):
            batches, part = self._batches_of(specimen), BagVerdict()
            pairs = (pair for b in batches for pair in zip(b.regions, b.states, strict=True))
            rows = [Row(region, state, next(scores)) for region, state in pairs]
            if grid := ground.grid:
                own = slice(first, first := first + len(grid.tissue))
                part.square_scores.extend(answer.square_scores[own])
                part.square_alarms.extend(answer.square_alarms[own])
                heat = np.nan_to_num(part.square_scores)
                for row in rows:
                    members = grid.members[row.region.id]
                    row.heat = float(heat[members].mean()) if len(members) else 0
            yield specimen, ground, rows, part


def _coverage(specimen: Specimen, ground: Ground, rows: list[Row], answer: BagVerdict) -> Coverage:
    seen = TissueMap.decode(ground.seen)
    if grid := ground.grid:
        given = grid.mask(grid.tissue > 0, seen)
        scored = coverage.with_squares(
            seen, grid.mask(~np.isnan(answer.square_scores), seen), given
        )
        suspicious = grid.mask(np.array(answer.square_alarms, np.bool_), seen)
    else:
        outcomes = ((outline_um(row.region), _outcome(row)) for row in rows)
        scored, suspicious = coverage.with_regions(seen, outcomes), _suspicious(seen, rows)
    suspicious |= coverage.mask_of(map(TissueMap.decode, specimen.masses), seen)
    return coverage.measure(scored, suspicious, ground.tissue_um2, specimen.survey.frame)


def _outcome(row: Row) -> Cover:
    return _AS_COVER.get(row.unscored, Cover.NOT_SCORED) if row.unscored else Cover.TISSUE


def _suspicious(seen: TissueMap, rows: list[Row]) -> BoolArray:
    marks = TissueMap(np.zeros_like(seen.cover), seen.mpp, seen.x_px, seen.y_px)
    for row in (row for row in rows if row.suspicious):
        part, mask = coverage.inside(marks, outline_um(row.region))
        part.cover[mask] = 1
    return marks.cover.view(np.bool_)


def _of_lost_core(place: Place, frame: common_pb2.Frame) -> Coverage:
    area_px2 = to_shape(place.core.polygons).area or math.pi * place.core.radius**2
    area_um2 = area_px2 * frame.mpp_x * frame.mpp_y
    cause = "missing_core" if place.core.status == "missing" else "damaged_core"
    return Coverage(tissue_um2=area_um2, left_out_um2={cause: area_um2})


def bags_of(specimen: Specimen) -> list[Bag]:
    """The slide, or each core that the map or the array has, controls aside."""
    if not specimen.is_array:
        return [Bag([specimen])]
    expected = (p for p in specimen.places if p.entry.patient or p.core.status != "missing")
    return [Bag([specimen], place) for place in expected if not place.entry.control]


def predict(run: Run, classifier: str, bags: Sequence[Bag], explain: bool) -> PredictResponse:
    request = PredictRequest(part=classifier, bags=[bag.message() for bag in bags], explain=explain)
    return run.classifier.Predict(request)
