"""The arrays, numbers and lists that an engine accepts from Python."""

import array
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import stretto
from support import assert_same, identity, model_bytes

DTYPES = ["bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]
X = np.arange(24, dtype=np.float32).reshape(4, 6)


class DlpackOnly:
    """Another framework's tensor."""

    def __init__(self, values):
        self._values = values

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()


def echo(dtype, sizes):
    return stretto.load(model_bytes(identity(dtype, sizes)))


@pytest.mark.parametrize("dtype", [*DTYPES, ml_dtypes.bfloat16, np.longlong])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (2, 3)])
def test_every_type_and_shape_passes_through(dtype, shape):
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    engine = echo(dtype, ", ".join("abc"[: len(shape)]))
    assert engine.inputs[0].dtype == np.dtype(dtype)
    assert_same(engine(values), values)


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(X.T, id="fortran"),
        pytest.param(X[::-1, ::2], id="strided"),
        pytest.param(np.broadcast_to(X[0], (3, 6)), id="broadcast"),
        pytest.param(np.frombuffer(X.tobytes(), np.float32).reshape(X.shape), id="read-only"),
        pytest.param(np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape), id="misaligned"),
        pytest.param(X.astype(">f4"), id="big-endian"),
        pytest.param(X.view(np.recarray), id="subclass"),
        pytest.param(memoryview(array.array("f", range(24))).cast("B").cast("f", X.shape), id="buffer"),
    ],
)
def test_any_memory_layout_is_accepted(value):
    assert_same(echo("float32", "a, b")(value), np.array(value, np.float32))


def test_dlpack_is_accepted_with_any_strides():
    assert_same(echo("float32", "a, b")(DlpackOnly(X.T)), X.T)


@pytest.mark.parametrize("wrap", [np.asarray, DlpackOnly])
def test_contiguous_input_is_not_copied(wrap):
    engine = stretto.load(model_bytes("(float[n] x) => (float[1] y) { y = ReduceMax(x) }"))
    values = np.ones(1 << 20, np.float32)
    tracemalloc.start()
    result = engine(wrap(values))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.tolist() == [1]
    assert peak < values.nbytes / 10


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", 0.1),
        ("float32", 3),
        ("float32", [float("nan"), float("inf")]),
        ("float16", (1, 0.5)),
        (ml_dtypes.bfloat16, [1.5, 0.1]),
        ("int32", 2.0),
        ("int64", []),
        ("uint64", 2**64 - 1),
        ("bool", [True, 0]),
    ],
)
def test_numbers_and_lists_take_the_inputs_type(dtype, value):
    assert_same(echo(dtype, "n" * np.ndim(value))(value), np.array(value, dtype))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int32", 2.5),
        ("int32", 2**31),
        ("int64", 2**70),
        ("int64", float("nan")),
        ("uint64", -1),
        ("uint8", [1, 256]),
        ("float16", 1e6),
        ("float32", 2**24 + 1),
        ("bool", 2),
    ],
)
def test_a_number_that_would_change_is_refused(dtype, value):
    with pytest.raises(stretto.BadInputError, match=f'input "x".*{dtype}'):
        echo(dtype, "n" * np.ndim(value))(value)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.zeros(2), "expected float32.*got float64"),
        (np.zeros(2, np.complex64), "complex64"),
        (None, "NoneType"),
        ({"x": X}, "dict"),
        ("cat.png", "U7"),
        ([[1], [2, 3]], "cannot read this list"),
    ],
)
def test_other_values_are_refused(value, cause):
    with pytest.raises(stretto.BadInputError, match=f'input "x".*{cause}'):
        echo("float32", "n")(value)
