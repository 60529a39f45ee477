"""The colour of each nucleus, and of the ground just around it."""

import numpy as np

from secondread.measured import Columns


def nucleus_colours(nuclei: Columns) -> Columns:
    """(n,) columns. Hues are differences between channels' optical densities, over their sum."""
    inner, outer = (
        -np.log(np.maximum([nuclei[zone + name] for name in ("red", "green", "blue")], 1) / 255)
        for zone in ("", "surround_")
    )
    colours = {"nuclear_contrast": (inner - outer).mean(axis=0)}
    for zone, (red, green, blue) in (("surround", outer), ("nuclear", inner)):
        total = red + green + blue + 0.1
        colours[f"{zone}_blueness"] = (red - blue) / total
        colours[f"{zone}_pinkness"] = (green - (red + blue) / 2) / total
    return colours
