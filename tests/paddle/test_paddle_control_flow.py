"""Branches, loops and tensor arrays, as paddle.jit.to_static writes them, agree with Python's own."""

import numpy as np
import paddle
import pytest

import stretto
from paddle_support import LEGACY, assert_agrees, compare, export, needs_paddle_2, normal, operators


def number(i):
    return paddle.full([], i, "float32")


def branches(x, n):
    if x.mean() > 0:
        y = x * 2
        if n > 2:
            y = y[:1]
    else:
        y = paddle.concat([x, x]) - n.astype("float32")
    return y


def one_sided(x, n):
    if n > 2:
        scale = x.abs().max()
        x = x / scale
    return x


def by_size(x, n):
    if paddle.shape(x)[0] > 2:
        x = x[1:] + 1
    return x * n.astype("float32")


def growing(x, n):
    for _ in range(n):
        x = paddle.concat([x, x[-1:] * 1.5])
    return x


def early_exit(x, n):
    rows, count = paddle.zeros([5, 4]), paddle.zeros([], "int64")
    for i in range(n):
        row = x[0] * number(i)
        rows[i] = row
        if row.abs().sum() > 6:  # Paddle 2 would export a reading of `rows` here as that of its earlier value.
            break
        count += 1
    return rows, count


def nested(x, n):
    for i in range(n):
        for j in range(i):
            if j % 2 == 0:
                continue
            x = x + number(j)
        x = paddle.tanh(x)
    return x


def collected(x, n):
    parts = []
    for _ in range(n + 2):
        x = x * 0.5 + 1
        parts.append(x)
    return paddle.stack(parts, 1), paddle.concat(parts), parts[0], paddle.concat(parts[:2], 1)


def popped(x, n):
    parts = []
    for i in range(n + 2):
        parts.append(x + number(i))
    last = parts.pop()
    return last, paddle.concat(parts, -1)


@pytest.mark.parametrize("function", [branches, one_sided, by_size, growing, early_exit, nested, collected, popped])
def test_python_control_flow(function):
    engine = stretto.load(export(function, [None, 4], ([], "int64")), threads=1)
    assert operators(engine).keys() & {"if", "loop"}, "one graph serves all inputs"
    for x, n in [(normal(3, 4) + 1, 5), (normal(2, 4) - 1, 0), (normal(1, 4) + 2, 1), (normal(4, 4) / 9, 4)]:
        expected = paddle.utils.flatten(function(paddle.to_tensor(x), paddle.to_tensor(n)))
        assert_agrees(engine.run({"x0": x, "x1": np.array(n)}).values(), [y.numpy() for y in expected])


@pytest.mark.parametrize("position", [0, 1, 2])
def test_arrays_written_anywhere(position):
    def model(x, i):
        array = paddle.tensor.create_array("float32")
        for k in range(2):
            paddle.tensor.array_write(x + k, paddle.full([1], k, "int64"), array)
        paddle.tensor.array_write((x[:1] if LEGACY else x) * 3, i, array)
        joined = paddle.tensor.manipulation.tensor_array_to_tensor(array, 0)[0]
        return joined, paddle.tensor.array_read(array, i), paddle.tensor.array_length(array)

    compare(model, normal(3, 2), np.array([position]))


@needs_paddle_2
@pytest.mark.parametrize("index", [0, 1, 2])
def test_switch_and_lone_conditional_block(index):
    def model(x, i):
        choices = [lambda: x + 1, lambda: x[:1], lambda: x * x]
        kept = x.clone()
        paddle.static.nn.cond(i > 0, lambda: (paddle.assign(x * 5, kept), None)[1])
        return paddle.static.nn.switch_case(i, choices), kept

    compare(model, normal(3, 2), np.int32([index]))
