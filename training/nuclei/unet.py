"""A small U-Net (Ronneberger et al., 2015) with residual blocks."""

import hashlib
import io
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from secondread_segmenter.nuclei.network import weights_path


class UNet(nn.Module):
    """Colours from 0 to 255, (n, 3, h, w), to the logits of two maps, (n, 2, h, w).

    The first level is at half size, and each of its cells predicts four pixels. That keeps it to
    about 11,000 multiplications a pixel. Widths are multiples of 16, to fill vector registers.
    """

    def __init__(self) -> None:
        super().__init__()
        widths, depths = (32, 48, 64), (1, 1, 2)
        entries = [_convolution(3, widths[0], 6, 2)]
        entries += [_convolution(fine, coarse, 3, 2) for fine, coarse in pairwise(widths)]
        self.down = nn.ModuleList(
            nn.Sequential(entry, nn.ReLU(), *(_Residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.narrow = nn.ModuleList(_convolution(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_Residual(width) for width in widths[:-1])
        self.head = nn.Sequential(nn.Conv2d(widths[0], 8, 1), nn.PixelShuffle(2))
        nn.init.constant_(self.head[0].bias, -2.0)  # Most pixels are background.

    def forward(self, rgb: Tensor) -> Tensor:
        features, skips = rgb / 64 - 2.5, []
        for level in self.down:
            features = level(features)
            skips.append(features)
        for level in reversed(range(len(self.up))):
            coarse = functional.interpolate(self.narrow[level](features), scale_factor=2.0)
            features = self.up[level](skips[level] + coarse)
        return self.head(features)


def export(network: UNet, folder: Path) -> str:
    """Write ONNX: `rgb`, (1, 3, h, w), to `maps` from 0 to 1. Sides are multiples of 8.

    The file is named by its SHA-256, which is returned.
    """
    file = io.BytesIO()
    sides = {2: "height", 3: "width"}
    torch.onnx.export(
        nn.Sequential(network, nn.Sigmoid()).cpu().eval(),
        (torch.zeros(1, 3, 64, 64),),
        file,
        input_names=["rgb"],
        output_names=["maps"],
        dynamic_axes={"rgb": sides, "maps": sides},
        opset_version=17,
        dynamo=False,
    )
    sha256 = hashlib.sha256(file.getvalue()).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / weights_path(sha256).name).write_bytes(file.getvalue())
    return sha256


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = _convolution(width, width, 3)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.convolution(features))


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))
