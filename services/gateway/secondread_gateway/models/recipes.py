"""Filling in a recipe: what was asked for, then the preset, then the method's defaults."""

from collections.abc import Collection, Iterable

from secondread.blocks import BLOCKS, LEARNT_BLOCKS, SQUARE_UM, WEIGHING_BLOCK
from secondread.encoders import NO_ENCODER
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_TEXTONS
from secondread.methods import FALSE_ALARM_RATE, METHODS, MISS_RATE
from secondread.v1.models_pb2 import DescriptorBlock, Recipe

BANKS = ("lm", "gabor", "schmid", "mr8")
SEGMENTERS = ("network", "stain", "gmm")
_PAPER_TEXTONS = Recipe(bank="lm", size=4000, sample_px=0, normalise=False)
_QUICK_TEXTONS = Recipe(bank="lm", size=128, sample_px=8192, normalise=True)
_PRESETS = {
    "dundar2011": Recipe(method="mil-svm", segmenter="gmm"),
    "yang2009": Recipe(method="gentle-boost", bank="lm", size=4000, sample_px=0, normalise=False),
}


def complete(asked: Recipe, method: str = "") -> Recipe:
    """Every setting that the method uses. With no textons, `size` is 0.

    `blocks` are all that it could use: see `with_available_blocks`.
    """
    require_one_of(asked.preset, _PRESETS, "--preset")
    chosen = _layered(Recipe(method="auto"), _PRESETS.get(asked.preset, Recipe()), asked)
    chosen.method = method or chosen.method
    require_one_of(chosen.method, METHODS, "--method")
    require_one_of(chosen.features, METHODS[chosen.method], f"With {chosen.method}, --features")
    require_one_of(chosen.segmenter, SEGMENTERS, "--segmenter")
    check_codebook(chosen.bank, chosen.size)
    recipe = _layered(
        _QUICK_TEXTONS if chosen.method == "auto" else _PAPER_TEXTONS,
        Recipe(features=METHODS[chosen.method][0]),
        Recipe(miss_rate=MISS_RATE, false_alarm_rate=FALSE_ALARM_RATE),
        chosen,
    )
    if not (0 < recipe.miss_rate < 0.5 and 0 < recipe.false_alarm_rate < 0.5):
        raise SecondreadError("--miss-rate and --false-alarm-rate are shares, between 0 and 0.5.")
    on_squares = recipe.method == "auto"
    if on_squares and not chosen.features and (chosen.bank or chosen.size):
        recipe.features = "all"
    names = dict.fromkeys((WEIGHING_BLOCK, *LEARNT_BLOCKS[recipe.features]) if on_squares else ())
    recipe.square_um = SQUARE_UM * on_squares
    _set_blocks(recipe, names)
    parts = {BLOCKS[name].part for name in names}
    if not ("codebook" in parts if on_squares else recipe.features == "textons"):
        for field in ("bank", "size", "sample_px", "normalise"):
            recipe.ClearField(field)
    if on_squares:
        recipe.ClearField("sample_px")
    if "encoder" not in parts:
        recipe.encoder = NO_ENCODER
    return recipe


def with_available_blocks(recipe: Recipe, encoder: str, imported: bool) -> Recipe:
    """A complete recipe, less the blocks that have no encoder or no files to read."""
    blocks = [BLOCKS[block.name] for block in recipe.blocks]
    blocks = [block for block in blocks if encoder or block.part != "encoder"]
    blocks = [block for block in blocks if imported or not block.from_file]
    if recipe.blocks and not any(block.name in LEARNT_BLOCKS[recipe.features] for block in blocks):
        raise SecondreadError(
            f"--features {recipe.features} needs an encoder or an `embeddings` column. Add an "
            "encoder with `secondread encoders add`."
        )
    available = _layered(recipe, Recipe(encoder=encoder or NO_ENCODER))
    _set_blocks(available, [block.name for block in blocks])
    return available


def descriptors_of(recipe: Recipe) -> bytes:
    """Equal for two complete recipes of one evaluation if they describe slides alike."""
    shared = _layered(recipe)
    shared.method = shared.features = ""
    return shared.SerializeToString(deterministic=True)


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


def _set_blocks(recipe: Recipe, names: Iterable[str]) -> None:
    del recipe.blocks[:]
    recipe.blocks.extend(DescriptorBlock(name=name, version=BLOCKS[name].version) for name in names)


def _layered(*layers: Recipe) -> Recipe:
    recipe = Recipe()
    for layer in layers:
        recipe.MergeFrom(layer)
    return recipe
