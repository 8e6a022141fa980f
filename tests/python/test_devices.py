"""Arrays on a device, DLPack and the options that concern devices. OpenCL serves, since PoCL runs it anywhere."""

import gc
import re

import numpy as np
import pytest

import stretto
from support import SUM_AND_DIFFERENCE, assert_same, command, identity, model_bytes, report, save_model

A = np.float32([[5, 7], [9, 11]])
B = np.float32([[1, 2], [3, 4]])


@pytest.fixture(scope="module")
def engine():
    return stretto.load(model_bytes(SUM_AND_DIFFERENCE), backend="opencl")


class Foreign:
    """An array of another library, which shows nothing but DLPack's two methods."""

    def __init__(self, array, place=None):
        self.array, self.place, self.streams = array, place or array.__dlpack_device__(), []

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return self.array.__dlpack__(max_version=max_version)


class BeforeVersionOne(Foreign):
    def __dlpack__(self, *, stream=None):
        return super().__dlpack__(stream=stream)


def test_opencl_devices_are_listed(engine):
    assert stretto.devices()[engine.device]
    assert stretto.load(model_bytes(SUM_AND_DIFFERENCE), backend=engine.device).device == engine.device
    assert stretto.load(model_bytes(SUM_AND_DIFFERENCE)).device is None


def test_cli_lists_opencl_devices():
    assert {device["name"]: device["description"] for device in report("devices")["devices"]} == stretto.devices()
    assert all(name in command("devices") for name in [*stretto.devices(), *stretto.backends()])


def test_opencl_outputs_stay_on_the_device(engine):
    total, difference = engine(engine.to_device(A), B)
    assert (total.shape, total.dtype, total.device) == ((2, 2), np.float32, engine.device)
    assert_same(engine.run({"a": total, "b": difference})["sum"].numpy(), 2 * A)
    assert_same(engine(A, B)[0], A + B)
    with pytest.raises(TypeError, match=r"numpy\(\)"):
        np.asarray(total)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.int64, np.bool_])
@pytest.mark.parametrize("length", [0, 5])
@pytest.mark.parametrize("library", [Foreign, BeforeVersionOne])
def test_opencl_array_goes_through_dlpack(dtype, length, library):
    engine = stretto.load(model_bytes(identity(dtype, "n")), backend="opencl")
    x = np.arange(length).astype(dtype)
    lent = library(engine.to_device(x))
    assert_same(engine(lent).numpy(), x)
    assert lent.streams == [None]


def test_opencl_capsule_keeps_its_memory(engine):
    class Capsule(Foreign):
        def __dlpack__(self, **_):
            return self.array

    array = engine.to_device(A)
    lent = Capsule(array.__dlpack__(), array.__dlpack_device__())
    del array
    gc.collect()
    engine.to_device(B)
    assert_same(engine(lent, B)[0].numpy(), A + B)


def test_opencl_array_is_copied_to_the_host_on_request(engine):
    assert_same(np.from_dlpack(engine.to_device(A), device="cpu"), A)
    with pytest.raises(BufferError):
        engine.to_device(A).__dlpack__(dl_device=(1, 0), copy=False)


def test_opencl_refuses_arrays_that_it_cannot_read(engine):
    place = engine.to_device(A).__dlpack_device__()
    for array, cause in (
        (Foreign(A, (2, 1)), "lies on cuda:1, but the engine runs on opencl"),
        (Foreign(A, (10, 0)), "DLPack type 10"),
        (Foreign(A.T, place), "must be contiguous"),
        (Foreign(A.astype(np.complex64), place), "no type"),
        (Foreign(A, place), "cannot use"),
    ):
        with pytest.raises(stretto.BadInputError, match=f'input "a".*{cause}'):
            engine(array, B)


def test_engine_on_the_host_refuses_opencl_and_cuda_arrays(engine):
    host = stretto.load(model_bytes(SUM_AND_DIFFERENCE))
    with pytest.raises(stretto.BadInputError, match="lies on cuda:0, but the engine runs on the host"):
        host(Foreign(A, (2, 0)), B)
    with pytest.raises(stretto.BadInputError, match="lies on opencl"):
        host(engine.to_device(A), B)
    with pytest.raises(stretto.InvalidArgumentError, match="has no device"):
        host.stream = 0
    assert host.stream is None


def test_opencl_input_may_decide_the_graph():
    graph = "(float[2, 2] x, int64 axis) => (float[2, 2] y) { y = CumSum(x, axis) }"
    engine = stretto.load(model_bytes(graph), backend="opencl")
    for axis in (0, 1, 0):
        assert_same(engine(A, engine.to_device(axis)).numpy(), A.cumsum(axis))


def test_opencl_custom_operator_reads_the_host():
    graph = "(float[2, 2] x) => (float[2, 2] z) { y = test.Twice(x)  z = Neg(y) }"
    twice = stretto.Operator(lambda x: x, lambda x: 2 * x)
    engine = stretto.load(model_bytes(graph), backend="opencl", operators={"test::Twice": twice})
    assert_same(engine(engine.to_device(A)).numpy(), -2 * A)
    assert engine.summary(as_dict=True)["custom"] == {"test::Twice": 1}


def test_opencl_summary_tells_what_runs_where():
    graph = "(float[2, 2] x) => (int64[2, n] z) { y = MatMul(x, x)  z = NonZero(y) }"
    engine = stretto.load(model_bytes(graph), backend="opencl")
    assert engine.summary(as_dict=True)["device"] == engine.device
    assert stretto.devices()[engine.device] in engine.summary()
    assert re.search(r"Operators on opencl\n(  .*\n)*? +1  matmul\n", engine.summary())
    assert re.search("Operators on (cpu|reference), not on opencl", engine.summary())


@pytest.mark.parametrize("options", [{}, {"tune": True}, {"workspace_limit": 0}])
def test_opencl_runs_other_shapes_than_the_typical(options):
    weights = np.arange(64 * 32, dtype=np.float32).reshape(64, 32) % 7
    model = model_bytes("(float[n, 64] x) => (float[n, 32] y) { y = MatMul(x, w) }", w=weights)
    engine = stretto.load(model, backend="opencl", typical_shapes={"x": (4, 64)}, **options)
    for rows in (4, 3):
        x = np.arange(rows * 64, dtype=np.float32).reshape(rows, 64) % 5
        assert_same(engine(x), x @ weights)


@pytest.mark.usefixtures("workspace")
def test_cli_takes_opencl_options():
    model, options = save_model(SUM_AND_DIFFERENCE), ["--backend", "opencl", "--tune", "--workspace-limit", "16MiB"]
    assert report("inspect", model, *options, "--typical-shape", "a=3x2", "--typical-shape", "b=3x2")["device"]
    assert "typical shape" in command("inspect", model, *options, status=2)


@pytest.mark.filterwarnings("error")
def test_each_warning_is_raised_once():
    graph = "(float[n] x, int64[2] axes) => (float[a, b, c] y) { y = Unsqueeze(x, axes) }"
    with pytest.warns(RuntimeWarning, match="typical shapes are ignored") as raised:
        engine = stretto.load(model_bytes(graph), typical_shapes={"x": (6,)})
    assert engine.clone()(np.ones(6, np.float32), [0, 2]).shape == (1, 6, 1)
    assert [warning.filename for warning in raised] == [__file__]
    assert engine.summary(as_dict=True)["warnings"] == [str(raised[0].message)]
    assert "Warning: the typical" in engine.summary()
