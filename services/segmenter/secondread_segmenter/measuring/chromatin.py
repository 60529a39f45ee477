"""What lies inside each nucleus and just around it: darkness, texture, nucleoli and colour.

Zones are fractions of the way from the centre to the best-fitting ellipse, so they scale with the
nucleus. Texture stops short of the edge, where an outline a pixel too wide would swamp it.
"""

import cv2
import numpy as np

from secondread.arrays import ByteArray, FloatArray, IntArray, kernel
from secondread.geometry import Window
from secondread.measured import CHROMATIN_COLUMNS
from secondread.outlines import Nuclei
from secondread.stains import OPTICAL_DENSITY

_SMOOTHING_UM = 0.5  # Finer detail than this differs between scanners, and under JPEG.
_CORE, _INTERIOR = 0.45, 0.8
_SPOT_UM = 1.5  # The radius of a large nucleolus.
_SURROUND_UM = 1.0


def smoothed(grey: ByteArray, mpp: float) -> ByteArray:
    """Without the finest detail. OpenCV's 8-bit blur is exact, so any window gives the same."""
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), _SMOOTHING_UM / mpp), np.uint8)


def measure_chromatin(
    rgb: ByteArray,
    grey: ByteArray,
    smooth: ByteArray,
    window: Window,
    nuclei: Nuclei,
    ellipses: FloatArray,
) -> dict[str, FloatArray]:
    """Columns of shape (n,). Those that end in `_od` are natural-log optical densities.

    The three images cover `window`, which must hold every box and a micrometre more. `ellipses` is
    that of `Shapes`.
    """
    boxes = nuclei.boxes - np.array([window.x_px, window.y_px, 0, 0], np.int32)
    density = np.asarray(cv2.LUT(smooth, OPTICAL_DENSITY), np.float32)
    turns = np.arange(8) * np.pi / 4
    ring = np.rint(np.column_stack([np.cos(turns), np.sin(turns)]) * _SPOT_UM / window.mpp)
    masks = (boxes, nuclei.masks, nuclei.offsets)
    texture = _texture(density, *masks, ellipses, ring.astype(np.int64))
    colours = _colours(rgb, grey, *masks, round(_SURROUND_UM / window.mpp))
    return dict(zip(CHROMATIN_COLUMNS, [*texture, *colours], strict=True))


@kernel()
def _texture(
    density: FloatArray,
    boxes: IntArray,
    masks: ByteArray,
    offsets: IntArray,
    ellipses: FloatArray,
    ring: IntArray,
) -> FloatArray:
    """(7, n), the first seven of `CHROMATIN_COLUMNS`."""
    out = np.zeros((7, len(boxes)))
    for i in range(len(boxes)):
        left, top, width, height = boxes[i]
        mask = masks[offsets[i] : offsets[i + 1]].reshape(height, width)
        centre_x, centre_y, major, minor, angle = ellipses[i]
        cos, sin = np.cos(angle), np.sin(angle)
        area = outside = inner = core = ringed = 0
        total = squares = core_total = clumps = spot = whole = 0.0
        palest = np.inf
        for y in range(height):
            for x in range(width):
                if not mask[y, x]:
                    continue
                u, v, value = x - centre_x, y - centre_y, float(density[top + y, left + x])
                radius2 = ((u * cos + v * sin) / major) ** 2 + ((v * cos - u * sin) / minor) ** 2
                area, outside, whole = area + 1, outside + (radius2 > 1), whole + value
                if radius2 > _INTERIOR**2:
                    continue
                inner, total, squares = inner + 1, total + value, squares + value * value
                if radius2 <= _CORE**2:
                    core, core_total, palest = core + 1, core_total + value, min(palest, value)
                around = darkest = 0.0
                for k in range(len(ring)):
                    column, row = x + ring[k, 0], y + ring[k, 1]
                    if not (0 <= column < width and 0 <= row < height and mask[row, column]):
                        break
                    around += density[top + row, left + column]
                    darkest = max(darkest, density[top + row, left + column])
                else:
                    ringed, clumps = ringed + 1, clumps + abs(value - around / len(ring))
                    spot = max(spot, value - darkest)
        mean = total / inner if inner else whole / area
        out[0, i], out[1, i] = outside / area, mean
        out[5, i], out[6, i] = clumps / max(ringed, 1), spot
        if inner > core > 0:
            out[2, i] = np.sqrt(max(squares / inner - mean * mean, 0.0))
            out[3, i] = (total - core_total) / (inner - core) - core_total / core
            out[4, i] = mean - palest
    return out


@kernel()
def _colours(
    rgb: ByteArray, grey: ByteArray, boxes: IntArray, masks: ByteArray, offsets: IntArray, gap: int
) -> FloatArray:
    """(7, n): mean grey, red, green and blue; then the colour of a frame `gap` outside the box."""
    out = np.zeros((7, len(boxes)))
    for i in range(len(boxes)):
        left, top, width, height = boxes[i]
        area = 0
        for y in range(height):
            for x in range(width):
                if masks[offsets[i] + y * width + x]:
                    area += 1
                    out[0, i] += grey[top + y, left + x]
                    for channel in range(3):
                        out[1 + channel, i] += rgb[top + y, left + x, channel]
        out[0, i] /= area
        for channel in range(3):
            plane, frame = rgb[:, :, channel], 0.0
            for x in range(left, left + width):
                frame += float(plane[top - gap, x]) + float(plane[top + height - 1 + gap, x])
            for y in range(top, top + height):
                frame += float(plane[y, left - gap]) + float(plane[y, left + width - 1 + gap])
            out[1 + channel, i] /= area
            out[4 + channel, i] = frame / (2 * (width + height))
    return out
