"""A library of textons, and how it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secondread.arrays import FloatArray, IntArray
from secondread.errors import SecondreadError
from secondread.limits import MAX_TEXTONS
from secondread_texton.banks import Bank, bank_named
from secondread_texton.search import Tree, principal_axes, rotate

MIN_SIZE = 2
_KIND, _FORMAT = "textons", 1
_LARGEST_RESPONSE = 1e4


def check_size(size: int) -> None:
    if not MIN_SIZE <= size <= MAX_TEXTONS:
        raise SecondreadError(
            f"A codebook cannot have {size:,} textons. "
            f"Give --size from {MIN_SIZE} to {MAX_TEXTONS:,}."
        )


@dataclass(frozen=True, eq=False)
class Codebook:
    """`centres` is (textons, the bank's dimensions). `axes` and `tree` are made from it by `of`."""

    bank: Bank
    normalise: bool
    centres: FloatArray
    axes: FloatArray
    tree: Tree

    @classmethod
    def of(cls, bank: Bank, normalise: bool, centres: FloatArray) -> "Codebook":
        axes = principal_axes(centres)
        rotated = rotate(np.ascontiguousarray(centres.T), np.arange(len(centres)), axes)
        return cls(bank, normalise, centres, axes, Tree.of(rotated))

    @classmethod
    def from_stored(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
    ) -> "Codebook":
        """The inverse of `stored`, for a file from anywhere."""
        if settings.get("kind") != _KIND:
            raise _unusable("is not a texton codebook")
        if settings.get("format") != _FORMAT:
            raise _unusable("was made by another version of secondread")
        normalise, centres = settings.get("normalise"), arrays.get("centres")
        try:
            bank = bank_named(str(settings.get("bank")))
        except SecondreadError:
            raise _unusable("names a filter bank that this version lacks") from None
        if centres is None or centres.ndim != 2 or centres.shape[1] != bank.dimensions:
            raise _unusable(f"does not hold textons of the {bank.name} bank, which it names")
        if not (
            isinstance(normalise, bool)
            and centres.dtype == np.float32
            and MIN_SIZE <= len(centres) <= MAX_TEXTONS
            and (np.abs(centres) < _LARGEST_RESPONSE).all()
        ):
            raise _unusable("is damaged")
        return cls.of(bank, normalise, centres)

    def __len__(self) -> int:
        return len(self.centres)

    def stored(self) -> tuple[dict[str, Any], dict[str, FloatArray]]:
        """Settings for JSON, and arrays."""
        settings = {"kind": _KIND, "format": _FORMAT, "bank": self.bank.name}
        return {**settings, "normalise": self.normalise}, {"centres": self.centres}

    def require_bank(self, name: str) -> None:
        if bank_named(name).name != self.bank.name:
            raise SecondreadError(
                f"The codebook was fitted with the {self.bank.name} bank, not {name}. "
                f"Leave out --bank, or fit a codebook with --bank {name}."
            )

    def nearest(self, responses: FloatArray, chosen: IntArray) -> IntArray:
        """The texton of each `chosen` column of (dimensions, n) `responses`."""
        return self.tree.nearest(rotate(responses, chosen, self.axes))[0]


def _unusable(reason: str) -> SecondreadError:
    return SecondreadError(
        f"The codebook {reason}. Make one with `secondread textons fit`, or train the model again."
    )
