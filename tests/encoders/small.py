"""A network of one layer, which stands in for a converted one where there is no PyTorch."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from secondread.encoders.files import EncoderFile
from secondread.v1.models_pb2 import Encoder


def encoder_file(path, seed=0, **settings):
    weights = np.random.default_rng(seed).normal(0, 0.01, (8, 3, 4, 4)).astype(np.float32)
    nodes = [
        helper.make_node("Cast", ["rgb"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "weights"], ["maps"], strides=[4, 4]),
    ]
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info("rgb", TensorProto.UINT8, [1, 64, 64, 3])],
        [helper.make_tensor_value_info("maps", TensorProto.FLOAT, [1, 8, 16, 16])],
        [numpy_helper.from_array(weights, "weights")],
    )
    onnx = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    encoder = Encoder(
        name=path.stem, fingerprint=f"{seed:064}", mpp=2, side_px=64, channels=[8], weight_bits=32
    )
    encoder.MergeFrom(Encoder(**settings))
    path.write_bytes(EncoderFile(encoder, onnx.SerializeToString()).encode())
    return path
