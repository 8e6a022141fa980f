"""Recurrent layers, attention and masks agree with Keras."""

import itertools

import keras as keras3
import numpy as np
import pytest
import tf_keras

import stretto
from bench.keras_networks import operators
from keras_comparison import (
    FORMS,
    check,
    check_layers,
    disagreements,
    in_both_formats,
    in_both_versions,
    normal,
    predict,
    randomise,
)

every_cell = pytest.mark.parametrize("kind", ["SimpleRNN", "GRU", "LSTM"])

# Padding behind, in front, in between, everywhere and nowhere.
TOKENS = np.array([[3, 1, 4, 0, 0], [0, 0, 5, 9, 2], [6, 0, 5, 0, 3], [0, 0, 0, 0, 0], [5, 8, 9, 7, 9]], np.int32)


def embed(keras, tokens):
    return keras.layers.Embedding(10, 4, mask_zero=True)(tokens)


@in_both_versions
@every_cell
def test_recurrent_options(keras, kind, tmp_path):
    options = [
        *({"return_sequences": True, "return_state": True, "go_backwards": backwards} for backwards in (False, True)),
        *({"go_backwards": True}, {"use_bias": False}, {"activation": "relu"}, {"activation": "softsign"}),
        {"activation": "linear", "dropout": 0.5},
    ]
    if kind != "SimpleRNN":
        options.append({"recurrent_activation": "hard_sigmoid"})
    if kind == "GRU":
        options += [{"reset_after": False}, {"reset_after": False, "activation": "selu"}]
    if keras is tf_keras:
        options.append({"time_major": True, "return_sequences": True})
    cases = [getattr(keras.layers, kind)(3, **option) for option in options]
    check_layers(keras, tmp_path, cases, normal(2, 5, 4), free=[1])


@in_both_versions
@every_cell
def test_masks_and_initial_states(keras, kind, tmp_path):
    def build(tokens, state):
        x, states = embed(keras, tokens), [state] * (2 if kind == "LSTM" else 1)
        outputs = []
        for sequences, backwards, zeroes in itertools.product((False, True), repeat=3):
            options = {"return_sequences": sequences, "go_backwards": backwards, "zero_output_for_mask": zeroes}
            layer = getattr(keras.layers, kind)(3, return_state=True, **options)
            outputs.append(layer(x, initial_state=states, mask=operators(keras).not_equal(tokens, 0)))
        outputs.append(layer(x, initial_state=states))
        in_a_loop = getattr(keras.layers, kind)(3, "softsign", return_sequences=True)(x)
        return [*outputs, in_a_loop, getattr(keras.layers, kind)(2)(in_a_loop)]

    check(keras, tmp_path, build, TOKENS, normal(5, 3))


@in_both_versions
def test_bidirectional(keras, tmp_path):
    layers = keras.layers

    def build(tokens, x, state):
        masked = embed(keras, tokens)
        outputs = [
            layers.Bidirectional(layers.GRU(3, return_sequences=sequences), mode)(x)
            for mode, sequences in itertools.product(("concat", "sum", "mul", "ave", None), (False, True))
        ]
        for sequences, activation in itertools.product((False, True), ("tanh", "softsign")):
            layer = layers.Bidirectional(layers.LSTM(3, activation, return_sequences=sequences, return_state=True))
            outputs += [layer(masked), layer(masked, initial_state=[state, 2 * state, 3 * state, 4 * state])]
        other = layers.GRU(2, return_sequences=True, go_backwards=True)
        unlike = layers.Bidirectional(layers.SimpleRNN(3, return_sequences=True), backward_layer=other)(masked)
        return [*outputs, unlike, layers.Bidirectional(layers.SimpleRNN(2))(unlike)]

    check(keras, tmp_path, build, TOKENS, normal(5, 6, 4), normal(5, 3))


@in_both_versions
def test_cells(keras, tmp_path):
    layers = keras.layers

    def build(tokens, row, state):
        x = embed(keras, tokens)
        stack = [layers.LSTMCell(3), layers.GRUCell(2), layers.LSTMCell(4, "relu"), layers.SimpleRNNCell(2)]
        return [
            *(layers.RNN(cell(3))(x) for cell in (layers.SimpleRNNCell, layers.GRUCell, layers.LSTMCell)),
            layers.RNN(stack, return_sequences=True)(x),
            layers.Bidirectional(layers.RNN(layers.GRUCell(3)))(x),
            layers.LSTMCell(3)(row, [state, state]),
        ]

    check(keras, tmp_path, build, TOKENS, normal(5, 4), normal(5, 3))


@in_both_versions
@in_both_formats
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutional_lstm(keras, data_format, rank, tmp_path):
    options = [
        {"padding": "same", "return_sequences": True, "return_state": True},
        {"strides": 2, "go_backwards": True, "use_bias": False},
        {"dilation_rate": 2, "activation": "relu"},
    ]
    cases = [getattr(keras.layers, f"ConvLSTM{rank}D")(3, 2, data_format=data_format, **option) for option in options]
    check_layers(keras, tmp_path, cases, normal(2, 3, *(5, 4, 6, 3)[: rank + 1]))


