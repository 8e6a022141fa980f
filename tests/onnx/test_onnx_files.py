"""The ways in which a file stores a model, and what is said of one that is damaged or no model at all."""

import io
import json
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import stretto
from graphs import check, load, parse

ADD_WEIGHTS = "(float[3] x) => (float[3] y) { y = Add(x, w) }"
WEIGHTS = np.float32([1, 2, 3])


def constant_model(tensor: TensorProto) -> onnx.ModelProto:
    model = parse("() => (float y) { y = Identity(w) }")
    model.graph.output[0].ClearField("type")
    model.graph.initializer.append(tensor)
    return model


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
def test_reads_each_type_from_either_field(dtype, raw):
    limits = np.iinfo(dtype) if dtype[0] in "iu" else np.finfo(dtype) if dtype[0] == "f" else None
    values = np.array([limits.min, 0, 1, limits.max] if limits else [1, 0, 1, 1], dtype).reshape(2, 2)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("w", code, values.shape, values.tobytes() if raw else values, raw=raw)
    np.testing.assert_array_equal(load(constant_model(tensor))(), values, strict=True)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(indices):
    model = parse("(float x) => (float[2, 3] y) { y = Add(x, w) }")
    parts = onnx.numpy_helper.from_array(np.float32([7, 9]), "w"), onnx.numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    check(model, ([1], [[[1, 8, 1], [1, 1, 10]]]))


def test_weights_listed_as_inputs_are_not_asked_for():
    model = parse("(float[3] w, float[3] x) => (float[3] y) { y = Add(x, w) }", w=WEIGHTS)
    check(model, ([[1, 1, 1]], [[2, 3, 4]]))
    assert load(model, inputs=["x", "w"])(WEIGHTS, 2 * WEIGHTS).tolist() == [3, 6, 9]


def test_nodes_out_of_order():
    check("(float x) => (float z) { z = Neg(y)  y = Add(x, x) }", ([2], [-4]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z = Neg(y)  y = Add(x, z)", "cycle"),
        ("z = Neg(x)  z = Abs(x)", 'two nodes make the value "z"'),
        ("z = Neg(nowhere)", 'nothing in the model makes the value "nowhere"'),
        ("z = Concat(x, x)", 'node "z" \\(Concat\\): the attribute "axis" is missing'),
        ("z = Add(x)", "input 1 is missing"),
    ],
)
def test_invalid_graphs(body, message):
    with pytest.raises(stretto.InvalidModelError, match=message):
        load(f"(float[1] x) => (float[1] z) {{ {body} }}")


def test_attribute_types_may_drift():
    graph = "(float[1, 2] x) => (float[2, 2] z) { y = LeakyRelu <alpha = 2> (x)  z = Concat <axis = 0.0> (x, y) }"
    check(graph, ([[[-1, 1]]], [[[-1, 1], [-2, 1]]]))


def test_metadata():
    model = parse(ADD_WEIGHTS, opset=17, w=WEIGHTS)
    model.producer_name, model.producer_version = "tool", "1.2"
    helper.set_model_props(model, {"labels": "cat,dog"})
    assert load(model).metadata == {"format": "onnx", "producer": "tool 1.2", "opset": "17", "labels": "cat,dog"}


def test_every_unsupported_operator_is_listed_at_once():
    graph = """(float x, bool c) => (float y) {
        a = RandomUniformLike(x)
        b = RandomUniformLike(a)
        d = local.Call(b)
        y = If(c) <then_branch = t () => (float u) { u = local.Mystery(d) }, else_branch = e () => (float d) {}>
        unused = Multinomial(x)
    }
    <domain: "local", opset_import: ["" : 21]> Call (p) => (q) { q = Bernoulli(p) }"""
    listed = r"3 unsupported operators: Bernoulli \(1 node\), RandomUniformLike \(2 nodes\), local::Mystery \(1 node\)"
    with pytest.raises(stretto.UnsupportedError, match=listed):
        load(graph)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (parse("(string[1] x) => (string[1] y) { y = Identity(x) }"), 'input "x": the element type string'),
        (parse("(float[1] x) => (float[1] y) { y = Cast <to = 22> (x) }"), "the element type int4"),
        (parse("(seq(float[1]) x) => (int64 y) { y = SequenceLength(x) }"), "sequence"),
        (parse("(float x) => (float y) { y = Add(x, x) }", opset=6), "Add before opset 7"),
        (parse("(float x) => (float y) { y = Neg(x) }", opset=99), "opset 99"),
    ],
    ids=["strings", "four bits", "sequence input", "old opset", "future opset"],
)
def test_refuses_by_name(model, message):
    with pytest.raises(stretto.UnsupportedError, match=message):
        load(model)


def save_with_external_data(path, location, **keys):
    model = parse(ADD_WEIGHTS, w=WEIGHTS)
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **keys}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("keys", [{"offset": 1}, {"offset": 1, "length": 12}])
def test_external_data_at_any_offset_and_path(tmp_path, keys):
    path = save_with_external_data(tmp_path / "mon modèle" / "模型.BIN", "./données/w", **keys)
    (path.parent / "données").mkdir()
    (path.parent / "données" / "w").write_bytes(b"-" + WEIGHTS.tobytes() + b"more")
    assert stretto.load(path)(WEIGHTS).tolist() == [2, 4, 6]


