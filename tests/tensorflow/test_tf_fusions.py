"""What TensorFlow spells out ends as the operators that the same network has when it comes from ONNX."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import stretto
from architectures import exported
from tf_support import (
    all_but_channels,
    assert_agrees,
    integers,
    load_graph,
    load_session,
    normal,
    operators,
    options,
    specs,
)

v1 = tf.compat.v1
each = pytest.mark.parametrize
both_libraries = each("library", [keras, tf_keras], ids=lambda library: library.__name__)


def fused(function, *arrays, free=all_but_channels, lowered=True) -> dict[str, int]:
    """Checks the results, and returns the operators."""
    engine = load_graph(function, specs(arrays, free), lowered=lowered)
    assert_agrees(engine(*arrays), function(*map(tf.constant, arrays)), 1e-4)
    return operators(engine)


def seeded(layer, *arrays):
    """The layer, built, with weights that are all far from 0 and 1."""
    layer(*map(tf.constant, arrays))
    layer.set_weights([normal(*weights.shape) * 0.3 for weights in layer.get_weights()])
    return layer


@each("padding", ["SAME", "VALID"])
@each("free", [all_but_channels, lambda *_: False], ids=["free", "fixed"])
def test_dilated_convolutions(padding, free):
    x, weights, bias = normal(2, 11, 13, 3), normal(3, 3, 3, 2), normal(2)
    assert fused(lambda x: tf.nn.relu(tf.nn.atrous_conv2d(x, weights, 2, padding) + bias), x, free=free) == {"conv": 1}
    assert fused(lambda x: tf.nn.depthwise_conv2d(x, weights, [1] * 4, padding, dilations=[2, 3]), x, free=free) == {
        "conv": 1
    }
    line = fused(lambda x: v1.nn.convolution(x, weights[0], padding, dilation_rate=[4]), x[0], free=free)
    assert (line["conv"], line["transpose"]) == (1, 0)
    inside = lambda x, _, padding: tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weights, 1, padding), bias))  # noqa: E731
    assert fused(lambda x: tf.nn.with_space_to_batch(x, [3, 2], padding, inside, [3, 3, 3, 2]), x, free=free) == {
        "conv": 1
    }


@both_libraries
@each(
    "given", [{}, {"epsilon": 1e-12}, {"epsilon": 1e-12, "center": False}, {"epsilon": 1e-6, "scale": False}], ids=str
)
def test_layer_norm(library, given):
    x = normal(2, 5, 8)
    assert fused(seeded(library.layers.LayerNormalization(**given), x), x) == {"layer_norm": 1}


def test_norms_from_moments():
    x, scale, shift = normal(2, 5, 4, 6), normal(6), normal(6)

    def norm(axes):
        return lambda x: tf.nn.batch_normalization(x, *tf.nn.moments(x, axes, keepdims=True), shift, scale, 1e-5)

    assert fused(norm([3]), x) == {"layer_norm": 1}
    assert fused(norm([1, 2]), x) == {"group_norm": 1}
    assert fused(seeded(keras.layers.GroupNormalization(3), x), x, free=lambda axis, _: axis == 0) == {"group_norm": 1}


@both_libraries
def test_dense_with_batch_norm_and_gelu(library):
    layers, x = library.layers, normal(2, 5, 8)
    model = seeded(library.Sequential([layers.Dense(6), layers.BatchNormalization(), layers.Activation("gelu")]), x)
    model.layers[1].moving_variance.assign(np.linspace(0.5, 2, 6, dtype="f"))
    assert fused(model, x) == {"matmul": 1}


@each("reduce", [tf.reduce_sum, tf.reduce_mean])
def test_embedding_bag(reduce):
    table = tf.Variable(normal(20, 4))
    assert fused(lambda ids: reduce(tf.nn.embedding_lookup(table, ids), 1), integers(20, 3, 5)) == {"embedding_bag": 1}


@both_libraries
@each("given", options(dropout=[0.0, 0.1], mask=["none", "given", "causal"]), ids=str)
def test_attention_of_keras(library, given):
    x, mask = normal(2, 5, 8), np.tile(np.arange(5) < [[3], [5]], 5).reshape(2, 5, 5)
    layer = seeded(library.layers.MultiHeadAttention(2, 4, dropout=given["dropout"]), x, x)
    masks = lambda mask: {"given": {"attention_mask": mask}, "causal": {"use_causal_mask": True}}.get(given["mask"], {})  # noqa: E731
    counts = fused(lambda x, mask: layer(x, x, **masks(mask)), x, mask, free=lambda axis, _: axis == 0)
    assert (counts["attention"], counts["matmul"], counts["transpose"]) == (1, 4, 0)


def test_attention_of_the_original_bert():
    weights, biases = normal(3, 8, 8), normal(3, 8)

    def attend(x, mask):
        batch, length = tf.unstack(tf.shape(mask))
        rows = tf.reshape(x, [-1, 8])
        projections = [tf.nn.bias_add(rows @ w, b) for w, b in zip(weights, biases, strict=True)]
        q, k, v = (tf.transpose(tf.reshape(y, [batch, length, 2, 4]), [0, 2, 1, 3]) for y in projections)
        mask = tf.ones([batch, length, 1]) * tf.cast(tf.reshape(mask, [batch, 1, length]), tf.float32)
        scores = tf.matmul(q, k, transpose_b=True) * 0.5 + (1.0 - tf.expand_dims(mask, 1)) * -10000.0
        return tf.reshape(tf.transpose(tf.nn.softmax(scores) @ v, [0, 2, 1, 3]), [batch * length, 8])

    counts = fused(attend, normal(2, 5, 8), np.int32(np.arange(5) < [[3], [5]]), free=lambda axis, _: axis < 2)
    assert (counts["attention"], counts["matmul"], counts["transpose"]) == (1, 3, 0)


CELLS = [
    ("SimpleRNN", {}),
    ("SimpleRNN", {"activation": None, "use_bias": False}),
    ("GRU", {}),
    ("GRU", {"reset_after": False, "recurrent_activation": "hard_sigmoid"}),
    ("GRU", {"implementation": 1, "recurrent_dropout": 0.1}),
    ("LSTM", {}),
    ("LSTM", {"activation": "relu", "recurrent_activation": "hard_sigmoid", "dropout": 0.1, "recurrent_dropout": 0.1}),
]


@both_libraries
@each(("kind", "given"), CELLS, ids=str)
def test_recurrent_layer(library, kind, given):
    x = normal(2, 6, 3)
    if library is keras:  # Its dropout advances a seed on every call, and so cannot be frozen.
        given = {key: value for key, value in given.items() if "dropout" not in key}
    layer = seeded(getattr(library.layers, kind)(4, return_sequences=True, return_state=True, **given), x)
    assert fused(layer, x, lowered=kind != "GRU") == {"recurrent": 1, "transpose": 2}


@both_libraries
@each("kind", ["SimpleRNN", "GRU", "LSTM"])
@each("sequences", [False, True])
def test_bidirectional_layer(library, kind, sequences):
    x = normal(2, 6, 3)
    layer = seeded(library.layers.Bidirectional(getattr(library.layers, kind)(4, return_sequences=sequences)), x)
    assert fused(layer, x) == {"recurrent": 1, "transpose": 2}


@both_libraries
@each(
    "given",
    options(return_sequences=[False, True], go_backwards=[False, True], zero_output_for_mask=[False, True]),
    ids=str,
)
def test_recurrent_layer_with_a_mask_and_a_first_state(library, given):
    x, (h, c) = normal(3, 6, 3), normal(2, 3, 4)
    mask = np.bool_([[1, 1, 1, 0, 0, 0], [0, 1, 0, 0, 1, 1], [0, 0, 0, 0, 0, 0]])
    layer = seeded(library.layers.LSTM(4, return_state=True, **given), x)
    counts = fused(
        lambda x, mask, h, c: layer(x, mask=mask, initial_state=[h, c]), x, mask, h, c, free=lambda axis, _: axis == 0
    )
    assert (counts["recurrent"], counts["loop"]) == (1, 0)


@each("with_lengths", [False, True])
def test_cells_of_tensorflow_1(with_lengths):
    x, lengths, (kernel, bias) = normal(2, 6, 3), np.int32([4, 6]), (normal(7, 16), normal(16))

    def step(t, outputs, c, h):
        i, j, f, o = tf.split(tf.nn.bias_add(tf.concat([steps.read(t), h], 1) @ kernel, bias), 4, 1)
        new_c = c * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(j)
        new_h = tf.tanh(new_c) * tf.sigmoid(o)
        if with_lengths:
            new_c, new_h = v1.where(t >= lengths, c, new_c), v1.where(t >= lengths, h, new_h)
        return t + 1, outputs.write(t, new_h), new_c, new_h

    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            given = v1.placeholder(tf.float32, [2, None, 3])
            count, zeros = tf.shape(given)[1], tf.zeros([2, 4])
            steps = tf.TensorArray(tf.float32, count).unstack(tf.transpose(given, [1, 0, 2]))
            _, outputs, c, _ = tf.while_loop(
                lambda t, *_: t < count, step, (0, tf.TensorArray(tf.float32, count), zeros, zeros)
            )
            results = [outputs.stack(), tf.identity(c)]
            engine = load_session(session, [given], results)
            assert_agrees(engine(x), session.run(results, {given: x}))
    finally:
        v1.enable_control_flow_v2()
    assert operators(engine)["recurrent"] == (0 if with_lengths else 1)


@both_libraries
@each(
    ("name", "kernels"),
    [
        ("resnet50", {"conv": 53, "pad": 1, "pool": 1, "reduce": 1, "matmul": 1, "softmax": 1}),
        ("mobilenet_v2", {"conv": 52, "reduce": 1, "matmul": 1, "softmax": 1}),
        ("bilstm", {"recurrent": 2, "transpose": 2}),
        ("bert", {"attention": 3, "matmul": 18, "layer_norm": 7, "softmax": 0, "transpose": 0, "reduce": 0}),
    ],
)
def test_saved_model_has_the_kernels_of_onnx(library, name, kernels):
    """Keras's ResNet pads before its pool, and its classifiers end in a softmax. BERT also prepares ids and a mask."""
    counts = operators(stretto.load(exported(library.__name__, name) / "saved_model"))
    assert {kind: counts[kind] for kind in (kernels if name == "bert" else counts)} == kernels
