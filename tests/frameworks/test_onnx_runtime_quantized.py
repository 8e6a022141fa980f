"""What ONNX Runtime's quantisers write runs on integers, and agrees with ONNX Runtime's plain evaluation of it."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import stretto
from bench.suite import relative_error


class Network(torch.nn.Module):
    """One of each layer that the quantiser has an operator for."""

    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Conv2d(3, 32, 3, padding=1)
        self.wide = torch.nn.Conv2d(32, 32, 3, padding=1)
        self.depthwise = torch.nn.Conv2d(32, 32, 3, padding=1, groups=32)
        self.gate = torch.nn.Conv2d(32, 32, 1)
        self.hidden = torch.nn.Parameter(torch.randn(64, 64) / 8)
        self.head = torch.nn.Linear(64, 10)

    def forward(self, x):
        x = torch.nn.functional.max_pool2d(self.stem(x).relu(), 2)
        y = x + self.wide(x)
        z = torch.nn.functional.leaky_relu(self.depthwise(y), 0.1)
        z = z * self.gate(torch.nn.functional.adaptive_avg_pool2d(z, 1)).sigmoid()
        pooled = torch.nn.functional.avg_pool2d(torch.cat([y, z], 1), 4)
        return self.head((pooled.flatten(2).transpose(1, 2) @ self.hidden).flatten(0, 1))


def images(seed: int) -> np.ndarray:
    return np.float32(np.random.default_rng(seed).normal(size=(2, 3, 24, 24)))


class Batches(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = ({"x": images(seed)} for seed in range(4))

    def get_next(self):
        return next(self.batches, None)


@pytest.fixture(scope="module")
def float_file(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("quantized") / "float.onnx"
    torch.onnx.export(Network().eval(), (torch.from_numpy(images(0)),), path, input_names=["x"], external_data=False)
    model = onnx.load(path)
    del model.graph.value_info[:]  # the quantiser transposes weights, and then trips over their recorded shapes
    onnx.save(model, path)
    return path


def plain_run(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": images(9)})
    return {port.name: array for port, array in zip(model.graph.output, outputs, strict=True)}


def operators(path) -> dict[str, int]:
    placed = stretto.load(path).summary(as_dict=True)["operators"]
    assert list(placed) == ["cpu"]
    return placed["cpu"]


def compare(path, tolerance: float) -> None:
    (expected,) = plain_run(onnx.load(path)).values()
    for backend in ("reference", "cpu"):
        assert relative_error(stretto.load(path, backend)(images(9)), expected) <= tolerance


def compare_by_layer(path) -> None:
    """A step's difference grows in later layers, so each layer is given ONNX Runtime's own integers."""
    model = onnx.load(path)
    del model.graph.output[:]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(node.output[0]) for node in model.graph.node)
    values = plain_run(model) | {"x": images(9)}
    sources = {"x": {"x"}}
    for node in model.graph.node:
        name = node.output[0]
        sources[name] = set().union(*(sources.get(operand, ()) for operand in node.input))
        if values[name].dtype != np.uint8:
            continue
        feeds = {source: values[source] for source in sources[name]}
        for backend in ("reference", "cpu"):
            (actual,) = stretto.load(path, backend, inputs=list(feeds), outputs=[name]).run(feeds).values()
            assert np.abs(actual.astype(int) - values[name]).max() <= 1, (backend, name)
        sources[name] = {name}


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
@pytest.mark.parametrize("per_channel", [False, True])
def test_static(float_file, tmp_path, form, per_channel):
    path, kind = tmp_path / "static.onnx", quantization.QuantType.QUInt8
    # Weights by channel come out signed, and ONNX Runtime's own kernel saturates on AVX2 unless they have 7 bits.
    options = {"per_channel": per_channel, "reduce_range": per_channel, "activation_type": kind, "weight_type": kind}
    quantization.quantize_static(float_file, path, Batches(), form, **options)
    compare_by_layer(path)
    counts = operators(path)
    assert (counts["quantized_conv"], counts["quantized_matmul"]) == (4, 2)
    assert counts["quantize"] == 1


def test_dynamic(float_file, tmp_path):
    quantization.quantize_dynamic(float_file, tmp_path / "dynamic.onnx", weight_type=quantization.QuantType.QUInt8)
    compare(tmp_path / "dynamic.onnx", 1 / 128)
    counts = operators(tmp_path / "dynamic.onnx")
    assert (counts["quantized_conv"], counts["quantized_matmul"]) == (4, 2)
    assert "cast" not in counts


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
def test_four_bit_weights(float_file, tmp_path, form, symmetric):
    quantizer = MatMulNBitsQuantizer(onnx.load(float_file), block_size=32, is_symmetric=symmetric, quant_format=form)
    quantizer.process()
    quantizer.model.save_model_to_file(str(tmp_path / "int4.onnx"))
    compare(tmp_path / "int4.onnx", 1e-5)
    assert operators(tmp_path / "int4.onnx")["quantized_matmul"] == 1
