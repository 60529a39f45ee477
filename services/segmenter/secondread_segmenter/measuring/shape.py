"""The size and shape of each nucleus, from its mask alone."""

from dataclasses import dataclass

import numpy as np

from secondread.arrays import ByteArray, FloatArray, IntArray, kernel
from secondread.outlines import Nuclei

_PIXEL_VARIANCE = 1 / 12
"""The second moment of one pixel. No ellipse is thinner, so a line has a finite axis ratio."""

# Benkrid and Crookes (2000), as in scikit-image. A border pixel's code is 1, plus 2 for each
# border pixel beside it, plus 10 for each on a diagonal. This is the length that it adds.
_STEP_PX = np.zeros(50)
_STEP_PX[[5, 7, 15, 17, 25, 27]] = 1
_STEP_PX[[21, 33]] = np.sqrt(2)
_STEP_PX[[13, 23]] = (1 + np.sqrt(2)) / 2


@dataclass(frozen=True, eq=False)
class Shapes:
    """The outlines of n nuclei, and the ellipses that have the same second moments.

    `perimeter_px` is (n,). `ellipses` is (n, 5): the centre's x and y among the indices of the
    nucleus's box, the major and minor semi-axes in pixels, and the major axis's angle in radians,
    clockwise on the screen from the x axis.
    """

    perimeter_px: FloatArray
    ellipses: FloatArray


def measure_shapes(nuclei: Nuclei) -> Shapes:
    """Perimeters and best-fitting ellipses, as scikit-image's `regionprops` defines them."""
    sums = _sum_masks(nuclei.boxes, nuclei.masks, nuclei.offsets, _STEP_PX)
    x, y, xx, xy, yy = (sums[:, 1:6] / sums[:, :1]).T
    xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
    middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major, minor = 2 * np.sqrt(np.maximum([middle + spread, middle - spread], _PIXEL_VARIANCE))
    angle = np.arctan2(2 * xy, xx - yy) / 2
    return Shapes(sums[:, 6], np.column_stack([x, y, major, minor, angle]))


@kernel()
def _sum_masks(
    boxes: IntArray, masks: ByteArray, offsets: IntArray, step_px: FloatArray
) -> FloatArray:
    """(n, 7): each mask's sums of 1, x, y, xx, xy and yy, and its perimeter."""
    sums = np.zeros((len(boxes), 7))
    for i in range(len(boxes)):
        width, height = boxes[i, 2], boxes[i, 3]
        mask = masks[offsets[i] : offsets[i + 1]].reshape(height, width)
        border = np.zeros((height + 2, width + 2), np.uint8)
        area = sx = sy = sxx = sxy = syy = 0
        for y in range(height):
            for x in range(width):
                if mask[y, x]:
                    area, sx, sy = area + 1, sx + x, sy + y
                    sxx, sxy, syy = sxx + x * x, sxy + x * y, syy + y * y
                    border[y + 1, x + 1] = not (
                        0 < x < width - 1
                        and 0 < y < height - 1
                        and mask[y - 1, x] & mask[y + 1, x] & mask[y, x - 1] & mask[y, x + 1]
                    )
        sums[i, 0], sums[i, 1], sums[i, 2] = area, sx, sy
        sums[i, 3], sums[i, 4], sums[i, 5] = sxx, sxy, syy
        for y in range(1, height + 1):
            for x in range(1, width + 1):
                if border[y, x]:
                    above, row, below = border[y - 1], border[y], border[y + 1]
                    beside = above[x] + below[x] + row[x - 1] + row[x + 1]
                    diagonal = above[x - 1] + above[x + 1] + below[x - 1] + below[x + 1]
                    sums[i, 6] += step_px[int(1 + 2 * beside + 10 * diagonal)]
    return sums
