"""Array types, and the one way that hot loops are compiled."""

import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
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
        # The name of its files on disk. numba itself notices changes only to the kernel's own file.
        function.__qualname__ += f"_{_borrowed_digest(function)}"
        decorate = numba.njit(cache=True, nogil=True, **options)
        try:
            return cast("Function", decorate(function))
        except RuntimeError:  # Neither the installation nor the home folder can be written to.
            os.environ["NUMBA_CACHE_DIR"] = str(private_temporary_folder() / "kernels")
            numba.config.reload_config()
            return cast("Function", decorate(function))

    return compiled


def _borrowed_digest(function: Callable[..., Any]) -> str:
    """Of what may be compiled into a kernel from elsewhere: constants, kernels and intrinsics."""
    digest, files = hashlib.sha256(), set()
    for name, value in function.__globals__.items():
        if isinstance(value, int | float):
            digest.update(f"{name}={value!r}".encode())
        elif type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            digest.update(value.__wrapped__.__qualname__.encode())
            files.add(inspect.getfile(value.__wrapped__))
    for file in sorted(files):
        digest.update(Path(file).read_bytes())
    return digest.hexdigest()[:12]
