"""The output pixels of a read, along one axis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from secondread.slides.resampling import Taps


@dataclass(frozen=True)
class Axis:
    """Output pixels `start` to `start + count`. Pixel i begins at `i * step - shift` of a scene."""

    start: int
    count: int
    step: float
    shift: float = 0

    def taps(self, downsample: float, source_px: int) -> "Taps":
        # Imported here so that opening a slide for its size does not load numba.
        from secondread.slides.resampling import Taps

        step, shift = self.step / downsample, self.shift / downsample
        return Taps.along(self.start, self.count, step, source_px, shift)
