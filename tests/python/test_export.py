"""An exported model is valid ONNX, and means what its source meant. tests/frameworks runs them in ONNX Runtime too."""

import collections
import functools
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import quantized_models
import stretto
from export_cases import CASES, check_case, exported, outputs_of, suppression, text
from quantized_models import normal
from support import DEMO, SUM_AND_DIFFERENCE, assert_same, command, make_model, model_bytes, report
from test_gpu_models import with_seeded_weights

pytestmark = pytest.mark.usefixtures("workspace")

SCRIPTS = Path(__file__).parents[1] / "api" / "fixtures"  # make_torchscript.py there shows what each does
FILE = Path("model.onnx")


def reopened(engine: stretto.Engine) -> stretto.Engine:
    exported(engine, FILE)
    return stretto.load(FILE)


def operators(model: onnx.ModelProto) -> dict[str, int]:
    return collections.Counter(node.op_type for node in model.graph.node)


@pytest.mark.parametrize("name", CASES)
def test_case_is_read_back(name):
    check_case(CASES[name], FILE, lambda path: functools.partial(outputs_of, stretto.load(path)))


def test_the_description_is_kept():
    model = make_model(SUM_AND_DIFFERENCE)
    onnx.helper.set_model_props(model, {"author": "the tests"})
    again = reopened(stretto.load(model.SerializeToString()))
    assert list(map(str, again.inputs)) == ["a: float32 [n, 2]", "b: float32 [n, 2]"]
    assert list(map(str, again.outputs)) == ["sum: float32 [n, 2]", "difference: float32 [n, 2]"]
    producer = f"stretto {stretto.__version__}"
    assert again.metadata == {"format": "onnx", "producer": producer, "opset": "20", "author": "the tests"}


def test_a_size_is_not_declared_constant_because_two_inputs_share_a_name():
    graph = "(float[n] a, float[n] b) => (float[m] y) { start = Shape(b) y = Slice(a, start, end) }"
    model = exported(stretto.load(model_bytes(graph, end=np.int64([2**62]))), FILE)
    assert not model.graph.output[0].type.tensor_type.shape.dim[0].HasField("dim_value")


def test_outputs_may_be_inputs_constants_and_each_other():
    graph = """(float[2] x) => (float[2] x, float[2] copy, float[2] fixed, float[2] y, float[2] twin) {
        copy = Identity(x)  fixed = Identity(w)  y = Neg(x)  twin = Neg(x)
    }"""
    outputs = reopened(stretto.load(model_bytes(graph, w=np.float32([7, 8])))).run({"x": np.float32([1, 2])})
    expected = {"x": [1, 2], "copy": [1, 2], "fixed": [7, 8], "y": [-1, -2], "twin": [-1, -2]}
    assert {name: y.tolist() for name, y in outputs.items()} == expected


def test_a_resnet_looks_like_one():
    model = exported(stretto.load(with_seeded_weights("resnet18")), FILE)
    layers = {"Conv": 20, "Relu": 17, "Add": 8, "MaxPool": 1, "GlobalAveragePool": 1, "Reshape": 1, "Gemm": 1}
    assert operators(model) == layers


def test_a_channels_last_model_is_transposed_only_at_its_ends():
    graph = """(float[n, h, w, 4] x) => (float[] y) {
        a = Transpose <perm = [0, 3, 1, 2]> (x)
        b = Conv <pads = [1, 1, 1, 1]> (a, k)
        c = Transpose <perm = [0, 2, 3, 1]> (b)
        d = Add(c, x)
        e = PRelu(d, slopes)
        f = Transpose <perm = [0, 3, 1, 2]> (e)
        g = Conv(f, k)
        y = Transpose <perm = [0, 2, 3, 1]> (g)
    }"""
    model = exported(stretto.load(text(graph, k=normal(0, 4, 4, 3, 3), slopes=normal(1, 4))), FILE)
    assert [node.op_type for node in model.graph.node] == ["Transpose", "Conv", "Add", "PRelu", "Conv", "Transpose"]


