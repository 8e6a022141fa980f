"""Each wrong file, option and input gives an error of the right class that names the cause."""

import re
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import stretto
from support import DEMO, SUM_AND_DIFFERENCE, command, make_model, model_bytes, save_model

pytestmark = pytest.mark.usefixtures("workspace")

ROW = np.zeros((1, 2), np.float32)
WHOLE = (DEMO / "shapes.onnx").read_bytes()


def assert_refused(path, error_class, cause):
    """From Python and from the command."""
    with pytest.raises(error_class, match=cause) as raised:
        stretto.load(path)
    assert str(path) in str(raised.value)
    assert re.search(cause, command("inspect", path, status=1))


def test_missing_file():
    assert_refused("absent.onnx", stretto.InvalidModelError, "No such file")


def test_folder_without_a_model():
    Path("downloads").mkdir()
    assert_refused("downloads", stretto.InvalidModelError, "folder|directory")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(WHOLE[: len(WHOLE) // 2], "cut short", id="cut"),
        pytest.param(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS", id="lfs"),
        pytest.param(b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML", id="html"),
        pytest.param((DEMO / "star.png").read_bytes(), "PNG", id="picture"),
        pytest.param(b"a few words of plain text\n", "not a model|not an ONNX", id="text"),
    ],
)
def test_wrong_file(content, cause):
    Path("model.onnx").write_bytes(content)
    assert_refused("model.onnx", stretto.InvalidModelError, cause)


def test_weights_only_checkpoints():
    header = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'
    Path("first.bin").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
    assert_refused("first.bin", stretto.Error, "safetensors")
    with zipfile.ZipFile("second.bin", "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}.")
    assert_refused("second.bin", stretto.Error, "PyTorch")


def test_missing_external_data():
    model = make_model("(float[4] x) => (float[4] y) { y = Add(x, w) }", w=np.ones(4, np.float32))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert stretto.load("model.onnx")([1, 2, 3, 4]).tolist() == [2, 3, 4, 5]
    Path("weights.bin").unlink()
    assert_refused("model.onnx", stretto.InvalidModelError, "weights.bin")


def test_every_unsupported_operator_is_listed_at_once():
    path = save_model("(float[1] x) => (float[1] z) { a = test.Wobble(x)  b = Relu(a)  z = test.Quiver(b) }")
    assert_refused(path, stretto.UnsupportedError, "(?s)(?=.*Wobble)(?=.*Quiver)")


def test_no_cut_of_a_file_crashes():
    whole = model_bytes(SUM_AND_DIFFERENCE)
    graph = make_model(SUM_AND_DIFFERENCE).graph.SerializeToString()
    for length in range(whole.index(graph) + len(graph)):
        with pytest.raises(stretto.InvalidModelError):
            stretto.load(whole[:length])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backend": "abacus"}, "abacus.*cpu"),
        ({"precision": "f31"}, "f31.*f32"),
        ({"threads": -1}, "threads"),
        ({"threads": "2"}, "threads"),
        ({"outputs": ["product"]}, "product"),
        ({"inputs": [1]}, "inputs must be a list of names"),
        ({"shapes": {"c": (1, 2)}}, '"c"'),
        ({"shapes": {"a": (-2, 2)}}, "-2"),
        ({"shapes": {"a": "1x2"}}, "shapes must be"),
        ({"shapes": (1, 2)}, "shapes must be"),
        ({"plan_cache_capacity": 0}, "capacity"),
        ({"disabled_rules": ["fuse-nothing"]}, "fuse-nothing"),
        ({"operators": {"test::Op": print}}, "stretto.Operator"),
    ],
)
def test_wrong_option(options, cause):
    with pytest.raises(stretto.InvalidArgumentError, match=cause):
        stretto.load(model_bytes(SUM_AND_DIFFERENCE), **options)


def test_load_needs_a_path_or_bytes():
    with pytest.raises(stretto.InvalidArgumentError, match="ModelProto"):
        stretto.load(make_model(SUM_AND_DIFFERENCE))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        pytest.param({"a": ROW, "bb": ROW}, '"bb".*"a", "b"', id="name"),
        pytest.param({"a": ROW}, '"b"', id="missing"),
        pytest.param({"a": ROW, "b": ROW.astype(np.int64)}, '"b".*float32.*int64', id="dtype"),
        pytest.param({"a": ROW, "b": ROW[0]}, r'"b".*\[n, 2\].*\[2\]', id="rank"),
        pytest.param({"a": ROW, "b": ROW.T}, r'"b".*\[n, 2\].*\[2, 1\]', id="size"),
        pytest.param({"a": ROW.repeat(2, 0), "b": ROW.repeat(3, 0)}, "2.*3|3.*2", id="shared size"),
        pytest.param({0: ROW}, "strings", id="key"),
        pytest.param(ROW, "dict", id="not a dict"),
    ],
)
def test_wrong_input_leaves_the_engine_usable(inputs, cause):
    engine = stretto.load(model_bytes(SUM_AND_DIFFERENCE))
    with pytest.raises(stretto.BadInputError, match=cause):
        engine.run(inputs)
    assert engine([[1, 2]], [[3, 4]])[0].tolist() == [[4, 6]]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_wrong_count_of_inputs(count):
    with pytest.raises(stretto.BadInputError, match='"b"'):
        stretto.load(model_bytes(SUM_AND_DIFFERENCE))(*[ROW] * count)


def test_channels_last_picture_is_recognised():
    with pytest.raises(stretto.BadInputError, match="channels-last"):
        stretto.load(WHOLE)(np.zeros((1, 32, 32, 3), np.float32))


def test_batch_baked_into_a_reshape():
    graph = "(float[n, 2, 3] x) => (float[n, 6] y) { y = Reshape(x, flat) }"
    engine = stretto.load(model_bytes(graph, flat=np.int64([1, 6])))
    with pytest.raises(stretto.BadInputError, match=r"\[1, 6\].*fixed batch"):
        engine(np.zeros((4, 2, 3), np.float32))


def test_running_out_of_memory_is_an_error():
    engine = stretto.load(model_bytes("(float[1] x, int64[2] s) => (float[a, b] y) { y = Expand(x, s) }"))
    with pytest.raises(stretto.LimitError):
        engine([1], [1 << 24, 1 << 24])
