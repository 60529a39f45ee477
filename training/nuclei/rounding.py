"""Rounding weights so that their errors cancel (Frantar et al., 2022, "GPTQ")."""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper

from secondread.arrays import ByteArray, FloatArray
from secondread.inference.sessions import OnnxSession

_LARGEST = 64  # Of a 7-bit weight.
_DAMPING = 1e-3


def round_again(full: onnx.ModelProto, small: onnx.ModelProto, cells: Sequence[ByteArray]) -> None:
    """Change the integer weights of `small` so that, on `cells`, each layer is nearer `full`'s."""
    kernels = {one.name: numpy_helper.to_array(one) for one in full.graph.initializer}
    stored = {one.name: one for one in small.graph.initializer}
    layers = [node.input[:2] for node in full.graph.node if node.op_type == "Conv"]
    tapped = onnx.ModelProto.FromString(full.SerializeToString())
    del tapped.graph.output[:]
    tapped.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name, _ in layers
    )
    session = OnnxSession(tapped.SerializeToString())
    moments = dict.fromkeys((kernel for _, kernel in layers), np.zeros(()))
    for one in cells:
        for (_, kernel), maps in zip(layers, session(one), strict=True):
            windows = sliding_window_view(maps, kernels[kernel].shape[1:])[0, ::3, ::3]
            inputs = windows.reshape(-1, kernels[kernel][0].size).astype(np.float64)
            moments[kernel] = moments[kernel] + inputs.T @ inputs
    for name, moment in moments.items():
        steps = numpy_helper.to_array(stored[f"{name}_scale"])[:, None]
        rounded = _rounded(kernels[name].reshape(len(steps), -1) / steps, moment)
        integers = rounded.reshape(kernels[name].shape).astype(np.int8)
        stored[f"{name}_quantized"].CopyFrom(numpy_helper.from_array(integers, f"{name}_quantized"))


def _rounded(weights: FloatArray, moment: FloatArray) -> FloatArray:
    """(outputs, inputs), a column at a time. Later columns make up for each one's error."""
    damped = moment + _DAMPING * np.diag(moment).mean() * np.eye(len(moment))
    spread = np.linalg.cholesky(np.linalg.inv(damped)).T
    weights = weights.astype(np.float64)
    for column, row in enumerate(spread):
        error = weights[:, column] - np.rint(weights[:, column]).clip(-_LARGEST, _LARGEST)
        weights -= np.outer(error, row / row[column])
    return np.rint(weights)
