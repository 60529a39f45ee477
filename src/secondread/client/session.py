"""The Python API: the command line's verbs, with the same options."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from secondread.cards import name_of
from secondread.client import steps
from secondread.client.analysis import Analysis
from secondread.client.batches import SlideOptions, Slides, read_batch
from secondread.client.cases import Cases
from secondread.client.destination import Destination
from secondread.client.encoders import Encoders
from secondread.client.files import TableSource, is_path
from secondread.client.inputs import (
    Groups,
    Location,
    RecipeOptions,
    also_named,
    checking_options,
    listed,
    names_in,
    recipe_of,
)
from secondread.client.jobs import Jobs
from secondread.client.models import Models, ModelSource
from secondread.client.outcomes import Evaluation, Outcomes
from secondread.client.research import Research
from secondread.client.runner import Runner
from secondread.client.textons import Textons
from secondread.client.views import named
from secondread.errors import SecondreadError
from secondread.v1 import jobs_pb2 as pb
from secondread.v1.models_pb2 import Model

if TYPE_CHECKING:
    from secondread.client.annotations import RegionSource

_OF_AN_EVALUATION = ("metrics.json", "predictions.csv", "report.html")


class Session(Research):
    """Made by `secondread.connect()`. Bad input raises `SecondreadError`. Threads may share one.

    The examples run on the files of `python -m secondread.synthetic demo`.
    """

    def __init__(self, runner: Runner, close: Callable[[], None]) -> None:
        self.connection, self._close, self._runner = runner.connection, close, runner
        self.models, self.jobs = Models(self.connection), Jobs(self.connection)
        self.cases = Cases(self.connection)
        self.textons, self.encoders = Textons(runner), Encoders(self.connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel the jobs that this session is waiting for, and stop its local services."""
        self.connection.cancel()
        self._close()

    @also_named(nucleus_outlines="nuclei")
    def analyze(
        self,
        slides: Slides,
        out: Location | None = None,
        *,
        model: ModelSource | None = None,
        mpp: float | None = None,
        regions: "RegionSource | None" = None,
        array: bool = False,
        map: "TableSource | None" = None,
        origin: str | None = None,
        transpose: bool = False,
        embeddings: Location | None = None,
        accession: str = "",
        specimen: str = "",
        slide_id: str = "",
        trial: bool = False,
        nuclei: bool = False,
    ) -> Outcomes:
        """Give a verdict and a report for each slide.

        Args:
            slides: A file, a folder, a table of slides, a DataFrame, or RGB pixels as
                (height, width, 3); or a list of these, or a mapping from names to them.
            out: The folder to write to. With none, files last as long as the outcomes do.
            model: A model's file, name or hash, "starter", or what `train` gave. By default,
                the store's.
            mpp: Micrometres per pixel, in place of the file's own. Pixels in memory need it.
            regions: For one slide, the regions to score: a file, GeoJSON or shapely polygons.
            array: The slides are tissue arrays.
            map: For one tissue array, its map: a file or a DataFrame.
            origin: Where the map's first core lies, such as "top-left".
            transpose: The map's rows run down the image.
            embeddings: For one slide, an HDF5 file of embeddings, if the model reads them.
            accession: File the slides in this case.
            specimen: For one slide of a case, its specimen. It needs `slide_id`.
            slide_id: For one slide, its id. It replaces the case's slide that has both ids.
            trial: Leave the case as it is, as when trying a model.
            nuclei: Also write nuclei.geojson.

        Example:
            >>> (slide,) = session.analyze("demo/synthetic-002-1.jpg", "results", mpp=0.5)
            >>> slide.result.status == "DECIDED"  # The starter model never decides.
            False
            >>> slide.output.name
            'report.html'
        """
        options = SlideOptions(mpp, regions, array, map, origin, transpose, embeddings)
        if not (batch := read_batch(slides, out, options)):
            return batch
        if specimen and not (slide_id and accession):
            raise SecondreadError("--specimen needs --accession and --slide-id. Give all three.")
        if slide_id and len(batch) > 1:
            raise SecondreadError("--slide-id names one slide. For several, use a table.")
        batch.inputs.update([os.path.realpath(model)] if isinstance(model, Location) else [])
        chosen = (self.models.add(model) if model else self.models.get()).sha256
        with checking_options():
            if slide_id:
                batch[0].given.slide_id, batch[0].given.specimen_id = slide_id, specimen
            analysis = pb.Analysis(model=chosen, nucleus_outlines=nuclei, trial=trial)
            spec = pb.JobSpec(accession=accession, analysis=analysis)
        Analysis(self._runner, batch, spec).run()
        return batch

    @also_named(groups="group")
    def train(
        self,
        cohort: TableSource,
        out: Location | None = None,
        *,
        name: str | None = None,
        method: str | None = None,
        label: str = "label",
        group: Groups = None,
        positive: str | Sequence[str] = (),
        marks: Location | Sequence[Location] = (),
        mpp: float | None = None,
        advisory: bool = False,
        **options: Unpack[RecipeOptions],
    ) -> Model:
        """Train a model. The notes on its training are in `manifest.notes`.

        Args:
            cohort: A table's file, a DataFrame, or a folder with a subfolder for each class.
            out: The model file to write. With none, the model is only in the store.
            name: What lists and results call the model.
            method: How to classify. By default, "auto".
            label: The column that holds the class.
            group: Labels to join, as {"actionable": ["ADH", "DCIS"]} or "actionable=ADH,DCIS".
            positive: The worse class; or all the classes, from mildest to worst.
            marks: Files that were saved from reports on the cohort's slides, or folders of them.
            mpp: Micrometres per pixel, for the rows that give none.
            advisory: The model gives leanings, and never decisions.
            preset: A paper's choices: "dundar2011" or "yang2009".
            segmenter: "network", "stain" or "gmm".
            features: Which descriptors the method reads.
            encoder: An encoder's name, or "none". By default, the store's.
            bank: The textons' filters: "lm", "gabor", "schmid" or "mr8".
            size: The textons in the codebook.
            sample_px: The pixels of a region whose textons are counted; 0 is all.
            regions: "auto" finds regions even where some are drawn.
            miss_rate: The share of a worse class's patients that may be decided as milder.
            false_alarm_rate: The share of the mildest class's that may be decided as worse.
            seed: For all sampling.

        Example:
            >>> model = session.train("demo/cohort.csv", "lab.model", name="First try")
            >>> model.manifest.name, list(model.manifest.classes)
            ('First try', ['benign', 'malignant'])
        """
        recipe, written = recipe_of(options, method), [Path(file) for file in listed(out)]
        rows = self._runner.cohort(
            cohort, written, label=label, group=group, mpp=mpp, marks=listed(marks), split="train"
        )
        with checking_options():
            training = pb.Training(
                cohort=rows.images,
                classes=names_in(positive),
                recipe=recipe,
                advisory=advisory,
                name=name or "",
            )
        with self._runner.cohort_job("training", pb.JobSpec(training=training), rows) as job:
            if out:
                self.models.export(job.model, out)
        model = self.models.get(job.model)
        model.manifest.notes[:] = [*rows.notes, *job.notes]
        return named(model)

    @also_named(groups="group", methods="method")
    def evaluate(
        self,
        cohort: TableSource,
        out: Location | None = None,
        *,
        model: ModelSource | Sequence[ModelSource] | None = None,
        method: str | Sequence[str] = (),
        label: str = "label",
        group: Groups = None,
        positive: str | Sequence[str] = (),
        marks: Location | Sequence[Location] = (),
        mpp: float | None = None,
        by: str | Sequence[str] | None = None,
        folds: int | None = None,
        train_fraction: float | None = None,
        repeats: int | None = None,
        **options: Unpack[RecipeOptions],
    ) -> Evaluation:
        """Measure models, or cross-validate methods, on patients that they have not seen.

        Args:
            cohort: As for `train`.
            out: The folder to write to. With none, files last as long as the answer does.
            model: A finished model, as for `analyze`; or a list of them, to compare.
            method: In place of `model`, a method to cross-validate; or a list of them.
            label: As for `train`.
            group: As for `train`.
            positive: As for `train`.
            marks: As for `train`. They are used in the folds that train on their slides.
            mpp: As for `train`.
            by: A column to report the subgroups of; or a list of them.
            folds: The folds of patients. By default, 5.
            train_fraction: In place of folds, random splits with this share of patients to train.
            repeats: Of the folds or the splits.
            options: The rest of `train`'s, from `preset` to `seed`.

        Example:
            >>> found = session.evaluate("demo/cohort.csv", method="linear-svm", folds=2)
            >>> found.metrics["linear-svm"]["patient"]["auc"] > 0.9
            True
        """
        recipe, models, columns = recipe_of(options), listed(model), [*dict.fromkeys(listed(by))]
        if models and (method or positive or marks):
            raise SecondreadError(
                "With --model, leave out --method, --positive and --marks: it is already trained."
            )
        if folds and train_fraction:
            raise SecondreadError("Give either --folds or --train-fraction, and not both.")
        given = {**options, "folds": folds, "train_fraction": train_fraction, "repeats": repeats}
        idle = [name for name, value in given.items() if models and value is not None]
        idle = [f"--{name.replace('_', '-')}" for name in idle if name not in ("seed", "regions")]
        if recipe.preset == "yang2009" and not (folds or train_fraction):
            train_fraction, repeats = 0.3, repeats or 10
        written = [Path(out, name) for name in _OF_AN_EVALUATION] if out else []
        rows = self._runner.cohort(
            cohort,
            written,
            label=label,
            group=group,
            mpp=mpp,
            by=columns,
            readers=True,
            marks=None if models else listed(marks),
            split="test" if models else "",
        )
        held = [self.models.add(one) for one in models]
        hashes = [one.sha256 for one in held]
        if len({*hashes}) < len(hashes):
            raise SecondreadError("--model names the same model twice. Name each one once.")
        with checking_options():
            evaluation = pb.Evaluation(
                cohort=rows.images,
                classes=names_in(positive),
                model="".join(hashes[:1]),
                other_models=hashes[1:],
                methods=names_in(method),
                recipe=recipe,
                folds=folds or 0,
                train_fraction=train_fraction or 0,
                repeats=repeats or 0,
                by="".join(columns[:1]),
                other_by=columns[1:],
            )
        folder = Path(out or rows.scratch.folder)
        read = [*rows.inputs, *(one for one in models if is_path(one))]
        destination = Destination(folder, "evaluate", {*map(os.path.realpath, map(str, read))})
        destination.clear(written)
        with self._runner.cohort_job("evaluation", pb.JobSpec(evaluation=evaluation), rows) as job:
            destination.download(self.connection, job, folder)
        notes = [f"{', '.join(idle)} had no effect, since the model is already trained."] * any(
            idle
        )
        notes += [*rows.notes, *job.notes, *destination.notes]
        return Evaluation.read(
            folder, notes, name_of(held[0]) if len(held) == 1 else "", rows.scratch
        )

    def segment(
        self,
        images: Slides,
        out: Location | None = None,
        *,
        segmenter: str | None = None,
        mpp: float | None = None,
        regions: "RegionSource | None" = None,
    ) -> Outcomes:
        """Outline and measure nuclei. Each outcome has `labels` and `nuclei`.

        Args:
            images: As the slides of `analyze`.
            out: The folder for STEM.tif and STEM.csv. With none, a temporary one.
            segmenter: "network" (the default), "stain" or "gmm".
            mpp: As for `analyze`.
            regions: As for `analyze`.

        Example:
            >>> from secondread import synthetic
            >>> pixels = synthetic.field(malignant=True, seed=1, width_px=256, height_px=192).rgb
            >>> (image,) = session.segment(pixels, mpp=0.5)
            >>> image.labels.shape, len(image.nuclei) == image.labels.max().item()
            ((192, 256), True)
        """
        batch = read_batch(images, out, SlideOptions(mpp, regions))
        steps.segment(self._runner, batch, segmenter or "")
        return batch

    def dearray(
        self,
        slides: Slides,
        out: Location | None = None,
        *,
        map: "TableSource | None" = None,
        origin: str | None = None,
        transpose: bool = False,
        regions: "RegionSource | None" = None,
        mpp: float | None = None,
    ) -> Outcomes:
        """Number each array's cores. If that is in doubt there is an overview, and an error.

        Args:
            slides: As for `analyze`.
            out: The folder to write to. With none, a temporary one.
            map: As for `analyze`.
            origin: As for `analyze`.
            transpose: As for `analyze`.
            regions: For one array, edited cores, in place of finding them.
            mpp: As for `analyze`. Numbering does not need it.

        Example:
            >>> (slide,) = session.dearray("demo/synthetic-001-1.jpg")
            >>> slide.error is not None  # One field is not an array.
            True
        """
        batch = read_batch(slides, out, SlideOptions(mpp, regions, True, map, origin, transpose))
        steps.dearray(self._runner, batch)
        return batch
