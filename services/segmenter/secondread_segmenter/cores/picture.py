"""The numbered overview of an array."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageFont

from secondread.arrays import ByteArray
from secondread.qupath import CORE_COLOURS
from secondread_segmenter.cores.numbering import Core

_LEAST_RADIUS_PX, _MOST_RADIUS_PX = 26, 64
_MOST_SIDE_PX = 4096


def draw_cores(
    rgb: ByteArray,
    cores: Sequence[Core],
    colours: Sequence[str] = (),
    legend: Mapping[str, str] | None = None,
) -> Image.Image:
    """The array with a ring and a number on each core, and a legend below.

    Without `colours`, one for each core, rings show the cores' status.
    """
    if not colours:
        colours = [CORE_COLOURS[core.status] for core in cores]
        legend = {c: s.replace("_", " ") for s, c in CORE_COLOURS.items() if c in colours}
    radius = sorted(core.radius_px for core in cores)[len(cores) // 2]
    left, right = (
        f(core.x_px for core in cores) + s * 3 * radius for f, s in ((min, -1), (max, 1))
    )
    top, bottom = (
        f(core.y_px for core in cores) + s * 3 * radius for f, s in ((min, -1), (max, 1))
    )
    shown_px = min(max(radius, _LEAST_RADIUS_PX), _MOST_RADIUS_PX)
    zoom = min(shown_px / radius, _MOST_SIDE_PX / max(right - left, bottom - top))
    width, height = round((right - left) * zoom), round((bottom - top) * zoom)
    view = Image.fromarray(rgb).transform(
        (width, height),
        Image.Transform.EXTENT,
        (left, top, right, bottom),
        Image.Resampling.BILINEAR,
        fillcolor="white",
    )

    in_blocks = any(core.block != 1 for core in cores)
    size = min(max(round(0.5 * radius * zoom), 10), 28)
    font = ImageFont.load_default(size)
    lines = [("", "Numbers are " + "block-" * in_blocks + "row-column"), *(legend or {}).items()]
    widest = round(max(font.getlength(text) for _, text in lines)) + 4 * size
    picture = Image.new(
        "RGB", (max(width, widest), height + (3 * len(lines) + 2) * size // 2), "white"
    )
    picture.paste(view)
    pen = ImageDraw.Draw(picture)
    spots = [((core.x_px - left) * zoom, (core.y_px - top) * zoom) for core in cores]
    for core, spot, colour in zip(cores, spots, colours, strict=True):
        pen.circle(spot, core.radius_px * zoom + 2, outline=colour, width=max(size // 4, 2))
    for core, spot in zip(cores, spots, strict=True):
        name = "-".join(map(str, core.place if in_blocks else core.place[1:]))
        pen.text(spot, name, "black", font, "mm", stroke_width=2, stroke_fill="white")
    for line, (colour, text) in enumerate(lines):
        y = height + size * (1 + 1.5 * line)
        if colour:
            pen.circle((1.5 * size, y), size / 2, fill=colour)
        pen.text(((2.5 if colour else 1) * size, y), text, "black", font, "lm")
    return picture
