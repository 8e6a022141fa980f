"""Runs a Python function in TensorFlow, and its graph in Stretto."""

import collections
import itertools

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import stretto
from bench.suite import relative_error

random = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return random.normal(0, 1, shape).astype(np.float32)


def uniform(*shape: int, low: float = 0, high: float = 1) -> np.ndarray:
    return random.uniform(low, high, shape).astype(np.float32)


def integers(high: int, *shape: int, low: int = 0, dtype=np.int32) -> np.ndarray:
    return np.asarray(random.integers(low, high, shape), dtype)


def options(**choices) -> list[dict]:
    """Every combination."""
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def assert_agrees(actual, expected, tolerance: float = 1e-5) -> None:
    actual = actual if isinstance(actual, tuple) else (actual,)
    for ours, theirs in zip(actual, map(np.asarray, tf.nest.flatten(expected)), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        finite = np.isfinite(theirs)
        np.testing.assert_array_equal(ours[~finite], theirs[~finite])
        assert relative_error(ours[finite], theirs[finite]) <= tolerance, (ours, theirs)


def specs(arrays, free=lambda axis, rank: True) -> list[tf.TensorSpec]:
    """`free` tells which sizes the graph is to leave open."""
    arrays = [np.asarray(x) for x in arrays]
    return [tf.TensorSpec([None if free(i, x.ndim) else n for i, n in enumerate(x.shape)], x.dtype) for x in arrays]


def all_but_channels(axis: int, rank: int) -> bool:
    return axis < rank - 1


def load_graph(function, signature, *, lowered: bool | None = None) -> stretto.Engine:
    """The function as TensorFlow traces it, or frozen: with its control flow `lowered` to Switch and Merge, or not."""
    traced = tf.function(function, autograph=False).get_concrete_function(*signature)
    if lowered is not None:
        traced = convert_variables_to_constants_v2(traced, lower_control_flow=lowered)
    inputs, outputs = ([tensor.name for tensor in ends] for ends in (traced.inputs, traced.outputs))
    return stretto.load(traced.graph.as_graph_def().SerializeToString(), inputs=inputs, outputs=outputs, threads=1)


def compare(function, *arrays, tolerance: float = 1e-5, free=lambda axis, rank: True, reference=None) -> None:
    """Once with fixed sizes, and once with free ones and inside a function, where outputs go by their names."""
    expected = (reference or function)(*map(tf.constant, arrays))
    assert_agrees(load_graph(function, specs(arrays, lambda *_: False))(*arrays), expected, tolerance)
    inner = tf.function(function, autograph=False)
    assert_agrees(load_graph(lambda *x: inner(*x), specs(arrays, free))(*arrays), expected, tolerance)


def load_session(session, inputs, outputs) -> stretto.Engine:
    """A TensorFlow 1 graph, frozen."""
    kept = [tensor.op.name for tensor in [*outputs, *inputs]]
    frozen = tf.compat.v1.graph_util.convert_variables_to_constants(session, session.graph_def, kept)
    names = {"inputs": [x.name for x in inputs], "outputs": [y.name for y in outputs]}
    return stretto.load(frozen.SerializeToString(), threads=1, **names)


def operators(engine: stretto.Engine) -> collections.Counter:
    """How many nodes of each kind do work, after the passes."""
    counts = sum(map(collections.Counter, engine.summary(as_dict=True)["operators"].values()), collections.Counter())
    return collections.Counter({kind: n for kind, n in counts.items() if kind not in {"constant", "sizes", "reshape"}})
