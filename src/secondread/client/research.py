"""Calibrating a model, and studying it: its descriptors, what to mark, and what it learnt from."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from secondread.client import outputs, research_files
from secondread.client.batches import SlideOptions, Slides, read_batch
from secondread.client.destination import Destination
from secondread.client.files import TableSource
from secondread.client.inputs import (
    Groups,
    Location,
    RecipeOptions,
    checking_options,
    listed,
    recipe_of,
)
from secondread.client.models import Models, ModelSource
from secondread.client.research_files import SimilarPatch, SuggestedRegion
from secondread.client.runner import Runner, require_success
from secondread.client.views import named
from secondread.errors import SecondreadError
from secondread.v1 import jobs_pb2 as pb
from secondread.v1.models_pb2 import GetTrainingPatchRequest, Model

if TYPE_CHECKING:
    from secondread.client.annotations import RegionSource


class Research:
    """The session's verbs that take a model further."""

    _runner: Runner
    models: Models

    def calibrate(
        self,
        model: ModelSource,
        cohort: TableSource,
        out: Location | None = None,
        *,
        name: str | None = None,
        label: str = "label",
        group: Groups = None,
        mpp: float | None = None,
    ) -> Model:
        """Make a copy of a model that may also decide on slides like the cohort's.

        Its `manifest.notes` say how many more patients it needs, if any.

        Args:
            model: A model's file, name or hash. How it ranks tissue does not change.
            cohort: Labelled cases. Those of patients whom the model was trained on are left out.
            out: The model file to write. With none, the model is only in the store.
            name: What lists and results call the copy. By default, the model's name.
            label: The column that holds the class.
            group: Labels to join, as for `train`.
            mpp: Micrometres per pixel, for the rows that give none.

        Example:
            >>> model = session.calibrate("starter", "demo/cohort.csv", name="Starter, here")
            >>> model.manifest.name, len(model.manifest.sources) > 0
            ('Starter, here', True)
        """
        written, held = [Path(file) for file in listed(out)], self.models.add(model)
        outputs.spare_inputs(written, [] if isinstance(model, Model) else [Path(model)])
        rows = self._runner.cohort(
            cohort, written, label=label, group=group, mpp=mpp, split="train"
        )
        with checking_options():
            work = pb.Calibration(cohort=rows.images, model=held.sha256, name=name or "")
        with self._runner.cohort_job("calibration", pb.JobSpec(calibration=work), rows) as job:
            if out:
                self.models.export(job.model, out)
        calibrated = self.models.get(job.model)
        calibrated.manifest.notes[:] = [*rows.notes, *job.notes]
        return named(calibrated)

    def features(
        self,
        cohort: TableSource,
        out: Location,
        *,
        model: ModelSource | None = None,
        label: str = "label",
        group: Groups = None,
        mpp: float | None = None,
        **options: Unpack[RecipeOptions],
    ) -> tuple[Path, list[str]]:
        """Write one table of every region's descriptors. Gives the file, and notes on it.

        Args:
            cohort: A table's file, a DataFrame or a folder. It needs no labels.
            out: The file to write: .csv or .parquet.
            model: Describe regions as this model does, in place of `options`.
            label: The column that holds the class.
            group: Labels to join, as for `train`.
            mpp: Micrometres per pixel, for the rows that give none.
            options: Which descriptors, as for `train`.

        Example:
            >>> path, notes = session.features("demo/cohort.csv", "f.csv", features="nuclear")
            >>> path.read_text().split(",")[:3]
            ['slide', 'patient', 'label']
        """
        path, recipe = Path(out), recipe_of(options)
        if path.suffix.lower() not in (".csv", ".parquet"):
            raise SecondreadError("--out names the table to write: end it with .csv or .parquet.")
        if model and any(value for name, value in options.items() if name != "regions"):
            raise SecondreadError("With --model, leave out the options that choose descriptors.")
        held = self.models.add(model).sha256 if model else ""
        rows = self._runner.cohort(cohort, [path], label=label, group=group, mpp=mpp, labelled=None)
        work = pb.FeatureExport(cohort=rows.images, model=held, recipe=recipe)
        with self._runner.cohort_job("features", pb.JobSpec(feature_export=work), rows) as job:
            research_files.write_features(self._runner.connection, job, path)
        return path, [*rows.notes, *job.notes]

    def suggest(
        self,
        cohort: TableSource,
        out: Location,
        *,
        model: ModelSource | None = None,
        count: int | None = None,
        label: str = "label",
        group: Groups = None,
        marks: Location | Sequence[Location] = (),
        mpp: float | None = None,
    ) -> tuple[list[SuggestedRegion], list[str]]:
        """List the unmarked regions whose classes would teach a model the most. Gives notes too.

        Args:
            cohort: A table's file, a DataFrame or a folder. It needs no labels.
            out: The folder for suggestions.csv, and for each image's outlines as GeoJSON.
            model: A model's file, name or hash. By default, the store's.
            count: How many regions. By default, 20.
            label: The column that holds the class.
            group: Labels to join, as for `train`.
            marks: Files of the regions that have been marked, as for `train`.
            mpp: Micrometres per pixel, for the rows that give none.

        Example:
            >>> regions, notes = session.suggest("demo/cohort.csv", "to-mark", count=3)
            >>> [region.rank for region in regions]
            [1, 2, 3]
        """
        held = self.models.add(model) if model else self.models.get()
        rows = self._runner.cohort(
            cohort,
            [Path(out, research_files.SUGGESTIONS)],
            label=label,
            group=group,
            mpp=mpp,
            labelled=None,
            marks=listed(marks),
            classes=held.manifest.classes,
        )
        with checking_options():
            work = pb.Suggestion(cohort=rows.images, model=held.sha256, count=count or 0)
        with self._runner.cohort_job("suggestions", pb.JobSpec(suggestion=work), rows) as job:
            found = json.loads(self._artefact(job, "suggestions.json"))
        destination = Destination(Path(out), "suggest", set(map(os.path.realpath, rows.inputs)))
        suggested = research_files.write_suggestions(destination, Path(out), found, rows)
        return suggested, [*rows.notes, *job.notes, *destination.notes]

    def similar(
        self,
        slide: Slides,
        out: Location | None = None,
        *,
        region: int | None = None,
        model: ModelSource | None = None,
        count: int | None = None,
        mpp: float | None = None,
        regions: "RegionSource | None" = None,
        array: bool = False,
        embeddings: Location | None = None,
    ) -> tuple[list[SimilarPatch], list[str]]:
        """Fetch the training patches most like a region, the most alike first. Gives notes too.

        They are other patients' tissue, and each fetch is audited.

        Args:
            slide: One image, as for `analyze`.
            out: The folder for similar.html. With none, nothing is written.
            region: A region's id, from `analyze`. By default, the most suspicious.
            model: A model that was trained in this store. By default, the store's.
            count: How many patches, each of another training image. By default, 8.
            mpp: As `analyze` was given.
            regions: As `analyze` was given.
            array: As `analyze` was given.
            embeddings: As `analyze` was given.

        Example:
            >>> model = session.train("demo/cohort.csv").sha256
            >>> image = "demo/synthetic-001-1.jpg"
            >>> patches, notes = session.similar(image, model=model, count=2, mpp=0.5)
            >>> [patch.label for patch in patches]
            ['benign', 'benign']
        """
        batch = read_batch(slide, out, SlideOptions(mpp, regions, array, embeddings=embeddings))
        if len(batch) != 1:
            raise SecondreadError(f"Give one image; this is {len(batch)}.")
        held = self.models.add(model) if model else self.models.get()
        destination = Destination(outputs.prepare_folder(batch.out), "similar", batch.inputs)
        destination.clear()
        given, connection = self._runner.slide(batch[0]), self._runner.connection
        with checking_options():
            work = pb.SimilaritySearch(
                slide=given, model=held.sha256, region=region or 0, count=count or 0
            )
        with self._runner.job(batch[0].name, pb.JobSpec(similarity_search=work)) as job:
            require_success(job)
            found = json.loads(self._artefact(job, "similar.json"))
            picture = self._artefact(job, "region.jpg")

        def fetch(one: dict[str, Any]) -> SimilarPatch:
            where = {name: one[name] for name in ("image", "x_um", "y_um")}
            request = GetTrainingPatchRequest(model=held.sha256, **where)
            patch = connection.call(connection.stub.GetTrainingPatch, request)
            return SimilarPatch(slide=patch.slide_id, jpeg=patch.jpeg, **one)

        patches = [fetch(one) for one in found["patches"]]
        if out:
            page = research_files.similar_page(
                given.slide_id, found["region"], picture, patches, held
            )
            destination.save(batch.out / research_files.SIMILAR, page)
        return patches, [*batch[0].notes, *job.notes, *destination.notes]

    def _artefact(self, job: pb.Job, name: str) -> bytes:
        connection = self._runner.connection
        return connection.patiently(lambda: b"".join(connection.artefact(job, name)))
