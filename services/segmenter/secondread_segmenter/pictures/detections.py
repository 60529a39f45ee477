"""Nuclei as QuPath's GeoJSON. A slide has millions, so the text is put together by column."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondread.arrays import FloatArray
from secondread.geometry import Frame
from secondread.outlines import Nuclei


def detections(
    nuclei: Nuclei, measurements: Mapping[str, FloatArray], frame: Frame, first_id: int
) -> str:
    """A feature a line, in level-0 pixels, with a comma before each but that of id 1.

    Each of `measurements` is (n,). JSON has no NaN, so what was not measured is left out.
    """
    if not len(nuclei):
        return ""
    ids = _text(np.arange(first_id, first_id + len(nuclei)))
    measured = [
        pc.fill_null(_joined(f',"{name}":', _text(values)), "")
        for name, values in measurements.items()
    ]
    features = _joined(
        '{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[',
        _rings(nuclei, frame),
        ']]},"properties":{"objectType":"detection",',
        '"classification":{"name":"Nucleus","color":[0,200,120]},"measurements":{"id":',
        ids,
        *measured,
        "}}}",
    )
    return ",\n" * (first_id > 1) + ",\n".join(features.to_pylist())


def _rings(nuclei: Nuclei, frame: Frame) -> pa.Array:
    """Each outline's vertices as text, the first of them repeated at the end."""
    contours_um = nuclei.contours_um()
    starts = np.cumsum([0, *map(len, contours_um)])
    x, y = (np.concatenate(contours_um) / (frame.mpp_x, frame.mpp_y)).round(2).T
    vertices = _joined("[", _text(x), ",", _text(y), "]")
    rings = pc.binary_join(pa.ListArray.from_arrays(starts, vertices), ",")
    return _joined(rings, ",", vertices.take(starts[:-1]))


def _text(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=~np.isfinite(values)).cast(pa.string())


def _joined(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")
