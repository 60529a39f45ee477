"""One table of the descriptors of every region of a cohort."""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from secondread.errors import SecondreadError
from secondread.features import FEATURES
from secondread.messages import outline_um
from secondread.store.descriptors import to_matrix
from secondread.v1.common_pb2 import CohortImage, RegionKind
from secondread.v1.jobs_pb2 import FeatureExport, Job
from secondread_gateway.models import recipes
from secondread_gateway.models.files import ModelFile
from secondread_gateway.pipeline import cohorts, exports
from secondread_gateway.pipeline.descriptors import column_names, region_means
from secondread_gateway.pipeline.fitting import Fitted, fit_on_samples
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen


def export_features(run: Run, export: FeatureExport, model: ModelFile | None) -> Job:
    """With no model, a codebook is fitted on the cohort itself."""
    images = export.cohort
    specimens = cohorts.survey_images(run, images, drawn=not export.recipe.auto_regions)
    if model:
        fitted = Fitted.load(run, model)
    else:
        samples, imported = [one.sample for one in specimens], bool(images[0].input.embeddings)
        fitted = fit_on_samples(run, recipes.complete(export.recipe), samples, imported)
    fitted.describe(run, specimens)
    cohorts.require_sound(specimens)
    pairs = [(image, one) for image, one in zip(images, specimens, strict=True) if one.regions]
    if not pairs:
        raise SecondreadError("No image of the cohort has any tissue.")
    if empty := len(images) - len(pairs):
        run.notes.append(f"{empty} of {len(images)} images have no tissue, and so no rows.")
    with ExitStack() as stack:
        file = stack.enter_context(run.workspace.store.writing(run.output("features.parquet")))
        writer = None
        for image, specimen in pairs:
            table = _table(run, image, specimen, fitted)
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
            if table.schema != writer.schema:
                raise SecondreadError(
                    f"Slide {image.input.slide_id} has embeddings of another length than the "
                    "first slide's. Make them all with one encoder."
                )
            writer.write_table(table)
    return Job()


def _table(run: Run, image: CohortImage, specimen: Specimen, fitted: Fitted) -> pa.Table:
    """A block's columns are named for it, as in `textons_12`."""
    regions, frame = specimen.regions, specimen.survey.frame
    ids, places = [region.id for region in regions], {p.region_id: p for p in specimen.places}
    owners = [places[number].entry if places else image for number in ids]
    drawn = dict(enumerate((one.name for one in specimen.input.annotations.regions), 1))
    centres = shapely.get_coordinates(shapely.centroid([outline_um(one) for one in regions]))
    named = exports.region_features(run, specimen)
    columns = {
        "slide": [image.input.slide_id] * len(ids),
        "patient": [owner.patient for owner in owners],
        "label": [owner.label for owner in owners],
        "image": [image.input.sha256] * len(ids),
        "region": ids,
        "name": [places[number].name if places else drawn.get(number, "") for number in ids],
        "kind": [RegionKind.Name(region.kind).lower() for region in regions],
        "x": centres[:, 0] / frame.mpp_x,
        "y": centres[:, 1] / frame.mpp_y,
        "area_um2": [region.area_um2 for region in regions],
        "nuclei": [state.nuclei for batch in specimen.batches for state in batch.states],
    }
    groups = {"": (np.array([named[number] for number in ids]), [f.name for f in FEATURES])}
    grids = [ground.grid for ground in specimen.grounds.values() if ground.grid]
    for block in fitted.blocks:
        means = {n: mean for grid in grids for n, mean in region_means(run, grid, block).items()}
        if not means:
            raise SecondreadError(f"Slide {image.input.slide_id} has no usable tissue. Remove it.")
        blank = np.full_like(next(iter(means.values())), np.nan)
        names = column_names(run, next(grid for grid in grids if grid.batches), block)
        groups[f"{block}_"] = np.array([means.get(number, blank) for number in ids]), names
    if keys := [b.tables.histograms for b in specimen.batches if b.tables.histograms]:
        tables = (run.workspace.table(key, ["histogram"]) for key in keys)
        groups["textons_"] = np.concatenate([to_matrix(table) for table in tables]), []
    for prefix, (values, names) in groups.items():
        for name, column in zip(names or range(values.shape[1]), values.T, strict=True):
            columns[f"{prefix}{name}"] = pa.array(column, pa.float32(), from_pandas=True)
    return pa.table(columns)
