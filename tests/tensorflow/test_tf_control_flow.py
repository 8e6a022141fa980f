"""Branches, loops and lists agree with TensorFlow, in each of the forms that a graph can give them."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import list_ops

import stretto
from tf_support import all_but_channels, assert_agrees, compare, load_graph, load_session, normal, specs

v1 = tf.compat.v1
every_form = pytest.mark.parametrize("form", ["functions", "lowered", "tensorflow 1"])


@pytest.fixture
def old_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


@pytest.fixture
def check(form, request):
    """Compares a function on several lists of inputs, with one engine."""

    def run(function, *cases):
        signature = specs(cases[0], all_but_channels)
        if form == "tensorflow 1":
            request.getfixturevalue("old_control_flow")
            with tf.Graph().as_default(), v1.Session() as session:
                inputs = [v1.placeholder(spec.dtype, spec.shape) for spec in signature]
                outputs = [tf.identity(y) for y in tf.nest.flatten(function(*inputs))]
                engine = load_session(session, inputs, outputs)
                expected = [session.run(outputs, dict(zip(inputs, case, strict=True))) for case in cases]
        else:
            engine = load_graph(function, signature, lowered=True if form == "lowered" else None)
            traced = tf.function(function, signature, autograph=False)
            expected = [traced(*case) for case in cases]
        for case, wanted in zip(cases, expected, strict=True):
            assert_agrees(engine(*case), wanted)

    return run


def both_signs():
    return [np.abs(normal(3, 4))], [-np.abs(normal(2, 4))], [normal(5, 4)]


def lengths():
    return [normal(5, 3)], [normal(1, 3)], [normal(0, 3)]


@every_form
def test_branches_nested_and_in_a_row(check):
    def function(x):
        positive = tf.reduce_sum(x) > 0

        def inner():
            shared = tf.exp(x)
            return tf.cond(x[0, 0] > 0.5, lambda: shared + 1, lambda: shared[:1]), shared * 2, 1.0

        y, z, w = tf.cond(positive, inner, lambda: (x, -x, 2.0))
        return tf.cond(positive, lambda: y * w, lambda: y - w), z

    check(function, *both_signs())


@every_form
def test_case(check):
    branches = lambda x, i: tf.switch_case(i, [lambda: x + 1, lambda: x * 2, lambda: -x[:1]])  # noqa: E731
    check(branches, *([normal(2, 3), np.int32(i)] for i in (-1, 0, 1, 2, 7)))


@every_form
def test_assertions_are_left_out(check):
    def function(x):
        with tf.control_dependencies([tf.debugging.assert_all_finite(x, "x"), tf.debugging.assert_less(x, 99.0)]):
            return x * 2

    check(function, *both_signs())


@every_form
def test_loop_that_data_ends(check):
    def function(x):
        step = lambda i, y: (i + 1, tf.cond(i % 2 > 0, lambda: y * 1.5, lambda: y + tf.abs(x)))  # noqa: E731
        return tf.while_loop(lambda _, y: tf.reduce_max(y) < 9, step, (0, x), maximum_iterations=20)

    check(function, *both_signs(), [np.float32([[10, 0, 0, 0]])])


@every_form
def test_nested_loops_in_a_branch(check):
    def function(x, n):
        def outer(i, total):
            return i + 1, tf.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, y * 0.5 + x), (0, total))[1]

        return tf.cond(n > 1, lambda: tf.while_loop(lambda i, _: i < n, outer, (2, x)), lambda: (n, -x))

    check(function, *([normal(2, 3), np.int32(n)] for n in (0, 2, 5)))


@every_form
def test_value_that_grows(check):
    def function(x):
        step = lambda i, y: (i + 1, tf.concat([y, y[-1:] * 2], 0))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 3, step, (0, x), (tf.TensorShape([]), tf.TensorShape([None, 4])))[1]

    check(function, *both_signs())


@every_form
def test_map_scan_and_fold(check):
    def function(x):
        mapped = tf.map_fn(lambda row: tf.map_fn(lambda y: y * y, row) + row, x)
        return mapped, tf.foldl(lambda a, y: a * 0.5 + y, x, tf.zeros(3))

    check(function, *lengths())
    check(lambda x: (tf.scan(lambda a, y: a * y, x), tf.scan(lambda a, y: a - y, x, reverse=True)), *lengths()[:2])


@every_form
def test_array_that_is_read_back_and_left_unfinished(check):
    def function(x):
        def step(i, array):
            return i + 1, array.write(i, array.read(i - 1) + x[i])

        array = tf.TensorArray(tf.float32, 7, clear_after_read=False, element_shape=[3]).write(0, x[0])
        array = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (1, array))[1]
        return array.stack(), array.gather([0, 0]), array.size()

    check(function, *lengths()[:2])


@every_form
def test_array_of_parts_that_differ_in_size(check):
    def function(x):
        def step(i, array):
            return i + 1, array.write(i, tf.boolean_mask(x, x[:, 0] > x[i, 1]))

        array = tf.TensorArray(tf.float32, 0, True, False, infer_shape=False, element_shape=[None, 3])
        array = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, array))[1]
        return array.concat(), array.read(0)

    check(function, *lengths()[:2])


@every_form
def test_array_that_a_branch_writes(check):
    def function(x):
        def step(i, array):
            return i + 1, tf.cond(x[i, 0] > 0, lambda: array.write(array.size(), x[i]), lambda: array)

        array = tf.TensorArray(tf.float32, 0, True, element_shape=[4])
        return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, array))[1].stack()

    check(function, *both_signs())


@every_form
def test_scatter_and_split(check):
    def function(x):
        scattered = tf.TensorArray(tf.float32, 5, element_shape=[3]).scatter([4, 0], x[:2]).stack()
        parts = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, tf.shape(x)[0] - 1])
        return scattered, parts.read(1)

    check(function, *lengths()[:1])


@pytest.mark.parametrize("form", ["functions"])
def test_list_as_a_stack(check):
    def function(x):
        step = lambda i, stack: (i + 1, list_ops.tensor_list_push_back(stack, x[i] * 2))  # noqa: E731
        empty = list_ops.empty_tensor_list([3], tf.float32)
        stack = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, empty))[1]
        stack, last = list_ops.tensor_list_pop_back(stack, tf.float32)
        return last, list_ops.tensor_list_stack(stack, tf.float32)

    check(function, *lengths()[:2])


@pytest.mark.usefixtures("old_control_flow")
@pytest.mark.parametrize("has_default", [False, True])
def test_branch_for_training_need_not_be_supported(has_default):
    x = normal(2, 3)
    with tf.Graph().as_default() as graph:
        given = v1.placeholder(tf.float32, [None, 3], "x")
        training = (
            v1.placeholder_with_default(False, [], "training") if has_default else v1.placeholder(bool, [], "training")
        )
        tf.cond(training, lambda: given + tf.random.normal([3]), lambda: given * 2, name="y")
    engine = stretto.load(graph.as_graph_def().SerializeToString())
    assert_agrees(engine(x) if has_default else engine(x, False), x * 2)
    if not has_default:
        with pytest.raises(stretto.UnsupportedError, match="RandomStandardNormal"):
            engine(x, True)


def test_dropout_that_keeps_everything():
    def function(x, keep):
        return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x))), tf.nn.dropout(x, 1 - keep)

    x = normal(2, 3)
    engine = load_graph(function, specs([x, np.float32(1)]))
    assert_agrees(engine(x, np.float32(1)), (x, x))
    with pytest.raises(stretto.UnsupportedError, match="dropout is random"):
        engine(x, np.float32(0.5))


@pytest.mark.parametrize("peepholes", [False, True])
def test_fused_cells(peepholes):
    raw, (cell, hidden), (wci, wcf, wco) = tf.raw_ops, normal(2, 2, 4), normal(3, 4)
    lstm = {"cs_prev": cell, "h_prev": hidden, "w": normal(7, 16), "b": normal(16), "wci": wci, "wcf": wcf, "wco": wco}
    lstm["use_peephole"] = peepholes
    gru = {"h_prev": hidden, "w_ru": normal(7, 8), "w_c": normal(7, 4), "b_ru": normal(8), "b_c": normal(4)}
    compare(lambda x: (*raw.LSTMBlockCell(x=x, **lstm), *raw.GRUBlockCell(x=x, **gru)), normal(2, 3))
    compare(
        lambda x: (*raw.BlockLSTM(seq_len_max=5, x=x, **lstm), raw.BlockLSTMV2(seq_len_max=5, x=x, **lstm).h),
        normal(5, 2, 3),
    )
