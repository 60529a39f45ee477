"""Model-labelled fields: a first network's outlines on stains that no hand-labelled field has."""

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from secondread.arrays import ByteArray, FloatArray
from secondread.stains import OPTICAL_DENSITY
from secondread_segmenter.nuclei.watershed import watershed
from training.nuclei.augment import restain
from training.nuclei.fields import Field


@torch.no_grad()
def predict(network: nn.Module, square: ByteArray) -> FloatArray:
    """The two maps, (2, 512, 512), of a (3, 512, 512) square: the mean of eight views."""
    device = next(network.parameters()).device
    rgb = functional.avg_pool2d(torch.from_numpy(square)[None].to(device) / 255, 2)
    mild, nowhere = torch.full_like(rgb[:, :1, :1, :1], 0.25), torch.zeros_like(rgb[:, :1])
    views = []
    for turns in range(4):
        for flip in ([], [3]):
            view = 255 * restain(rgb, nowhere, mild).flip(flip).rot90(turns, (2, 3))
            views.append(network(view).sigmoid().rot90(-turns, (2, 3)).flip(flip))
    maps = functional.interpolate(torch.stack(views).mean(0), scale_factor=2, mode="bicubic")
    return maps[0].cpu().numpy()


def outlined(square: ByteArray, maps: FloatArray) -> Field:
    """The confident nuclei, less those no darker than their surroundings, which are gaps."""
    labels = watershed(maps[0] > 0.53, maps[1], prominence=0.12, min_peak=0.5)
    density = OPTICAL_DENSITY[square[0]]
    excess = density - cv2.blur(density, (81, 81))
    darker = np.bincount(labels.ravel(), excess.ravel()) > 0
    return Field(square.transpose(1, 2, 0), labels * darker[labels])
