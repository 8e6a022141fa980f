"""Elementwise operators, reductions and products agree with Paddle."""

import numpy as np
import paddle
import pytest
from paddle.nn import functional

from paddle_support import (
    LEGACY,
    compare,
    integers,
    legacy_op,
    needs_paddle_2,
    needs_paddle_3,
    normal,
    options,
    parameter,
    uniform,
)


def each(module, names: str):
    return lambda *inputs: [getattr(module, name)(*inputs) for name in names.split()]


def test_functions_of_any_number():
    names = "abs asinh atan ceil cos cosh erf exp expm1 floor round sign sin sinh square stanh tan tanh trunc"
    compare(each(paddle, names), np.append(2 * normal(60), np.float32([0, 0.5, -0.5, 2.5, -1.5, 0.49999997])))


def test_functions_with_a_domain():
    compare(each(paddle, "acos asin atanh log log10 log1p log2 logit reciprocal rsqrt sqrt"), uniform(50, high=0.99))
    compare(lambda x: [paddle.acosh(x + 1), paddle.logit(x, 0.2), x**2.5, x**-1, 2**x], uniform(50, low=0.1))
    compare(each(paddle, "isnan isinf isfinite"), np.float32([0, np.nan, np.inf, -np.inf, 3]))


def test_activations():
    names = (
        "celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish relu relu6 selu sigmoid "
        "silu softplus softshrink softsign swish tanhshrink thresholded_relu softmax log_softmax"
    )
    compare(each(functional, names), 4 * normal(5, 20))


def test_activations_with_options():
    def model(x):
        return [
            functional.celu(x, 0.5),
            functional.elu(x, 2.0),
            functional.gelu(x, True),
            functional.hardshrink(x, 2.0),
            functional.hardsigmoid(x, 0.3, 0.4),
            functional.hardtanh(x, -2.0, 0.5),
            functional.leaky_relu(x, 0.3),
            functional.softplus(x, 2, 3),
            functional.softshrink(x, 1.5),
            functional.thresholded_relu(x, 0.2),
            functional.softmax(x, 1),
            functional.prelu(x, parameter(normal(1))),
            functional.prelu(x, parameter(normal(4))),
            functional.prelu(x, parameter(normal(6)), data_format="NHWC"),
            functional.dropout(x, 0.3, training=False),
            functional.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
            functional.maxout(x, 2),
            functional.normalize(x),
        ]

    compare(model, 3 * normal(2, 4, 5, 6))


def test_arithmetic_and_comparisons():
    names = "add subtract multiply maximum minimum remainder equal not_equal less_than less_equal greater_than"
    compare(each(paddle, f"{names} greater_equal divide fmax fmin equal_all"), normal(3, 1, 5), normal(4, 1))
    divisors = np.array([[-3], [2], [5], [-1]])
    compare(each(paddle, f"{names} floor_divide bitwise_and bitwise_or bitwise_xor"), integers(9, 7, low=-9), divisors)
    compare(each(paddle, "logical_and logical_or logical_xor"), normal(3, 5) > 0, normal(5) > 0)
    compare(each(paddle, "fmax fmin"), np.float32([1, np.nan, 3]), np.float32([np.nan, 2, 1]))


def test_with_numbers():
    # Paddle 3 leaves the in-place form out of the program that it saves.
    increment = paddle.increment if LEGACY else paddle._C_ops.increment

    def model(x, n, factor):
        return [
            [paddle.scale(x, 1.5, 0.25, after) for after in (True, False)],
            [paddle.scale(x, factor), paddle.scale(n, 3, 1), n / 2, increment(factor.clone(), 2.0)],
            [paddle.clip(x, -0.5, 0.25), paddle.clip(x, min=factor), paddle.clip(n, max=3), paddle.clip(n, 2)],
            [x.astype(dtype) for dtype in ("int32", "bool", "float64")],
            [paddle.add_n([x, x * x, x]), paddle.lerp(x, x * x, 0.3), paddle.where(x > 0, x, factor), ~(x > 0), ~n],
        ]

    compare(model, 3 * normal(3, 4), integers(9, 5), np.float32([0.75]))


