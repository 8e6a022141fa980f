"""Each wrong file, option and input gives an error of the right class that names the cause."""

import pickle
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
    assert str(path).rstrip("/") in str(raised.value)
    assert re.search(cause, command("run", path, status=1))


def test_missing_file():
    assert_refused("absent.onnx", stretto.InvalidModelError, "No such file")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([], "folder is empty"),
        (["notes.txt", "cat.png"], 'neither a SavedModel.*"cat.png", "notes.txt"'),
        ([f"{i}.png" for i in range(10)], '"7.png" and 2 more'),
        (["checkpoint", "ckpt-1.index", "ckpt-1.data-00000-of-00001"], "bare TensorFlow checkpoint.*SavedModel"),
        (["config.json", "model.safetensors"], "Hugging Face.*no graph.*torch.export.save"),
        (["config.json", "pytorch_model.bin", "model.onnx"], 'Hugging Face.*name one of "model.onnx"'),
        (["1/saved_model.pb", "2/saved_model.pb", "README"], 'name one of those in it: "1", "2"\n?$'),
        (["variables/variables.index"], "lacks its saved_model.pb"),
    ],
)
def test_folder_without_a_model(files, cause):
    Path("downloads").mkdir()
    for name in files:
        Path("downloads", name).parent.mkdir(exist_ok=True)
        Path("downloads", name).touch()
    assert_refused("downloads/", stretto.InvalidModelError, cause)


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


def safetensors(header_length: int) -> bytes:
    header = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'.ljust(header_length)
    return header_length.to_bytes(8, "little") + header + bytes(4)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        pytest.param(safetensors(56), "safetensors", id="safetensors"),
        pytest.param(safetensors(0x108), "safetensors", id="safetensors that starts like a protobuf message"),
        pytest.param(pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2), "checkpoint", id="torch.save"),
        *[pytest.param(pickle.dumps({"w": [1.0]}, n), "pickle", id=f"pickle {n}") for n in range(2, 6)],
    ],
)
def test_weights_without_a_graph(content, kind):
    Path("model.bin").write_bytes(content)
    assert_refused("model.bin", stretto.InvalidModelError, rf"{kind}.*no graph.*torch\.export\.save\(")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("ckpt.index", bytes(40) + (0xDB4775248B80FB57).to_bytes(8, "little"), r"\.index file.*checkpoint.*SavedModel"),
        ("ckpt.data-00000-of-00001", np.ones(4, np.float32).tobytes(), r"\.data file.*checkpoint.*SavedModel"),
        ("checkpoint", b'model_checkpoint_path: "ckpt"\n', "TensorFlow checkpoint"),
        ("ckpt.meta", b"\x0a\x06\x2a\x041.15\x12\x05\x0a\x03\x0a\x01x", "MetaGraphDef.*SavedModel"),
        ("graph.pbtxt", b'# Frozen.\n\nnode {\n  name: "x"\n}\n', "GraphDef in text form"),
        ("saved_model.pbtxt", b"saved_model_schema_version: 1\n", "SavedModel in text form"),
    ],
)
def test_tensorflow_files_that_are_no_models(name, content, cause):
    Path(name).write_bytes(content)
    assert_refused(name, stretto.Error, cause)


def test_prefix_of_a_tensorflow_checkpoint():
    Path("ckpt-1.index").touch()
    assert_refused("ckpt-1", stretto.InvalidModelError, "bare TensorFlow checkpoint")


def test_weights_in_a_zip_archive():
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


def test_a_computed_list_of_axes_cannot_be_endless():
    graph = "(float[1] x) => (float[1] y) { axes = Expand(zero, count)  y = Unsqueeze(x, axes) }"
    path = save_model(graph, zero=np.int64(0), count=np.int64([100_000]))
    assert_refused(path, stretto.LimitError, "has 100000 entries")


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
        ({"signature": "serving_default"}, "only a TensorFlow SavedModel"),
        ({"signature": 1}, "signature must be a str"),
        ({"workspace_limit": -1}, "workspace limit"),
        ({"tune": True}, '"a".*typical shape'),
        ({"typical_shapes": {"a": (1, 2)}}, '"b".*typical shape'),
        ({"typical_shapes": {"c": (1, 2)}}, '"c"'),
        ({"typical_shapes": {"a": (1, 3), "b": (1, 2)}}, r"\[1, 3\] does not fit"),
        ({"typical_shapes": {"a": (None, 2), "b": (1, 2)}}, "impossible size"),
        ({"typical_shapes": {"a": (2, 2), "b": (3, 2)}}, "at the typical shapes"),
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
