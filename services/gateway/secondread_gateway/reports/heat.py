"""The heat map: its colours, and the scored squares as a picture with a pixel for each."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from secondread.arrays import FloatArray, IntArray
from secondread_gateway.reports.scenery import Box

RAMP = (
    (68, 1, 84, 0.18),
    (59, 82, 139, 0.36),
    (33, 145, 140, 0.55),
    (94, 201, 98, 0.55),
    (253, 231, 37, 0.55),
)
"""Viridis, from a score of 0 to 1, with an opacity. It gets steadily lighter, so it reads the same
without colour, and its low end is a veil that leaves the tissue to be seen."""

HEAT_FILE = "answer-heat.png"
_STEPS = 255  # A palette's last entry is for squares with no score.


@dataclass(frozen=True)
class HeatPicture:
    png: bytes
    box: Box

    @classmethod
    def of(
        cls, side_um: float, columns: IntArray, rows: IntArray, scores: FloatArray
    ) -> "HeatPicture":
        """Each array is (squares,), and there is at least one square."""
        left, top = int(columns.min()), int(rows.min())
        width, height = int(columns.max()) + 1 - left, int(rows.max()) + 1 - top
        steps = np.full((height, width), _STEPS, np.uint8)
        steps[rows - top, columns - left] = np.round(scores * (_STEPS - 1))
        along, stops = np.linspace(0, len(RAMP) - 1, _STEPS), np.multiply(RAMP, (1, 1, 1, 255))
        palette = np.column_stack([np.interp(along, range(len(RAMP)), one) for one in stops.T])
        picture, file = Image.fromarray(steps), io.BytesIO()
        picture.putpalette(palette.round().astype(np.uint8).tobytes() + bytes(4), "RGBA")
        picture.save(file, "PNG")
        return cls(file.getvalue(), Box(*(side_um * one for one in (left, top, width, height))))
