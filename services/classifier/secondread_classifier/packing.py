"""A model as JSON and named arrays, and back.

The dataclasses' own annotations are the format, so nothing can be written and not read. Reading
builds only the types that they name, and tries the model before handing it over.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from enum import StrEnum
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread.blocks import BLOCKS
from secondread.errors import SecondreadError
from secondread.limits import MAX_TEXTONS
from secondread.square_features import COUNT, WEIGHT
from secondread_classifier.model import COLUMNS, Model, Regions
from secondread_classifier.novelty import APPEARANCE
from secondread_classifier.patches.model import PatchModel
from secondread_classifier.patches.squares import Squares
from secondread_classifier.sources import Origin

FORMAT = 2

Arrays = dict[str, Any]


def pack(model: Model | PatchModel) -> tuple[dict[str, Any], Arrays]:
    arrays: Arrays = {}
    return {"format": FORMAT, "model": _write(model, "model", arrays)}, arrays


def unpack(settings: Mapping[str, Any], arrays: Mapping[str, Any]) -> Model | PatchModel:
    if settings.get("format") not in (1, FORMAT):
        raise SecondreadError(
            "The model's classifier is from another release of secondread. "
            "Use that release, or train the model again."
        )
    try:
        data = _from_format_1(settings) if settings["format"] == 1 else settings["model"]
        model: Model | PatchModel = _read(Model | PatchModel, data, arrays)
        _try_out(model)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise SecondreadError(
            "The model's classifier is damaged. Copy the model again, or train it again."
        ) from None
    return model


def _from_format_1(settings: Mapping[str, Any]) -> dict[str, Any]:
    """It does not say which slides its cutoffs hold for, so it has no source until calibrated."""
    model = settings["model"]
    novelty = {**model["novelty"], "columns": settings["guarded"][len(APPEARANCE) :]}
    return {**model, "novelty": novelty, "rates": model["rules"]["rates"], "sources": []}


def _write(value: Any, path: str, arrays: Arrays) -> Any:
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        written = {name: _write(getattr(value, name), f"{path}.{name}", arrays) for name in names}
        return {"type": type(value).__name__, **written}
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return path
    if isinstance(value, tuple):
        return [_write(item, f"{path}.{index}", arrays) for index, item in enumerate(value)]
    return value


def _read(kind: Any, data: Any, arrays: Mapping[str, Any]) -> Any:
    if kind in (FloatArray, IntArray):
        array = arrays[data]
        _require(array.dtype.kind == ("f" if kind == FloatArray else "i"))
        _require(np.isfinite(array).all())
        return array
    if get_origin(kind) is UnionType:
        options = {option.__name__: option for option in get_args(kind)}
        return _read(options["NoneType" if data is None else data["type"]], data, arrays)
    if get_origin(kind) is tuple:
        return tuple(_read(get_args(kind)[0], item, arrays) for item in data)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind).items()  # Only a field with a default may be absent.
        return kind(**{k: _read(t, data[k], arrays) for k, t in hints if k in data})
    if issubclass(kind, StrEnum):
        return kind(data)
    _require(isinstance(data, kind) and (kind in (str, NoneType) or np.isfinite(data)))
    return data


def _try_out(model: Model | PatchModel) -> None:
    """Sizes that do not fit together fail here, and not half-way through a slide."""
    classes, columns = len(model.references.classes), len(model.references.columns)
    _require(classes > 1 and model.references.percentiles.shape == (classes, columns, 99))
    _require(model.rates.shape == (classes,) and ((model.rates > 0) & (model.rates < 1)).all())
    for calibration in (*model.calibrations, *(source.calibration for source in model.sources)):
        _require(calibration.slopes.shape == calibration.offsets.shape == (classes - 1,))
        _require((calibration.slopes > 0).all())
    for source in model.sources:
        rules = source.rules
        _require(rules.cutoffs.shape == rules.patients.shape == (classes,))
        _require(rules.alarms.shape == (classes - 1,) and np.array_equal(rules.rates, model.rates))
        _require(source.mildness.shape == (99,))
        _require(source.look.whitening.shape == 2 * source.look.centre.shape)
        _require(0 <= source.scorer < len(model.calibrations) and source.look.limit > 0)
    with np.errstate(all="raise", under="ignore"):
        if isinstance(model, Model):
            _require(0 <= model.textons <= MAX_TEXTONS)
            histogram = np.full((1, model.textons), 1 / max(model.textons, 1))
            regions = Regions(np.ones((1, len(COLUMNS))), histogram, np.ones(1), 0)
            verdict = model.judge(regions, True).bag
        else:
            _require(len(model.scorers) == len(model.calibrations) == 2)
            _require(all(len(scorer.weights) == model.layout.size for scorer in model.scorers))
            _require(min(model.layout.widths, default=1) > 0)
            square = _one_square(dict(zip(model.layout.blocks, model.layout.widths, strict=True)))
            _require(model.layout.empty.shape == (columns,))
            _require(model.layout.bounds.shape == (2, columns))
            for scorer, evidence in zip(model.scorers, model.evidence(square), strict=True):
                _require(evidence.pooled.shape == scorer.mild.shape == (classes - 1,))
            verdict = model.judge(square, [np.zeros(1, int)], True).bag
    _require(verdict.probabilities.shape == (classes,))


def _one_square(widths: Mapping[str, int]) -> Squares:
    names = [COUNT, WEIGHT, *(f.name for block in BLOCKS.values() for f in block.columns)]
    named, zero = dict.fromkeys(names, np.ones(1)), np.zeros(1, int)

    def vectors(name: str) -> Iterator[FloatArray]:
        yield np.ones((1, widths[name]))

    return Squares(
        np.zeros((1, 2), int), zero, np.ones(1), named, widths, vectors, zero, [Origin()]
    )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError
