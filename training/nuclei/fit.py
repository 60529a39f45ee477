"""The training loop, and labelling fields with a trained teacher."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.nuclei.augment import augment, restain


@dataclass(frozen=True)
class Source:
    """Examples, (n, 5, 512, 512); their share of a batch; and how far their stain is changed."""

    examples: Tensor
    share: float
    strength: float = 1.0


def fit(network: nn.Module, sources: list[Source], steps: int, batch: int, rate: float) -> None:
    """Train in place, on the device that holds the examples."""
    examples = torch.cat([source.examples for source in sources])
    device = examples.device
    # Fields with more nuclei are drawn more often.
    cover = [source.examples[:, 3, ::8, ::8].float().mean((1, 2)) + 20 for source in sources]
    odds = torch.cat([s.share * c / c.sum() for s, c in zip(sources, cover, strict=True)])
    strengths = torch.cat([torch.full((len(s.examples), 1, 1, 1), s.strength) for s in sources])
    strengths = strengths.to(device)

    network.to(device, memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.05)
    for step in range(1, steps + 1):
        chosen = torch.multinomial(odds, batch, replacement=True)
        rgb, maps = augment(examples[chosen], strengths[chosen])
        with torch.autocast(device.type, torch.bfloat16, enabled=examples.is_cuda):
            logits = network(rgb.contiguous(memory_format=torch.channels_last))
        loss = _loss(logits.float(), maps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % max(steps // 5, 1) == 0:
            print(f"step {step} of {steps}: loss {loss.item():.4f}", flush=True)
    network.eval()


@torch.no_grad()
def model_labelled(teacher: nn.Module, squares: Tensor) -> Tensor:
    """Examples from unlabelled (n, 3, 512, 512) squares: the mean of eight views of each."""
    examples = []
    for part in squares.split(32):
        rgb = functional.avg_pool2d(part.float(), 2) / 255
        mild, nowhere = torch.full_like(rgb[:, :1, :1, :1], 0.25), torch.zeros_like(rgb[:, :1])
        views = []
        for turns in range(4):
            for flip in ([], [3]):
                view = 255 * restain(rgb, nowhere, mild).flip(flip).rot90(turns, (2, 3))
                views.append(teacher(view).sigmoid().rot90(-turns, (2, 3)).flip(flip))
        maps = functional.interpolate(torch.stack(views).mean(0), scale_factor=2, mode="bicubic")
        examples.append(torch.cat([part, (255 * maps).round().clamp(0, 255).byte()], 1))
    return torch.cat(examples)


def _loss(logits: Tensor, maps: Tensor) -> Tensor:
    """Cross-entropy on both maps, Dice on the inside, and the hills' slopes, which part nuclei."""
    entropy = functional.binary_cross_entropy_with_logits(logits, maps, reduction="none")
    inside, hills = maps.unbind(1)
    found, heights = logits.sigmoid().unbind(1)
    dice = ((found - inside) ** 2).sum() / (found**2 + inside**2).sum()
    error = heights - hills
    slopes = (error.diff(dim=1) ** 2).mean() + (error.diff(dim=2) ** 2).mean()
    return entropy[:, 0].mean() + (entropy[:, 1] * (1 + 2 * inside)).mean() + dice + 20 * slopes
