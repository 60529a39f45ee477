"""Whether one picture is a reduced copy of another, for a TIFF that does not say."""

from dataclasses import replace

import numpy as np

from secondread.slides.axes import Axis
from secondread.slides.pyramid import Pyramid
from secondread.slides.scene import SceneReader

_PLACES, _SIDE_PX, _BLOCK_PX = 3, 96, 8
_SEARCHED = 6  # Places along each side, of which those with the most stain are compared.


def shows_the_same(pyramid: Pyramid, finer: int, coarser: int) -> bool:
    """Compares the two levels' colours, in blocks, where the coarser has the most stain."""
    full, small = (pyramid.levels[number] for number in (finer, coarser))
    readers = [SceneReader(replace(pyramid, levels=[level])) for level in (full, small)]
    block = min(_BLOCK_PX, small.width_px, small.height_px)
    width, height = (min(side, _SIDE_PX) // block for side in (small.width_px, small.height_px))
    step_x, step_y = full.width_px / small.width_px, full.height_px / small.height_px
    lefts = np.linspace(0, small.width_px // block - width, _SEARCHED).astype(int)
    tops = np.linspace(0, small.height_px // block - height, _SEARCHED).astype(int)
    try:
        found = {
            (x, y): readers[1].read(Axis(x, width, block), Axis(y, height, block), strict=False)
            for x in set(lefts.tolist())
            for y in set(tops.tolist())
        }
        for x, y in sorted(found, key=lambda place: (found[place].pixels.mean(), place))[:_PLACES]:
            across, down = Axis(x, width, block * step_x), Axis(y, height, block * step_y)
            first, second = found[x, y], readers[0].read(across, down, strict=False)
            both = (first.seen == 0) & (second.seen == 0)
            if both.any():
                ours, theirs = first.pixels[both].astype(float), second.pixels[both]
                contrast = np.abs(ours - ours.mean(axis=0)).mean()
                if np.abs(ours - theirs).mean() > 4 + 0.7 * contrast:
                    return False
        return True
    finally:
        for reader in readers:
            reader.close()
