"""Codebooks and histograms on their own: `session.textons`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from secondread import archives
from secondread.client import outputs
from secondread.client.files import naming, read_bytes
from secondread.client.inputs import Location, recipe_of, slide_template
from secondread.client.runner import Outcome, Runner, outcomes_for, require_success
from secondread.files import written_whole
from secondread.rpc import MAX_REQUEST_BYTES
from secondread.v1.jobs_pb2 import CodebookFitting, Encoding, JobSpec


class Textons:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def fit(
        self,
        cohort: Location,
        out: Location,
        *,
        bank: str | None = None,
        size: int | None = None,
        seed: int | None = None,
        mpp: float | None = None,
    ) -> Path:
        """Write a codebook, fitted on a bounded sample of the cohort's images."""
        from secondread.client.cohort import read_cohort

        recipe, path = recipe_of({"bank": bank, "size": size, "seed": seed}), Path(out)
        rows = read_cohort(cohort, mpp=slide_template(mpp).mpp or None, labelled=False)
        outputs.spare_inputs([path], [Path(cohort), *(row.path for row in rows)])
        outputs.prepare_folder(path.parent)
        self._runner.register(rows, "cohort")
        slides = [row.image.input for row in rows]
        job = CodebookFitting(slides=slides, bank=recipe.bank, size=recipe.size, seed=recipe.seed)
        with self._runner.cohort_job("codebook", JobSpec(codebook_fitting=job), rows) as done:
            return outputs.download(self._runner.connection, done, "codebook", path)

    def encode(
        self,
        images: Location | Sequence[Location],
        out: Location,
        *,
        codebook: Location,
        bank: str | None = None,
        mpp: float | None = None,
        regions: Location | None = None,
    ) -> list[Outcome]:
        """Write histograms.parquet, with a row for each region of each image."""
        outcomes, folder = outcomes_for(images), outputs.prepare_folder(Path(out))
        template = slide_template(mpp, regions, slides=len(outcomes))
        with naming(codebook):
            data = read_bytes(
                Path(codebook), MAX_REQUEST_BYTES // 2, "Check that it is a codebook."
            )
            archives.unpack(data, "codebook")
        with tempfile.TemporaryDirectory(prefix=".secondread-", dir=folder) as scratch:

            def work(outcome: Outcome) -> None:
                job = Encoding(
                    slide=self._runner.slide(outcome, template), codebook=data, bank=bank or ""
                )
                with self._runner.job(outcome.name, JobSpec(encoding=job)) as done:
                    require_success(done)
                    table = Path(scratch, outcome.name)
                    outputs.download(self._runner.connection, done, "histograms.parquet", table)
                    outcome.output = folder / "histograms.parquet"

            self._runner.each(outcomes, work)
            if tables := [Path(scratch, outcome.name) for outcome in outcomes if outcome.output]:
                _join(tables, folder / "histograms.parquet")
        return outcomes


def _join(tables: Sequence[Path], out: Path) -> None:
    """One table, with each one's name in a column `image`, in the memory of one row group."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tables[0].open("rb") as first:  # Arrow cannot open a path that is not valid Unicode.
        schema = pq.read_schema(first).insert(0, pa.field("image", pa.string()))
    with (
        outputs.writing_to(out),
        written_whole(out) as file,
        pq.ParquetWriter(file, schema, compression="zstd") as writer,
    ):
        for path in tables:
            with path.open("rb") as table, pq.ParquetFile(table) as source:
                for batch in source.iter_batches(256):
                    names = pa.array([outputs.as_text(path.name)] * len(batch))
                    writer.write_batch(batch.add_column(0, "image", names))
