"""Converting a pretrained model to an encoder file, and checking it against the original."""

import hashlib
import json
import logging
import math
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from secondread import synthetic
from secondread.arrays import ByteArray, FloatArray
from secondread.encoders import pretrained
from secondread.encoders.files import EncoderFile, check_input, check_name
from secondread.encoders.network import INPUT, Network
from secondread.errors import Code, SecondreadError
from secondread.inference.sessions import BATCH
from secondread.limits import MAX_ENCODER_BYTES, MAX_MPP
from secondread.store.sources import content_hash
from secondread.v1.models_pb2 import Encoder

DEPTHS = ((1, 2), (2, 3), (5, 6))
"""The layers kept, as shares of the depth. Later ones are tuned to the pretraining task."""
CELL_UM = 32.0
"""What one cell of the middle map spans, unless a resolution is given."""
LEAST_CORRELATION = {8: 0.97, 32: 0.999}
"""With the original's maps, for each width of weights."""


def convert(
    source: str,
    name: str | None = None,
    mpp: float | None = None,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    options: Mapping[str, str] | None = None,
) -> EncoderFile:
    """Whatever is not given comes from the model's own files."""
    name = check_name(name or Path(source).resolve().name)
    try:
        import torch

        folder = pretrained.fetch(source)
        model = pretrained.load(folder, options or {})
    except ImportError as error:
        extra = "timm" if error.name in ("timm", "torchvision") else "encoders"
        raise SecondreadError(
            f'Converting it needs {error.name or "PyTorch"}. Run `pip install ".[{extra}]"` in '
            "secondread's folder, or add a file that `secondread encoders convert` wrote.",
            Code.NOT_READY,
        ) from None
    side_px, mean, std = size or model.side_px, mean or model.mean, std or model.std
    if not (side_px and mean and std):
        raise SecondreadError("It does not state its input. Give --size, --mean and --std.")
    if not (len(mean) == len(std) == 3 and all(0 < one <= 1 for one in std)) or not all(
        0 <= one <= 1 for one in mean
    ):
        raise SecondreadError("--mean and --std are each three shares, such as 0.5,0.5,0.5.")
    check_input(side_px, mpp)
    module, image = _feature_maps(model, mean, std), _tissue(side_px)
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        try:
            expected = [layer.numpy() for layer in module(torch.from_numpy(image))]
            path = _export(module, torch.from_numpy(image[:, ::-1].copy()), Path(scratch))
        except Exception as error:  # Each architecture fails in its own way.
            raise SecondreadError(
                f"It could not be converted at {side_px} pixels ({pretrained.first_line(error)}). "
                "Check --size against its card."
            ) from None
        stride_px = side_px / expected[len(expected) // 2].shape[-1]
        mpp = mpp or min(CELL_UM / stride_px, MAX_MPP)
        bits, onnx = _smallest_faithful(path, image, expected, mpp)
    settings = [side_px, mpp, list(mean), list(std), DEPTHS, options or {}]
    weights = content_hash(pretrained.weight_files(folder))
    encoder = Encoder(
        name=name,
        source="" if Path(source).is_dir() else source,
        fingerprint=hashlib.sha256(
            json.dumps([weights, settings], sort_keys=True).encode()
        ).hexdigest(),
        mpp=mpp,
        side_px=side_px,
        channels=[layer.shape[1] for layer in expected],
        weight_bits=bits,
    )
    return EncoderFile(encoder, onnx)


def correlation(found: FloatArray, expected: FloatArray) -> float:
    """Of two (images, channels, rows, columns) maps, about each channel's own mean."""
    a, b = ((one - one.mean((2, 3), keepdims=True)).ravel() for one in (found, expected))
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-30))


def _feature_maps(model: pretrained.Pretrained, mean: Sequence[float], std: Sequence[float]) -> Any:
    """A module from RGB bytes to the maps kept. Exporting drops the layers after them."""
    import torch

    shift, scale = (torch.tensor(list(one)).view(3, 1, 1) * 255.0 for one in (mean, std))

    def forward(rgb: Any) -> tuple[Any, ...]:
        layers = model.layers((rgb.float().permute(0, 3, 1, 2) - shift) / scale)
        kept = {math.ceil(len(layers) * part / whole) - 1 for part, whole in DEPTHS}
        return tuple(layers[index] for index in sorted(kept))

    module = torch.nn.ModuleList([model.module]).eval()
    module.forward = forward
    return module


def _tissue(side_px: int) -> ByteArray:
    """(1, side, side, 3) of generated tissue."""
    return synthetic.field(True, 1, width_px=side_px, height_px=side_px).rgb[None].copy()


def _export(module: Any, example: Any, folder: Path) -> Path:
    import torch

    with warnings.catch_warnings(action="ignore"):  # Of sizes fixed by tracing, as is wanted.
        path = folder / "32.onnx"
        torch.onnx.export(
            module,
            (example,),
            str(path),
            input_names=[INPUT],
            opset_version=18,
            dynamo=False,
            dynamic_axes={INPUT: {0: BATCH}},
        )
    return path


def _smallest_faithful(
    path: Path, image: ByteArray, expected: Sequence[FloatArray], mpp: float
) -> tuple[int, bytes]:
    """8-bit weights if they halve the file and agree with the original; else 32-bit."""
    full_bytes = sum(file.stat().st_size for file in path.parent.iterdir())
    small = _quantise(path)
    candidates = [(8, small)] * (small.stat().st_size < full_bytes / 2)
    candidates += [(32, path)] * (full_bytes <= MAX_ENCODER_BYTES)
    for bits, file in candidates:
        onnx = file.read_bytes()
        found = Network(onnx, image.shape[1], mpp).maps(image)
        if min(map(correlation, found, expected)) >= LEAST_CORRELATION[bits]:
            return bits, onnx
    raise SecondreadError(
        f"No conversion of it under {MAX_ENCODER_BYTES >> 20:,} MiB gave the original's maps. "
        "Choose another model."
    )


def _quantise(path: Path) -> Path:
    """Only matrix products: integer convolutions are slower than the others."""
    from onnxruntime.quantization import quantize_dynamic

    small = path.with_name("8.onnx")
    logging.disable(logging.WARNING)  # It advises, on the root logger, a step that is not needed.
    try:
        # Without VNNI, sums of full-range products overflow.
        quantize_dynamic(path, small, ["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)
    return small
