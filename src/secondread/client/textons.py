"""Codebooks and histograms on their own: `session.textons`."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from secondread import archives
from secondread.client import outputs
from secondread.client.batches import SlideOptions, Slides, read_batch
from secondread.client.destination import Destination
from secondread.client.files import TableSource, naming, read_bytes
from secondread.client.inputs import Location, recipe_of
from secondread.client.outcomes import Outcome, Outcomes
from secondread.client.runner import Runner, require_success
from secondread.files import written_whole
from secondread.rpc import MAX_REQUEST_BYTES
from secondread.v1.jobs_pb2 import CodebookFitting, Encoding, JobSpec

if TYPE_CHECKING:
    from secondread.client.annotations import RegionSource


class Textons:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def fit(
        self,
        cohort: TableSource,
        out: Location,
        *,
        bank: str | None = None,
        size: int | None = None,
        seed: int | None = None,
        mpp: float | None = None,
    ) -> Path:
        """Write a codebook, fitted on a bounded sample of the cohort's images.

        Args:
            cohort: A table's file, a DataFrame or a folder. It needs no labels.
            out: The file to write.
            bank: The filters: "lm" (the default), "gabor", "schmid" or "mr8".
            size: The textons in the codebook. By default, 4,000.
            seed: For all sampling.
            mpp: Micrometres per pixel, for the rows that give none.

        Example:
            >>> session.textons.fit("demo/cohort.csv", "lab.codebook", bank="mr8", size=16).name
            'lab.codebook'
        """
        recipe, path = recipe_of({"bank": bank, "size": size, "seed": seed}), Path(out)
        rows = self._runner.cohort(cohort, [path], mpp=mpp, labelled=False)
        slides = [image.input for image in rows.images]
        job = CodebookFitting(slides=slides, bank=recipe.bank, size=recipe.size, seed=recipe.seed)
        with self._runner.cohort_job("codebook", JobSpec(codebook_fitting=job), rows) as done:
            return outputs.download(self._runner.connection, done, "codebook", path)

    def encode(
        self,
        images: Slides,
        out: Location | None = None,
        *,
        codebook: Location,
        bank: str | None = None,
        mpp: float | None = None,
        regions: "RegionSource | None" = None,
    ) -> Outcomes:
        """Count the textons in each region of each image. Each outcome has `histograms`.

        Args:
            images: As the slides of `Session.analyze`.
            out: The folder for histograms.parquet. With none, a temporary one.
            codebook: A file from `fit`.
            bank: Refuse a codebook of any other bank of filters.
            mpp: Micrometres per pixel, in place of the file's own.
            regions: For one image, the regions to count in.

        Example:
            >>> codebook = session.textons.fit("demo/cohort.csv", "c.codebook", bank="mr8", size=16)
            >>> image = "demo/synthetic-001-1.jpg"
            >>> (one,) = session.textons.encode(image, codebook=codebook, mpp=0.5)
            >>> len(one.histograms)
            1
        """
        batch = read_batch(images, out, SlideOptions(mpp, regions))
        with naming(codebook):
            data = read_bytes(
                Path(codebook), MAX_REQUEST_BYTES // 2, "Check that it is a codebook."
            )
            archives.unpack(data, "codebook")
        joined = outputs.prepare_folder(batch.out) / "histograms.parquet"
        outputs.spare_inputs([joined], inputs := {*batch.inputs, os.path.realpath(codebook)})
        destination = Destination(batch.out, "textons encode", inputs)
        destination.clear()
        with tempfile.TemporaryDirectory(prefix=".secondread-", dir=batch.out) as scratch:

            def work(outcome: Outcome) -> None:
                job = Encoding(slide=self._runner.slide(outcome), codebook=data, bank=bank or "")
                with self._runner.job(outcome.name, JobSpec(encoding=job)) as done:
                    require_success(done)
                    table = Path(scratch, outcome.name)
                    outputs.download(self._runner.connection, done, "histograms.parquet", table)
                    outcome.output = outcome.files["histograms"] = joined

            self._runner.each(batch, work)
            if tables := [Path(scratch, outcome.name) for outcome in batch if outcome.output]:
                _join(tables, joined, destination.publish)
        batch.notes += destination.notes
        return batch


def _join(tables: Sequence[Path], out: Path, publish: outputs.Publish) -> None:
    """One table, with each one's name in a column `image`, in the memory of one row group."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tables[0].open("rb") as first:  # Arrow cannot open a path that is not valid Unicode.
        schema = pq.read_schema(first).insert(0, pa.field("image", pa.string()))
    with (
        outputs.writing_to(out),
        written_whole(out, publish) as file,
        pq.ParquetWriter(file, schema, compression="zstd") as writer,
    ):
        for path in tables:
            with path.open("rb") as table, pq.ParquetFile(table) as source:
                for batch in source.iter_batches(256):
                    names = pa.array([outputs.as_text(path.name)] * len(batch))
                    writer.write_batch(batch.add_column(0, "image", names))
