"""Small networks in ONNX, which need no framework to make and take a software device a moment to run."""

import math

import numpy as np
import onnx

from bench.suite import Array

WORDS = 50


def _model(graph: str, constants: dict[str, Array], **weights: tuple[int, ...]) -> bytes:
    """Each weight is given by its shape, and drawn so that a product with it keeps the size of the signal."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> graph {graph}')
    rng = np.random.default_rng(0)
    fans = {name: math.prod(shape[2:] if len(shape) == 3 else shape[1:]) for name, shape in weights.items()}
    random = {name: rng.standard_normal(shape, np.float32) / math.sqrt(fans[name]) for name, shape in weights.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in (constants | random).items())
    serialized: bytes = model.SerializeToString()
    return serialized


def convolutional() -> bytes:
    graph = """(float[batch, 3, 32, 32] image) => (float[batch, 10] logits) {
        stem = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(image, w_stem, b_stem)
        positive = Relu(stem)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(positive)
        spatial = Conv<pads = [1, 1, 1, 1], group = 16>(pooled, w_depthwise)
        gated = HardSwish(spatial)
        mixed = Conv(gated, w_pointwise, b_pointwise)
        sum = Add(mixed, pooled)
        block = Relu(sum)
        mean = GlobalAveragePool(block)
        features = Flatten(mean)
        logits = Gemm<transB = 1>(features, w_head)
    }"""
    weights = {"w_stem": (16, 3, 3, 3), "w_depthwise": (16, 1, 3, 3), "w_pointwise": (16, 16, 1, 1), "w_head": (10, 16)}
    return _model(graph, {}, **weights, b_stem=(16,), b_pointwise=(16,))


def transformer() -> bytes:
    heads = "\n".join(
        f"""{name}_flat = MatMul(x, w_{name})
            {name}_split = Reshape({name}_flat, into_heads)
            {name} = Transpose<perm = {order}>({name}_split)"""
        for name, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
    )
    graph = f"""(int64[batch, length] ids) => (float[batch, length, 64] states) {{
        embedded = Gather(table, ids)
        x = LayerNormalization(embedded, gain, offset)
        {heads}
        scores = MatMul(q, k)
        scaled = Mul(scores, scale)
        shares = Softmax(scaled)
        attended = MatMul(shares, v)
        joined = Transpose<perm = [0, 2, 1, 3]>(attended)
        flat = Reshape(joined, from_heads)
        projected = MatMul(flat, w_out)
        sum = Add(projected, x)
        states = LayerNormalization(sum, gain, offset)
    }}"""
    constants = {
        "into_heads": np.array([0, 0, 2, 32]),
        "from_heads": np.array([0, 0, 64]),
        "scale": np.array(32**-0.5, np.float32),
    }
    projections = dict.fromkeys(("w_q", "w_k", "w_v", "w_out"), (64, 64))
    return _model(graph, constants, **projections, table=(WORDS, 64), gain=(64,), offset=(64,))


def recurrent() -> bytes:
    graph = """(float[batch, length, 16] frames) => (float[batch, length, 2, 16] states) {
        states = LSTM<hidden_size = 16, direction = "bidirectional", layout = 1>(frames, w, r)
    }"""
    return _model(graph, {}, w=(2, 64, 16), r=(2, 64, 16))
