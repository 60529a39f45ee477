"""Crowded fields, made by pasting hand-labelled nuclei side by side.

TNBC has few touching nuclei, few vesicular ones, and hardly any red cells or pigment. A collage
supplies them, with exact labels. All mixing is done in optical density.
"""

import cv2
import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread.stains import OPTICAL_DENSITY
from training.nuclei.fields import SIZE_PX, Field

_PATCH_PX = 112
_GLASS_DENSITY = 0.08


def collage(fields: list[Field], seed: int) -> Field:
    """One of a patient's `fields`, with more of that patient's nuclei and some debris."""
    rng = np.random.default_rng(seed)
    base = fields[rng.integers(len(fields))]
    border = ((_PATCH_PX, _PATCH_PX),) * 2
    density = np.pad(OPTICAL_DENSITY[base.rgb], (*border, (0, 0)), "reflect")
    labels = np.pad(base.labels, border)
    _paste_nuclei(density, labels, _cut_outs(fields), rng)
    if rng.random() < 0.5:
        red = np.array([0.2, 1.0, rng.uniform(0.45, 0.95)]) * rng.uniform(0.6, 1.4)
        _scatter(density, labels, red, (7, 13), rng.integers(5, 150), rng)
    if rng.random() < 0.15:
        brown = np.array([1.0, rng.uniform(1, 1.2), rng.uniform(1.1, 1.6)]) * rng.uniform(0.8, 2.5)
        _scatter(density, labels, brown, (1, 8), rng.integers(5, 60), rng)
    inner = np.s_[_PATCH_PX:-_PATCH_PX, _PATCH_PX:-_PATCH_PX]
    return Field((255 * np.exp(-density[inner])).clip(0, 255).astype(np.uint8), labels[inner])


def _cut_outs(fields: list[Field]) -> list[tuple[Field, int, FloatArray]]:
    """Each whole nucleus of a usual size: its field, its label and its centre."""
    found = []
    for field in fields:
        areas = np.bincount(field.labels.ravel())
        centres = np.column_stack(
            [np.bincount(field.labels.ravel(), i.ravel()) for i in np.indices((SIZE_PX,) * 2)[::-1]]
        )
        usable = (areas > 120) & (areas < 2000)
        usable[field.labels[[0, -1]]] = usable[field.labels[:, [0, -1]]] = False
        found += [(field, i, centres[i] / areas[i]) for i in np.flatnonzero(usable)]
    return found


def _paste_nuclei(
    density: FloatArray,
    labels: IntArray,
    cut_outs: list[tuple[Field, int, FloatArray]],
    rng: np.random.Generator,
) -> None:
    """Grow clusters, each nucleus against an earlier one, in one style for the whole field."""
    zoom, stretch = rng.uniform(0.8, 1.35), 1 + rng.exponential(0.15)
    hollow, halo = rng.uniform(0, 0.8) * (rng.random() < 0.5), rng.random() < 0.15
    overlap, darkness = rng.uniform(0.03, 0.25), rng.uniform(0.95, 1.35)
    placed: list[tuple[FloatArray, float]] = []
    first_label = labels.max() + 1
    for _ in range(rng.integers(30, 330)):
        size = zoom * rng.uniform(0.85, 1.15) * np.array([stretch, 1 / stretch])
        patch, mask = _warped(*cut_outs[rng.integers(len(cut_outs))], size, rng)
        radius = np.sqrt(mask.sum() / np.pi)
        for _ in range(12):
            corner = rng.uniform(0, SIZE_PX, 2) + _PATCH_PX / 2
            if placed and rng.random() < 0.96:
                beside, reach = placed[rng.integers(len(placed))]
                turn = rng.uniform(0, 2 * np.pi)
                step = (reach + radius) * rng.uniform(0.75, 1.15)
                corner = beside + step * np.array([np.cos(turn), np.sin(turn)])
            y, x = corner.clip(0, SIZE_PX + _PATCH_PX).astype(int)
            box = np.s_[y : y + _PATCH_PX, x : x + _PATCH_PX]
            covered = labels[box][mask]
            if np.count_nonzero(covered) <= overlap * mask.sum():
                break
        else:
            continue
        depth = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)[..., None]
        rim = np.exp(-(((depth - 2.5) / 2) ** 2))
        clearing = hollow * rng.random() * (depth > 0)
        patch = (patch - _GLASS_DENSITY) * darkness * rng.uniform(0.85, 1.2)
        typical = np.percentile(patch[mask], 75, axis=0)
        patch = patch + clearing * (0.6 * rim - (1 - rim) * (depth > 2.5)) * typical
        if halo:
            around = cv2.GaussianBlur(np.float32(mask), (0, 0), 4) * (labels[box] == 0)
            density[box] *= 1 - np.minimum(2.5 * around, 0.7)[..., None]
        alpha = cv2.GaussianBlur(np.float32(mask), (0, 0), 1.0)[..., None]
        shared = cv2.GaussianBlur(np.float32(labels[box] > 0), (0, 0), 1.5)[..., None]
        patch = np.maximum(patch, 0) + _GLASS_DENSITY + 0.2 * shared * density[box]
        density[box] += alpha * (patch - density[box])
        labels[box][mask] = first_label + len(placed)
        placed.append((np.array([y, x]), radius))


def _warped(
    field: Field, label: int, centre: FloatArray, size: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, np.ndarray]:
    """A nucleus turned and scaled, in the middle of a patch: its density and its mask."""
    turn = rng.uniform(0, 2 * np.pi)
    linear = size[:, None] * [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
    turn = rng.uniform(0, 2 * np.pi)
    linear = [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]] @ linear
    affine = np.column_stack([linear, _PATCH_PX / 2 - linear @ centre])
    shape = (_PATCH_PX, _PATCH_PX)
    rgb = cv2.warpAffine(field.rgb, affine, shape, borderMode=cv2.BORDER_REFLECT)
    mask = cv2.warpAffine((field.labels == label).view(np.uint8), affine, shape)
    return OPTICAL_DENSITY[rgb], mask > 0


def _scatter(
    density: FloatArray,
    labels: IntArray,
    colour: FloatArray,
    radii_px: tuple[int, int],
    count: int,
    rng: np.random.Generator,
) -> None:
    """Clumps of ellipses that are not nuclei, behind the nuclei."""
    amount = np.zeros(labels.shape, np.float32)
    clumps = rng.uniform(0, SIZE_PX, (1 + count // 15, 2)) + _PATCH_PX
    for centre in rng.choice(clumps, count) + rng.normal(0, 30, (count, 2)):
        ellipse = tuple(centre), tuple(2 * rng.uniform(*radii_px, 2)), rng.uniform(0, 180)
        cv2.ellipse(amount, ellipse, rng.uniform(0.75, 1.15), cv2.FILLED)
        cv2.ellipse(amount, ellipse, rng.uniform(0.4, 1.2), 1)
    amount[labels > 0] = 0
    alpha = cv2.GaussianBlur(np.float32(amount > 0), (0, 0), 1.0)[..., None]
    density *= 1 - 0.85 * alpha
    density += cv2.GaussianBlur(amount, (0, 0), 1.0)[..., None] * colour
