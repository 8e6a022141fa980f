"""Operators that make, move and choose elements agree with Paddle."""

import numpy as np
import paddle
import pytest
from paddle.nn import functional

from paddle_support import compare, integers, legacy_op, needs_paddle_2, normal, options, parameter


def test_creation():
    def model(x):
        rows = paddle.shape(x)[0]
        return [
            [paddle.full([rows, 2], 1.5), paddle.full([2], 2**40 + 1, "int64"), paddle.full([1], -np.inf)],
            [paddle.full(paddle.shape(x), x[0, 0]), paddle.ones([2], "bool"), paddle.zeros_like(x, "int32")],
            [paddle.full_like(x, 0.1), paddle.ones_like(x), paddle.assign(np.float32([[1, 2.5], [3, 4]]))],
            [paddle.arange(rows), paddle.arange(1, 8, 3), paddle.arange(0.5, 2.0, 0.25, "float32")],
            [paddle.linspace(-1, 1, 7), paddle.linspace(0, 1, 1), paddle.eye(3), paddle.eye(2, 4, "int32")],
            [paddle.meshgrid(x[0], x[:, 0]), paddle.shape(x), paddle.numel(x), paddle.is_empty(x)],
        ]

    compare(model, normal(3, 4))


def test_reshaping():
    def model(x, shape):
        batch = paddle.shape(x)[0]
        return [
            [x.reshape([0, -1]), x.reshape([batch, -1, 2]), x.reshape(shape), x[:1, :, :1, :1].reshape([])],
            [x.flatten(), x.flatten(1, 2), x.squeeze(), x.squeeze([1, 2]), x.squeeze(-3)],
            [x.unsqueeze(0), x.unsqueeze([1, -1]), x.unsqueeze([2, 0]), x.transpose([3, 0, 2, 1])],
        ]

    compare(model, normal(2, 1, 3, 4), np.int32([-1, 0, 6]))


def test_joining_and_repeating():
    def model(x):
        size = paddle.shape(x)[2]
        return [
            [paddle.concat([x, x * 2], -1), paddle.stack([x, x * 2], 1), paddle.unbind(x, 1), paddle.unstack(x, -1)],
            [paddle.split(x, 2, 2), paddle.split(x, [1, -1, 2], -1), paddle.chunk(x, 2)],
            [x.expand([5, -1, 3, size]), x.expand_as(paddle.ones([2, 7, 4])), x.tile([2]), x.tile([2, 1, size, 1])],
            [paddle.broadcast_tensors([x, paddle.ones([1, 3, 1])]), x.flip([0, -1])],
            [x.roll(3), x.roll([1, -5], [0, 2]), x.repeat_interleave(2, 2), x.repeat_interleave(3)],
            x.repeat_interleave(paddle.assign(np.int32([2, 0, 1, 3])), 2),
        ]

    compare(model, normal(2, 1, 4))


def test_slices():
    def model(x, i):
        rows = paddle.shape(x)[0]
        return [
            [x[1], x[-1], x[:, 1:3], x[..., -2:], x[1:100], x[::2], x[::-1], x[:, 3:0:-2], x[None, 0, :, 1]],
            [x[i], x[:, i - 3], x[i : i + 2], x[: rows - 1], x[rows - 1], x[1, 2, 3], x[:, i::2]],
            [paddle.slice(x, [0, 2], [-3, 1], [i, -1]), paddle.crop(x, [2, -1, 3], [1, 1, 2])],
            paddle.strided_slice(x, [1, 2], [4, 0], [1, 6], [-1, 4]),
        ]

    compare(model, normal(4, 5, 6), np.array(2))


def test_assigning_slices():
    def model(x, i):
        cases = [
            (np.s_[1], 2.5),
            (np.s_[-1, :, 1:4], x[0, :, :3]),
            (np.s_[:, i], x[:, 0] * 2),
            (np.s_[i:, ::2], x[0, 0]),
            (np.s_[..., ::-2], x[..., :3]),
            (np.s_[None, 0, :, None], x[1].unsqueeze(-1)),
            (np.s_[:], x[0]),
            (paddle.assign(np.array([0, 2])), 7.0),
            (x > 0, 0.0),
        ]
        return [paddle.static.setitem(x.clone(), where, value) for where, value in cases]

    compare(model, normal(4, 5, 6), np.array(2))


def test_gathers():
    def model(x, i, pairs):
        table = parameter(normal(4, 3))
        return [
            [paddle.gather(x, i), paddle.gather(x, i.unsqueeze(1), 1), paddle.index_select(x, i, -1), x[i], x[:, i]],
            [paddle.gather_nd(x, pairs), paddle.index_sample(x[:3], pairs), paddle.take_along_axis(x[:3], pairs, 1)],
            [paddle.masked_select(x, x > 0), paddle.nonzero(x > 0), x[x[:, 0] > 0], x[i, i]],
            [functional.embedding(pairs, table), functional.embedding(pairs, table, 1), functional.one_hot(pairs, 5)],
            [paddle.tril(x), paddle.triu(x, 1), paddle.tril(x, -2)],
            [functional.sequence_mask(i), functional.sequence_mask(pairs, 6, "float32")],
        ]

    compare(model, normal(4, 5), np.array([3, 1, 1]), np.array([[0, 1], [3, 2], [1, 1]]))


def test_scatters():
    def model(x, i, rows):
        columns = paddle.assign(np.array([[0], [4], [2], [2]]))
        return [
            [paddle.scatter(x, i, rows, overwrite) for overwrite in (True, False)],
            [paddle.scatter_nd_add(x, i.unsqueeze(1), rows), paddle.index_add(x, i, 0, rows)],
            [paddle.put_along_axis(x, columns, x[:, :1] * 3, 1, how) for how in ("assign", "add", "mul")],
            paddle.index_put(x, [i, i], rows[:, 0], accumulate=True),
        ]

    compare(model, normal(4, 5), np.array([3, 1, 1]), normal(3, 5))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_moving_pixels(layout):
    def model(x):
        modes = options(mode=["constant", "reflect", "replicate", "circular"], data_format=[layout])
        return [
            [functional.pad(x, [1, 2, 3, 0], value=1.5, **case) for case in modes],
            functional.pad(x, [0, 1, 0, 0, 2, 0, 1, 1], value=-1.0),
            [functional.pixel_shuffle(x, 2, layout), functional.pixel_unshuffle(x, 2, layout)],
            [functional.channel_shuffle(x, 2, layout), functional.temporal_shift(x, 3, 0.25, data_format=layout)],
        ]

    compare(model, normal(6, 8, 4, 12))


@needs_paddle_2
def test_operators_of_paddle_1():
    def model(x, ids):
        filled = {"shape": [5, -1], "value": 2.0, "input_dim_idx": 1, "output_dim_idx": 1}
        return [
            [legacy_op("flatten2", {"X": x}, "Out XShape", axis=axis)[0] for axis in (0, 2)],
            legacy_op("reshape", {"X": x}, shape=[0, -1]),
            legacy_op("expand", {"X": x}, expand_times=[1, 2, 1, 3]),
            legacy_op("fill_constant_batch_size_like", {"Input": x}, **filled),
            legacy_op("shuffle_channel", {"X": x}, group=2),
            legacy_op("lookup_table", {"Ids": ids, "W": parameter(normal(5, 3))}, padding_idx=2),
        ]

    compare(model, normal(2, 6, 3, 4), integers(5, 7, 1))
