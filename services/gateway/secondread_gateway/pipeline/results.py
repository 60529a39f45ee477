"""Building a slide's result from its bags and the classifier's answers."""

import statistics
from collections.abc import Mapping, Sequence

from secondread.messages import from_shape, outline_um
from secondread.v1.classifier_pb2 import PredictResponse
from secondread.v1.result_pb2 import CANNOT_ASSESS, CoreResult, PatientResult, RegionResult, Result
from secondread_gateway import verdicts
from secondread_gateway.pipeline.bags import Bag, Row, predict
from secondread_gateway.pipeline.coverage import in_pixels, summed
from secondread_gateway.pipeline.patch_heat import HeatMap
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen
from secondread_gateway.verdicts import Verdict


def explained(
    run: Run,
    specimen: Specimen,
    bags: Sequence[Bag],
    classifier: str,
    classes: Sequence[str],
    advisory: bool,
) -> Result:
    """The result of some bags of one specimen, with their explanations and without patients."""
    answers = predict(run, classifier, bags, explain=True)
    return slide_result(specimen, bags, answers, classes, advisory, {})[0]


def slide_result(
    specimen: Specimen,
    bags: Sequence[Bag],
    answers: PredictResponse,
    classes: Sequence[str],
    advisory: bool,
    patients: Mapping[str, Sequence[Verdict]],
) -> tuple[Result, Verdict]:
    """`patients` has the verdicts on each patient's cores, on all of the job's arrays.

    The specimen is given its heat map.
    """
    pairs = list(zip(bags, answers.verdicts, strict=True))
    coverages = [bag.coverage(answer) for bag, answer in pairs]
    found = [
        bag.verdict(answer, len(classes), advisory, coverage)
        for (bag, answer), coverage in zip(pairs, coverages, strict=True)
    ]
    verdict = verdicts.worst(found, len(classes), "cores")
    rows = [row for bag, answer in pairs for row in bag.rows(answer)]
    rows.sort(key=lambda row: (not row.score.HasField("score"), -row.score.score, -row.heat))
    result = Result(
        **verdict.fields(classes),
        region_count=len(rows),
        nuclei=sum(tile.nuclei for tile in specimen.nuclei),
        coverage=summed(coverages),
        references=answers.references,
        notes=_notes(specimen),
        frame=specimen.survey.frame,
        origin=specimen.survey.origin,
        scenes=specimen.survey.scenes,
    )
    for name in ("look_distance", "score_percentile"):
        if values := [getattr(answer, name) for _, answer in pairs if answer.HasField(name)]:
            setattr(result, name, statistics.median(values))
    answered = [(grid, answer) for bag, answer in pairs for grid in bag.grids if bag.scorable]
    specimen.heat = HeatMap.of(answered) if answered else None
    if specimen.heat and verdict.status != CANNOT_ASSESS:
        extent = specimen.heat.extent(classes, result.frame)
        result.MergeFrom(Result(class_area_um2=specimen.heat.areas_um2(classes), extent=extent))
    names = _region_names(specimen)
    for rank, row in enumerate(rows, 1):
        result.regions.append(_region(specimen, row, rank, names.get(row.region.id, "")))
    if specimen.is_array:
        _add_cores(result, specimen, bags, found, classes)
        for patient in dict.fromkeys(core.patient for core in result.cores if not core.control):
            if cores := patients.get(patient):
                fields = verdicts.worst(cores, len(classes), "cores").fields(classes)
                result.patients.append(PatientResult(patient=patient, cores=len(cores), **fields))
    return result, verdict


def _region(specimen: Specimen, row: Row, rank: int, name: str) -> RegionResult:
    frame, scored = specimen.survey.frame, row.score.HasField("score")
    return RegionResult(
        id=row.region.id,
        name=name,
        kind=row.region.kind,
        polygons=from_shape(in_pixels(outline_um(row.region), frame)),
        area_um2=row.region.area_um2,
        nuclei=row.state.nuclei,
        rank=rank if scored else 0,
        score=row.score.score if scored else None,
        unscored=row.unscored,
        explanation=row.score.explanation if scored else None,
    )


def _region_names(specimen: Specimen) -> dict[int, str]:
    if specimen.is_array:
        return {place.region_id: place.name for place in specimen.places}
    return dict(enumerate((drawn.name for drawn in specimen.input.annotations.regions), 1))


def _add_cores(
    result: Result,
    specimen: Specimen,
    bags: Sequence[Bag],
    found: Sequence[Verdict],
    classes: Sequence[str],
) -> None:
    by_place = {id(bag.place): verdict for bag, verdict in zip(bags, found, strict=True)}
    for place in specimen.places:
        core, entry, verdict = place.core, place.entry, by_place.get(id(place))
        if verdict or entry.control:
            result.cores.append(
                CoreResult(
                    block=core.block,
                    row=core.row,
                    column=core.column,
                    patient=entry.patient,
                    control=entry.control,
                    region_id=place.region_id,
                    **(verdict.fields(classes) if verdict else {}),
                )
            )


def _notes(specimen: Specimen) -> list[str]:
    notes = list(specimen.survey.notes)
    if left_out := specimen.input.annotations.left_out:
        shapes = ", ".join(f"{kind} ({count})" for kind, count in sorted(left_out.items()))
        notes.append(f"Shapes that are not regions were left out: {shapes}.")
    if specimen.unreadable:
        notes.append(
            f"Unreadable tiles: {len(specimen.unreadable)}. {specimen.unreadable[0].error.message}"
        )
    if specimen.is_array:
        notes.append("An array's own verdict is that of its worst core. See each patient's.")
    return notes
