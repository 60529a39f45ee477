"""Marked regions as they pass to and from the case page: a review's `marks`, in protobuf's JSON."""

from collections.abc import Iterable, Sequence

from google.protobuf import json_format

from secondread.errors import SecondreadError
from secondread.v1.cases_pb2 import Mark, Review


def as_json(marks: Iterable[Mark]) -> str:
    return json_format.MessageToJson(Review(marks=marks), indent=None)


def parse(text: str) -> Sequence[Mark]:
    """The gateway checks their slides, shapes and classes."""
    try:
        return json_format.Parse(text or "{}", Review()).marks
    except (json_format.ParseError, RecursionError):
        raise SecondreadError("The marks cannot be read. Open the page and mark again.") from None
