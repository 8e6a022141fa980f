"""A model's inputs and outputs: their free sizes, given shapes, and cuts."""

import numpy as np
import pytest

import stretto
from graphs import check, counting, load, parse

CHAIN = """(float[n, 2] x, float[n, 2] other) => (float[n, 2] y) {
    doubled = Add(x, x)
    whole = Cast <to = 7> (doubled)
    back = Cast <to = 1> (whole)
    y = Sub(back, other)
}"""


def names(ports) -> list[str]:
    return [port.name for port in ports]


@pytest.mark.parametrize("size", ["", "?", "None", "-1", ".0", -1])
def test_placeholders_do_not_tie_sizes_together(size):
    model = parse("(float[1] a, float[1] b) => (float[] y) { y = Concat <axis = 0> (a, b) }")
    for value in model.graph.input:
        setattr(value.type.tensor_type.shape.dim[0], "dim_param" if isinstance(size, str) else "dim_value", size)
    first, second = load(model).inputs
    assert first.shape != second.shape
    check(model, ([[1], [2, 3]], [[1, 2, 3]]))


def test_a_name_that_repeats_in_one_input_is_two_sizes():
    graph = "(float[side, side] x) => (float[side, side] y) { y = Transpose(x) }"
    assert load(graph).inputs[0].shape[0] == "side"
    check(graph, ([counting(2, 3)], [counting(2, 3).T]))


def test_declared_shapes_of_results_are_not_trusted():
    check("(float[n] x) => (float[1] y) <float[5] t> { t = Neg(x)  y = Abs(t) }", ([[1, 2]], [[1, 2]]))


def test_shapes_fix_and_free_sizes():
    engine = load("(float[1, n, m] x) => (float[1, n, m] y) { y = Neg(x) }", shapes={"x": [-1, 3, -1]})
    batch, rows, columns = engine.inputs[0].shape
    assert (isinstance(batch, str), rows, columns) == (True, 3, "m")
    assert engine(counting(2, 3, 4)).shape == (2, 3, 4)


def test_cut_at_outputs_needs_only_their_inputs():
    engine = load(CHAIN, outputs=["whole", "doubled"])
    assert (names(engine.inputs), names(engine.outputs)) == (["x"], ["whole", "doubled"])
    assert [y.tolist() for y in engine(np.float32([[0.75, 2]]))] == [[[1, 4]], [[1.5, 4]]]


def test_cut_at_an_input_finds_its_type():
    engine = load(CHAIN, inputs=["other", "whole"])
    assert [(port.dtype, port.shape) for port in engine.inputs] == [(np.float32, ("n", 2)), (np.int64, ("n", 2))]
    assert engine(np.float32([[1, 1]]), np.int64([[5, 7]])).tolist() == [[4, 6]]


def test_cuts_leave_out_unsupported_operators():
    graph = "(float[2] x) => (float[2] z) <float[2] a> { a = local.Before(x)  b = Neg(a)  z = local.After(b) }"
    assert load(graph, inputs=["a"], outputs=["b"])(np.float32([1, 2])).tolist() == [-1, -2]


def test_cut_at_one_output_of_a_node():
    graph = "(float[2] x) => (float[1] y) { a, b = Split <num_outputs = 2> (x)  y = Sub(a, b) }"
    assert load(graph, inputs=["x", "b"])(np.float32([1, 2]), np.float32([10])).tolist() == [-9]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["nothing"]}, 'no value "nothing"'),
        ({"outputs": ["y", "y"]}, "listed twice"),
        ({"inputs": ["whole"]}, 'also need "other"'),
        ({"shapes": {"y": [1, 2]}}, 'a shape is given for "y"'),
        ({"shapes": {"x": [1]}}, "declares rank 2"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(stretto.InvalidArgumentError, match=message):
        load(CHAIN, **options)
