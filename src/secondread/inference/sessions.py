"""ONNX Runtime, set up alike for every network: on a GPU where it finds one, else on the CPU."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secondread.inference.batching import Batcher
from secondread.serving.logs import log

BATCH = "batch"
"""The name of the first dimension, in a network that takes any number of images."""

_CPU = "CPUExecutionProvider"
_GPUS: dict[str, dict[str, str]] = {
    # Full precision, and no trial of every algorithm for each new size of tile or batch.
    "CUDAExecutionProvider": {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"},
    "MIGraphXExecutionProvider": {},
}
_GPU_BATCH = 8


class OnnxSession:
    """A network with one input, whose first dimension counts images. Threads may share it.

    On a CPU each call uses one thread. On a GPU, calls that wait for it go through together.
    """

    def __init__(self, onnx: bytes) -> None:
        self._session = _on_gpu(onnx) or _open(onnx, _CPU, {})
        (first,) = self._session.get_inputs()
        self.input: str = first.name
        self.shape: list[int | str] = first.shape[1:]
        self.provider: str = self._session.get_providers()[0]
        if first.shape[0] not in (1, BATCH):
            raise ValueError("The network does not take one image.")
        self._batcher, self.batch = None, 1
        if self.provider != _CPU:
            self.batch = _GPU_BATCH if first.shape[0] == BATCH and self._keeps_apart() else 1
            self._batcher = Batcher(self._run, self.batch)
        log("network loaded", provider=self.provider, batch=self.batch)

    def __call__(self, image: NDArray[Any]) -> list[NDArray[Any]]:
        """Each output for one image. Neither has the first dimension."""
        if self._batcher:
            return self._batcher(image)
        return [output[0] for output in self._run(image[None])]

    def _run(self, images: NDArray[Any]) -> list[NDArray[Any]]:
        return list(self._session.run(None, {self.input: np.ascontiguousarray(images)}))

    def _keeps_apart(self) -> bool:
        """Whether two images give together what each gives alone. Tracing may have assumed one."""
        shape = [side if isinstance(side, int) else 32 for side in self.shape]
        pair = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
        alone = [self._run(image[None]) for image in pair]
        try:
            for index, together in enumerate(self._run(pair)):
                expected = np.concatenate([outputs[index] for outputs in alone])
                if np.linalg.norm(together - expected) > 0.01 * np.linalg.norm(expected):
                    return False
        except Exception:
            return False
        return True


def _on_gpu(onnx: bytes) -> Any:
    """None if this build of ONNX Runtime is for no GPU, or this machine has none for it."""
    for provider in (one for one in _GPUS if one in _runtime().get_available_providers()):
        from secondread.inference.floats import with_float_products

        try:
            _runtime().preload_dlls()  # CUDA's libraries, if pip installed them.
            session = _open(with_float_products(onnx), provider, _GPUS[provider])
        except Exception:  # With no device or driver. ONNX Runtime's errors share no other base.
            continue
        if session.get_providers()[0] == provider:  # Lacking a library, it gives the CPU.
            return session
    return None


def _open(onnx: bytes, provider: str, settings: dict[str, str]) -> Any:
    options = _runtime().SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It would plan and keep a buffer for each tile shape.
    options.log_severity_level = 4  # Failures are raised.
    # A network may name files to take its weights from. None that is ours does.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    if provider == _CPU:
        options.add_free_dimension_override_by_name(BATCH, 1)
    return _runtime().InferenceSession(onnx, options, [(provider, settings)], enable_fallback=False)


def _runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # By default it reports to its maker.
    import onnxruntime

    return onnxruntime