def test_a_quantised_engine_and_its_file_give_qdq():
    engine = stretto.quantize(quantized_models.CONVOLUTIONAL, quantized_models.batches(*quantized_models.PICTURE))
    engine.save("int8.stretto")
    x = normal(0, *quantized_models.PICTURE)
    for source in (engine, stretto.load("int8.stretto")):
        model = exported(source, FILE)
        makers = {node.output[0]: node.op_type for node in model.graph.node}
        convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
        assert [makers[name] for node in convolutions for name in node.input[:2]] == ["DequantizeLinear"] * 8
        (y,) = ReferenceEvaluator(model).run(None, {"x": x})
        assert quantized_models.error(y, engine(x)) <= 1 / 255


def test_a_model_without_ranks_needs_shapes_or_a_run():
    engine = stretto.load(SCRIPTS / "twice.pt")
    with pytest.raises(stretto.InvalidArgumentError, match="give their shapes, or run it once before exporting"):
        engine.export(FILE)
    engine(np.int32([[1]]))
    assert_same(reopened(engine)(np.int32([[1, 2], [3, 4]])), np.int32([[2, 4], [6, 8]]))
    declared = reopened(stretto.load(SCRIPTS / "twice.pt", shapes={"x": [-1, 3]})).inputs[0].shape
    assert [isinstance(size, str) or size for size in declared] == [True, 3]


def test_an_assumed_input_is_checked():
    engine = stretto.load(text("(float[n, m] x, int64 axis) => (float[] y) { y = CumSum(x, axis) }"))
    engine(np.ones((2, 2), np.float32), 1)
    again = reopened(engine)
    assert again(np.ones((1, 3), np.float32), 1).tolist() == [[1, 2, 3]]
    with pytest.raises(stretto.BadInputError, match="differ from those for which the model was exported"):
        again(np.ones((1, 3), np.float32), 0)


def test_an_assumed_size_is_fixed_or_checked():
    engine = stretto.load(text("(float[n, m] x) => (float[] y) { y = Squeeze(x) }"))
    engine(np.ones((1, 2), np.float32))
    again = reopened(engine)
    assert again(np.ones((1, 5), np.float32)).shape == (5,)
    with pytest.raises(stretto.BadInputError):
        again(np.ones((2, 5), np.float32))


def test_an_invalid_branch_still_fails_only_when_taken():
    graph = """(bool c, float[2, 3] x) => (float[] y) {
        y = If(c) <then_branch = t () => (a) { a = MatMul(x, x) }, else_branch = e () => (b) { b = Neg(x) }>
    }"""
    again = reopened(stretto.load(text(graph)))
    assert_same(again(False, normal(0, 2, 3)), -normal(0, 2, 3))
    with pytest.raises(stretto.BadInputError, match="cannot multiply"):
        again(True, normal(0, 2, 3))


def test_what_cannot_be_exported_is_named():
    custom = {"test::Op": stretto.Operator(lambda x: x, np.negative)}
    for engine, cause in (
        (stretto.load(SCRIPTS / "history.pt"), "cannot keep state between runs.*seen"),
        (
            stretto.load(model_bytes("(float[2] x) => (float[2] y) { [mine] y = test.Op(x) }"), operators=custom),
            'model.onnx: node "mine".*custom operator "test::Op"',
        ),
        (stretto.load(suppression("multiclass_nms3", nms_threshold=0.7, nms_eta=0.5).model), "nms_eta of 0.5"),
    ):
        with pytest.raises(stretto.UnsupportedError, match=cause):
            engine.export(FILE)
    assert not FILE.exists()


def test_a_bad_path_or_a_full_disk_leaves_the_old_file():
    FILE.write_bytes(b"old")
    engine = stretto.load(DEMO / "shapes.onnx")
    for path, cause in ((".", "a folder"), ("", "empty"), ("absent/x", "No such"), (None, "expected a path")):
        with pytest.raises(stretto.InvalidArgumentError, match=cause):
            engine.export(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(stretto.LimitError, match="model.onnx: cannot write"):
            engine.export(FILE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in Path().iterdir()] == [b"old"]


def test_cli_exports():
    np.save("x.npy", np.float32([1, 2]))
    assert "give their shapes" in command("export", SCRIPTS / "twice.pt", "-o", FILE, status=1)
    assert report("export", SCRIPTS / "twice.pt", "x.npy", "-o", FILE) == {
        "file": str(FILE),
        "bytes": FILE.stat().st_size,
    }
    assert stretto.load(FILE)(np.float32([1, 2, 3])).tolist() == [2, 4, 6]
