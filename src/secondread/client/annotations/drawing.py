"""What an annotation file holds, as it was drawn, and the limits on that."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from secondread import limits
from secondread.arrays import FloatArray
from secondread.errors import Code, SecondreadError

_EXCLUSION_CLASS = re.compile(r"(ignored?|exclu(ded?|sions?)|holes?)\*?", re.IGNORECASE)


@dataclass(frozen=True)
class Shape:
    """Each piece is its outer ring and then its holes, each (vertices, 2), x then y.

    An exclusion is cut out of the regions of its own `layer`, or of all if that has none.
    """

    name: str
    pieces: list[list[FloatArray]]
    excludes: bool = False
    layer: int = 0
    label: str = ""


@dataclass
class Drawing:
    shapes: list[Shape] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    mpp: float = 0.0
    marked_slide: str | None = None
    """Of marks that a report saved: the hash of their slide."""
    _vertices: int = 0

    def add(self, shape: Shape) -> None:
        self.shapes.append(shape)
        self._vertices += sum(len(ring) for piece in shape.pieces for ring in piece)
        if len(self.shapes) > limits.MAX_REGIONS:
            raise over_limit(limits.MAX_REGIONS, "regions", "Export only the regions to score.")
        if self._vertices > limits.MAX_VERTICES:
            raise over_limit(limits.MAX_VERTICES, "vertices", "Simplify the outlines.")


def over_limit(limit: int, things: str, remedy: str) -> SecondreadError:
    return SecondreadError(f"The file has more than {limit:,} {things}. {remedy}", Code.TOO_LARGE)


def too_deep() -> SecondreadError:
    return over_limit(limits.MAX_NESTING, "levels of nesting", "Export the regions as a flat list.")


def is_exclusion_class(name: str) -> bool:
    """QuPath and ASAP have no exclusion tool, so people give the shape a class that says so."""
    return bool(_EXCLUSION_CLASS.fullmatch(name.strip()))


def as_ring(points: Sequence[Sequence[Any]]) -> FloatArray:
    """(vertices, 2) from pairs of numbers or of their text. A third coordinate is dropped."""
    try:
        ring = np.array([(x, y) for x, y, *_ in points], np.float64).reshape(len(points), 2)
        usable = not any(isinstance(point, str) for point in points)
    except (TypeError, ValueError, OverflowError):
        usable = False
    if not usable or not (np.abs(ring) <= limits.MAX_COORDINATE_PX).all():
        raise SecondreadError(
            "An outline has a vertex that is not a pair of numbers within "
            f"{limits.MAX_COORDINATE_PX:,} pixels of the slide's corner. Export the regions again."
        )
    return ring
