"""Other laboratories, simulated: shape, stain, optics and compression. Batches are (n, c, h, w)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

CROP_PX = 96
"""The side of a training crop, at the network's 0.5 µm per pixel."""

_STAINS = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.05, 0.45, 0.89]])
"""Haematoxylin, eosin, and the saffron that colours TNBC's collagen."""
_UNMIX = torch.linalg.inv(_STAINS)
_YCC = torch.tensor([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]).T
_RGB = torch.linalg.inv(_YCC)


def augment(examples: Tensor, strength: Tensor) -> tuple[Tensor, Tensor]:
    """Crops with colours from 0 to 255, and their maps from 0 to 1.

    `examples` is (n, 5, 512, 512) at 0.25 µm per pixel. `strength`, (n, 1, 1, 1), is 1 for a full
    change of stain and 0 for none.
    """
    crops = _warp(examples) / 255
    rgb, maps = crops[:, :3], crops[:, 3:]
    rgb = restain(rgb, maps[:, :1], strength * _chance(rgb, 0.9))
    rgb = _defocus(rgb, strength)
    rgb = rgb + torch.randn_like(rgb) * _uniform(rgb, 0, 0.18) ** 2
    rgb = torch.lerp(rgb, _jpeg(rgb), _chance(rgb, 0.4))
    return rgb.clamp(0, 1) * 255, maps


def restain(rgb: Tensor, inside: Tensor, strength: Tensor) -> Tensor:
    """Unmix the stains, change their amounts and colours, and light the result anew."""
    density = -rgb.clamp(min=0.01).log() - 0.07
    amounts = _mix(density, _UNMIX)
    gain = torch.cat(
        [_uniform(rgb, -0.6, 1.05), _uniform(rgb, -0.8, 1.3), _uniform(rgb, -1.0, 0.9)], 1
    )
    gain = gain + 0.15 * _smooth_noise(rgb, 3, 3)
    nuclear = _chance(rgb, 0.5) * functional.avg_pool2d(inside, 3, 1, 1)
    gain[:, :1] += nuclear * (_uniform(rgb, -0.15, 0.45) + 0.15 * _smooth_noise(rgb, 1, 10))
    contrast = (_uniform(rgb, -0.25, 0.35, 3) * strength).exp()
    amounts = amounts.sign() * 0.35 * (amounts.abs() / 0.35) ** contrast * (gain * strength).exp()

    stains = _STAINS.to(rgb.device, non_blocking=True).repeat(len(rgb), 1, 1)
    share = strength[:, 0]
    stains[:, 1:2] += share * _uniform(rgb, 0, 0.3, 3)[:, None, :, 0, 0] * (stains[:, 1:2] < 0.5)
    no_saffron = share * _uniform(rgb, 0, 2.5).clamp(max=1)[:, 0]
    stains[:, 2:] = torch.lerp(stains[:, 2:], stains[:, 1:2] * 0.7, no_saffron)
    stains = stains * (0.13 * share * torch.randn_like(stains)).exp()
    density = torch.einsum("nchw,ncd->ndhw", amounts, stains)
    grey = density.mean(1, keepdim=True)
    density = torch.lerp(grey, density, (_uniform(rgb, -0.6, 0.25) * strength).exp())

    tint = _chance(rgb, 0.3) * (_uniform(rgb, 0, 0.2) + _uniform(rgb, -0.08, 0.12, 3))
    light = 0.07 + strength * (_uniform(rgb, -0.1, 0.03) + tint)
    flare = strength * _uniform(rgb, 0, 0.4) ** 2
    return (torch.lerp((-density).exp(), torch.ones_like(rgb), flare) * (-light).exp()).clamp(0, 1)


def _warp(examples: Tensor) -> Tensor:
    """Turn, flip, zoom, stretch and bend; then average down to 0.5 µm per pixel."""
    span = 2 * CROP_PX / examples.shape[-1] * _uniform(examples, -0.3, 0.3).exp()
    stretch, turn = _uniform(examples, -0.15, 0.15).exp(), _uniform(examples, 0, 2 * math.pi)
    steps = torch.linspace(-1, 1, 2 * CROP_PX, device=examples.device)
    x = steps * span * stretch * (2 * _chance(examples, 0.5) - 1)
    y = steps[:, None] * span / stretch
    grid = torch.cat([x * turn.cos() - y * turn.sin(), x * turn.sin() + y * turn.cos()], 1)
    grid = grid + _uniform(examples, -0.75, 0.75, 2) + 0.012 * _smooth_noise(grid, 2, 8)
    warped = functional.grid_sample(
        examples.float(), grid.permute(0, 2, 3, 1), "nearest", "reflection", align_corners=False
    )
    return functional.avg_pool2d(warped, 2)


def _defocus(rgb: Tensor, strength: Tensor) -> Tensor:
    """Blur by up to 0.9 µm, or sharpen as scanners do."""
    sigma_px = 0.5 + _uniform(rgb, 0, 1) ** 2 * 1.3 * strength
    taps = (-0.5 * (torch.arange(-4, 5, device=rgb.device) / sigma_px) ** 2).exp()
    taps = (taps / taps.sum(-1, keepdim=True)).repeat_interleave(3, 0)
    planes = functional.pad(rgb, (4, 4, 4, 4), "reflect").flatten(0, 1)[None]
    for kernel in (taps, taps.transpose(2, 3)):
        planes = functional.conv2d(planes, kernel, groups=len(taps))
    return torch.lerp(rgb, planes.view_as(rgb), _uniform(rgb, -1, 2).clamp(max=1))


def _jpeg(rgb: Tensor) -> Tensor:
    """JPEG's losses: chroma at half size, and rounded cosine coefficients of 8 x 8 blocks."""
    ycc = _mix(rgb, _YCC)
    coarseness = _uniform(rgb, 0.1, 1.0)
    chroma = _quantise(functional.avg_pool2d(ycc[:, 1:], 2), 1.5 * coarseness)
    chroma = functional.interpolate(chroma, scale_factor=2, mode="bilinear")
    return _mix(torch.cat([_quantise(ycc[:, :1], coarseness), chroma], 1), _RGB)


def _quantise(planes: Tensor, coarseness: Tensor) -> Tensor:
    index = torch.arange(8, device=planes.device)
    basis = functional.normalize(torch.cos(math.pi / 8 * index[:, None] * (index + 0.5)), dim=1)
    basis = torch.kron(basis, basis)
    step = coarseness[:, None] * (10 + 6 * (index + index[:, None])).view(64, 1, 1) / 255
    blocks = functional.pixel_unshuffle(planes, 8).unflatten(1, (-1, 64))
    rounded = (torch.einsum("kp,ncphw->nckhw", basis, blocks) / step).round() * step
    return functional.pixel_shuffle(
        torch.einsum("kp,nckhw->ncphw", basis, rounded).flatten(1, 2), 8
    )


def _mix(planes: Tensor, matrix: Tensor) -> Tensor:
    return torch.einsum("nchw,cd->ndhw", planes, matrix.to(planes.device, non_blocking=True))


def _uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(len(like), channels, 1, 1, device=like.device).uniform_(low, high)


def _chance(like: Tensor, probability: float) -> Tensor:
    return (_uniform(like, 0, 1) < probability).float()


def _smooth_noise(like: Tensor, channels: int, knots: int) -> Tensor:
    noise = torch.randn(len(like), channels, knots, knots, device=like.device)
    return functional.interpolate(noise, like.shape[-2:], mode="bilinear")
