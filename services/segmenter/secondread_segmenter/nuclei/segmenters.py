"""The segmenters by name, and what a model keeps of each: settings and arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secondread.arrays import ByteArray, IntArray
from secondread.errors import Code, SecondreadError
from secondread_segmenter.nuclei import gmm, network, stain

DEFAULT = "network"
VERSIONS = {"gmm": 1, "network": 1, "stain": 1}
"""A change to what a segmenter outlines needs a new version: models and caches depend on it."""

Settings = Mapping[str, Any]
Arrays = Mapping[str, NDArray[Any]]

_MIXTURE_SHAPES = {
    "weights": (gmm.COMPONENTS,),
    "means": (gmm.COMPONENTS, 2),
    "covariances": (gmm.COMPONENTS, 2, 2),
    "lightness": (),
}


@dataclass(frozen=True)
class Segmenter:
    label: Callable[[ByteArray], IntArray]
    """From (height, width, 3) colours at 0.5 µm per pixel to a label image."""
    margin_px: int = 64
    """Around a tile: room for half a nucleus, and for what `label` looks at around it."""


def fit(name: str, sample: Callable[[], ByteArray], seed: int) -> tuple[Settings, Arrays]:
    """What to keep of a segmenter. Only `gmm` calls `sample`, for (n, 3) training pixels."""
    if name not in VERSIONS:
        raise SecondreadError(f"There is no segmenter {name!r}. Use one of: {', '.join(VERSIONS)}.")
    settings = {"name": name, "version": VERSIONS[name]}
    if name == "network":
        return settings | {"weights_sha256": network.CURRENT_WEIGHTS}, {}
    if name == "stain":
        return settings, {}
    mixture, lightness = gmm.fit(sample(), seed)
    return settings, {
        "weights": mixture.weights,
        "means": mixture.means,
        "covariances": mixture.covariances,
        "lightness": np.array(lightness),
    }


def restore(settings: Settings, arrays: Arrays) -> Segmenter:
    """The segmenter that `fit` described. The description comes from a file, so it is checked."""
    name = str(settings.get("name"))
    if name not in VERSIONS or settings.get("version") != VERSIONS[name]:
        raise SecondreadError(
            "The model's segmenter is not in this version of secondread. Upgrade, or train the "
            "model again.",
            Code.NOT_READY,
        )
    if name == "network":
        session = network.load(str(settings.get("weights_sha256")))
        label = partial(network.segment, session=session)
        return Segmenter(label, margin_px=48) if network.is_8_bit(session) else Segmenter(label)
    if name == "stain":
        return Segmenter(stain.segment)
    if not _is_mixture(arrays):
        raise SecondreadError("The model's colour mixture is damaged. Copy the model again.")
    mixture = gmm.Mixture(arrays["weights"], arrays["means"], arrays["covariances"])
    return Segmenter(partial(gmm.segment, mixture=mixture, lightness=float(arrays["lightness"])))


def _is_mixture(arrays: Arrays) -> bool:
    return bool(
        {name: array.shape for name, array in arrays.items()} == _MIXTURE_SHAPES
        and all(a.dtype == np.float64 and (np.abs(a) < 1e6).all() for a in arrays.values())
        and (arrays["weights"] > 0).all()
        and np.allclose(arrays["covariances"], arrays["covariances"].mT)
        and (np.linalg.eigvalsh(arrays["covariances"]) > 0.01).all()
    )
