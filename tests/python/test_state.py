"""A model's variables are a clone's state, and inputs whose type the file does not record take any."""

from pathlib import Path

import numpy as np
import pytest

import stretto
from support import DEMO, assert_same, command, model_bytes, report, run_outputs

MODELS = Path(__file__).parents[1] / "api" / "fixtures"  # make_torchscript.py there shows what each does

every_backend = pytest.mark.parametrize("backend", stretto.backends())


@every_backend
def test_state_grows_and_belongs_to_one_clone(backend):
    engine = stretto.load(MODELS / "history.pt", backend=backend)
    assert engine([1.0], [0])[0].tolist() == [0, 1]
    clone = engine.clone()
    assert clone([7.0, 8.0], [0])[0].tolist() == [0, 7, 8]
    assert engine([2.0], [0])[0].tolist() == [0, 1, 2]
    engine.reset()
    assert engine([3.0], [0])[0].tolist() == [0, 3]
    assert clone([9.0], [0])[0].tolist() == [0, 7, 8, 9]


def test_state_is_no_input_or_output():
    engine = stretto.load(MODELS / "history.pt")
    assert [port.name for port in engine.inputs] == ["x", "indices"]
    assert len(engine.outputs) == len(engine.run({"x": [1.0], "indices": [0]})) == 2
    assert len(engine.summary(as_dict=True)["variables"]) == 1
    assert "State" in engine.summary()


@every_backend
def test_failed_run_and_profile_leave_the_state(backend):
    engine = stretto.load(MODELS / "history.pt", backend=backend)
    engine([1.0], [1])
    with pytest.raises(stretto.BadInputError, match="99"):
        engine([5.0], [99])
    engine.profile({"x": [6.0], "indices": [0]}, runs=2)
    assert engine([2.0], [0])[0].tolist() == [0, 1, 2]


@every_backend
def test_state_may_change_its_type_and_rank_and_shares_no_memory(backend):
    engine = stretto.load(MODELS / "delay.pt", backend=backend)
    previous = np.zeros(2, np.float32)
    for x in (np.int64([[1, 2, 3]]), np.array(True), np.float32([4, 5]), np.zeros((0, 2), np.float32), previous):
        given = x.copy()
        result = engine(given)
        assert_same(result, previous)
        given[...] = result[...] = 0
        previous = x


def test_opencl_state_follows_the_inputs_to_the_device_and_back():
    engine = stretto.load(MODELS / "history.pt", backend="opencl")
    assert engine(engine.to_device([1.0]), [0])[0].numpy().tolist() == [0, 1]
    assert engine([2.0], [0])[0].tolist() == [0, 1, 2]


def test_untyped_input_takes_any_type_and_rank():
    engine = stretto.load(MODELS / "twice.pt")
    assert (engine.inputs[0].typed, engine.inputs[0].shape, engine.outputs[0].typed) == (False, None, False)
    for x in (np.float64([1, 2]), np.int8([[3], [4]]), np.array(5, np.float32), np.float64([6, 7, 8])):
        assert_same(engine(x), x + x)
        assert (engine.outputs[0].dtype, len(engine.outputs[0].shape)) == (x.dtype, x.ndim)
        assert all(isinstance(size, str) for size in engine.outputs[0].shape)


@pytest.mark.parametrize(("value", "dtype"), [([1, 2], np.int64), (1.5, np.float32), ([[True]], np.bool_)])
def test_python_numbers_for_an_untyped_input(value, dtype):
    assert stretto.load(MODELS / "twice.pt")(value).dtype == dtype


def test_shapes_alone_try_the_guessed_type():
    engine = stretto.load(MODELS / "twice.pt", shapes={"x": (None, 2)})
    assert engine.summary(as_dict=True)["built"]
    assert_same(engine(np.int32([[1, 2]])), np.int32([[2, 4]]))
    with pytest.raises(stretto.BadInputError, match=r"expected the shape \[.*, 2\], got int64 \[1, 3\]"):
        engine([[1, 2, 3]])


def test_wrong_guess_leaves_the_graph_to_the_first_run():
    engine = stretto.load(MODELS / "lookup.pt", shapes={"ids": (1,)})
    assert_same(engine([2], 0.1), np.float64([[4, 5]]) * 0.1)


@pytest.mark.usefixtures("workspace")
def test_cli_feeds_untyped_inputs():
    np.save("x.npy", [1.0, 2.0])
    np.save("i.npy", np.int16([1, 2]))
    assert_same(*run_outputs(MODELS / "twice.pt", "x.npy").values(), np.float32([2, 4]))
    assert_same(*run_outputs(MODELS / "twice.pt", "i.npy").values(), np.int16([2, 4]))
    picture = report("run", MODELS / "twice.pt", DEMO / "star.png")["inputs"][0]
    assert (picture["dtype"], picture["shape"][:2], len(picture["shape"])) == ("float32", [1, 3], 4)
    assert "--shape x=" in command("bench", MODELS / "twice.pt", status=2)


@pytest.mark.usefixtures("workspace")
def test_names_work_with_and_without_an_index():
    model = model_bytes('(int32[1] "a:0", int32[1] b) => (int32[1] y) { y = Sub("a:0", b) }')
    assert stretto.load(model).run({"a": [5], "b:0": [2]})["y"].tolist() == [3]
    with pytest.raises(stretto.BadInputError, match="given twice"):
        stretto.load(model).run({"a": [5], "a:0": [2]})
    Path("model.onnx").write_bytes(model)
    np.savez("inputs.npz", **{"b:0": [2], "a": [5]})
    assert run_outputs("model.onnx", "inputs.npz")["y"].tolist() == [3]
