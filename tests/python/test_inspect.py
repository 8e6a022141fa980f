"""`stretto inspect`: the cost of a run, the drawing, and models that cannot run."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import graph_defs
import keras_files
import paddle_files
import pt2
from support import FIXTURES, command, report, save_model

pytestmark = pytest.mark.usefixtures("workspace")

CONVOLUTION = """(float[n, 3, 8, 8] x) => (float[n, 4, 6, 6] y) { c = Conv(x, w, b)  y = Relu(c) }"""
WEIGHTS = {"w": np.ones((4, 3, 3, 3), np.float32), "b": np.ones(4, np.float32)}
FLOPS = 2 * (4 * 6 * 6) * (3 * 3 * 3)


def test_counts_and_fusions():
    model = save_model(CONVOLUTION, **WEIGHTS)
    found = report("inspect", model)
    assert (found["runnable"], found["obstacle"], found["unsupported"]) == (True, None, [])
    assert found["parameters"] == 4 * 3 * 3 * 3 + 4
    assert found["fused"] == {"conv + bias + relu": 1}
    assert found["operators"]["cpu"]["conv"] == 1
    assert (found["counted_shapes"], found["flops"], found["counted_whole_run"]) == ({"x": [1, 3, 8, 8]}, FLOPS, True)
    assert "One run of x [1, 3, 8, 8]\n  7.78 kFLOP, in an arena of " in command("inspect", model)
    for option in ("--shape", "--typical-shape"):
        assert report("inspect", model, option, "x=5x3x8x8")["flops"] == 5 * FLOPS


def test_the_arena_holds_what_lies_between_the_layers():
    model = save_model("(float[n, m] x) => (float[n, m] z) { y = Softmax <axis = 0> (x)  z = Softmax <axis = 1> (y) }")
    assert report("inspect", model, "--backend", "reference", "--shape", "x=10x16")["arena_bytes"] == 10 * 16 * 4
    assert report("inspect", model)["arena_bytes"] is None
    assert 'not counted: input "x" has free sizes' in command("inspect", model)


def test_a_count_that_depends_on_the_data_says_so():
    graph = "(float[2, 2] x) => (int64[2, n] y) { p = MatMul(x, x)  y = NonZero(p) }"
    found = report("inspect", save_model(graph))
    assert (found["flops"], found["counted_whole_run"]) == (16, False)
    assert "depends on the data" in command("inspect", "model.onnx")


def test_the_drawing_goes_to_a_file_or_to_standard_output():
    model = save_model(CONVOLUTION, **WEIGHTS)
    assert "Inputs" in command("inspect", model, "--dot", "graph.dot")
    drawing = Path("graph.dot").read_text()
    assert command("inspect", model, "--dot") == command("inspect", "--dot", model) == drawing
    assert ">conv</text>" in subprocess.check_output(["dot", "-Tsvg"], input=drawing, text=True)
    assert "no graph to draw" in command("inspect", FIXTURES / "torchscript-smoother.pt", "--dot", status=1)


def test_the_rest_of_a_model_with_unsupported_operators_is_described():
    graph = """(float[n, 3, 8, 8] x) => (float[n, 7] y) {
        a = test.Wobble(x)  c = Conv(a, w, b)  r = Relu(c)  s = test.Wobble(r)  y = test.Squash(s)
    }"""
    model = save_model(graph, **WEIGHTS)
    found = report("inspect", model)
    assert (found["runnable"], found["unsupported"]) == (False, ["test::Squash", "test::Wobble"])
    assert [port["shape"] for port in found["inputs"] + found["outputs"]] == [["n", 3, 8, 8], ["n", 7]]
    assert (found["parameters"], found["fused"], found["custom"]) == (112, {"conv + bias + relu": 1}, {})
    assert found["flops"] is None
    assert "Cannot run: the model uses 2 unsupported operators: test::Squash (1 node), test::Wobble (2 nodes)\n" in (
        command("inspect", model)
    )
    assert "custom" in command("inspect", model, "--dot")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [("y = test.Source()", "test::Source"), ("y = MatMul(x, x)", '"y" (MatMul)')],
)
def test_a_model_without_a_graph_still_shows_its_ends(nodes, cause):
    found = report("inspect", save_model(f"(float[2, 3] x) => (float[2, 3] y) {{ {nodes} }}"))
    assert (found["runnable"], found["built"]) == (False, False)
    assert cause in found["obstacle"]
    assert found["outputs"][0]["name"] == "y"


def tensorflow_model() -> bytes:
    return graph_defs.graph(graph_defs.placeholder("x"), graph_defs.node("y", "Zeta", "x", "x"))


def paddle_model() -> bytes:
    step = paddle_files.operation("svd", {"X": "x"}, {"Out": "y"})
    return paddle_files.program(["x"], ["y"], paddle_files.variable("x", [-1, 3]), step)


def pytorch_model() -> bytes:
    nodes = [pt2.node("aten.linalg_qr.default", "a", A="x"), pt2.node("aten.rand_like.default", "y", self="a")]
    return pt2.package(pt2.program(nodes, {"x": pt2.meta(3), "y": pt2.meta(3)}, ["x"], ["y"]))


@pytest.mark.parametrize(
    ("make", "unsupported"),
    [(tensorflow_model, ["Zeta"]), (paddle_model, ["svd"]), (pytorch_model, ["aten::linalg_qr", "aten::rand_like"])],
)
def test_each_importers_refusal_is_understood(make, unsupported):
    Path("model").write_bytes(make())
    found = report("inspect", "model")
    assert (found["unsupported"], found["built"]) == (unsupported, True)
    assert found["inputs"][0]["name"] == "x"


def test_a_keras_model_names_the_layers_that_cannot_run():
    def make_custom(layers):
        list(layers.values())[-1].update(class_name="Wobble", module="mine", registered_name="Wobble")

    Path("model.keras").write_bytes(keras_files.edited(make_custom))
    found = report("inspect", "model.keras")
    assert not found["runnable"]
    assert "Wobble" in found["obstacle"]
