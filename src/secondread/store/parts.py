"""A model part or codebook as bytes: arrays and JSON in a zip, never a pickle."""

import io
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secondread import archives


@dataclass(frozen=True)
class Part:
    """A fitted object. Its own service puts a format version in `settings`, and checks it."""

    settings: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]

    def encode(self) -> bytes:
        """Equal parts give equal bytes."""
        members = {"settings.json": json.dumps(self.settings, sort_keys=True).encode()}
        for name, array in self.arrays.items():
            buffer = io.BytesIO()
            np.lib.format.write_array(buffer, np.asarray(array, order="C"), (1, 0), False)
            members[f"{name}.npy"] = buffer.getvalue()
        return archives.pack(members)

    @classmethod
    def decode(cls, data: bytes, what: str = "model") -> "Part":
        members = archives.unpack(data, what)
        try:
            settings = dict(json.loads(members.pop("settings.json")))
            return cls(settings, {k.removesuffix(".npy"): _array(v) for k, v in members.items()})
        except (KeyError, TypeError, ValueError, RecursionError, SyntaxError, TokenError):
            raise archives.damaged(what) from None


def _array(data: bytes) -> NDArray[Any]:
    """Unlike `np.load`, this allocates no more than the file holds, whatever its header says."""
    file = io.BytesIO(data)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    return np.frombuffer(data, dtype, math.prod(shape), file.tell()).reshape(shape).copy()
