"""A model's card: what its manifest says, in words."""

from typing import TYPE_CHECKING

from secondread.blocks import BLOCKS

if TYPE_CHECKING:
    from secondread.v1.common_pb2 import Source
    from secondread.v1.models_pb2 import Manifest, Model

PATIENTS_ASSUMED = (
    "Each slide was taken as its own patient. If any share one, say so in a `patient` column: "
    "the figures are too good without it."
)
MODEL_PATIENTS_ASSUMED = (
    "The model's cohort had no `patient` column. If any of its slides shared a patient, the "
    "model errs more often than its error rates say."
)
_FIGURES = {"auc": "AUC"}


def name_of(model: "Model") -> str:
    """Its name, or else the start of its hash."""
    return model.manifest.name or model.sha256[:12]


def date_of(manifest: "Manifest") -> str:
    """Empty for format 1, which has none."""
    return manifest.create_time.ToJsonString()[:10] if manifest.HasField("create_time") else ""


def state_of(model: "Model") -> str:
    marks = {"default": model.is_default, "retired": model.retired}
    marks |= {"advisory": model.manifest.advisory, "synthetic": model.manifest.synthetic}
    return ", ".join(name for name, on in marks.items() if on)


def sources_of(manifest: "Manifest") -> list[str]:
    def words(source: "Source") -> str:
        counts = zip(source.patients, manifest.classes, strict=False)
        return (
            f"{source.origin.scanner or 'an unnamed scanner'} at {source.origin.mpp:.3g} µm per "
            f"pixel; patients: {', '.join(f'{count} {name}' for count, name in counts)}"
        )

    return list(map(words, manifest.sources)) or ["none: it decides only after `calibrate`"]


def card(model: "Model") -> dict[str, list[str]]:
    """Each heading with its lines. Those with nothing to say are left out."""
    manifest, recipe = model.manifest, model.manifest.recipe
    encoder = manifest.encoder

    def cohort(name: str) -> str:
        slides = f", {manifest.slides[name]} slides or cores" if name in manifest.slides else ""
        return f"{name}: {manifest.patients.get(name, 0)} patients{slides}"

    reads = ", ".join(BLOCKS[block.name].title for block in recipe.blocks if block.name in BLOCKS)
    reads = reads or f"{recipe.features} features of whole regions"
    figures = ", ".join(
        f"{_FIGURES.get(name, name.replace('_', ' '))} {value:.3f}"
        for name, value in sorted(manifest.held_out.items())
    )
    lines = {
        "name": [manifest.name],
        "model": [model.sha256],
        "date": [date_of(manifest)],
        "release": [f"{manifest.software_version}, format {manifest.format}"],
        "state": [state_of(model)],
        "classes": [f"{', '.join(manifest.classes)} (mildest first)"],
        "method": [f"{recipe.method}, on {reads}"],
        "encoder": [encoder.name and f"{encoder.name}, at {encoder.mpp:.3g} µm per pixel"],
        "cohort": [
            *map(cohort, manifest.classes),
            f"{manifest.marked_regions} marked regions" * bool(manifest.marked_regions),
        ],
        "sources": sources_of(manifest),
        "error rates": [
            f"up to {recipe.miss_rate:.0%} of a worse class decided as milder, and "
            f"{recipe.false_alarm_rate:.0%} of {manifest.classes[0]} as worse"
        ]
        * (bool(manifest.sources) and not manifest.advisory),
        "held out": [figures and f"{figures}, on folds of the training patients"],
        "notes": [MODEL_PATIENTS_ASSUMED * manifest.patients_assumed, *manifest.notes],
    }
    return {heading: list(filter(None, texts)) for heading, texts in lines.items() if any(texts)}