def test_external_data_through_the_links_of_a_hub_cache(tmp_path):
    model = save_with_external_data(tmp_path / "blobs" / "1a2b", "model.onnx_data")
    (tmp_path / "blobs" / "3c4d").write_bytes(WEIGHTS.tobytes())
    (snapshot := tmp_path / "snapshot").mkdir()
    (snapshot / "model.onnx").symlink_to(model)
    (snapshot / "model.onnx_data").symlink_to("../blobs/3c4d")
    assert stretto.load(snapshot / "model.onnx")(WEIGHTS).tolist() == [2, 4, 6]


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


@pytest.mark.parametrize(
    ("location", "keys", "message"),
    [
        ("absent", {}, 'external data file "absent": cannot open'),
        ("w", {"offset": 4}, "cut short"),
        ("w", {"offset": -1}, "no count of bytes"),
        ("w", {"length": 8}, "takes 12 bytes"),
        ("pointer", {}, "Git LFS pointer"),
        ("../outside", {}, "outside the model's folder"),
        ("a/../../outside", {}, "outside the model's folder"),
        ("{folder}/outside", {}, "outside the model's folder"),
    ],
)
def test_faults_of_external_data(tmp_path, location, keys, message):
    path = save_with_external_data(tmp_path / "model" / "m.onnx", location.format(folder=tmp_path), **keys)
    (tmp_path / "outside").write_bytes(WEIGHTS.tobytes())
    (path.parent / "w").write_bytes(WEIGHTS.tobytes())
    (path.parent / "pointer").write_bytes(LFS_POINTER)
    with pytest.raises(stretto.InvalidModelError, match=message):
        stretto.load(path)


def test_bytes_have_no_external_data(tmp_path):
    with pytest.raises(stretto.InvalidModelError, match="open it by its path"):
        stretto.load(save_with_external_data(tmp_path / "m.onnx", "w").read_bytes())


def zipped(name: str) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "content")
    return content.getvalue()


def safetensors() -> bytes:
    header = json.dumps({"w": {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]}}).encode().ljust(264)
    return struct.pack("<Q", len(header)) + header + WEIGHTS.tobytes()


WRONG_FILES = {
    "empty": b"",
    "Git LFS pointer": LFS_POINTER,
    "HTML page": b"\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "checkpoint written by torch.save": zipped("archive/data.pkl"),
    "zip archive": zipped("readme"),
    "safetensors": safetensors(),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(64),
    "PNG image": b"\x89PNG\r\n\x1a\n" + bytes(64),
    "JPEG image": b"\xff\xd8\xff\xe0" + bytes(64),
    "text": b'{"architectures": ["Bert"]}',
    "not a model": onnx.numpy_helper.from_array(WEIGHTS).SerializeToString(),
    "cut short": parse(ADD_WEIGHTS, w=WEIGHTS).SerializeToString()[:60],
}


@pytest.mark.parametrize("message", WRONG_FILES)
def test_the_wrong_file_is_named_as_such(tmp_path, message):
    (path := tmp_path / "m.onnx").write_bytes(WRONG_FILES[message])
    with pytest.raises(stretto.InvalidModelError, match=f"m.onnx: .*{message}"):
        stretto.load(path)


def test_damage_anywhere_gives_an_error_or_a_model():
    graph = """(float[n, 1, 4, 4] x, bool c) => (float[] y) {
        a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)
        b = MaxPool <kernel_shape = [2, 2]> (a)
        y = If(c) <then_branch = t () => (float[] u) { u = Reshape(b, s) },
                   else_branch = e () => (float[] v) { v = Flatten <axis = 1> (b) }>
    }"""
    intact = parse(graph, w=np.ones((1, 1, 2, 2), np.float32), s=[0, -1]).SerializeToString()
    damaged = [intact[:size] for size in range(len(intact))]
    damaged += [intact[:i] + bytes([intact[i] ^ bit]) + intact[i + 1 :] for i in range(len(intact)) for bit in (1, 128)]
    faults = set()
    for content in damaged:
        try:
            stretto.load(content, threads=1)
        except stretto.Error as error:
            faults.add(type(error))
    assert stretto.InvalidModelError in faults
    assert stretto.InternalError not in faults


def test_a_function_that_calls_itself_is_stopped():
    graph = """(float x) => (float y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local" : 1]> Again (p) => (q) { q = local.Again(p) }"""
    with pytest.raises(stretto.LimitError, match="nest more than"):
        load(graph)


def test_messages_that_nest_too_deeply_are_stopped():
    def field(number: int, content: bytes) -> bytes:
        size = len(content)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + content

    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))  # a node, its attribute, and that attribute's graph
    with pytest.raises(stretto.LimitError, match="nest more than"):
        stretto.load(b"\x08\x08" + field(7, graph))
