"""A tile's measurements in the store, where the segmenter puts them for the featurizer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secondread import messages
from secondread.arrays import BoolArray
from secondread.measured import COLUMNS, FOCUS_MPP, Maps, Measurements
from secondread.rasters import window_at
from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1.work_pb2 import TileTable

_PLACES = ("x_um", "y_um")


def put_measurements(
    key: str, measured: Measurements, sound: BoolArray, workspace: Workspace
) -> str:
    """`sound` has a row a nucleus: it is whole, and clear of ink, folds and blur."""
    arrays: dict[str, NDArray[Any]] = {
        "places": np.stack([measured.nuclei[name] for name in _PLACES]),
        "values": np.stack([measured.nuclei[name] for name in COLUMNS]),
        "sound": sound,
        "grey": measured.maps.grey,
        "detail": measured.maps.detail,
    }
    workspace.store.put(key, Part({}, arrays).encode())
    return key


def load_measurements(tile: TileTable, workspace: Workspace, sound: bool = False) -> Measurements:
    """With `sound`, only the nuclei that were stored as such."""

    def decode() -> Mapping[str, NDArray[Any]]:
        return workspace.part(tile.table, "tile's measurements").arrays

    arrays = workspace.decoded(tile.table, decode)
    kept = arrays["sound"] if sound else slice(None)
    rows = *arrays["places"][:, kept], *arrays["values"][:, kept]
    window = window_at(messages.to_window(tile.tile), FOCUS_MPP)
    maps = Maps(window, arrays["grey"], arrays["detail"])
    return Measurements(dict(zip((*_PLACES, *COLUMNS), rows, strict=True)), maps)
