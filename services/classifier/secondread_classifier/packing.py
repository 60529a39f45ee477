"""A model as JSON and named arrays, and back.

The dataclasses' own annotations are the format, so nothing can be written and not read. Reading
builds only the types that they name, and tries the model before handing it over.
"""

import dataclasses
from collections.abc import Mapping
from enum import StrEnum
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread.errors import SecondreadError
from secondread.limits import MAX_TEXTONS
from secondread_classifier.model import COLUMNS, Model, Regions
from secondread_classifier.novelty import APPEARANCE, MORPHOLOGY

FORMAT = 1

Arrays = dict[str, Any]


def pack(model: Model) -> tuple[dict[str, Any], Arrays]:
    arrays: Arrays = {}
    settings = {"format": FORMAT, "guarded": [*APPEARANCE, *MORPHOLOGY]}
    return settings | {"model": _write(model, "model", arrays)}, arrays


def unpack(settings: Mapping[str, Any], arrays: Mapping[str, Any]) -> Model:
    if settings.get("format") != FORMAT or settings.get("guarded") != [*APPEARANCE, *MORPHOLOGY]:
        raise SecondreadError(
            "The model's classifier is from another release of secondread. "
            "Use that release, or train the model again."
        )
    try:
        model: Model = _read(Model, settings["model"], arrays)
        _try_out(model)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise SecondreadError(
            "The model's classifier is damaged. Copy the model again, or train it again."
        ) from None
    return model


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


def _try_out(model: Model) -> None:
    """Sizes that do not fit together fail here, and not half-way through a slide."""
    rules, references = model.rules, model.references
    classes, columns = len(references.classes), len(references.columns)
    _require(classes > 1 and 0 <= model.textons <= MAX_TEXTONS)
    _require(rules.cutoffs.shape == rules.patients.shape == rules.rates.shape == (classes,))
    _require(rules.alarms.shape == model.calibration.slopes.shape == (classes - 1,))
    _require(references.percentiles.shape == (classes, columns, 99))
    _require((model.calibration.slopes > 0).all() and ((rules.rates > 0) & (rules.rates < 1)).all())
    histogram = np.full((1, model.textons), 1 / max(model.textons, 1))
    with np.errstate(all="raise", under="ignore"):
        verdict = model.judge(Regions(np.ones((1, len(COLUMNS))), histogram, np.ones(1), 0), True)
    _require(verdict.probabilities.shape == (classes,))


def _require(condition: object) -> None:
    if not condition:
        raise ValueError
