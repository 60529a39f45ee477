"""Array types, and the one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

ByteArray = NDArray[np.uint8]
BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.integer[Any]]
FloatArray = NDArray[np.floating[Any]]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile with numba: cached on disk, on one thread, and free of the interpreter lock.

    Cores are kept busy by running calls side by side, so no kernel starts threads of its own.
    """
    import numba

    return cast("Callable[[Function], Function]", numba.njit(cache=True, nogil=True, **options))
