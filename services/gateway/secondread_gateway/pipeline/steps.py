"""Jobs that run one step of the pipeline for its own sake: nuclei, cores or textons."""

from collections.abc import Callable
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from secondread.errors import SecondreadError
from secondread.spreadsheet import write_csv
from secondread.v1.common_pb2 import RegionKind, SlideInput
from secondread.v1.featurizer_pb2 import ExportNucleiRequest
from secondread.v1.jobs_pb2 import CodebookFitting, Dearraying, Encoding, Job, Segmentation
from secondread.v1.models_pb2 import Recipe
from secondread.v1.nuclei_pb2 import WriteLabelsRequest
from secondread.v1.texton_pb2 import EncodeRequest
from secondread_gateway.models.recipes import paper_codebook
from secondread_gateway.pipeline.cohorts import require_sound
from secondread_gateway.pipeline.cores import find_cores, show_cores
from secondread_gateway.pipeline.describing import count_textons, find_nuclei, find_tissue
from secondread_gateway.pipeline.fitting import fit_codebook, fit_segmenter
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Batch, Specimen


def segment(run: Run, job: Segmentation) -> Job:
    specimen = _surveyed(run, job.slide)
    segmenter = fit_segmenter(run, job.segmenter, [specimen.sample])
    find_nuclei(run, [specimen], segmenter.part)
    specimen.require_whole()
    slide = specimen.ref
    labels = WriteLabelsRequest(slide=slide, tiles=specimen.nuclei, output=run.output("labels.tif"))
    table = ExportNucleiRequest(
        slide=slide,
        tiles=specimen.measured,
        regions=specimen.regions,
        csv=True,
        output=run.output("nuclei.csv"),
    )
    writers: list[Callable[[], object]] = [
        lambda: run.segmenter.WriteLabels(labels),
        lambda: run.featurizer.ExportNuclei(table),
    ]
    run.map("writing", lambda write: write(), writers)
    run.notes.append(f"{sum(tile.nuclei for tile in specimen.nuclei):,} nuclei.")
    return Job()


def dearray(run: Run, job: Dearraying) -> Job:
    specimen = Specimen(job.slide)
    run.step("cores", lambda: find_cores(run, specimen))
    cores = [place.core for place in specimen.places]
    show_cores(run, specimen, numbered=True)
    header = ["block", "row", "column", "x", "y", "radius", "status"]
    rows = (
        [c.block, c.row, c.column, round(c.x, 1), round(c.y, 1), round(c.radius, 1), c.status]
        for c in cores
    )
    with run.writing_text("cores.csv") as file:
        write_csv(file, header, rows)
    found = sum(core.status != "missing" for core in cores)
    usable = sum(core.status == "ok" for core in cores)
    run.notes.append(f"{found} cores found, {usable} of them usable.")
    return Job()


def make_codebook(run: Run, job: CodebookFitting) -> Job:
    specimens = [Specimen(slide, f"{index}/") for index, slide in enumerate(job.slides)]
    find_tissue(run, specimens)
    require_sound(specimens)
    recipe = paper_codebook(Recipe(bank=job.bank, size=job.size, seed=job.seed))
    samples = [specimen.sample for specimen in specimens if specimen.survey.regions]
    run.write("codebook", run.workspace.store.get(fit_codebook(run, recipe, samples)))
    return Job()


def encode(run: Run, job: Encoding) -> Job:
    specimen = _surveyed(run, job.slide)
    if not specimen.batches:
        raise SecondreadError("No tissue was found, so there is no histogram.")
    codebook = run.workspace.put_fitted(job.codebook)
    count_textons(run, [specimen], EncodeRequest(part=codebook, bank=job.bank))
    specimen.require_whole()
    tables = (_histograms(run, batch) for batch in specimen.batches)
    first = next(tables)
    with (
        run.workspace.store.writing(run.output("histograms.parquet")) as file,
        pq.ParquetWriter(file, first.schema, compression="zstd") as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)
    return Job()


def _histograms(run: Run, batch: Batch) -> pa.Table:
    ids = pa.array([region.id for region in batch.regions], pa.uint32())
    kinds = pa.array([RegionKind.Name(region.kind).lower() for region in batch.regions])
    table = run.workspace.table(batch.tables.histograms)
    return table.add_column(0, "region", ids).add_column(1, "kind", kinds)


def _surveyed(run: Run, slide: SlideInput) -> Specimen:
    specimen = Specimen(slide)
    find_tissue(run, [specimen])
    specimen.require_whole()
    run.notes += specimen.survey.notes
    return specimen
