"""Where a value lies in a message, written as `SEGMENT-FIELD.COMPONENT.SUBCOMPONENT`."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Self

_NUMBER = r"([1-9]\d{0,2})"


@dataclass(frozen=True)
class Position:
    """Numbers start at 1. A component of 0 was not named: its first is meant, or a coded value."""

    segment: str
    field: int
    component: int = 0
    subcomponent: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(rf"([A-Z0-9]{{3}})-{_NUMBER}(?:\.{_NUMBER})?(?:\.{_NUMBER})?", text)
        if not found:
            raise ValueError(f"{text} is not a position such as SPM-2 or SPM-2.1.1")
        return cls(found[1], *map(int, found.groups("0")[1:]))


@cache
def positions(text: str) -> tuple[Position, ...]:
    """Alternatives, separated by commas. "none" has none."""
    items = [item.strip() for item in text.split(",")]
    return tuple(Position.parse(item) for item in items if item not in ("", "none"))
