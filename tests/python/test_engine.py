"""Loading, describing and running a model from Python."""

import copy
import gc
import importlib.resources

import numpy as np
import onnx
import pytest

import stretto
from support import SUM_AND_DIFFERENCE, assert_same, make_model, model_bytes, save_model

A = np.array([[5, 7]], np.float32)
B = np.array([[1, 2]], np.float32)
CHAIN = "(float[n] x) => (float[n] z) { y = Add(x, x)  w = Mul(y, y)  z = Neg(w) }"


@pytest.fixture(scope="module")
def engine():
    return stretto.load(model_bytes(SUM_AND_DIFFERENCE))


def test_ports_give_name_type_and_shape(engine):
    assert engine.inputs == tuple(stretto.Port(name, np.dtype("float32"), ("n", 2)) for name in "ab")
    assert [port.name for port in engine.outputs] == ["sum", "difference"]
    assert "a: float32 [n, 2]" in repr(engine)


def test_run_takes_any_order_and_returns_output_order(engine):
    outputs = engine.run({"b": B, "a": A})
    assert list(outputs) == ["sum", "difference"]
    assert_same(outputs["difference"], A - B)


def test_call_returns_a_tuple_only_for_several_outputs(engine):
    total, difference = engine(A, B)
    assert_same(total, A + B)
    assert_same(difference, A - B)
    assert_same(stretto.load(model_bytes(CHAIN))([3]), np.float32([-36]))


def test_outputs_belong_to_the_caller():
    engine = stretto.load(model_bytes("(float[1] x) => (float[1] y, float[1] c) { y = Identity(x) }", c=B[0, :1]))
    x = np.float32([4])
    first = engine(x)
    for output in first:
        output += 10
    second = engine(x)
    del engine
    gc.collect()
    assert np.concatenate([x, *first, *second]).tolist() == [4, 14, 11, 4, 1]


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_loads_bytes(kind):
    assert_same(stretto.load(kind(model_bytes(SUM_AND_DIFFERENCE)))(A, B)[0], A + B)


def test_loads_paths(workspace):
    name = save_model(SUM_AND_DIFFERENCE)
    for path in (name, workspace / name):
        assert_same(stretto.load(path)(A, B)[0], A + B)


@pytest.mark.parametrize("backend", stretto.backends())
def test_every_backend_runs(backend):
    assert_same(stretto.load(model_bytes(SUM_AND_DIFFERENCE), backend=backend, threads=1)(A, B)[1], A - B)


def test_cuts_the_graph():
    engine = stretto.load(model_bytes(CHAIN), inputs="y", outputs=("z", "w"))
    assert {name: value.tolist() for name, value in engine.run({"y": [3]}).items()} == {"z": [-9], "w": [9]}


@pytest.mark.parametrize("free", [None, -1, "columns"])
def test_shapes_fix_sizes(free):
    graph = "(float[rows, columns] x) => (float[rows, columns] y) { y = Neg(x) }"
    engine = stretto.load(model_bytes(graph), shapes={"x": (np.int64(3), free)})
    assert engine.inputs[0].shape == (3, "columns")
    with pytest.raises(stretto.BadInputError, match=r"\[3, columns\].*\[1, 2\]"):
        engine(A)


def test_rules_can_be_dumped_and_disabled(workspace):
    silu = model_bytes("(float[n] x) => (float[n] y) { s = Sigmoid(x)  y = Mul(x, s) }")
    for folder, disabled in (("on", None), ("off", ["all"])):
        engine = stretto.load(silu, disabled_rules=disabled, dump_directory=workspace / folder)
        assert engine([2.0]) == pytest.approx(2 / (1 + np.exp(-2)))
    assert len(list((workspace / "on").iterdir())) > len(list((workspace / "off").iterdir())) > 0


def test_clone_outlives_its_engine():
    clone = stretto.load(model_bytes(SUM_AND_DIFFERENCE), plan_cache_capacity=1).clone()
    gc.collect()
    assert_same(clone(A, B)[0], A + B)
    with pytest.raises(TypeError, match="clone"):
        copy.deepcopy(clone)


def test_metadata_has_the_authors_entries():
    model = make_model(CHAIN)
    onnx.helper.set_model_props(model, {"café": "au lait"})
    assert stretto.load(model.SerializeToString()).metadata["café"] == "au lait"


def test_reports_come_as_text_or_dict(engine):
    assert "difference" in engine.summary()
    assert [port["name"] for port in engine.summary(as_dict=True)["inputs"]] == ["a", "b"]
    assert "ms" in engine.profile({"a": A, "b": B}, runs=2)
    assert engine.profile({"a": A, "b": B}, runs=2, as_dict=True)["runs"] == 2


def test_package_is_typed_and_versioned():
    assert (importlib.resources.files(stretto) / "py.typed").is_file()
    assert stretto.__version__.count(".") == 2
    assert {"cpu", "reference"} <= set(stretto.backends())
