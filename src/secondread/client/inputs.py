"""A user's options and files as the messages that the gateway takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from secondread.errors import SecondreadError
from secondread.slides.resolution import check_given_mpp
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.models_pb2 import Recipe

Location = str | Path


class RecipeOptions(TypedDict, total=False):
    """The fields of `Recipe`. `regions` is "drawn" or "auto"."""

    preset: str | None
    segmenter: str | None
    features: str | None
    bank: str | None
    size: int | None
    sample_px: int | None
    regions: str | None
    miss_rate: float | None
    false_alarm_rate: float | None
    seed: int | None


@contextmanager
def checking_options() -> Iterator[None]:
    """Around the making of a message, which refuses a value that its field cannot hold."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise SecondreadError(f"An option is not valid: {error}") from None


def recipe_of(options: RecipeOptions, method: str | None = None) -> Recipe:
    given = {name: value for name, value in options.items() if value is not None}
    regions = given.pop("regions", "drawn")
    if regions not in ("drawn", "auto"):
        raise SecondreadError("Here --regions is drawn or auto. Name files in the regions column.")
    for name in ("size", "miss_rate", "false_alarm_rate"):
        if given.get(name) == 0:
            raise SecondreadError(f"--{name.replace('_', '-')} must be more than 0.")
    with checking_options():
        return Recipe(method=method, auto_regions=regions == "auto", **given)  # type: ignore[arg-type]


def slide_template(
    mpp: float | None,
    regions: Location | None = None,
    array: bool = False,
    map_file: Location | None = None,
    origin: str | None = None,
    transpose: bool = False,
    slides: int = 1,
) -> SlideInput:
    """What a command says of each of its slides, before any is hashed."""
    if slides > 1 and (regions or map_file):
        raise SecondreadError(
            "--regions and --map describe one slide. Run each slide with its own file."
        )
    template = SlideInput(mpp=0 if mpp is None else check_given_mpp(mpp))
    if regions:
        from secondread.client.annotations import read_regions

        template.annotations.CopyFrom(read_regions(regions))
    if array or map_file or origin or transpose:
        from secondread.client.maps import parse_corner, read_map

        template.array.origin, template.array.transpose = parse_corner(origin or ""), transpose
        if map_file:
            template.array.map.CopyFrom(read_map(map_file))
    return template
