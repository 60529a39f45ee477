"""The first steps of an analysis on their own: `segment` and `dearray`."""

import csv
import io

from secondread.client import outputs, summaries
from secondread.client.destination import Destination
from secondread.client.inputs import checking_options
from secondread.client.outcomes import Outcome, Outcomes
from secondread.client.runner import Runner, require_success
from secondread.v1.jobs_pb2 import Dearraying, JobSpec, Segmentation

_OF_AN_ARRAY = ("cores.csv", "cores.geojson", "overview.png")


def segment(runner: Runner, batch: Outcomes, segmenter: str) -> None:
    with checking_options():
        template = Segmentation(segmenter=segmenter)
    written = [batch.out / f"{one.name}.{suffix}" for one in batch for suffix in ("tif", "csv")]
    outputs.spare_inputs(written, batch.inputs)
    destinations = _cleared(batch, "segment")

    def work(outcome: Outcome) -> None:
        job = Segmentation(slide=runner.slide(outcome), segmenter=template.segmenter)
        destination = destinations[outcome.name]
        with runner.job(outcome.name, JobSpec(segmentation=job)) as done:
            require_success(done)
            for kind, suffix in ("nuclei", "csv"), ("labels", "tif"):
                path = outcome.files[kind] = batch.out / f"{outcome.name}.{suffix}"
                outcome.output = outputs.download(
                    runner.connection, done, f"{kind}.{suffix}", path, destination.publish
                )
            outcome.notes += [*done.notes, *destination.notes]

    runner.each(batch, work)


def dearray(runner: Runner, batch: Outcomes) -> None:
    written = [batch.out / one.name / name for one in batch for name in _OF_AN_ARRAY]
    outputs.spare_inputs(written, batch.inputs)
    destinations = _cleared(batch, "dearray")

    def work(outcome: Outcome) -> None:
        job, folder = Dearraying(slide=runner.slide(outcome)), batch.out / outcome.name
        destination = destinations[outcome.name]
        with runner.job(outcome.name, JobSpec(dearraying=job)) as done:
            for name in (artefact.name for artefact in done.artefacts):
                outcome.output = folder
                if name == "cores.csv":
                    table = b"".join(runner.connection.artefact(done, name)).decode()
                    outcome.files["cores"] = destination.save(
                        folder / name, _mapped(table, outcome)
                    )
                elif name in _OF_AN_ARRAY:
                    outputs.download(
                        runner.connection, done, name, folder / name, destination.publish
                    )
            batch.notes += destination.notes
            require_success(done)
            outcome.notes += done.notes

    runner.each(batch, work)


def _cleared(batch: Outcomes, verb: str) -> dict[str, Destination]:
    outputs.prepare_folder(batch.out)
    found = {one.name: Destination(batch.out, f"{verb} {one.name}", batch.inputs) for one in batch}
    for destination in found.values():
        destination.clear()
    return found


def _mapped(table: str, outcome: Outcome) -> str:
    """cores.csv, with each core's patient and the map's other columns."""
    said = {
        (entry.block, entry.row, entry.column): {"patient": entry.patient}
        for entry in outcome.given.array.map.entries
    }
    for place, columns in outcome.map_columns.items():
        said[place] = columns | said.get(place, {})
    if not said:
        return table
    header, *lines = table.splitlines()
    names = ["patient", *(name for columns in said.values() for name in columns)]
    headings = summaries.map_headings(names, header.split(","))
    joined = [f"{header},{summaries.as_csv([*headings.values()], [])}"]
    for line, core in zip(lines, csv.DictReader(io.StringIO(table)), strict=True):
        columns = said.get((int(core["block"]), int(core["row"]), int(core["column"])), {})
        joined.append(f"{line},{summaries.as_csv([columns.get(n, '') for n in headings], [])}")
    return "".join(joined)
