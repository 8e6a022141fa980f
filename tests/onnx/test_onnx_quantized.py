"""Models that arrive quantised run on integers. The expected values are the specification's formulas, in NumPy."""

import numpy as np
import onnx
import pytest

import stretto
from graphs import check, load, parse

random = np.random.default_rng(0)
X_SCALE, X_ZERO, Y_SCALE, Y_ZERO = np.float32(0.02), np.uint8(121), np.float32(0.05), np.uint8(99)


def operators(engine: stretto.Engine) -> dict[str, int]:
    return engine.summary(as_dict=True)["operators"]["cpu"]


def quantize(x: np.ndarray, scale, zero) -> np.ndarray:
    return np.clip(np.rint(x / scale) + int(zero), 0, 255).astype(np.uint8)


def with_microsoft(model: onnx.ModelProto) -> onnx.ModelProto:
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


QDQ_LAYER = """
    real = DequantizeLinear(x, xs, xz)
    weights = DequantizeLinear<axis = 0>(w, ws, wz)
    bias = DequantizeLinear<axis = 0>(b, bs)
    sums = Conv(real, weights, bias)
    y = QuantizeLinear(sums, ys, yz)"""
OPERATOR_LAYER = "y = QLinearConv(x, xs, xz, w, ws, wz, ys, yz, b)"


@pytest.mark.parametrize("layer", [QDQ_LAYER, OPERATOR_LAYER], ids=["qdq", "operator"])
def test_a_layer_is_one_kernel_and_within_a_step(layer):
    x = random.integers(0, 256, (2, 8, 5, 5), np.uint8)
    w, b = random.integers(-127, 128, (6, 8, 1, 1), np.int8), random.integers(-999, 999, 6, np.int32)
    ws = np.float32(random.uniform(0.002, 0.01, 6))
    grids = {"xs": X_SCALE, "xz": X_ZERO, "ys": Y_SCALE, "yz": Y_ZERO, "ws": ws, "wz": np.zeros(6, np.int8)}
    model = parse(f"(uint8[N, 8, H, W] x) => (uint8[N, 6, H, W] y) {{ {layer} }}", w=w, b=b, bs=X_SCALE * ws, **grids)
    sums = np.einsum("nchw,oc->nohw", x.astype(np.int64) - int(X_ZERO), w[:, :, 0, 0]) + b[:, None, None]
    expected = quantize(sums * (X_SCALE * ws)[:, None, None], Y_SCALE, Y_ZERO)
    assert len(np.unique(expected)) > 50
    assert operators(load(model)) == {"quantized_conv": 1, "transpose": 2}
    for backend in stretto.backends():
        for rules in ([], ["all"]):
            actual = load(model, backend=backend, disabled_rules=rules)(x)
            assert np.abs(actual.astype(int) - expected).max() <= 1
            assert (actual == expected).mean() > 0.99


def test_a_dynamically_quantised_layer_is_one_product():
    x, b = np.float32(random.normal(size=(2, 3, 16))), np.float32(random.normal(size=5))
    w, wz = random.integers(0, 256, (16, 5), np.uint8), random.integers(100, 150, 5, np.uint8)
    ws = np.float32(random.uniform(0.002, 0.01, 5))
    graph = """(float[N, S, 16] x) => (float[N, S, 5] y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, zero, wz)
        real = Cast<to = 1>(sums)
        unit = Mul(scale, ws)
        scaled = Mul(real, unit)
        y = Add(scaled, b) }"""
    model = parse(graph, w=w, wz=wz, ws=ws, b=b)
    scale = (x.max() - x.min()) / np.float32(255)
    zero = int(np.rint(-x.min() / scale))
    expected = (quantize(x, scale, zero).astype(int) - zero) @ (w.astype(int) - wz) * (scale * ws) + b
    check(model, ([x], [np.float32(expected)]))
    counts = operators(load(model))
    assert counts["quantized_matmul"] == 1
    assert "cast" not in counts


def pack_nibbles(values: np.ndarray) -> np.ndarray:
    low_and_high = (values.reshape(-1, 2) & 15).astype(np.uint8)
    return low_and_high[:, 0] | low_and_high[:, 1] << 4


@pytest.mark.parametrize("depth", [64, 40])
def test_matmul_n_bits(depth):
    blocks = -(-depth // 32)
    x, w = np.float32(random.normal(size=(3, depth))), random.integers(0, 16, (6, blocks, 32))
    scales, zeros = np.float32(random.uniform(0.01, 0.02, (6, blocks))), random.integers(0, 16, (6, blocks))
    graph = f"""(float[N, {depth}] x) => (float[N, 6] y) {{
        y = com.microsoft.MatMulNBits<K = {depth}, N = 6, bits = 4, block_size = 32>(x, w, scales, zeros) }}"""
    packed = {"w": pack_nibbles(w).reshape(6, blocks, 16), "zeros": pack_nibbles(zeros)}
    model = with_microsoft(parse(graph, scales=scales.ravel(), **packed))
    real = ((w - zeros[..., None]) * scales[..., None]).reshape(6, -1)[:, :depth]
    check(model, ([x], [np.float32(x @ real.T)]))
    assert operators(load(model))["quantized_matmul"] == 1


def with_int4(model: onnx.ModelProto, name: str, values: np.ndarray) -> onnx.ModelProto:
    stored = onnx.TensorProto(name=name, dims=values.shape, data_type=onnx.TensorProto.INT4)
    stored.raw_data = pack_nibbles(values).tobytes()
    model.graph.initializer.append(stored)
    return model


def test_int4_weights_in_blocks():
    x, w = np.float32(random.normal(size=(3, 64))), random.integers(-8, 8, (64, 6))
    scales = np.float32(random.uniform(0.01, 0.02, (2, 6)))
    graph = """(float[N, 64] x) => (float[N, 6] y) {
        weights = DequantizeLinear<axis = 0, block_size = 32>(w, scales)
        y = MatMul(x, weights) }"""
    model = with_int4(parse(graph, scales=scales), "w", w)
    check(model, ([x], [np.float32(x @ (w * np.repeat(scales, 32, 0)))]))
    assert operators(load(model)) == {"quantized_matmul": 1}


def test_quantising_to_int4_is_refused():
    graph = (
        "(float[2] x) => (float[2] y) { q = QuantizeLinear<axis = 0>(x, s, z) y = DequantizeLinear<axis = 0>(q, s, z) }"
    )
    with pytest.raises(stretto.UnsupportedError, match="the element type int4"):
        load(with_int4(parse(graph, s=np.float32([1, 1])), "z", np.array([0, 0])))
