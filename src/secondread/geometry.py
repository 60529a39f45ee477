"""Windows, resolutions and tile grids.

There are three frames, all from the slide's top left: micrometres, level-0 pixels (what users
see), and the pixels of the slide resampled to a working resolution. Pixel (x, y) covers
[x, x + 1) by [y, y + 1), so its centre is at x + 0.5, y + 0.5.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    """A rectangle of the slide resampled to `mpp` micrometres per pixel. It may overhang."""

    x_px: int
    y_px: int
    width_px: int
    height_px: int
    mpp: float

    def padded(self, margin_px: int) -> "Window":
        return Window(
            self.x_px - margin_px,
            self.y_px - margin_px,
            self.width_px + 2 * margin_px,
            self.height_px + 2 * margin_px,
            self.mpp,
        )

    def clipped(self, bounds: "Window") -> "Window":
        """The part inside `bounds`, which has the same resolution. It may be empty."""
        x, y = max(self.x_px, bounds.x_px), max(self.y_px, bounds.y_px)
        right = min(self.x_px + self.width_px, bounds.x_px + bounds.width_px)
        bottom = min(self.y_px + self.height_px, bounds.y_px + bounds.height_px)
        return Window(x, y, max(right - x, 0), max(bottom - y, 0), self.mpp)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Rows and columns of this window in an array that holds `outer`."""
        x, y = self.x_px - outer.x_px, self.y_px - outer.y_px
        return slice(y, y + self.height_px), slice(x, x + self.width_px)

    def tiles(self, size_px: int) -> list["Window"]:
        """This window cut into squares in reading order, smaller along the far edges."""
        return [
            Window(x, y, size_px, size_px, self.mpp).clipped(self)
            for y in range(self.y_px, self.y_px + self.height_px, size_px)
            for x in range(self.x_px, self.x_px + self.width_px, size_px)
        ]


@dataclass(frozen=True)
class Frame:
    """A slide's size in level-0 pixels, and the micrometres that one of them spans."""

    width_px: int
    height_px: int
    mpp_x: float
    mpp_y: float

    def whole(self, mpp: float) -> Window:
        """The whole slide at a working resolution."""
        width = max(round(self.width_px * self.mpp_x / mpp), 1)
        height = max(round(self.height_px * self.mpp_y / mpp), 1)
        return Window(0, 0, width, height, mpp)
