"""An encoder's 8-bit matrix products as 32-bit ones, for a GPU."""

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper


def with_float_products(network: bytes) -> bytes:
    """The same weights, multiplied with activations that are not rounded.

    ONNX Runtime would leave the integer products to the CPU. They also scale by the range of all
    that they are given, so that in a batch one image would change another's result.
    """
    model = onnx.load_from_string(network)
    nodes = [new for node in model.graph.node for new in _in_floats(node)]
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _in_floats(node: NodeProto) -> list[NodeProto]:
    if node.op_type == "DynamicQuantizeLinear":
        one = numpy_helper.from_array(np.ones((), np.float32))
        return [
            helper.make_node("Identity", node.input, node.output[:1]),
            helper.make_node("Constant", [], node.output[1:2], value=one),  # The scale.
        ]
    if node.op_type == "MatMulInteger":
        activations, stored, _, stored_zero = node.input
        wide, zero, weights = (f"{node.output[0]}/{index}" for index in range(3))
        return [
            helper.make_node("Cast", [stored], [wide], to=TensorProto.FLOAT),
            helper.make_node("Cast", [stored_zero], [zero], to=TensorProto.FLOAT),
            helper.make_node("Sub", [wide, zero], [weights]),
            helper.make_node("MatMul", [activations, weights], node.output),
        ]
    return [node]
