"""Convolutions, pools, norms, resizing, detection and signals agree with TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2

import stretto
from tf_support import all_but_channels, assert_agrees, compare, integers, load_graph, normal, options, uniform

raw = tf.raw_ops
each = pytest.mark.parametrize
WINDOWS = options(strides=[1, 2, [3, 2]], padding=["VALID", "SAME"])


def channels_first(function):
    """What the function, which is channels last, would give channels first: processors lack many such kernels."""
    return lambda x: tf.transpose(function(tf.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2])


@each(
    "given",
    [*WINDOWS, *options(strides=[1], padding=["SAME", [[0, 0], [2, 0], [1, 3], [0, 0]]], dilations=[[2, 3]])],
    ids=str,
)
@each("groups", [1, 2])
def test_conv2d(given, groups):
    weights = normal(3, 2, 4 // groups, 6)
    compare(lambda x: tf.nn.conv2d(x, weights, **given), normal(2, 8, 9, 4), free=all_but_channels)


@each("given", options(strides=[[1, 1, 1, 1], [1, 2, 2, 1]], padding=["VALID", "SAME"]), ids=str)
def test_other_convolutions(given):
    x, depthwise, pointwise = normal(2, 8, 7, 3), normal(3, 3, 3, 2), normal(1, 1, 6, 4)
    line, cube, stride = normal(3, 3, 5), normal(2, 3, 2, 3, 4), given["strides"][1]
    compare(
        lambda x: (
            tf.nn.depthwise_conv2d(x, depthwise, **given),
            tf.nn.separable_conv2d(x, depthwise, pointwise, **given),
        ),
        x,
    )
    compare(lambda x: tf.nn.conv1d(x, line, stride, given["padding"]), x[0])
    compare(lambda x: tf.nn.conv3d(x, cube, [1, 1, stride, stride, 1], given["padding"]), x[None])
    compare(lambda x, weights: tf.nn.conv2d(x, weights, **given), x, depthwise)
    padding = {"paddings": [[0, 0], [1, 2], [2, 0], [0, 0]], "filter": depthwise, "mode": "REFLECT", **given}
    # One image: on later ones, these kernels disagree with the operators that they fuse.
    compare(lambda x: raw.FusedPadConv2D(input=x, **padding), x[:1])
    compare(lambda x: raw.FusedResizeAndPadConv2D(input=x, size=[11, 9], **padding), x[:1])


@each("given", options(stride=[1, 2, 3], padding=["VALID", "SAME"], size=[7, 8], kernel=[2, 3]), ids=str)
def test_transposed_convolutions(given):
    stride, padding, size, kernel = given.values()
    places = -(-size // stride) if padding == "SAME" else (size - kernel) // stride + 1
    weights, strides = normal(kernel, kernel, 3, 2), [1, stride, stride, 1]
    shape = lambda x: tf.stack([tf.shape(x)[0], size, size, 3])  # noqa: E731
    compare(lambda x: tf.nn.conv2d_transpose(x, weights, shape(x), strides, padding), normal(2, places, places, 2))
    depthwise = tf.nn.depthwise_conv2d_backprop_input
    compare(lambda x: depthwise(shape(x), weights, x, strides, padding), normal(2, places, places, 6))


def test_transposed_in_one_and_three_dimensions():
    line, cube = normal(3, 4, 2), normal(2, 3, 2, 4, 2)
    compare(lambda x: tf.nn.conv1d_transpose(x, line, [2, 10, 4], 2), normal(2, 5, 2))
    compare(lambda x: tf.nn.conv3d_transpose(x, cube, [1, 4, 6, 5, 4], 2), normal(1, 2, 3, 3, 2))


@each("given", WINDOWS, ids=str)
def test_pools(given):
    x = normal(2, 8, 7, 3)
    compare(lambda x: (tf.nn.max_pool2d(x, [3, 2], **given), tf.nn.avg_pool2d(x, [3, 2], **given)), x)
    compare(lambda x: tuple(tf.nn.max_pool_with_argmax(x, 3, **given, include_batch_in_index=given["strides"] == 2)), x)
    strides, padding = [1, *np.broadcast_to(given["strides"], 2).tolist(), 1], given["padding"]
    compare(lambda x: raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=strides, padding=padding), x)
    compare(
        lambda x: (tf.nn.max_pool3d(x, 2, [1, *strides], padding), tf.nn.avg_pool3d(x, 2, [1, *strides], padding)),
        x[None],
    )
    compare(lambda x: tf.image.extract_patches(x, [1, 2, 3, 1], strides, [1, 2, 1, 1], padding), x)
    taps = normal(2, 3, 3)
    compare(lambda x: tf.nn.dilation2d(x, taps, strides, padding, "NHWC", [1, 2, 1, 1]), x)


def test_channels_first():
    x, weights, statistics = normal(2, 4, 6, 8), normal(3, 3, 4, 2), uniform(4, 4, low=0.5)

    def network(x, layout):
        at = (lambda n: [1, 1, n, n]) if layout == "NCHW" else (lambda n: [1, n, n, 1])
        x = tf.compat.v1.nn.fused_batch_norm(x, *statistics, data_format=layout, is_training=False)[0]
        x = tf.nn.depthwise_conv2d(x, weights, at(1), "SAME", layout)
        x = tf.nn.space_to_depth(tf.nn.depth_to_space(x, 2, layout), 2, layout)
        shape = [2, 3, 12, 16] if layout == "NCHW" else [2, 12, 16, 3]
        x = tf.nn.conv2d_transpose(x, np.resize(weights, (3, 3, 3, 8)), shape, at(2), "SAME", layout)
        x = tf.nn.conv2d(x, weights[:, :, :3], at(2), "SAME", layout)
        return tf.nn.avg_pool2d(tf.nn.max_pool2d(x, at(2), at(1), "SAME", layout), at(3), at(2), "SAME", layout)

    compare(lambda x: network(x, "NCHW"), x, reference=channels_first(lambda x: network(x, "NHWC")))


@each(
    "given",
    options(is_training=[False, True], exponential_avg_factor=[1.0, 0.3], data_format=["NHWC", "NCHW"]),
    ids=str,
)
@each("batch", [1, 2])
def test_batch_norm(given, batch):
    scale, offset, mean, variance = uniform(4, 4, low=0.5)
    count = 3 if given["is_training"] else 1
    statistics = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
    compare(lambda x: raw.FusedBatchNormV3(x=x, **statistics, **given)[:count], normal(batch, 4, 3, 4))


def test_local_response_norm():
    compare(lambda x: (tf.nn.lrn(x), tf.nn.lrn(x, 2, 2.0, 0.3, 0.75)), normal(2, 3, 3, 9))


def with_fused_node(build, kind: str, fused: list[str], operands: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    """What Stretto makes of the one node that Grappler leaves of a product and the operators after it."""
    with tf.Graph().as_default() as graph:
        product = build(tf.compat.v1.placeholder(x.dtype, x.shape))
        names = [tf.constant(operand).op.name for operand in operands]
    definition = graph.as_graph_def()
    node = next(node for node in definition.node if node.name == product.op.name)
    node.op = kind
    node.input.extend(names)
    node.attr["fused_ops"].list.CopyFrom(attr_value_pb2.AttrValue.ListValue(s=map(str.encode, fused)))
    return stretto.load(definition.SerializeToString())(x)


def test_operators_that_grappler_fuses():
    x, weights, (scale, bias, mean, variance) = normal(1, 5, 5, 3), normal(3, 3, 3, 1), uniform(4, 3, low=0.5)
    conv = lambda x: tf.nn.conv2d(x, np.tile(weights, 3), 1, "SAME")  # noqa: E731
    depthwise = lambda x: tf.nn.depthwise_conv2d(x, weights, [1] * 4, "SAME")  # noqa: E731
    dense = lambda x: tf.matmul(x, weights[0, :, :, 0], transpose_b=True)  # noqa: E731
    normalized = tf.nn.batch_normalization(conv(x), mean, variance, bias, scale, 1e-4)
    assert_agrees(
        with_fused_node(conv, "_FusedConv2D", ["FusedBatchNorm", "Elu"], [scale, bias, mean, variance], x),
        tf.nn.elu(normalized),
    )
    assert_agrees(
        with_fused_node(conv, "_FusedConv2D", ["BiasAdd", "Add", "Relu"], [bias, x], x), tf.nn.relu(conv(x) + bias + x)
    )
    assert_agrees(
        with_fused_node(depthwise, "_FusedDepthwiseConv2dNative", ["BiasAdd", "Relu6"], [bias], x),
        tf.nn.relu6(depthwise(x) + bias),
    )
    assert_agrees(
        with_fused_node(dense, "_FusedMatMul", ["BiasAdd", "GeluExact"], [bias], x[0, 0]),
        tf.nn.gelu(dense(x[0, 0]) + bias),
    )


SIZES = [(14, 18), (5, 4), (1, 23), (41, 9), (21, 27)]


@each("kind", ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"])
@each("given", [{}, {"align_corners": True}, {"half_pixel_centers": True}], ids=str)
def test_resize(kind, given):
    if kind == "ResizeArea":
        given = {"align_corners": given.get("align_corners", False)}
    resize = lambda x, size: getattr(raw, kind)(images=x, size=size, **given)  # noqa: E731
    x = normal(2, 7, 9, 3)
    compare(lambda x: [resize(x, size) for size in [*SIZES, 2 * tf.shape(x)[1:3]]], x)
    compare(resize, integers(256, 1, 6, 6, 2, dtype=np.uint8), np.int32([4, 9]))


@each("method", ["bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic", "area", "nearest"])
@each("antialias", [False, True])
def test_resize_by_method(method, antialias):
    compare(
        lambda x: [tf.image.resize(x, size, method, antialias=antialias) for size in SIZES[:3]], normal(1, 11, 9, 2)
    )


@each("kernel", ["lanczos1", "box", "triangle"])
def test_scale_and_translate(kernel):
    given = {"size": [9, 6], "scale": [1.3, 0.45], "translation": [1.7, -0.6], "kernel_type": kernel}
    compare(lambda x: raw.ScaleAndTranslate(images=x, **given), normal(1, 5, 12, 2))


@each("given", options(crop_size=[[3, 4], [1, 1], [7, 1]], method=["bilinear", "nearest"]), ids=str)
@each("count", [0, 12])
def test_crop_and_resize(given, count):
    boxes = np.append([[0, 0, 1, 1], [1, 1, 0, 0]], uniform(10, 4, low=-0.2, high=1.2), 0).astype("f")[:count]
    crop = lambda *x: tf.image.crop_and_resize(*x, **given, extrapolation_value=-7)  # noqa: E731
    compare(crop, normal(2, 9, 6, 3), boxes, integers(2, count))


def boxes_of(*shape: int) -> np.ndarray:
    corners = uniform(*shape, 2, low=-0.1, high=0.7)
    return np.concatenate([corners, corners + uniform(*shape, 2, low=0.2, high=0.5)], -1)


@each("count", [0, 40])
@each("limit", [5, 100])
def test_non_max_suppression(count, limit):
    def every_version(boxes, scores):
        given = {"boxes": boxes, "scores": scores, "max_output_size": limit, "iou_threshold": 0.3}
        results = [raw.NonMaxSuppression(**given), raw.NonMaxSuppressionV2(**given)]
        given["score_threshold"] = 0.25
        results.append(raw.NonMaxSuppressionV3(**given))
        for padded in (False, True):
            results += raw.NonMaxSuppressionV4(**given, pad_to_max_output_size=padded)
            for sigma in (0.0, 0.4):
                results += raw.NonMaxSuppressionV5(**given, soft_nms_sigma=sigma, pad_to_max_output_size=padded)
        return results

    compare(every_version, boxes_of(count), np.round(uniform(count) * 8) / 8)


def test_non_max_suppression_in_tiles():
    suppress = lambda *x: tf.image.non_max_suppression_padded(*x, 8, 0.3, 0.2, True, tile_size=16)  # noqa: E731
    compare(suppress, boxes_of(2, 40), uniform(2, 40), free=lambda axis, _: axis == 0)


@each("given", options(pad_per_class=[False, True], clip_boxes=[False, True], score_threshold=[0.4, 2.0]), ids=str)
@each(("boxes_each", "per_class", "total"), [(1, 4, 7), (3, 2, 20), (1, 50, 100)])
def test_combined_non_max_suppression(given, boxes_each, per_class, total):
    suppress = lambda *x: tuple(tf.image.combined_non_max_suppression(*x, per_class, total, 0.3, **given))  # noqa: E731
    compare(suppress, boxes_of(2, 20, boxes_each), uniform(2, 20, 3))


def parts(z):
    return tf.math.real(z), tf.math.imag(z)


def test_fourier_transforms():
    signal, x = tf.signal, normal(2, 6, 10)
    compare(lambda x: (*parts(signal.rfft(x)), *parts(signal.rfft(x, [7])), *parts(signal.rfft2d(x, [8, 8]))), x)
    compare(lambda x: (signal.irfft(signal.rfft(x) * 1j), signal.irfft2d(signal.rfft2d(x)), signal.dct(x)), x)
    for transform in (signal.fft, signal.ifft, signal.fft2d, signal.ifft2d):
        compare(lambda x, y, transform=transform: parts(transform(tf.complex(x, y))), x, normal(2, 6, 10))


def test_complex_numbers():
    def use(x, y):
        z, w = tf.complex(x, y), tf.cast(y, tf.complex64) + tf.constant([1 + 2j, 3j, 2], tf.complex64)
        return tf.abs(z), tf.math.angle(z), *parts(tf.transpose(tf.exp(z) / tf.math.conj(w))[1:])

    compare(use, normal(4, 3), normal(4, 3))


def test_features_of_speech():
    def features(samples):
        spectra = tf.signal.stft(samples, 100, 40, 128, pad_end=True)
        mel = tf.abs(spectra) @ tf.signal.linear_to_mel_weight_matrix(12, 65, 8000)
        return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-3)), tf.signal.inverse_stft(
            spectra, 100, 40, 128
        )

    def old_features(samples):
        squared = raw.AudioSpectrogram(input=samples, window_size=400, stride=160, magnitude_squared=True)
        plain = raw.AudioSpectrogram(input=samples, window_size=64, stride=100)
        return plain, raw.Mfcc(spectrogram=squared, sample_rate=16000)

    compare(features, normal(2, 500), tolerance=1e-4)
    compare(old_features, normal(900, 2), tolerance=1e-4)


def test_a_graph_without_ranks_is_built_from_its_first_input():
    weights = normal(3, 3, 2, 4)
    network = lambda x: tf.reduce_mean(tf.nn.softmax(tf.nn.conv2d(x, weights, 2, "SAME")), tf.rank(x) - 2)  # noqa: E731
    engine = load_graph(network, [tf.TensorSpec(None)])
    for x in (normal(1, 6, 7, 2), normal(3, 9, 4, 2), normal(1, 5, 5, 4)):
        assert_agrees(engine(x), network(x))