@needs_paddle_2
def test_broadcasting_from_an_axis():
    def model(x):
        shapes = [((3,), 1), ((3, 4), 1), ((2, 3), 0), ((2, 1), 0), ((1,), 2), ((4, 5), -1)]
        pairs = [(parameter(normal(*shape)), axis) for shape, axis in shapes]
        both_ways = [{"X": x, "Y": y} for y, _ in pairs] + [{"X": y, "Y": x} for y, _ in pairs]
        return [legacy_op("elementwise_sub", io, axis=axis) for io, (_, axis) in zip(both_ways, 2 * pairs, strict=True)]

    compare(model, normal(2, 3, 4, 5))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "prod", "amax", "logsumexp", "var", "std"])
def test_reductions(name):
    cases = options(axis=[None, 1, [0, -1]], keepdim=[False, True])
    compare(lambda x: [getattr(paddle, name)(x, **case) for case in cases], normal(2, 3, 4))


def test_reductions_of_integers_and_norms():
    compare(lambda x: [x.sum(1), (x > 2).sum(), (x > 0).all(0), (x > 3).any()], integers(5, 3, 4, dtype=np.int32))
    orders = [0, 1, 2, 3.5, np.inf, -np.inf]
    compare(lambda x: [paddle.norm(x, p, 1) for p in orders] + [paddle.norm(x, "fro", [0, 1])], normal(3, 4, 2))


def test_ranking_and_running_totals():
    def model(x, k):
        return [
            [paddle.argmax(x, **case) for case in options(axis=[None, 0, -1], keepdim=[False, True])],
            paddle.argmin(x, 1, dtype="int32"),
            [paddle.topk(x, 2, **case) for case in options(axis=[0, -1], largest=[False, True])],
            [paddle.topk(x, k), paddle.sort(x, 1), paddle.argsort(x, 0, True)],
            [paddle.cumsum(x), paddle.cumsum(x, 1), paddle.cumprod(x, -1)],
            paddle.unique((2 * x).astype("int64"), True, True, True),
        ]

    compare(model, normal(3, 4, 5), np.int32([3]))


def test_products():
    def model(x, y, v):
        return [
            [paddle.matmul(x, y, **case) for case in options(transpose_x=[False, True], transpose_y=[False, True])],
            [x @ v, v @ y, v @ v, paddle.mv(y, v), paddle.dot(v, v), paddle.bmm(x, x)],
            [paddle.addmm(y, y, y, 0.5, 2.0), paddle.einsum("bij,jk->kb", x, y)],
            functional.linear(x, parameter(normal(4, 3)), parameter(normal(3))),
            paddle.static.nn.fc(x, 5, activation="relu") if LEGACY else x + 1,
        ]

    compare(model, normal(2, 4, 4), normal(4, 4), normal(4))


@needs_paddle_2
def test_operators_of_paddle_1():
    def model(x):
        weights, channels = parameter(normal(20, 6)), {"Scale": parameter(normal(3)), "Bias": parameter(normal(3))}
        dense = {"Input": x, "W": weights, "Bias": parameter(normal(6))}
        return [
            legacy_op("mul", {"X": x, "Y": weights}, x_num_col_dims=2),
            legacy_op("mul", {"X": x, "Y": parameter(normal(12, 5, 2, 2))}, y_num_col_dims=2),
            legacy_op("fc", dense, in_num_col_dims=2, activation_type="relu"),
            legacy_op("matmul", {"X": x, "Y": x}, transpose_Y=True, alpha=0.5),
            legacy_op("affine_channel", {"X": x, **channels}, data_layout="NCHW"),
            legacy_op("prelu", {"X": x, "Alpha": parameter(normal(1, 3, 4, 5))}, mode="element"),
            legacy_op("norm", {"X": x}, "Out Norm", axis=1)[0],
            legacy_op("lrn", {"X": x}, "Out MidOut", n=3, alpha=0.1)[0],
            legacy_op("soft_relu", {"X": x}, threshold=1.0),
            legacy_op("mean", {"X": x}),
            legacy_op("top_k", {"X": x}, "Out Indices", k=2)[0],
        ]

    compare(model, normal(2, 3, 4, 5))


@needs_paddle_3
def test_operators_of_paddle_3():
    def model(x, n):
        return [x.masked_fill(x > 0, 2.0), paddle.round(x, 2), n / n[::-1], paddle.exp(n), x // 0.3]

    compare(model, normal(3, 4), integers(5, 4, low=1))
