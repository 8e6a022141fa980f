"""Custom operators written in Python."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stretto
from stretto import Operator, TensorType
from support import PATIENCE_SECONDS, assert_same, model_bytes

BETWEEN_BUILT_INS = "(float[n] x) => (float[n] z) { a = Add(x, x)  b = test.Op(a)  z = Neg(b) }"


def same_type(x):
    return x


def load(kernel, shape_rule=same_type, graph=BETWEEN_BUILT_INS):
    return stretto.load(model_bytes(graph), operators={"test::Op": Operator(shape_rule, kernel)})


def test_runs_between_built_in_operators_at_every_size():
    engine = load(np.cumsum)
    for size in (3, 0, 1, 100):
        x = np.arange(size, dtype=np.float32)
        assert_same(engine(x), -np.cumsum(2 * x))


def test_takes_attributes_and_absent_inputs_and_gives_several_outputs():
    graph = """(float[n] x) => (float[m] tiled, int64 count) {
        tiled, count = test.Op <times = 2, scale = 0.5, offsets = [1.0, 2.0], mode = "tile"> ("", x)
    }"""

    def shape_rule(absent, x, *, times, **_):
        assert absent is None
        return [TensorType(x.dtype, (x.shape[0] * times,)), TensorType(np.int64, ())]

    def kernel(absent, x, *, times, scale, offsets, mode):
        assert (absent, mode) == (None, "tile")
        return np.tile(x * scale + offsets, times), len(x)

    tiled, count = load(kernel, shape_rule, graph)([2, 4])
    assert_same(tiled, np.float32([2, 4, 2, 4]))
    assert_same(count, np.array(2))


def test_kernel_may_keep_and_change_its_inputs():
    kept = []

    def kernel(x):
        x += 1
        kept.append(x)
        return x

    engine = load(kernel, graph="(float[n] x) => (float[n] y) { y = test.Op(x) }")
    x = np.float32([1])
    assert [engine(x).item(), engine(x + 5).item(), x.item(), kept[0].item()] == [2, 7, 1, 2]


def test_exception_becomes_the_cause():
    engine = load(lambda x: np.float32([1 / int(x[0])]))
    with pytest.raises(stretto.Error, match="Op.*ZeroDivisionError") as raised:
        engine([0])
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert engine([1]).tolist() == [-0.5]


def test_interrupt_stays_an_interrupt():
    def kernel(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load(kernel)([0])


@pytest.mark.parametrize(
    ("shape_rule", "kernel", "cause"),
    [
        (lambda x: x.shape, np.abs, "must return a stretto.TensorType"),
        (lambda x: [x, x], np.abs, "gave 2 types"),
        (same_type, lambda x: (x, x), "gave 2 results"),
        (same_type, lambda x: x[:1], r"float32 \[1\], but the shape rule declared float32 \[2\]"),
        (same_type, lambda x: x.astype(np.float64), r"float64 \[2\], but"),
        (same_type, lambda x: None, "NoneType"),
    ],
)
def test_a_wrong_result_is_named(shape_rule, kernel, cause):
    with pytest.raises(stretto.Error, match=cause):
        load(kernel, shape_rule)([1, 2])


def test_a_clone_keeps_its_operators_and_a_cycle_is_collected():
    class Owner:
        def kernel(self, x):
            return x

    owner = Owner()
    owner.engine = load(owner.kernel)
    clone, watch = owner.engine.clone(), weakref.ref(owner)
    del owner
    gc.collect()
    assert clone([1]).tolist() == [-2]
    del clone
    gc.collect()
    assert watch() is None


def test_runs_on_one_engine_overlap():
    everyone_inside = threading.Barrier(3, timeout=PATIENCE_SECONDS)

    def kernel(x):
        everyone_inside.wait()
        return x

    engine = load(kernel)
    with ThreadPoolExecutor(3) as pool:
        assert [result.tolist() for result in pool.map(engine, [[1], [2], [3, 4]])] == [[-2], [-4], [-6, -8]]
