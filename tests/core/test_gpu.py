"""The choice of provider, and batches. A CPU session stands in for the GPU's."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from secondread import synthetic
from secondread.inference import sessions
from secondread.inference.batching import Batcher
from secondread.inference.floats import with_float_products
from secondread.inference.sessions import OnnxSession
from secondread_segmenter.nuclei import network

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
NUCLEI = network.weights_path(network.CURRENT_WEIGHTS).read_bytes()


@pytest.fixture
def machine(monkeypatch):
    """`machine(providers, gpu)`, where the GPU "works", "fails" or "falls back"."""
    runtime = sessions._runtime()
    real = runtime.InferenceSession

    def set_up(providers, gpu="works"):
        def opened(model, options, asked, **settings):
            name = asked[0][0]
            assert name in (CPU, CUDA)
            if name == CUDA and gpu == "fails":
                raise RuntimeError("no CUDA-capable device is detected")
            session, used = real(model, options, [CPU]), [name if gpu == "works" else CPU]
            return SimpleNamespace(
                run=session.run, get_inputs=session.get_inputs, get_providers=lambda: used
            )

        monkeypatch.setattr(runtime, "get_available_providers", lambda: providers)
        monkeypatch.setattr(runtime, "InferenceSession", opened)

    return set_up


@pytest.mark.parametrize(
    ("providers", "gpu", "expected"),
    [
        (["AzureExecutionProvider", CPU], "works", (CPU, 1)),
        (["TensorrtExecutionProvider", CUDA, CPU], "works", (CUDA, 8)),
        ([CUDA, CPU], "fails", (CPU, 1)),
        ([CUDA, CPU], "falls back", (CPU, 1)),
    ],
)
def test_a_gpu_is_used_only_where_one_works(machine, providers, gpu, expected):
    rgb = synthetic.field(True, 3, width_px=96, height_px=96).rgb
    on_cpu = network.segment(rgb, OnnxSession(NUCLEI))
    machine(providers, gpu)
    session = OnnxSession(NUCLEI)
    assert (session.provider, session.batch) == expected
    assert on_cpu.any() and np.array_equal(network.segment(rgb, session), on_cpu)


def product(tmp_path, reshaped):
    """A network of one 8-bit matrix product, and its full weights."""
    from onnxruntime.quantization import quantize_dynamic

    weights = np.random.default_rng(0).normal(size=(8, 5)).astype(np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["rgb"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("Sqrt", ["floats"], ["roots"]),
            helper.make_node("Reshape", ["roots", "shape"], ["rows"]),
            helper.make_node("MatMul", ["rows", "weights"], ["maps"]),
        ],
        "product",
        [helper.make_tensor_value_info("rgb", TensorProto.UINT8, ["batch", 4, 8])],
        [helper.make_tensor_value_info("maps", TensorProto.FLOAT, [None, None, 5])],
        [
            numpy_helper.from_array(weights, "weights"),
            numpy_helper.from_array(np.array(reshaped), "shape"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    onnx.save(model, tmp_path / "32")
    quantize_dynamic(tmp_path / "32", tmp_path / "8", per_channel=True, reduce_range=True)
    return (tmp_path / "8").read_bytes(), weights


@pytest.mark.parametrize(("reshaped", "batch"), [([-1, 4, 8], 8), ([1, 4, 8], 1), ([1, -1, 8], 1)])
def test_an_encoder_is_batched_only_if_its_images_stay_apart(machine, tmp_path, reshaped, batch):
    small, weights = product(tmp_path, reshaped)
    image = np.arange(32, dtype=np.uint8).reshape(4, 8)
    machine([CUDA, CPU])
    session = OnnxSession(small)
    assert session.batch == batch
    np.testing.assert_allclose(session(image)[0], np.sqrt(image, dtype=float) @ weights, atol=0.4)
    assert b"MatMulInteger" in small
    widened = onnx.load_from_string(with_float_products(small))
    assert "MatMulInteger" not in {node.op_type for node in widened.graph.node}


def test_images_that_wait_go_together_by_shape_and_each_gets_its_own_answer():
    sizes, busy = [], threading.Event()

    def run(images):
        busy.wait()
        sizes.append(len(images))
        if images.shape[1] == 7:
            raise ValueError("too wide")
        return [2 * images, images.sum(axis=1)]

    batcher = Batcher(run, most=4)
    images = [np.full(width, index) for index, width in enumerate([2, 3] * 6 + [7])]
    with ThreadPoolExecutor(len(images)) as pool:
        answers = [pool.submit(batcher, images[0])]
        while not batcher._device.locked() or batcher._waiting:
            time.sleep(0.001)
        answers += [pool.submit(batcher, image) for image in images[1:]]
        while len(batcher._waiting) < len(images) - 1:
            time.sleep(0.001)
        busy.set()
    assert sorted(sizes) == [1, 1, 1, 2, 4, 4]
    assert isinstance(answers.pop().exception(), ValueError)
    for image, answer in zip(images, answers, strict=False):
        np.testing.assert_equal(answer.result(), [2 * image, image.sum()])