@in_both_versions
def test_stateful_layers_remember_until_reset(keras, tmp_path):
    layers, x = keras.layers, keras.Input((4, 3), batch_size=2)
    first = layers.LSTM(3, stateful=True, return_sequences=True)(x)
    both_ways = layers.Bidirectional(layers.SimpleRNN(2, stateful=True))(first)
    model = keras.Model(x, [layers.GRU(2, stateful=True)(first), both_ways])
    randomise(model)
    batches = [normal(2, 4, 3), normal(2, 4, 3), normal(2, 4, 3)[::-1].copy()]
    expected = [predict(model, [batch]) for batch in batches]
    assert not np.allclose(expected[0][0], expected[1][0])
    for form in FORMS:
        model.save(tmp_path / f"model.{form}")
        engine = stretto.load(tmp_path / f"model.{form}")
        for _ in range(2):
            for batch, outputs in zip(batches, expected, strict=True):
                assert disagreements(engine, [batch], outputs) == {}
            engine.reset()


@in_both_versions
def test_time_distributed(keras, tmp_path):
    layers = keras.layers
    block = keras.Sequential([keras.Input((6, 5, 2)), layers.Conv2D(2, 3), layers.BatchNormalization()])
    inner = [layers.Dense(3), layers.Conv2D(3, 2), layers.Flatten(), layers.GlobalMaxPooling2D(), block]
    check_layers(keras, tmp_path, [layers.TimeDistributed(layer) for layer in inner], normal(2, 3, 6, 5, 2))


@in_both_versions
def test_masks_pass_through_layers_or_stop(keras, tmp_path):
    layers = keras.layers

    def build(tokens, other_tokens, padded):
        x, y, plain = embed(keras, tokens), embed(keras, other_tokens), layers.Embedding(10, 4)(tokens)
        merges = (layers.Add, layers.Multiply, layers.Maximum, layers.Average, layers.Concatenate)
        nested = keras.Sequential([keras.Input((5, 4)), layers.Dense(4)])
        single = [layers.Dense(4), layers.Dropout(0.1), layers.BatchNormalization(), layers.LayerNormalization()]
        single += [layers.Activation("tanh"), layers.Conv1D(4, 1), layers.TimeDistributed(layers.Dense(4)), nested]
        sources = [
            *(layer(x) for layer in single),
            *(kind()(inputs) for kind in merges for inputs in ([x, y], [x, plain], [plain, x, y])),
            layers.Concatenate(1)([x, y]),
            layers.Masking(2.0)(padded),
        ]
        probe = [layers.SimpleRNN(2, return_sequences=True)(source) for source in sources]
        return [*sources, *probe, layers.GlobalAveragePooling1D()(layers.Masking(2.0)(padded))]

    padded = np.where(TOKENS[..., None] == 5, np.float32(2), normal(5, 5, 4))
    check(keras, tmp_path, build, TOKENS, TOKENS[::-1].copy(), padded)


@in_both_versions
def test_multi_head_attention(keras, tmp_path):
    attention = keras.layers.MultiHeadAttention

    def build(q, v, k, allowed, tokens, grid):
        # Keras 3 takes the mask off whatever is attended to, so each case has an embedding of its own.
        plain, dropping, crossing, residual, x = (embed(keras, tokens) for _ in range(5))
        block = keras.layers.Add()([residual, attention(2, 3)(residual, residual)])
        outputs = [
            attention(2, 3)(block, block),
            attention(2, 3)(q, v),
            attention(2, 3, 5, use_bias=False, output_shape=(2, 3))(q, v, k),
            attention(2, 3)(q, v, attention_mask=allowed),
            attention(2, 3)(q, v, attention_mask=allowed, return_attention_scores=True),
            attention(2, 3)(q, q, use_causal_mask=True),
            attention(2, 3)(plain, plain),
            attention(2, 3, dropout=0.1)(dropping, dropping),
            keras.layers.GRU(2)(attention(2, 3)(crossing, v)),
            *(attention(2, 3, attention_axes=axes)(grid, grid, return_attention_scores=True) for axes in (None, (2,))),
        ]
        if keras is keras3:
            grouped = keras.layers.GroupQueryAttention
            outputs += [
                attention(2, 3, use_gate=True, sliding_window=2)(q, q),
                grouped(3, 4, 2)(q, keras.layers.Dense(4)(v), k, attention_mask=allowed),
                grouped(3, 4, 1, use_gate=True)(x, x, use_causal_mask=True, return_attention_scores=True),
            ]
        return outputs

    allowed = normal(5, 3, 6) > 0
    allowed[0, 1] = False
    arrays = [normal(5, 3, 4), normal(5, 6, 2), normal(5, 6, 7), allowed, TOKENS, normal(5, 2, 3, 4)]
    check(keras, tmp_path, build, *arrays)


@in_both_versions
def test_luong_and_bahdanau_attention(keras, tmp_path):
    layers = keras.layers

    def build(tokens, q, k):
        x = embed(keras, tokens)
        kinds = [
            *(lambda mode=mode: layers.Attention(use_scale=True, score_mode=mode) for mode in ("dot", "concat")),
            *(layers.Attention, layers.AdditiveAttention, lambda: layers.AdditiveAttention(use_scale=False)),
        ]
        return [
            *(kind()([q, x, k], return_attention_scores=True) for kind in kinds),
            *(kind()([x, x], use_causal_mask=True) for kind in kinds),
        ]

    check(keras, tmp_path, build, TOKENS, normal(5, 3, 4), normal(5, 5, 4))


@in_both_versions
def test_softmax_with_a_mask(keras, tmp_path):
    check(keras, tmp_path, lambda x, mask: keras.layers.Softmax()(x, mask=mask), normal(5, 5), TOKENS > 0)
