"""A transformers or timm model, from Hugging Face or a folder. No code that it ships is run."""

import ast
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from secondread.errors import Code, SecondreadError

_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class Pretrained:
    """`layers` gives each layer's (1, channels, rows, columns) for a normalised image.

    The input's size and normalisation are None where the model's files do not state them.
    """

    module: Any
    layers: Callable[[Any], Sequence[Any]]
    side_px: int | None
    mean: Sequence[float] | None
    std: Sequence[float] | None


def fetch(source: str) -> Path:
    """The folder that `source` names, or else the download of that repository."""
    if Path(source).is_dir():
        return Path(source)
    import huggingface_hub

    try:
        for weights in _WEIGHTS:
            found = huggingface_hub.snapshot_download(source, allow_patterns=["*.json", weights])
            if weight_files(Path(found)):
                break
    except Exception as error:  # Its own, its HTTP client's, and the disk's.
        raise SecondreadError(
            f"It is not a folder, and Hugging Face did not give it ({first_line(error)}). Check "
            "the name; for a gated model, accept its licence and set HF_TOKEN. With no network, "
            "run `secondread encoders convert` elsewhere and add the file that it writes.",
            Code.NOT_FOUND,
        ) from None
    return Path(found)


def weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)), [])


def load(folder: Path, options: Mapping[str, str]) -> Pretrained:
    """`options` are passed to the library as it builds the model."""
    if not (weight_files(folder) and (folder / "config.json").is_file()):
        raise SecondreadError(
            "A model is config.json with model.safetensors or pytorch_model.bin, as "
            "`save_pretrained` or timm's `save_for_hf` writes them. One of these is missing."
        )
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return (_timm if "architecture" in config else _transformers)(folder, options)
    except (ImportError, SecondreadError):
        raise
    except Exception as error:  # Each architecture fails in its own way.
        raise SecondreadError(
            f"It could not be loaded ({first_line(error)}). If its card builds it with "
            "arguments, give each as --option NAME=VALUE."
        ) from None


def _timm(folder: Path, options: Mapping[str, str]) -> Pretrained:
    import timm
    import torch

    arguments = {name: _value(text, timm.layers, torch.nn) for name, text in options.items()}
    name = f"local-dir:{folder}"
    model = timm.create_model(name, pretrained=True, **arguments)
    stated = model.pretrained_cfg
    if hasattr(model, "forward_intermediates"):

        def layers(image: Any) -> Any:
            return model.forward_intermediates(image, intermediates_only=True)

    else:
        layers = model = timm.create_model(name, pretrained=True, features_only=True, **arguments)
    return Pretrained(model, layers, stated["input_size"][-1], stated["mean"], stated["std"])


def _transformers(folder: Path, options: Mapping[str, str]) -> Pretrained:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    whole, report = transformers.AutoModel.from_pretrained(
        folder,
        trust_remote_code=False,
        attn_implementation="eager",
        output_loading_info=True,
        **{name: _value(text) for name, text in options.items()},
    )
    if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name):
        raise SecondreadError(f"Its weights lack {missing[0]}, so part of it would be random.")
    model = getattr(whole, "vision_model", whole).float()
    if model.main_input_name != "pixel_values":
        raise SecondreadError("It does not take images. Choose an image model.")

    def layers(image: Any) -> list[Any]:
        embedded, *states = model(pixel_values=image, output_hidden_states=True).hidden_states
        return [_as_map(state) for state in states or [embedded]]

    path = folder / "preprocessor_config.json"
    stated = json.loads(path.read_bytes()) if path.is_file() else {}
    if not stated.get("do_normalize", True):
        stated |= {"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}
    cropped = stated.get("do_center_crop", True) and stated.get("crop_size")
    size = cropped or stated.get("size") or getattr(model.config, "image_size", None)
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    return Pretrained(model, layers, size, stated.get("image_mean"), stated.get("image_std"))


def _as_map(state: Any) -> Any:
    """A transformer's tokens as a square map, less its class and register tokens."""
    if state.ndim == 4:
        channels_last = int(state.shape[2]) != int(state.shape[3])
        return state.permute(0, 3, 1, 2) if channels_last else state
    side = math.isqrt(int(state.shape[1]))
    return state[:, -side * side :].transpose(1, 2).reshape(-1, int(state.shape[2]), side, side)


def _value(text: str, *namespaces: Any) -> Any:
    """A Python literal, or a layer by its name, such as SwiGLUPacked. Else the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        name = text.rpartition(".")[2]
        return next((getattr(one, name) for one in namespaces if hasattr(one, name)), text)


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".strip().splitlines()[0][:200]
