"""Small float models to calibrate, their data, and what ONNX's reference evaluator makes of them."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from support import model_bytes


def normal(seed: int, *shape: int, scale: float = 1) -> np.ndarray:
    return np.float32(scale * np.random.default_rng(seed).standard_normal(shape))


def batches(*shape: int, count: int = 8, seed: int = 100) -> list[dict[str, np.ndarray]]:
    return [{"x": normal(seed + index, *shape)} for index in range(count)]


def expected(model: bytes, feeds: dict[str, np.ndarray]) -> np.ndarray:
    return ReferenceEvaluator(onnx.load_from_string(model)).run(None, feeds)[0]


def error(actual: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.abs(actual - wanted).max() / np.abs(wanted).max())


PICTURE = (2, 3, 12, 12)
CONVOLUTIONAL = model_bytes(
    """(float[n, 3, 12, 12] x) => (float[n, 10] y) <int64[2] places = {2, 3}> {
        [stem] a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
        rectified = Relu(a)
        pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (rectified)
        [depthwise] spread = Conv <pads = [1, 1, 1, 1], group = 16> (pooled, w2)
        [project] b = Conv(spread, w3)
        summed = Add(b, pooled)
        joined = Concat <axis = 1> (summed, pooled)
        [mix] mixed = Conv(joined, w4)
        features = ReduceMean <keepdims = 0> (mixed, places)
        [head] y = Gemm <transB = 1> (features, w5)
    }""",
    w1=normal(1, 16, 3, 3, 3, scale=0.2),
    b1=normal(2, 16, scale=0.1),
    w2=normal(3, 16, 1, 3, 3, scale=0.3),
    w3=normal(4, 16, 16, 1, 1, scale=0.25),
    w4=normal(5, 24, 32, 1, 1, scale=0.2),
    w5=normal(6, 10, 24, scale=0.2),
)


def one_layer(weights: np.ndarray) -> bytes:
    depth, width = weights.shape
    return model_bytes(f"(float[n, {depth}] x) => (float[n, {width}] y) {{ [layer] y = MatMul(x, w) }}", w=weights)


# With the identity for weights, the output is the input as its range rounds it.
IDENTITY = one_layer(np.eye(32, dtype=np.float32))

# One channel between its last two layers is 1000 times the others, and the last layer scales that back.
_GAINS = np.float32([1000] + [1] * 31)
LOPSIDED = model_bytes(
    """(float[n, 32] x) => (float[n, 32] y) {
        [first] a = MatMul(x, w1)
        hidden = Relu(a)
        [second] lopsided = MatMul(hidden, w2)
        [third] y = MatMul(lopsided, w3)
    }""",
    w1=normal(1, 32, 32, scale=0.2),
    w2=normal(2, 32, 32, scale=0.2) * _GAINS,
    w3=normal(3, 32, 32, scale=0.2) / _GAINS[:, None],
)
