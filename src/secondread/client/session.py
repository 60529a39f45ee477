"""The Python API: the command line's verbs, with the same options."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from secondread.client import outputs
from secondread.client.analysis import analyze_batch
from secondread.client.connection import Connection
from secondread.client.inputs import (
    Location,
    RecipeOptions,
    checking_options,
    recipe_of,
    slide_template,
)
from secondread.client.jobs import Jobs
from secondread.client.models import Models
from secondread.client.runner import Outcome, Runner, Tell, outcomes_for, require_success
from secondread.client.textons import Textons
from secondread.errors import SecondreadError
from secondread.v1 import jobs_pb2 as pb
from secondread.v1.models_pb2 import Model

if TYPE_CHECKING:
    from secondread.client.cohort import CohortRow

__all__ = ["Session", "Tell"]

Slides = Location | Sequence[Location]
Groups = Mapping[str, Sequence[str]] | None


class Session:
    """Made by `secondread.connect()`. Bad input raises `SecondreadError`."""

    def __init__(self, connection: Connection, close: Callable[[], None], tell: Tell) -> None:
        self._connection, self._close, self._runner = connection, close, Runner(connection, tell)
        self.models, self.jobs = Models(connection), Jobs(connection)
        self.textons = Textons(self._runner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.cancel_followed()
        self._close()

    def analyze(
        self,
        slides: Slides,
        out: Location,
        *,
        model: Location | None = None,
        mpp: float | None = None,
        regions: Location | None = None,
        array: bool = False,
        map: Location | None = None,
        origin: str | None = None,
        transpose: bool = False,
        accession: str = "",
        nucleus_outlines: bool = False,
    ) -> list[Outcome]:
        """A verdict and a report for each slide. With an `accession` they are one case."""
        outcomes = outcomes_for(slides)
        template = slide_template(mpp, regions, array, map, origin, transpose, len(outcomes))
        chosen = self.models.add(model) if model else self.models.get()
        analysis = pb.Analysis(model=chosen.sha256, nucleus_outlines=nucleus_outlines)
        with checking_options():
            spec = pb.JobSpec(accession=accession, analysis=analysis)
        inputs = [Path(path) for path in (model, regions, map) if path]
        analyze_batch(self._runner, outcomes, template, spec, Path(out), inputs)
        return outcomes

    def train(
        self,
        cohort: Location,
        out: Location,
        *,
        method: str | None = None,
        label: str = "label",
        groups: Groups = None,
        positive: str | Sequence[str] = (),
        mpp: float | None = None,
        advisory: bool = False,
        **options: Unpack[RecipeOptions],
    ) -> Model:
        """Write a model file. `positive` is the worse class, or all from mildest to worst."""
        recipe = recipe_of(options, method)
        rows = self._rows(cohort, label, groups, mpp, [Path(out)])
        with checking_options():
            training = pb.Training(
                cohort=[row.image for row in rows],
                classes=_names(positive),
                recipe=recipe,
                advisory=advisory,
            )
        with self._runner.cohort_job("training", pb.JobSpec(training=training), rows) as job:
            self.models.export(job.model, out)
        model = self.models.get(job.model)
        model.manifest.notes[:] = job.notes
        return model

    def evaluate(
        self,
        cohort: Location,
        out: Location,
        *,
        model: Location | None = None,
        methods: str | Sequence[str] = (),
        label: str = "label",
        groups: Groups = None,
        positive: str | Sequence[str] = (),
        mpp: float | None = None,
        by: str | None = None,
        folds: int | None = None,
        train_fraction: float | None = None,
        repeats: int | None = None,
        **options: Unpack[RecipeOptions],
    ) -> tuple[dict[str, Any], list[str]]:
        """Measure a model, or cross-validate methods. Gives metrics.json, and notes on it."""
        recipe, folder = recipe_of(options), Path(out)
        if model and (methods or positive):
            raise SecondreadError("With --model, leave out --method and --positive: it has both.")
        if recipe.preset == "yang2009" and not (folds or train_fraction):
            train_fraction, repeats = 0.3, repeats or 10
        names = ("metrics.json", "predictions.csv", "report.html")
        rows = self._rows(cohort, label, groups, mpp, [folder / name for name in names])
        with checking_options():
            evaluation = pb.Evaluation(
                cohort=[row.image for row in rows],
                classes=_names(positive),
                model=self.models.add(model).sha256 if model else "",
                methods=_names(methods),
                recipe=recipe,
                folds=folds or 0,
                train_fraction=train_fraction or 0,
                repeats=repeats or 0,
                by=by or "",
            )
        with self._runner.cohort_job("evaluation", pb.JobSpec(evaluation=evaluation), rows) as job:
            outputs.download_folder(self._connection, job, folder)
        return json.loads((folder / "metrics.json").read_bytes()), list(job.notes)

    def segment(
        self,
        images: Slides,
        out: Location,
        *,
        segmenter: str | None = None,
        mpp: float | None = None,
        regions: Location | None = None,
    ) -> list[Outcome]:
        """STEM.tif, a label for each nucleus, and STEM.csv, its measurements."""
        outcomes, folder = outcomes_for(images), outputs.prepare_folder(Path(out))
        template = slide_template(mpp, regions, slides=len(outcomes))
        labels = (folder / f"{outcome.name}.tif" for outcome in outcomes)
        outputs.spare_inputs(labels, (outcome.path for outcome in outcomes))

        def work(outcome: Outcome) -> None:
            job = pb.Segmentation(slide=self._runner.slide(outcome, template))
            with checking_options():
                job.segmenter = segmenter or ""
            with self._runner.job(outcome.name, pb.JobSpec(segmentation=job)) as done:
                require_success(done)
                for name, suffix in ("nuclei.csv", "csv"), ("labels.tif", "tif"):
                    outcome.output = folder / f"{outcome.name}.{suffix}"
                    outputs.download(self._connection, done, name, outcome.output)
                outcome.notes = list(done.notes)

        self._runner.each(outcomes, work)
        return outcomes

    def dearray(
        self,
        slides: Slides,
        out: Location,
        *,
        map: Location | None = None,
        origin: str | None = None,
        transpose: bool = False,
        regions: Location | None = None,
        mpp: float | None = None,
    ) -> list[Outcome]:
        """Number each array's cores. If that is in doubt there is an overview, and an error."""
        outcomes, folder = outcomes_for(slides), outputs.prepare_folder(Path(out))
        template = slide_template(mpp, regions, True, map, origin, transpose, len(outcomes))
        written = [folder / one.name / name for one in outcomes for name in _OF_AN_ARRAY]
        outputs.spare_inputs(written, (Path(path) for path in (map, regions) if path))

        def work(outcome: Outcome) -> None:
            job = pb.Dearraying(slide=self._runner.slide(outcome, template))
            with self._runner.job(outcome.name, pb.JobSpec(dearraying=job)) as done:
                if done.artefacts:
                    outcome.output = folder / outcome.name
                    with outputs.writing_to(outcome.output):
                        (outcome.output / "cores.csv").unlink(missing_ok=True)
                    outputs.download_folder(self._connection, done, outcome.output)
                require_success(done)
                outcome.notes = list(done.notes)

        self._runner.each(outcomes, work)
        return outcomes

    def _rows(
        self, cohort: Location, label: str, groups: Groups, mpp: float | None, written: list[Path]
    ) -> list["CohortRow"]:
        from secondread.client.cohort import read_cohort

        rows = read_cohort(cohort, label, groups or {}, slide_template(mpp).mpp or None)
        outputs.spare_inputs(written, [Path(cohort), *(row.path for row in rows)])
        outputs.prepare_folder(written[0].parent)
        self._runner.register(rows, "cohort")
        return rows


_OF_AN_ARRAY = ("cores.csv", "cores.geojson", "overview.png")


def _names(given: str | Sequence[str]) -> list[str]:
    """Names, given as a list, or with commas, or both."""
    joined = given if isinstance(given, str) else ",".join(given)
    return [name.strip() for name in joined.split(",") if name.strip()]
