"""Filling in a recipe: what was asked for, then the preset, then the method's defaults."""

from collections.abc import Collection

from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_TEXTONS
from secondread.methods import METHODS
from secondread.v1.models_pb2 import Recipe

BANKS = ("lm", "gabor", "schmid", "mr8")
SEGMENTERS = ("network", "stain", "gmm")
_PAPER_TEXTONS = Recipe(bank="lm", size=4000, sample_px=0, normalise=False)
_QUICK_TEXTONS = Recipe(bank="lm", size=128, sample_px=8192, normalise=True)
_PRESETS = {
    "dundar2011": Recipe(method="mil-svm", segmenter="gmm"),
    "yang2009": Recipe(method="gentle-boost", bank="lm", size=4000, sample_px=0, normalise=False),
}


def complete(asked: Recipe, method: str = "") -> Recipe:
    """Every setting that the method uses. With no textons, `size` is 0."""
    require_one_of(asked.preset, _PRESETS, "--preset")
    chosen = _layered(Recipe(method="auto"), _PRESETS.get(asked.preset, Recipe()), asked)
    chosen.method = method or chosen.method
    require_one_of(chosen.method, METHODS, "--method")
    require_one_of(chosen.features, METHODS[chosen.method], f"With {chosen.method}, --features")
    require_one_of(chosen.segmenter, SEGMENTERS, "--segmenter")
    check_codebook(chosen.bank, chosen.size)
    recipe = _layered(
        _QUICK_TEXTONS if chosen.method == "auto" else _PAPER_TEXTONS,
        Recipe(features=METHODS[chosen.method][0], miss_rate=0.05, false_alarm_rate=0.2),
        chosen,
    )
    if not (0 < recipe.miss_rate < 0.5 and 0 < recipe.false_alarm_rate < 0.5):
        raise SecondreadError("--miss-rate and --false-alarm-rate are shares, between 0 and 0.5.")
    if recipe.features not in ("textons", "all"):
        for field in ("bank", "size", "sample_px", "normalise"):
            recipe.ClearField(field)
    return recipe


def paper_codebook(asked: Recipe) -> Recipe:
    """A codebook on its own has the array paper's settings, but for those asked for."""
    return _layered(_PAPER_TEXTONS, asked)


def check_codebook(bank: str, size: int) -> None:
    require_one_of(bank, BANKS, "--bank")
    if size > MAX_TEXTONS:
        raise SecondreadError(f"--size is at most {MAX_TEXTONS:,}.", Code.TOO_LARGE)


def require_one_of(value: str, allowed: Collection[str], option: str) -> None:
    if value and value not in allowed:
        raise SecondreadError(f"{option} is one of {', '.join(allowed)}; not {value[:40]!r}.")


def _layered(*layers: Recipe) -> Recipe:
    recipe = Recipe()
    for layer in layers:
        recipe.MergeFrom(layer)
    return recipe
