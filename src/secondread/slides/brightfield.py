"""Tells stained tissue in transmitted light from fluorescence and from grey pictures."""

import numpy as np

from secondread.errors import SecondreadError
from secondread.slides.colour import ColourConverter
from secondread.slides.pyramid import Pyramid

_FLUORESCENCE = (
    "The image is fluorescence, or otherwise light on a dark ground, and only brightfield can be "
    "assessed. Give a brightfield scan of the H&E section."
)
_GREY = (
    "The image is grey, so its stains cannot be told apart. "
    "Give the colour scan, or export it again as RGB."
)


def require_brightfield(pyramid: Pyramid, converter: ColourConverter) -> None:
    """Judge by the header, then by a sample of the smallest level. Blank glass passes."""
    if pyramid.fluorescence:
        raise SecondreadError(_FLUORESCENCE)
    samples = [np.empty((0, 3), np.uint8)]
    for tile in pyramid.levels[-1].sample_tiles():
        stride = max(int((tile[..., 0].size / 40_000) ** 0.5), 3)
        samples.append(converter.to_rgb(tile[::stride, ::stride]).reshape(-1, 3))
    red, green, blue = np.concatenate(samples).T
    lowest = np.minimum(np.minimum(red, green), blue)
    highest = np.maximum(np.maximum(red, green), blue)
    # Unscanned areas are as dark as a fluorescent ground, so black alone says nothing. The rest
    # does: glass and eosin pass some light of every colour, and a fluorophore emits one.
    lit = highest > 12
    dark_ground = np.count_nonzero(highest < 80) > len(highest) / 2
    if dark_ground and np.count_nonzero(lowest >= 60) < np.count_nonzero(lit) / 4:
        raise SecondreadError(_FLUORESCENCE)
    has_content = np.count_nonzero(lit & (highest < 190)) > len(highest) / 200
    if has_content and (highest - lowest).max() <= 2:
        raise SecondreadError(_FLUORESCENCE if dark_ground else _GREY)
