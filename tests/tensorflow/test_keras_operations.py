"""Functions applied to symbolic tensors agree: those of keras.ops, and TensorFlow's in Keras 2."""

import keras as keras3
import numpy as np
import tensorflow as tf
import tf_keras
from keras import ops

from keras_comparison import check, in_both_versions, integers, normal

X, Y = normal(2, 4, 6), normal(2, 4, 6)[::-1].copy()
IMAGES = normal(2, 6, 8, 4)
INDICES = integers(4, 2, 3)
AXES = ((1, False), ([1, 2], True), (None, False))


def functions(module, names: str) -> list:
    return [getattr(module, name) for name in names.split()]


@in_both_versions
def test_python_operators_and_subscripts(keras, tmp_path):
    def build(x, y, i):
        return [
            *(x + y, x - 1, 2 - x, 3 * x, x / y, 1 / x, x // y, x % y, x**2, 2**x, -x, abs(x)),
            *(x < y, x <= 0, x > y, x >= 0.5, (x < 0) & (y < 0), (x < 0) | (y < 0), ~(x < 0)),
            *(i + 1, i * i, i // 2, i % 3, i / 2, x * np.arange(6, dtype=np.float32)),
            *(x[0], x[:, -1], x[:, 1:3], x[:, ::-1], x[:, None, ::2, -4:], x[:, :0:-2, 1], x[..., 0], x[..., None]),
        ]

    # Keras 2 cannot write an ellipsis to a .keras file.
    check(keras, tmp_path, build, X, Y, INDICES, forms=["keras", "h5"] if keras is keras3 else ["h5"])


def test_elementwise_keras_operations(tmp_path):
    any_real = """absolute negative sign square round floor ceil trunc exp exp2 expm1 sin cos tan arctan sinh cosh tanh
        arcsinh erf erfc reciprocal isnan isinf isfinite deg2rad rad2deg copy stop_gradient logical_not nan_to_num relu
        relu6 sigmoid softplus softsign silu log_sigmoid leaky_relu hard_sigmoid hard_silu elu selu gelu celu glu
        tanh_shrink hard_tanh hard_shrink soft_shrink sparse_plus squareplus softmax log_softmax sparsemax"""
    fractions = "sqrt rsqrt log log2 log10 log1p arcsin arccos arctanh"
    pairs = "maximum minimum arctan2 hypot logaddexp divide_no_nan true_divide equal not_equal fmod logical_xor"
    bits = "bitwise_and bitwise_or bitwise_xor left_shift right_shift power"

    def build(x, y, i):
        return [
            *(function(x) for function in functions(ops, any_real)),
            *(function(ops.sigmoid(x)) for function in functions(ops, fractions)),
            *(function(x, y) for function in functions(ops, pairs)),
            *(function(i + 2, i) for function in functions(ops, bits)),
            *(ops.clip(x, -0.5, 1), ops.where(x > 0, x, -1.0), ops.round(x, 1), ops.threshold(x, 0.5, 3.0)),
            *(ops.cast(x, "int32"), ops.saturate_cast(200 * x, "uint8"), ops.sqrt(i), i * 0.5),
            *(x + ops.cast(x, "int32"), x - np.linspace(0, 1, 6)),
        ]

    check(keras3, tmp_path, build, X, Y, INDICES)


def test_keras_reductions_and_products(tmp_path):
    reductions = functions(ops, "sum prod mean max min amax var std logsumexp argmax argmin")

    def build(x, y):
        return [
            *(function(x, axis, keepdims=keeps) for function in reductions for axis, keeps in ((1, False), (-1, True))),
            *(function(x) for function in (*reductions, ops.cumsum)),
            *(ops.any(x > 1, (1, 2)), ops.all(x > -1, -1), ops.sum(x > 0, 1), ops.count_nonzero(x > 0, 1)),
            *(ops.cumsum(x, 1), ops.cumprod(x, -1), ops.sort(x), ops.argsort(x, 1), ops.top_k(x, 2)),
            *(ops.moments(x, [1, 2]), ops.normalize(x), ops.normalize(x, 1, 1), ops.norm(x, axis=-1), ops.diff(x)),
            *(x @ ops.swapaxes(y, 1, 2), ops.dot(x, normal(6, 3)), ops.outer(x, y), ops.einsum("bij,bkj->bik", x, y)),
            *(ops.tensordot(x, y, [[1, 2], [1, 2]]), ops.tensordot(x, normal(6, 2), 1)),
        ]

    check(keras3, tmp_path, build, X, Y)


def test_keras_shape_operations(tmp_path):
    def build(x, y, i):
        return [
            *(ops.reshape(x, (-1, 3, 8)), ops.ravel(x), ops.squeeze(ops.expand_dims(x, 1), 1), ops.transpose(x)),
            *(ops.transpose(x, (0, 2, 1)), ops.moveaxis(x, (0, 1), (2, 0)), ops.flip(x, 1), ops.roll(x, 2, -1)),
            *(ops.concatenate([x, y], -1), ops.stack([x, y], 1), ops.hstack([x, y]), ops.append(x, y, 1)),
            *(ops.split(x, 2, 1), ops.split(x, [1, 4], -1), ops.unstack(x, axis=1)),
            *(ops.tile(x, (1, 2, 1)), ops.repeat(x, 2, 1), ops.repeat(x, [1, 0, 2, 3], 1)),
            *(ops.pad(x, ((0, 0), (1, 2), (2, 0)), mode) for mode in ("constant", "reflect", "symmetric")),
            *(ops.pad(x, ((0, 0), (1, 0), (0, 1)), constant_values=2.0), ops.zeros_like(x), ops.full_like(x, 3)),
            *(ops.take(x, i, 1), ops.take(x, [-1, 0], -1), ops.take_along_axis(x, i[..., None], 1), ops.one_hot(i, 5)),
            *(ops.tril(x), ops.triu(x, 1), ops.digitize(x, np.array([-1, 0, 1], np.float32))),
        ]

    check(keras3, tmp_path, build, X, Y, INDICES)


def test_keras_network_operations(tmp_path):
    def build(x):
        ones = 1 + abs(normal(4))
        return [
            *(ops.conv(x, normal(3, 3, 4, 2), 2, "same"), ops.depthwise_conv(x, normal(2, 2, 4, 2))),
            *(ops.conv_transpose(x, normal(3, 3, 2, 4), 2), ops.max_pool(x, 2), ops.average_pool(x, 3, 2, "same")),
            *(ops.batch_normalization(x, normal(4), ones, -1, scale=ones), ops.layer_normalization(x, ones, ones)),
            *(ops.rms_normalization(x, ones), ops.dot_product_attention(x, x, x, is_causal=True)),
            *(ops.image.resize(x, (5, 9)), ops.image.rgb_to_grayscale(x[..., :3]), ops.image.extract_patches(x, 2)),
            *(ops.depth_to_space(x, 2), ops.space_to_depth(x, 2)),
        ]

    check(keras3, tmp_path, build, IMAGES)


def test_elementwise_tensorflow_functions(tmp_path):
    any_real = """abs negative sign square round floor ceil exp expm1 sin cos tan atan sinh cosh tanh asinh erf erfc
        reciprocal is_nan is_inf is_finite sigmoid softplus softsign log_sigmoid softmax log_softmax l2_normalize"""
    pairs = "add subtract multiply divide maximum minimum atan2 squared_difference divide_no_nan equal not_equal"

    def build(x, y, i):
        return [
            *(function(x) for function in functions(tf.math, any_real)),
            *(function(x) for function in functions(tf.nn, "relu relu6 elu selu gelu silu leaky_relu")),
            *(function(tf.sigmoid(x)) for function in functions(tf.math, "sqrt rsqrt log log1p asin acos atanh")),
            *(function(x, y) for function in functions(tf.math, pairs)),
            *(tf.clip_by_value(x, -0.5, 1), tf.where(x > 0, x, -1.0), tf.add_n([x, y, x]), tf.cast(i, tf.float32)),
            *(tf.identity(x), tf.stop_gradient(x), tf.nn.softmax(x, 1), tf.nn.gelu(x, approximate=True)),
            *(tf.bitwise.bitwise_and(i, 2), tf.where(x > 1), tf.math.scalar_mul(2.0, x)),
        ]

    check(tf_keras, tmp_path, build, X, Y, INDICES)


def test_tensorflow_reductions_and_products(tmp_path):
    names = "reduce_sum reduce_prod reduce_mean reduce_max reduce_min reduce_variance reduce_std reduce_logsumexp"

    def build(x, y):
        return [
            *(function(x, axis, keeps) for function in functions(tf.math, names) for axis, keeps in AXES),
            *(tf.reduce_any(x > 1, 1), tf.reduce_all(x > -1, -1), tf.math.count_nonzero(x > 0, 1)),
            *(tf.argmax(x, -1), tf.argmin(x, 1, tf.int32), tf.cumsum(x, 1, exclusive=True, reverse=True)),
            *(tf.sort(x, direction="DESCENDING"), tf.argsort(x, 1), tuple(tf.math.top_k(x, 2)), tf.nn.moments(x, [1])),
            *(tf.norm(x, axis=-1), tf.norm(x, 1, 1), tf.matmul(x, y, transpose_b=True), tf.tensordot(x, y, [2, 2])),
        ]

    check(tf_keras, tmp_path, build, X, Y)


def test_tensorflow_shape_functions_at_any_length(tmp_path):
    def build(x, y, i):
        batch, length = tf.shape(x)[0], tf.shape(x)[1]
        return [
            *(tf.reshape(x, [batch, length, 2, 3]), tf.reshape(x, [-1, 6]), tf.squeeze(tf.expand_dims(x, 1), 1)),
            *(x[:, length - 1], x[:, : length // 2], tf.range(length), tf.zeros([batch, 2]), tf.fill([length], 2.5)),
            *(tf.transpose(x, (0, 2, 1)), tf.reverse(x, [1]), tf.roll(x, 2, 1), tf.size(x), tf.ones_like(x)),
            *(tf.concat([x, y], -1), tf.stack([x, y], 1), tf.split(x, 2, -1), tf.split(x, [1, -1, 2], -1)),
            *(tf.unstack(x, axis=2), tf.tile(x, [1, 2, 1]), tf.tile(x[:1], [batch, 1, 1]), tf.repeat(x, 2, 1)),
            *(tf.pad(x, [[0, 0], [1, 2], [2, 0]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")),
            *(tf.gather(x, i, axis=1), tf.gather(x, i, batch_dims=1), tf.gather_nd(x, i[:, :, None], batch_dims=1)),
            *(tf.one_hot(i, 5), tf.one_hot(i, 5, 2.0, -1.0, 1), tf.sequence_mask(i, 5), tf.boolean_mask(x, x > 0)),
            *(tf.slice(x, [0, 1, 2], [-1, 2, 3]), tf.linalg.band_part(x, -1, 0), tf.broadcast_to(x[:1], tf.shape(x))),
        ]

    check(tf_keras, tmp_path, build, X, Y, INDICES, free=[1])


def test_tensorflow_image_functions(tmp_path):
    def build(x):
        boxes = tf.sigmoid(tf.reshape(x, [-1, 4]))
        return [
            *(tf.image.resize(x, [5, 9], method) for method in ("bilinear", "nearest", "bicubic", "area")),
            tf.image.resize(x, 2 * tf.shape(x)[1:3]),
            tf.compat.v1.image.resize_bilinear(x, [5, 9], align_corners=True),
            *(tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2), tf.nn.bias_add(x, normal(4))),
            *(tf.nn.conv2d(x, normal(3, 3, 4, 2), [1, 2, 2, 1], "SAME"), tf.nn.max_pool2d(x, 2, 2, "VALID")),
            *(tf.nn.avg_pool(x, 3, 1, "SAME"), tf.nn.local_response_normalization(x, 1)),
            tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID"),
            tf.image.crop_and_resize(x, boxes[:3], [0, 1, 0], [3, 2]),
            tf.image.non_max_suppression(boxes, boxes[:, 0], 5),
        ]

    check(tf_keras, tmp_path, build, IMAGES)
