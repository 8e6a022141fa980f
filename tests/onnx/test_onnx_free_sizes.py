"""Free sizes whose formulas are long, or take values that mean something special."""

import numpy as np
import pytest

import stretto
from graphs import check, counting, load, parse

END = np.iinfo(np.int64).max


def test_residual_blocks_that_crop_do_not_exhaust_the_formulas():
    # Each block uses the last one's length several times, so the formula's written form grows exponentially.
    depth = 40
    blocks = " ".join(
        f"""pooled{i} = MaxPool <kernel_shape = [3]> (x{i})
            cropped{i} = Slice(x{i}, one, minus_one, two)
            x{i + 1} = Sub(pooled{i}, cropped{i})"""
        for i in range(depth)
    )
    model = parse(f"(float[1, 1, n] x0) => (float[] x{depth}) {{ {blocks} }}", one=[1], minus_one=[-1], two=[2])
    for length in (81, 150):
        x = y = np.random.default_rng(length).integers(0, 99, (1, 1, length)).astype(np.float32)
        for _ in range(depth):
            y = np.maximum.reduce([y[..., :-2], y[..., 1:-1], y[..., 2:]]) - y[..., 1:-1]
        check(model, ([x], [y]))


def test_one_name_may_stand_for_sizes_that_always_differ():
    graph = """(float[n, 1] x, float[n, 1] mask) => (float[] y) {
        longer = Concat <axis = 0> (prefix, x)
        y = Concat <axis = 1> (longer, mask)
    }"""
    check(parse(graph, prefix=np.float32([[9]])), ([[[1]], [[2], [3]]], [[[9, 2], [1, 3]]]))


def test_a_computed_size_may_be_minus_one():
    graph = """(float[n, 2] x) => (float[] y) {
        rows = Shape <end = 1> (x)
        many = Greater(rows, one)
        size = Where(many, minus_one, two)
        y = Reshape(x, size)
    }"""
    model = parse(graph, one=[1], minus_one=[-1], two=[2])
    check(model, ([counting(3, 2)], [counting(6)]), ([counting(1, 2)], [counting(2)]))


def test_a_computed_bound_may_be_the_largest_integer():
    graph = """(float[n] x) => (float[] y) {
        size = Shape(x)
        extra = Mod(size, four)
        whole = Equal(extra, zero)
        back = Neg(extra)
        bound = Where(whole, end, back)
        y = Slice(x, zero, bound)
    }"""
    model = parse(graph, zero=[0], four=[4], end=[END])
    check(model, ([counting(4)], [counting(4)]), ([counting(9)], [counting(8)]))


def test_an_index_into_an_empty_slice_is_refused():
    graph = "(float[n] x) => (float y) { rest = Slice(x, one, end)  y = Gather(rest, last) }"
    engine = load(parse(graph, one=[1], end=[END], last=-1))
    assert engine(counting(3)) == 2
    with pytest.raises(stretto.Error, match="out of range"):
        engine(counting(1))
