"""A user's options and files as the messages that the gateway takes."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec, TypedDict, TypeVar

from secondread.errors import SecondreadError
from secondread.v1.models_pb2 import Recipe

Location = str | Path
Groups = Mapping[str, str | Sequence[str]] | str | Sequence[str] | None
Parameters = ParamSpec("Parameters")
Answer = TypeVar("Answer")


class RecipeOptions(TypedDict, total=False):
    """The fields of `Recipe`. `regions` is "drawn" or "auto"."""

    preset: str | None
    segmenter: str | None
    features: str | None
    encoder: str | None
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


def listed(given: object) -> list[Any]:
    """The values of an option that may be given once or several times."""
    if isinstance(given, Sequence) and not isinstance(given, str):
        return list(given)
    return [given] if given else []


def names_in(given: str | Sequence[str]) -> list[str]:
    """Names, given as a list, or with commas, or both."""
    return [name.strip() for name in ",".join(map(str, listed(given))).split(",") if name.strip()]


def groups_of(given: Groups) -> dict[str, list[str]]:
    """The labels of each class, from a mapping or from texts such as `actionable=ADH,DCIS`."""
    if isinstance(given, Mapping):
        return {
            name: names_in(labels) if isinstance(labels, str) else list(map(str, labels))
            for name, labels in given.items()
        }
    groups: dict[str, list[str]] = {}
    for text in listed(given):
        name, _, labels = text.partition("=")
        if not name.strip() or not labels.strip():
            raise SecondreadError(f"--group {text} should look like --group actionable=ADH,DCIS.")
        groups.setdefault(name.strip(), []).extend(labels.split(","))
    return groups


def also_named(
    **aliases: str,
) -> Callable[[Callable[Parameters, Answer]], Callable[Parameters, Answer]]:
    """Lets a method take each key as another name for the parameter that is its value."""

    def decorate(method: Callable[Parameters, Answer]) -> Callable[Parameters, Answer]:
        @functools.wraps(method)
        def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Answer:
            for alias in aliases.keys() & options.keys():
                if aliases[alias] in options:
                    raise SecondreadError(
                        f"{alias} is another name for {aliases[alias]}. Give one."
                    )
                options[aliases[alias]] = options.pop(alias)
            return method(*arguments, **options)

        return call

    return decorate
