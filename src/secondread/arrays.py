"""Array types, and the one way that hot loops are compiled."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from secondread.folders import private_temporary_folder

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

    def compiled(function: Function) -> Function:
        decorate = numba.njit(cache=True, nogil=True, **options)
        try:
            return cast("Function", decorate(function))
        except RuntimeError:  # Neither the installation nor the home folder can be written to.
            os.environ["NUMBA_CACHE_DIR"] = str(private_temporary_folder() / "kernels")
            numba.config.reload_config()
            return cast("Function", decorate(function))

    return compiled
