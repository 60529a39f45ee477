"""`python -m training.nuclei.quantise FILE`: 8-bit weights from full-precision ones.

Weights keep to 7 bits. Without VNNI, a processor adds two products in 16 bits, which 8-bit weights
would overflow; with 7 the sums are exact, and so the same, on every processor.
"""

import argparse
import hashlib
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import (
    CalibrationDataReader,
    CalibrationMethod,
    QuantType,
    quantize_static,
)

from secondread.arrays import ByteArray
from secondread_segmenter.nuclei.network import THRESHOLD, cells_of, weights_path
from training.nuclei import HELD_OUT_PATIENTS, fields
from training.nuclei.rounding import round_again


def on_cells(network: onnx.ModelProto) -> onnx.ModelProto:
    """The same function from cells of 2 × 2 pixels to cells, channels last.

    The 8-bit kernels are fast only with channels last, and in multiples of four.
    """
    graph = network.graph
    nodes = list(graph.node)
    convolutions = [node for node in nodes if node.op_type == "Conv"]
    entry, head = convolutions[0], convolutions[-1]
    kernel = next(one for one in graph.initializer if one.name == entry.input[1])
    taps = numpy_helper.to_array(kernel).reshape(-1, 3, 3, 2, 3, 2).transpose(0, 3, 5, 1, 2, 4)
    kernel.CopyFrom(numpy_helper.from_array(taps.reshape(-1, 12, 3, 3), kernel.name))
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value), name)
        for name, value in (("step", np.float32(1 / 64)), ("zero", np.uint8(160)))
    )
    body = [
        helper.make_node("Transpose", ["cells"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("DequantizeLinear", ["planes", "step", "zero"], ["colours"]),
        helper.make_node("Conv", ["colours", *entry.input[1:]], entry.output, pads=[1] * 4),
        *nodes[nodes.index(entry) + 1 : nodes.index(head)],
        helper.make_node("Conv", head.input, ["head"]),
        helper.make_node("Transpose", ["head"], ["logits"], perm=[0, 2, 3, 1]),
        helper.make_node("Sigmoid", ["logits"], ["maps"]),
    ]
    sides = ["batch", "rows", "columns"]
    ends = (
        [helper.make_tensor_value_info("cells", TensorProto.UINT8, [*sides, 12])],
        [helper.make_tensor_value_info("maps", TensorProto.FLOAT, [*sides, 8])],
    )
    changed = helper.make_graph(body, graph.name, *ends, graph.initializer)
    return helper.make_model(
        changed, opset_imports=network.opset_import, ir_version=network.ir_version
    )


def with_copies_for_resizing(network: onnx.ModelProto) -> onnx.ModelProto:
    """Each doubling of an 8-bit map as copies of whole rows. `Resize` goes a byte at a time."""
    graph = network.graph
    shapes = {"by_column": [1, 1, 1, 2], "rows": [0, 0, -1], "by_row": [1, 1, 2]}
    shapes["twice"] = [1, 2, 2, 1]
    graph.initializer.extend(numpy_helper.from_array(np.array(v), k) for k, v in shapes.items())
    nodes = list(graph.node)
    for resize in [node for node in nodes if node.op_type == "Resize"]:
        before = next(node for node in nodes if node.output[0] == resize.input[0])
        after = next(node for node in nodes if resize.output[0] in node.input)
        scales = next(node for node in nodes if node.output[0] == resize.input[2])
        last, wide, rows, tall, shape, doubled, large = (f"{resize.name}/{i}" for i in range(7))
        place = nodes.index(after)
        nodes[place : place + 1] = [
            helper.make_node("Transpose", before.input[:1], [last], perm=[0, 2, 3, 1]),
            helper.make_node("Tile", [last, "by_column"], [wide]),
            helper.make_node("Reshape", [wide, "rows"], [rows]),
            helper.make_node("Tile", [rows, "by_row"], [tall]),
            helper.make_node("Shape", [last], [shape]),
            helper.make_node("Mul", [shape, "twice"], [doubled]),
            helper.make_node("Reshape", [tall, doubled], [large]),
            helper.make_node("Transpose", [large], after.output, perm=[0, 3, 1, 2]),
        ]
        nodes = [node for node in nodes if node not in (before, resize, scales)]
    changed = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(
        changed, opset_imports=network.opset_import, ir_version=network.ir_version
    )


class _Samples(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, cells: Iterable[ByteArray]) -> None:
        self._inputs = ({"cells": one[None]} for one in cells)

    def get_next(self) -> dict[str, ByteArray] | None:
        return next(self._inputs, None)


def quantise(network: onnx.ModelProto, squares: Iterable[ByteArray]) -> bytes:
    """The range of each layer is set on `squares`, which are RGB at 0.5 µm per pixel."""
    # The threshold falls half way between two steps of the logits, so rounding does not move it.
    step = np.log(THRESHOLD / (1 - THRESHOLD)) / 1.5
    exact = {
        name: [{"scale": np.array(scale, np.float32), "zero_point": np.array(zero, np.uint8)}]
        for name, scale, zero in (("colours", 1 / 64, 160), ("head", step, 128))
    }
    full, cells = on_cells(network), [cells_of(square) for square in squares]
    with TemporaryDirectory() as folder:
        onnx.save(full, Path(folder, "full.onnx"))
        quantize_static(
            Path(folder, "full.onnx"),
            Path(folder, "8-bit.onnx"),
            _Samples(cells),
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            calibrate_method=CalibrationMethod.Percentile,
            extra_options={
                "TensorQuantOverrides": exact,
                "CalibPercentile": 99.999,
                "CalibTensorRangeSymmetric": False,
            },
        )
        small = onnx.load(Path(folder, "8-bit.onnx"))
    round_again(full, small, cells)
    return bytes(with_copies_for_resizing(small).SerializeToString())


def training_squares(data: Path) -> list[ByteArray]:
    """Some of each kind that the network learned from, also under paler and heavier stain."""
    squares = [patient[0].rgb for patient in fields.tnbc(data, HELD_OUT_PATIENTS)]
    squares += [fields.generated(1000 + seed).rgb for seed in range(2)]
    for cohort, every in (("ucsb", 6), ("breakhis", 60)):
        squares += list(
            fields.unlabelled(data / cohort / "cohort.csv", every)[::9].transpose(0, 2, 3, 1)
        )
    halved = [
        cv2.resize(one, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for one in squares
    ]
    return [
        (255 * (square[64:192, 64:192] / 255) ** strength).astype(np.uint8)
        for square in halved
        for strength in (0.6, 1.0, 1.5)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.nuclei.quantise", description=__doc__)
    parser.add_argument("weights", type=Path, help="what `python -m training.nuclei` wrote")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--out", type=Path, default=Path("out/nuclei"), help="a folder")
    options = parser.parse_args()
    weights = quantise(onnx.load(options.weights), training_squares(options.data))
    sha256 = hashlib.sha256(weights).hexdigest()
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / weights_path(sha256).name).write_bytes(weights)
    print("SHA-256:", sha256)


if __name__ == "__main__":
    main()
