"""What gets one verdict: a slide, several fields of one slide, or a core."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import shapely

from secondread.messages import outline_um
from secondread.v1 import classifier_pb2, common_pb2, result_pb2
from secondread.v1.classifier_pb2 import BagVerdict, PredictRequest, PredictResponse, RegionScore
from secondread.v1.featurizer_pb2 import RegionState
from secondread.v1.result_pb2 import Coverage, ReasonCode
from secondread.v1.work_pb2 import Region
from secondread_gateway import verdicts
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Batch, Place, Specimen, tile_um

_MEASURED = (result_pb2.REASON_CODE_UNSPECIFIED, result_pb2.TOO_FEW_NUCLEI)


@dataclass
class Row:
    """A region with what became of it."""

    region: Region
    state: RegionState
    score: RegionScore

    @property
    def unscored(self) -> "ReasonCode.ValueType":
        return self.state.unscored or self.score.unscored


@dataclass
class Bag:
    """`place` makes it one core of its one specimen."""

    specimens: list[Specimen]
    place: Place | None = None

    @property
    def batches(self) -> list[Batch]:
        batches = [batch for specimen in self.specimens for batch in specimen.batches]
        if self.place:
            return [batch for batch in batches if batch.regions[0].id == self.place.region_id]
        return batches

    @property
    def lost(self) -> bool:
        """A core that is missing, or left out as an artefact."""
        return self.place is not None and not self.place.region_id

    @property
    def scorable(self) -> bool:
        return any(not state.unscored for batch in self.batches for state in batch.states)

    def message(self) -> classifier_pb2.Bag:
        kinds = {region.kind for batch in self.batches for region in batch.regions}
        found = any(specimen.survey.find_ducts for specimen in self.specimens)
        return classifier_pb2.Bag(
            tables=[batch.tables for batch in self.batches],
            kind=common_pb2.DUCT if found else min(kinds, default=common_pb2.IMAGE),
        )

    def rows(self, answer: BagVerdict) -> Iterator[Row]:
        pairs = (pair for b in self.batches for pair in zip(b.regions, b.states, strict=True))
        for (region, state), score in zip(pairs, answer.regions, strict=True):
            yield Row(region, state, score)

    def coverage(self, answer: BagVerdict) -> Coverage:
        """Tissue that was measured and holds few nuclei, such as fat, counts as scored."""
        rows = list(self.rows(answer))
        left_out: Counter[str] = Counter()
        if self.place:
            tissue_um2 = sum(row.region.tissue_um2 + row.region.artefact_um2 for row in rows)
            left_out.update({"artefact": sum(row.region.artefact_um2 for row in rows)})
        else:
            tissue_um2 = sum(specimen.survey.tissue_um2 for specimen in self.specimens)
            for specimen in self.specimens:
                left_out.update(specimen.survey.left_out_um2)
        for row in rows:
            if row.unscored not in _MEASURED:
                left_out.update({ReasonCode.Name(row.unscored).lower(): row.region.tissue_um2})
            else:
                left_out.update({"blur": row.state.blurred_um2})
        # Tiles overlap the regions that they made unreadable, and hold glass as well as tissue.
        counted_um2 = left_out.get("unreadable", 0)
        more_um2 = min(self._unreadable_um2(rows) - counted_um2, tissue_um2 - left_out.total())
        left_out.update({"unreadable": max(more_um2, 0)})
        measured_um2 = sum(row.region.tissue_um2 for row in rows if row.unscored in _MEASURED)
        scored_um2 = max(min(tissue_um2 - left_out.total(), measured_um2), 0)
        sparse_um2 = sum(row.region.tissue_um2 for row in rows if row.unscored == _MEASURED[1])
        return Coverage(
            tissue_um2=tissue_um2,
            scored_um2=scored_um2,
            left_out_um2=+left_out,
            sparse_um2=min(sparse_um2, scored_um2),
        )

    def verdict(self, answer: BagVerdict, classes: int, advisory: bool) -> verdicts.Verdict:
        """The classifier's answer, held to the rules on what was not measured."""
        if self.place and self.lost:
            return verdicts.of_lost_core(self.place.core.status)
        rows = list(self.rows(answer))
        unreadable = bool(self._unreadable_um2(rows))
        coverage = self.coverage(answer)
        if not answer.probabilities:
            causes = [result_pb2.UNREADABLE] if unreadable else [row.unscored for row in rows]
            return verdicts.of_nothing_scored(causes, coverage)
        drawn_failed = sum(row.region.kind == common_pb2.DRAWN and row.unscored > 0 for row in rows)
        return verdicts.qualified(answer, classes, coverage, unreadable, drawn_failed, advisory)

    def _unreadable_um2(self, rows: Sequence[Row]) -> float:
        tiles = [tile_um(table.tile) for one in self.specimens for table in one.unreadable]
        if self.place and tiles:
            core = shapely.union_all([outline_um(row.region) for row in rows])
            return float(shapely.area(shapely.intersection(tiles, core)).sum())
        return sum(tile.area for tile in tiles)


def bags_of(specimen: Specimen) -> list[Bag]:
    """The slide, or each core that the map or the array has, controls aside."""
    if not specimen.is_array:
        return [Bag([specimen])]
    expected = (p for p in specimen.places if p.entry.patient or p.core.status != "missing")
    return [Bag([specimen], place) for place in expected if not place.entry.control]


def predict(run: Run, classifier: str, bags: Sequence[Bag], explain: bool) -> PredictResponse:
    request = PredictRequest(part=classifier, bags=[bag.message() for bag in bags], explain=explain)
    return run.classifier.Predict(request)
