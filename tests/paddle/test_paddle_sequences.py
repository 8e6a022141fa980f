"""Recurrent layers, and the operators on sequences with a LoD, agree with Paddle."""

import numpy as np
import paddle
import pytest

from paddle_support import (
    Ragged,
    compare,
    compare_saved,
    export,
    integers,
    legacy_op,
    needs_paddle_2,
    normal,
    options,
    parameter,
)

LOD = [0, 3, 4, 9]


class Recurrent(paddle.nn.Layer):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths):
        return self.layer(x), self.layer(x, sequence_length=lengths)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "SimpleRNN"])
@pytest.mark.parametrize("case", [{}, {"num_layers": 2, "direction": "bidirect"}])
def test_recurrent_layers(kind, case):
    prefix = export(Recurrent(getattr(paddle.nn, kind)(5, 6, **case)), [None, None, 5], ([None], "int32"))
    compare_saved(prefix, [normal(3, 7, 5), np.int32([7, 2, 4])], [normal(1, 2, 5), np.int32([2])])


def dynamic_lstm(x, hidden: int, **attributes):
    bias = parameter(normal(1, hidden * (7 if attributes.get("use_peepholes", True) else 4)))
    inputs = {"Input": x, "Weight": parameter(normal(hidden, 4 * hidden) / 2), "Bias": bias}
    return legacy_op("lstm", inputs, "Hidden Cell BatchGate BatchCellPreAct", **attributes)[0]


def dynamic_gru(x, hidden: int, **attributes):
    inputs = {"Input": x, "Weight": parameter(normal(hidden, 3 * hidden) / 2), "Bias": parameter(normal(1, 3 * hidden))}
    return legacy_op("gru", inputs, "Hidden BatchGate BatchResetHiddenPrev BatchHidden", **attributes)[0]


@needs_paddle_2
def test_lstm_and_gru_on_a_lod():
    both = [False, True]
    lstms = options(use_peepholes=both, is_reverse=both, candidate_activation=["tanh", "relu"])
    grus = options(origin_mode=both, is_reverse=both, activation=["tanh", "relu"])
    compare(lambda x: [dynamic_lstm(x, 3, **case) for case in lstms], Ragged(normal(9, 12), LOD))
    compare(lambda x: [dynamic_gru(x, 4, **case) for case in grus], Ragged(normal(9, 12), LOD))


@needs_paddle_2
@pytest.mark.parametrize("lod", [LOD, [0, 0, 4, 4, 9, 9]])
def test_sequence_pool(lod):
    kinds = ["average", "sum", "sqrt", "max", "first", "last"]
    compare(
        lambda x: [paddle.static.nn.sequence_pool(x, kind, True, -2.0) for kind in kinds], Ragged(normal(9, 4), lod)
    )


@needs_paddle_2
def test_other_sequence_operators():
    def model(x, each):
        nn = paddle.static.nn
        padded, lengths = nn.sequence_pad(x, paddle.full([1], 0.5))
        return [
            [nn.sequence_conv(x, 5, 3), nn.sequence_conv(x, 2, 4, padding_start=-3), nn.sequence_reverse(x)],
            [nn.sequence_softmax(nn.fc(x, 1)), nn.sequence_reshape(x, 2), nn.sequence_expand_as(each, x)],
            [padded, lengths, nn.sequence_pad(x, paddle.ones([4]), 7)[0], nn.sequence_unpad(padded, lengths)],
            [nn.sequence_expand(each, x), legacy_op("lod_reset", {"X": x}, target_lod=[0, 5, 9]), paddle.tanh(x) + 1],
        ]

    compare(model, Ragged(normal(9, 4), LOD), normal(3, 2))


@needs_paddle_2
@pytest.mark.parametrize("classes", [3, 1])
def test_ctc_align(classes):
    def model(tokens, padded, lengths):
        both = {"Input": padded, "InputLength": lengths}
        return [
            [
                legacy_op("ctc_align", {"Input": tokens}, "Output", "int64", merge_repeated=merge),
                legacy_op("ctc_align", both, "Output OutputLength", "int64", merge_repeated=merge, padding_value=-1),
            ]
            for merge in (False, True)
        ]

    tokens = Ragged(integers(classes, 20, 1), [0, 7, 8, 20])
    compare(model, tokens, integers(classes, 3, 8), np.array([[8], [0], [5]]))


@needs_paddle_2
def test_crnn_of_paddle_1():
    def model(image):
        nn = paddle.static.nn
        features = nn.conv2d(image, 6, 3, padding=1, act="relu")
        columns = legacy_op("im2sequence", {"X": features}, kernels=[4, 1])
        dense = lambda x, *shape: legacy_op("mul", {"X": x, "Y": parameter(normal(*shape) / 2)})  # noqa: E731
        halves = [dynamic_lstm(dense(columns, 24, 20), 5, is_reverse=back) for back in (False, True)]
        scores = paddle.nn.functional.softmax(paddle.add_n([dense(half, 5, 7) for half in halves]))
        best = legacy_op("top_k", {"X": scores}, "Indices Out", k=1)[0]
        return scores, legacy_op("ctc_align", {"Input": best}, "Output", "int64", blank=6)

    compare(model, normal(2, 3, 4, 12))
