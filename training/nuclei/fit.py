"""The training loop."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.nuclei.augment import augment


@dataclass(frozen=True)
class Source:
    """Examples, (n, 5, 512, 512); their share of a batch; and how far their stain is changed."""

    examples: Tensor
    share: float
    strength: float = 1.0


def fit(network: nn.Module, sources: list[Source], steps: int, batch: int, rate: float) -> None:
    """Train in place, on the device that holds the network."""
    device = next(network.parameters()).device
    examples = torch.cat([source.examples for source in sources]).to(device)
    # Fields with more nuclei are drawn more often.
    cover = [source.examples[:, 3, ::8, ::8].float().mean((1, 2)) + 20 for source in sources]
    odds = torch.cat([s.share * c / c.sum() for s, c in zip(sources, cover, strict=True)])
    strengths = torch.cat([torch.full((len(s.examples), 1, 1, 1), s.strength) for s in sources])
    odds, strengths = odds.to(device), strengths.to(device)

    network.to(memory_format=torch.channels_last).train()
    # Muon needs far fewer steps than Adam, but takes only matrices: it gets views of the kernels.
    kernels = [p for name, p in network.named_parameters() if p.ndim == 4 and "head" not in name]
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    others = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    optimisers = (
        torch.optim.Muon(matrices, weight_decay=0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0, fused=True),
    )
    for step in range(1, steps + 1):
        chosen = torch.multinomial(odds, batch, replacement=True)
        rgb, maps = augment(examples.index_select(0, chosen), strengths[chosen])
        with torch.autocast(device.type, torch.bfloat16):
            logits = network(rgb.contiguous(memory_format=torch.channels_last))
        loss = _loss(logits.float(), maps)
        network.zero_grad()
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = _as_matrix(kernel.grad)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(step / 30, 1, 1.4 * (1 - step / steps))
            optimiser.step()
        if step % max(steps // 5, 1) == 0:
            print(f"step {step} of {steps}: loss {loss.item():.4f}", flush=True)
    network.eval()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _loss(logits: Tensor, maps: Tensor) -> Tensor:
    """Cross-entropy on both maps, Dice on the inside, and the hills' slopes, which part nuclei."""
    entropy = functional.binary_cross_entropy_with_logits(logits, maps, reduction="none")
    inside, hills = maps.unbind(1)
    found, heights = logits.sigmoid().unbind(1)
    dice = ((found - inside) ** 2).sum() / (found**2 + inside**2).sum()
    error = heights - hills
    slopes = (error.diff(dim=1) ** 2).mean() + (error.diff(dim=2) ** 2).mean()
    return entropy[:, 0].mean() + (entropy[:, 1] * (1 + 2 * inside)).mean() + dice + 20 * slopes
