"""The fitted parts of a model: fitting each on training cases, and applying the first two."""

from collections.abc import Sequence
from dataclasses import dataclass

from secondread.blocks import BLOCKS
from secondread.v1.classifier_pb2 import FitRequest, FitResponse
from secondread.v1.models_pb2 import Recipe
from secondread.v1.nuclei_pb2 import FitSegmenterRequest, FitSegmenterResponse
from secondread.v1.texton_pb2 import EncodeRequest, FitCodebookRequest
from secondread.v1.work_pb2 import SlideRegions
from secondread_gateway.models import recipes
from secondread_gateway.models.encoders import EncoderRegistry
from secondread_gateway.models.files import ModelFile
from secondread_gateway.pipeline import patches
from secondread_gateway.pipeline.cohorts import Case
from secondread_gateway.pipeline.describing import (
    count_textons,
    describe_regions,
    find_nuclei,
)
from secondread_gateway.pipeline.marks import marked
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen


@dataclass
class Fitted:
    """A recipe, and the keys of its parts. A part that it does not use has an empty key."""

    recipe: Recipe
    segmenter: str
    codebook: str = ""
    encoder: str = ""
    classifier: str = ""

    @property
    def blocks(self) -> dict[str, str]:
        """The descriptor blocks, each with the key of its part."""
        parts = {block.name: BLOCKS[block.name].part for block in self.recipe.blocks}
        return {name: part and getattr(self, part) for name, part in parts.items()}

    @classmethod
    def load(cls, run: Run, model: ModelFile) -> "Fitted":
        keys = {name: run.workspace.put_fitted(data) for name, data in model.parts.items()}
        return cls(model.manifest.recipe, **keys)

    def parts(self, run: Run) -> dict[str, bytes]:
        keys = {name: key for name, key in vars(self).items() if name != "recipe"}
        return {name: run.workspace.store.get(key) for name, key in keys.items() if key}

    def describe(self, run: Run, specimens: Sequence[Specimen], draw: bool = False) -> None:
        """Bring each specimen's tables up to date with these parts. No label is involved.

        With `draw`, the tiles of a report are drawn as they are read.
        """
        then = None
        stale = [one for one in specimens if one.described_with[0] != self.segmenter]
        if side_um := self.recipe.square_um:
            patches.choose_squares(run, specimens, side_um)
            then = patches.while_decoded(self.blocks)
        find_nuclei(run, stale, self.segmenter, draw, then)
        describe_regions(run, stale)
        if side_um:
            patches.describe_squares(run, specimens, side_um, self.blocks)
            for specimen in stale:
                specimen.described_with = self.segmenter, "", 0
            return
        patches.drop_squares(specimens)
        parts = self.segmenter, self.codebook, self.recipe.sample_px
        if self.codebook:
            settings = EncodeRequest(
                part=self.codebook, sample_px=self.recipe.sample_px, skip_damage=True
            )
            count_textons(run, [one for one in specimens if one.described_with != parts], settings)
        for specimen in specimens:
            specimen.described_with = parts
            for batch in () if self.codebook else specimen.batches:
                batch.tables.ClearField("histograms")


def fit_segmenter(
    run: Run, name: str, samples: Sequence[SlideRegions], seed: int = 0
) -> FitSegmenterResponse:
    """Only the colour mixture learns from the samples."""
    request = FitSegmenterRequest(name=name)
    if name == "gmm":
        request.MergeFrom(FitSegmenterRequest(samples=samples, seed=seed))
    return run.step("segmenter", lambda: run.segmenter.FitSegmenter(request))


def fit_codebook(run: Run, recipe: Recipe, samples: Sequence[SlideRegions]) -> str:
    request = FitCodebookRequest(
        samples=samples,
        bank=recipe.bank,
        size=recipe.size,
        normalise=recipe.normalise,
        seed=recipe.seed,
    )
    return run.step("codebook", lambda: run.texton.FitCodebook(request).part)


def fit_without_labels(run: Run, recipe: Recipe, cases: Sequence[Case]) -> Fitted:
    samples = [sample for case in cases for sample in case.samples()]
    return fit_on_samples(run, recipe, samples, all(c.image.input.embeddings for c in cases))


def fit_on_samples(
    run: Run, recipe: Recipe, samples: Sequence[SlideRegions], imported: bool
) -> Fitted:
    """Every part but the classifier. `imported` says that the slides come with embeddings."""
    encoders = EncoderRegistry(run.workspace.store)
    encoder = encoders.chosen(recipe.encoder)
    recipe = recipes.with_available_blocks(recipe, encoder.name if encoder else "", imported)
    samples = [sample for sample in samples if sample.regions]
    segmenter = fit_segmenter(run, recipe.segmenter, samples, recipe.seed)
    recipe.segmenter = segmenter.name
    fitted = Fitted(recipe, segmenter.part)
    if encoder:
        fitted.encoder = run.workspace.put_fitted(encoders.file(encoder))
    if recipe.size:
        fitted.codebook = fit_codebook(run, recipe, samples)
    return fitted


def fit_classifier(
    run: Run, recipe: Recipe, classes: Sequence[str], cases: Sequence[Case]
) -> FitResponse:
    return run.classifier.Fit(
        FitRequest(
            method=recipe.method,
            features=recipe.features,
            classes=classes,
            bags=[marked(case, classes)[0] for case in cases if case.bag.scorable],
            miss_rate=recipe.miss_rate,
            false_alarm_rate=recipe.false_alarm_rate,
            seed=recipe.seed,
        )
    )
