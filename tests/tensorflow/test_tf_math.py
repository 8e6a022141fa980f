"""Elementwise operators, reductions and products agree with TensorFlow."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

from tf_support import compare, integers, normal, options, uniform

raw = tf.raw_ops
each = pytest.mark.parametrize


def call(kind: str, *inputs, **attributes):
    """A raw operator, with its inputs by position."""
    operator = getattr(raw, kind)
    return operator(**dict(zip(inspect.signature(operator).parameters, inputs, strict=False)), **attributes)


@each(
    "kind",
    [
        "Abs",
        "Asinh",
        "Atan",
        "Ceil",
        "Cos",
        "Cosh",
        "Elu",
        "Erf",
        "Erfc",
        "Exp",
        "Expm1",
        "Floor",
        "Inv",
        "IsFinite",
        "IsInf",
        "IsNan",
        "LeakyRelu",
        "Neg",
        "OnesLike",
        "Reciprocal",
        "Relu",
        "Relu6",
        "Rint",
        "Round",
        "Selu",
        "Sigmoid",
        "Sign",
        "Sin",
        "Sinh",
        "Softplus",
        "Softsign",
        "Square",
        "Tanh",
        "ZerosLike",
        "Softmax",
        "LogSoftmax",
        "L2Loss",
        "Snapshot",
        "StopGradient",
    ],
)
def test_function_of_any_number(kind):
    compare(lambda x: call(kind, x), np.append(4 * normal(3, 7), [[0, 0.5, 1.5, 2.5, -0.5, -1.5, 7]], 0).astype("f"))


@each("kind", ["Acos", "Asin", "Atanh", "Log", "Log1p", "Rsqrt", "Sqrt", "Tan"])
def test_function_of_a_fraction(kind):
    compare(lambda x: call(kind, x), uniform(3, 5, low=0.05, high=0.95))


@each("kind", ["IsFinite", "IsInf", "IsNan"])
def test_class_of_number(kind):
    compare(lambda x: call(kind, x), np.float32([0, np.inf, -np.inf, np.nan]))


ANY_TYPE = """Add AddV2 Sub Mul Div FloorDiv FloorMod Mod TruncateMod TruncateDiv Maximum Minimum SquaredDifference
Equal NotEqual Less LessEqual Greater GreaterEqual"""


@each("kind", [*ANY_TYPE.split(), "RealDiv", "Atan2", "ApproximateEqual"])
def test_two_floats(kind):
    compare(lambda x, y: call(kind, x, y), 3 * normal(2, 3, 4), normal(*((2, 3, 4) if "Appr" in kind else (3, 1))))


@each("kind", [*ANY_TYPE.split(), "BitwiseAnd", "BitwiseOr", "BitwiseXor"])
def test_two_integers(kind):
    compare(lambda x, y: call(kind, x, y), integers(9, 5, 4, low=-9), np.int32([-3, -1, 2, 4]))


@each("kind", ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py", "Atan2", "Pow"])
def test_zeros_among_the_operands(kind):
    compare(lambda x, y: call(kind, x, y), np.float32([[0], [2], [0.5]]), np.float32([0, 1, 3]))


def test_logic_and_shifts():
    x, y = integers(2, 4, 3, dtype=bool), integers(2, 3, dtype=bool)
    compare(lambda x, y: (x & y, x | y, ~x, tf.reduce_all(x, 0), tf.reduce_any(x, 1)), x, y)
    bits = tf.bitwise
    compare(lambda x, n: (bits.left_shift(x, n), bits.right_shift(x, n), ~x), integers(99, 6, low=-99), integers(5, 6))


@each("dtype", [tf.bool, tf.uint8, tf.int16, tf.int32, tf.int64, tf.float16, tf.float64])
def test_cast(dtype):
    compare(lambda x: tf.cast(x, dtype), uniform(9, high=100))


def test_select_clip_and_others():
    x, y, rows = normal(3, 4), normal(3, 4), np.array([True, False, True])
    compare(lambda c, x, y: (tf.compat.v1.where(c, x, y), tf.where(c[:, None], x, 0.5)), rows, x, y)
    compare(
        lambda x, y: (call("ClipByValue", x, -0.5, 0.7), call("ClipByValue", x, y, y + 1), tf.add_n([x, y, x])), x, y
    )
    compare(lambda x: (tf.bitcast(x, tf.int32), raw.Bucketize(input=tf.round(x), boundaries=[-1, 0, 0.5])), x)
    compare(lambda x, b: tf.nn.bias_add(x, b, "NCHW"), normal(2, 3, 4, 5), normal(3))
    compare(lambda x: (tf.nn.gelu(x), tf.nn.gelu(x, True), tf.nn.silu(x), tf.nn.l2_normalize(x, 1)), x)


@each("kind", ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"])
@each("given", options(axes=[[], [1], [-1, 0], [0, 1, 2]], keep=[False, True]), ids=str)
def test_reduction(kind, given):
    compare(lambda x: call(kind, x, np.int32(given["axes"]), keep_dims=given["keep"]), normal(2, 3, 4))


def test_reduction_of_integers_and_of_nothing():
    compare(lambda x: (tf.reduce_mean(x, 1), tf.reduce_max(x), tf.reduce_prod(x, 0)), integers(9, 3, 4, low=-9))
    compare(lambda x: (tf.reduce_sum(x, 0), tf.reduce_max(x, 0), tf.reduce_mean(x, 0)), normal(0, 3))


@each("given", options(axis=[0, -1], exclusive=[False, True], reverse=[False, True]), ids=str)
def test_running(given):
    compare(lambda x: (tf.cumsum(x, **given), tf.math.cumprod(x, **given)), normal(3, 5))


def test_ranking_with_ties():
    x = integers(4, 3, 9).astype("f")
    compare(lambda x: (tf.argmax(x, 1), tf.argmin(x, 0, tf.int32), tf.math.top_k(x, 4), tf.argsort(x), tf.sort(x)), x)
    compare(lambda x, k: tuple(tf.math.top_k(x, k)), x, np.int32(3))
    compare(lambda x: (call("NthElement", x, 2), call("NthElement", x, 2, reverse=True)), x)
    compare(lambda x, targets: tf.math.in_top_k(targets, x, 3), x, np.int32([0, 9, 4]))
    compare(lambda x: (*tf.unique(x), *tf.unique_with_counts(x, tf.int64)), integers(6, 12))


@each("given", options(transpose_a=[False, True], transpose_b=[False, True]), ids=str)
@each("leading", [((), ()), ((2, 3), (2, 3)), ((2, 1), (3,)), ((2,), ())], ids=str)
def test_matmul(given, leading):
    a = normal(*leading[0], *((5, 4) if given["transpose_a"] else (4, 5)))
    b = normal(*leading[1], *((6, 5) if given["transpose_b"] else (5, 6)))
    compare(lambda a, b: tf.matmul(a, b, **given), a, b)


@each(
    "equation",
    [
        "ab,bc->ac",
        "ab,cb->ca",
        "abc,cde->abde",
        "aecd,abcd->acbe",
        "acbe,aecd->abcd",
        "...ab,...bc->...ac",
        "a,b->ba",
        "aa->a",
        "ab->b",
        "ab,ab->",
    ],
)
def test_einsum(equation):
    sizes = dict(zip("abcde.", [2, 3, 4, 5, 6, 2], strict=True))
    terms = equation.replace("...", ".").split("->")[0].split(",")
    compare(lambda *x: tf.einsum(equation, *x), *(normal(*(sizes[label] for label in term)) for term in terms))


def test_tensordot_cross_and_determinant():
    compare(lambda x, y: tf.tensordot(x, y, [[1, 2], [1, 0]]), normal(2, 3, 4), normal(4, 3, 5))
    compare(tf.linalg.cross, normal(4, 3), normal(4, 3))
    compare(tf.linalg.det, normal(2, 3, 3))


@each("k", [-2, 0, 1])
def test_diagonals(k):
    x = normal(2, 4, 5)
    compare(lambda x: (tf.linalg.diag_part(x, k=k), tf.linalg.band_part(x, k, 1), tf.linalg.band_part(x, 0, k)), x)
    compare(lambda x: tf.linalg.set_diag(x, -tf.linalg.diag_part(x, k=k), k=k), x)
    compare(lambda x: (tf.linalg.diag(x, k=k), tf.linalg.diag(x, k=k, num_cols=9, padding_value=7)), x)
    compare(lambda x: (tf.eye(tf.shape(x)[0]), tf.linalg.tensor_diag(x), tf.linalg.trace(x * x[:, None])), normal(3))


@each("given", options(num_bits=[4, 8], narrow_range=[False, True]), ids=str)
def test_simulated_quantization(given):
    quantization, x = tf.quantization, 2 * normal(20, 3)
    low, high = np.float32([-1.3, 0.2, -4]), np.float32([2.1, 3, -0.5])
    compare(lambda x: quantization.fake_quant_with_min_max_args(x, -1.3, 2.1, **given), x)
    compare(lambda x: quantization.fake_quant_with_min_max_vars(x, 0.4, 2.1, **given), x)
    compare(lambda x: quantization.fake_quant_with_min_max_vars_per_channel(x, low, high, **given), x)
    for more in options(range_given=[False, True], signed_input=[False, True]):
        compare(lambda x, more=more: quantization.quantize_and_dequantize_v2(x, -1.3, 2.1, **given, **more), x)


@each("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
@each("dtype", [tf.quint8, tf.qint8])
def test_stored_quantization(mode, dtype):
    weights = tf.quantization.quantize(normal(3, 8), -2.3, 3.1, dtype, mode).output.numpy()
    compare(lambda x: x + tf.quantization.dequantize(tf.constant(weights, dtype), -2.3, 3.1, mode), normal(3, 8))
