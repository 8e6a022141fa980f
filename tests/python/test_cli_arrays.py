"""The array files that `stretto run` reads and writes, and how they are matched to inputs."""

import io
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from support import COMMAND, SUM_AND_DIFFERENCE, assert_same, command, identity, run_outputs, save_model

pytestmark = pytest.mark.usefixtures("workspace")

A = np.float32([[5, 7]])
B = np.float32([[1, 2]])
DTYPES = ["bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint32", "uint64"]


def echo(file, dtype, rank):
    return run_outputs(save_model(identity(dtype, ", ".join("abc"[:rank]))), file)["y"]


def npy_bytes(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_of_every_type_in_fortran_order_and_big_endian(dtype):
    x = (np.arange(24).reshape(2, 3, 4) - 3).astype(dtype)
    np.save("x.npy", np.asfortranarray(x).astype(x.dtype.newbyteorder(">")))
    assert_same(echo("x.npy", dtype, 3), x)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0, 3)])
@pytest.mark.parametrize("version", [(1, 0), (3, 0)])
def test_npy_of_odd_shapes(shape, version):
    x = np.full(shape, 7, np.float32)
    Path("x").write_bytes(npy_bytes(x, version=version))
    assert_same(echo("x", "float32", len(shape)), x)


@pytest.mark.parametrize("dtype", ["float32", "float16", ml_dtypes.bfloat16])
def test_float64_is_rounded_to_the_inputs_type(dtype):
    ties = [1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 2**-25, 3 * 2**-25]
    x = np.array([0.1, -0.0, 65504, 2047.9, 1e-7, np.inf, np.nan, *ties])
    np.save("x.npy", x)
    assert_same(echo("x.npy", dtype, 1).astype(np.float64), x.astype(dtype).astype(np.float64))


def test_integers_change_width_only_where_they_fit():
    np.save("x.npy", np.int64([-5, 7]))
    assert_same(echo("x.npy", "int8", 1), np.int8([-5, 7]))
    assert "uint8 cannot hold the value -5" in command("run", save_model(identity("uint8", "n")), "x.npy", status=1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("raw", [True, False])
def test_tensor_proto(dtype, raw):
    x = (np.arange(6).reshape(2, 3) - 3).astype(dtype)
    typed = onnx.helper.make_tensor("", onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, x.flatten())
    onnx.save_tensor(onnx.numpy_helper.from_array(x) if raw else typed, "x.pb")
    assert_same(echo("x.pb", dtype, 2), x)


@pytest.fixture
def model():
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.save("c=d.npy", B)
    np.savez("positional.npz", A, B)
    np.savez_compressed("named.npz", b=B, a=A)
    np.savez("single.npz", anything=B)
    onnx.save_tensor(onnx.numpy_helper.from_array(B, "b"), "b.pb")
    return save_model(SUM_AND_DIFFERENCE)


@pytest.mark.parametrize(
    "files",
    [
        "a.npy b.npy",
        "b=b.npy a=a.npy",
        "b.npy a=a.npy",
        "a.npy c=d.npy",
        "b=c=d.npy a.npy",
        "positional.npz",
        "named.npz",
        "b=single.npz a=named.npz",
        "b.pb a.npy",
    ],
)
def test_files_find_their_inputs(model, files):
    outputs = run_outputs(model, *files.split())
    assert list(outputs) == ["sum", "difference"]
    assert_same(outputs["difference"], A - B)


def test_npz_may_hold_an_archivers_own_entries(model):
    with zipfile.ZipFile("named.npz", "a") as archive:
        archive.writestr("__MACOSX/._a.npy", b"\0\5\26\7")
        archive.writestr("folder/", b"")
    assert_same(run_outputs(model, "named.npz")["difference"], A - B)


def test_positional_arrays_keep_their_order_past_ten():
    names = [f"x{i}" for i in range(12)]
    graph = f"(float[1] {', float[1] '.join(names)}) => (float[12] y) {{ y = Concat <axis = 0> ({', '.join(names)}) }}"
    np.savez("x.npz", **{f"arr_{i}": np.float32([i]) for i in reversed(range(12))})
    assert run_outputs(save_model(graph), "x.npz")["y"].tolist() == list(range(12))


def test_input_may_be_a_pipe(model):
    output = subprocess.check_output([COMMAND, "run", model, "/dev/stdin", "b.npy"], input=npy_bytes(A))
    assert b"difference: float32 [1, 2] = [4, 5]" in output


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("a.npy", 1, '"b"'),
        ("a.npy c=b.npy", 1, 'no input "c"; its inputs are "a", "b"'),
        ("a.npy single.npz", 1, 'no input "anything"'),
        ("a.npy b.npy b.npy", 1, "no input left"),
        ("a=a.npy named.npz", 2, '"a" is given twice'),
        ("a=positional.npz", 1, 'none is called "a"'),
        ("a.npy absent.npy", 1, "absent.npy: cannot read it: No such file"),
        ("a.npy .", 1, "Is a directory"),
        ("a.npy b.npy -o absent/out.npz", 1, "absent/out.npz: cannot write it"),
    ],
)
def test_files_that_do_not_match(model, arguments, status, cause):
    assert cause in command("run", model, *arguments.split(), status=status)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(b"1,2\n3,4\n", "not a .npy", id="csv"),
        pytest.param(npy_bytes(B)[:-1], "cut short", id="cut data"),
        pytest.param(npy_bytes(B)[:20], "cut short", id="cut header"),
        pytest.param(npy_bytes(B).replace(b"(1, 2)", b"(-1,2)"), "impossible", id="negative size"),
        pytest.param(npy_bytes(B).replace(b"(1, 2)", b"(a, b)"), "malformed", id="letters for sizes"),
        pytest.param(npy_bytes(np.array([None])), "pickled", id="objects"),
        pytest.param(npy_bytes(np.zeros(1, "f4,f4")), "structured", id="records"),
        pytest.param(npy_bytes(np.zeros(1, np.complex64)), "<c8", id="complex"),
        pytest.param(npy_bytes(B.astype(np.int64)), "got int64", id="dtype"),
        pytest.param(npy_bytes(B.T), "[2, 1]", id="shape"),
        pytest.param(npy_bytes(np.float64([[1e300, 0]])), "float32 cannot hold the value 1e+300", id="overflow"),
        pytest.param(b"PK\3\4" + bytes(40), "damaged or cut short", id="cut archive"),
        pytest.param(b"\x12\x01\x01", "TensorProto", id="wrong wire type"),
        pytest.param(b"\x10\x01\x4a\x7f", "TensorProto", id="cut field"),
        pytest.param(b"\x08\x03\x10\x01", "0 bytes of data", id="tensor without data"),
        pytest.param(b"\x10\x08", "data type 8", id="tensor of strings"),
    ],
)
def test_a_wrong_file_is_named(model, content, cause):
    Path("wrong").write_bytes(content)
    assert cause in command("run", model, "a.npy", "wrong", status=1)
