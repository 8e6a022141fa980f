"""Paddle's files: where they are found, what is made of them, and what is said of bad ones."""

import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import stretto
from bench.suite import relative_error
from paddle_files import combined, field, fields, operation, program, record, variable, varint
from support import FIXTURES, assert_same

pytestmark = pytest.mark.usefixtures("workspace")

WEIGHTS = {"w": np.arange(6, dtype=np.float32).reshape(3, 2), "B": np.float32([10, 20])}
X = np.float32([[1, 0, -1], [2, 2, 2]])
DENSE = program(
    ["x"],
    ["y"],
    variable("x", [-1, 3]),
    variable("w", [3, 2], saved=True),
    variable("B", [2], saved=True),
    variable("product", [-1, 2]),
    operation("mul", {"X": "x", "Y": "w"}, {"Out": "product"}),
    operation("elementwise_add", {"X": "product", "Y": "B"}, {"Out": "y"}, axis=1),
)


def write(files: dict[str, bytes]) -> None:
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def assert_is_dense(engine: stretto.Engine) -> None:
    assert_same(engine(X), X @ WEIGHTS["w"] + WEIGHTS["B"])


def chain(*kinds: str, shape=(-1, 3), lod: bool = False, **attributes) -> bytes:
    """From "x0" through each operator to the next variable."""
    steps = [operation(kind, {"X": f"x{i}"}, {"Out": f"x{i + 1}"}, **attributes) for i, kind in enumerate(kinds)]
    return program(["x0"], [f"x{len(kinds)}"], variable("x0", shape, lod=lod), *steps)


@pytest.fixture(params=[2, 3])
def exported(request, workspace) -> str:
    """Unpacks the models that this version of Paddle exported. Gives their programs' name."""
    with zipfile.ZipFile(FIXTURES / f"paddle{request.param}.zip") as archive:
        archive.extractall(workspace)
    return "inference.pdmodel" if request.param == 2 else "inference.json"


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("name", ["reader", "flow"])
@pytest.mark.usefixtures("exported")
def test_exported_models_agree_with_paddle(name, backend):
    engine = stretto.load(name, backend=backend)
    assert engine.metadata["format"] == "paddle"
    with np.load(f"{name}.npz") as file:
        arrays = list(file.values())
    for x, expected in zip(arrays[::2], arrays[1::2], strict=True):
        assert relative_error(engine(x), expected) <= 1e-5


# ---- Finding the files ----


@pytest.mark.parametrize(
    ("model", "params", "paths"),
    [
        ("__model__", "__params__", ["m", "m/", "m/__model__"]),
        ("__model__", "__param__", ["m"]),
        ("model", "params", ["m", "m/model"]),
        ("net.pdmodel", "net.pdiparams", ["m", "m/net", "m/net.pdmodel", "m/net.pdiparams"]),
        ("any name.bin", "inference.pdiparams", ["m/any name.bin"]),
    ],
)
def test_usual_names(model, params, paths):
    write({f"m/{model}": DENSE, f"m/{params}": combined(WEIGHTS), "m/labels.json": b"{}"})
    for path in paths:
        assert_is_dense(stretto.load(path))


def test_a_file_for_each_parameter():
    write({"m/__model__": DENSE, "alone": DENSE} | {f"m/{name}": record(array) for name, array in WEIGHTS.items()})
    assert_is_dense(stretto.load("m"))
    assert_is_dense(stretto.load("alone", params="m"))
    Path("m/w").unlink()
    with pytest.raises(stretto.InvalidModelError, match='parameter "w"'):
        stretto.load("m")


def test_params_override_and_may_be_bytes():
    write({"m.pdmodel": DENSE, "m.pdiparams": b"not these", "other": combined(WEIGHTS)})
    for model in ("m.pdmodel", DENSE):
        for params in ("other", combined(WEIGHTS)):
            assert_is_dense(stretto.load(model, params=params))


def test_other_formats_refuse_params():
    with pytest.raises(stretto.InvalidArgumentError, match="only a Paddle program"):
        stretto.load(FIXTURES / "exported.pt2", params=b"")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"__model__": DENSE}, '2 parameters are missing.*"__params__"'),
        ({"a.pdmodel": DENSE, "b.pdmodel": DENSE}, 'several Paddle programs.*"a.pdmodel", "b.pdmodel"'),
        ({"m.pdiparams": combined(WEIGHTS)}, "holds Paddle parameters; they need their program"),
        ({"model": DENSE, "params": combined(WEIGHTS)[:-3]}, 'parameter "w".*cut short'),
        ({"model": DENSE, "params": combined(WEIGHTS | {"z": X})}, "more than the program's 2 parameters"),
        ({"model": DENSE, "params": combined(WEIGHTS | {"w": X[:1]})}, r"declares the shape \[3, 2\].*\[1, 3\]"),
        ({"model": DENSE, "params": b"version https://git-lfs.github.com/spec/v1"}, "Git LFS pointer"),
        ({"m.pdmodel": DENSE, "m.pdparams": b"\x80\x04}."}, "training checkpoint"),
        ({"m.pdmodel": DENSE[:-9]}, "cut short"),
        ({"m.pdmodel": program([], [])}, "has no outputs"),
        ({"inference.json": b'{"base_code":{"magic":"pi'}, "cut short"),
        ({"inference.json": b'{"base_code":{"magic":"pir","version":1}}'}, "damaged.*program"),
    ],
)
def test_wrong_files_are_named_as_such(files, message):
    write({f"m/{name}": content for name, content in files.items()})
    with pytest.raises(stretto.InvalidModelError, match=message):
        stretto.load("m")


def test_a_parameter_cannot_name_a_file_elsewhere():
    parts = [variable(name, [2], saved=True) for name in ("B", "../B")]
    model = program([], ["y"], *parts, operation("sum", {"X": ["B", "../B"]}, {"Out": "y"}))
    write({"m/__model__": model, "m/B": record(WEIGHTS["B"]), "B": record(WEIGHTS["B"])})
    with pytest.raises(stretto.InvalidModelError, match="outside the model's folder"):
        stretto.load("m")


# ---- Ends ----


def test_cuts():
    head = stretto.load(DENSE, params=combined(WEIGHTS), outputs=["product"])
    tail = stretto.load(DENSE, params=combined(WEIGHTS), inputs=["product"])
    assert_is_dense(lambda x: tail(head(x)))
    with pytest.raises(stretto.InvalidArgumentError, match='no variable "z".*"x".*"y"'):
        stretto.load(DENSE, outputs=["z"])
    with pytest.raises(stretto.InvalidArgumentError, match='also need "x"'):
        stretto.load(DENSE, inputs=["w"])


def test_declared_sizes_bind_only_where_they_are_given():
    model, x = chain("relu", shape=[1, 3, 8, 8]), np.ones((2, 3, 5, 6), np.float32)
    engine = stretto.load(model)
    assert tuple(engine.inputs[0].shape) == (1, 3, 8, 8)
    assert_same(engine(x), x)
    with pytest.raises(stretto.BadInputError, match="looks channels-last"):
        engine(np.ones((1, 8, 8, 3), np.float32))
    with pytest.raises(stretto.BadInputError, match="expected float32"):
        stretto.load(model, shapes={"x0": [1, 3, 8, 8]})(x)


@pytest.mark.usefixtures("exported")
def test_an_exported_model_keeps_its_declared_sizes():
    assert stretto.load("reader").inputs[0].shape[1:3] == (3, 8)


def test_a_lod_is_an_input_where_it_is_used():
    rows, lod = np.arange(12, dtype=np.float32).reshape(4, 3), np.array([0, 1, 4])
    pooling = stretto.load(chain("relu", "sequence_pool", lod=True, pooltype="SUM"), lod_outputs=True)
    assert_same(pooling.run({"x0": rows, "x0.lod": lod})["x2"], np.add.reduceat(rows, lod[:-1]))
    for wrong in ([0, 1, 3], [1, 4], [0, 3, 2, 4], [0, 5], []):
        with pytest.raises(stretto.Error, match='the LoD of "x0" must rise from 0 to its number of rows'):
            pooling(rows, np.array(wrong, np.int64))

    assert [port.name for port in stretto.load(chain("relu", lod=True)).inputs] == ["x0"]
    passed = stretto.load(chain("relu", lod=True), lod_outputs=True)(rows, lod)
    assert_same(passed[1], lod)
    with pytest.raises(stretto.InvalidModelError, match="has no LoD"):
        stretto.load(chain("sequence_pool"))


def test_a_parameter_that_a_run_assigns_is_state():
    step = operation("increment", {"X": "count"}, {"Out": "count"}, step=2.0)
    counter = program([], ["count"], variable("count", [1], saved=True), step)
    engine = stretto.load(counter, params=record(np.float32([5])))
    assert [engine()[0], engine()[0]] == [7, 9]
    engine.reset()
    assert engine()[0] == 7


def test_a_parameter_that_only_other_state_reads_is_state_too():
    declared = variable("x", [1]), variable("a", [1], saved=True), variable("b", [1], saved=True)
    shifts = [operation("assign", {"X": source}, {"Out": target}) for source, target in ("ay", "ba", "xb")]
    params = combined({"a": np.float32([1]), "b": np.float32([2])})
    delay = stretto.load(program(["x"], ["y"], *declared, *shifts), params=params)
    assert [delay(np.float32([x]))[0] for x in (3, 4, 5, 6)] == [1, 2, 3, 4]


# ---- Operators ----


def test_unsupported_operators_are_listed_together_unless_nothing_needs_them():
    model = chain("relu", "svd", "qr", "svd")
    with pytest.raises(stretto.UnsupportedError, match=r"2 unsupported operators: qr \(1 node\), svd \(2 nodes\)"):
        stretto.load(model)
    dead = program(["x"], ["x"], variable("x", [-1, 3]), operation("svd", {"X": "x"}, {"Out": "unread"}))
    assert_same(stretto.load(dead)(X), X)


def test_errors_name_the_operation():
    with pytest.raises(stretto.UnsupportedError, match=r'node "x1" \(relu\): fuse_activation is not supported'):
        stretto.load(chain("relu", fuse_activation="gelu"))
    with pytest.raises(stretto.InvalidModelError, match=r'node "x1" \(pool2d\).*"strides" must be'):
        stretto.load(chain("pool2d", shape=[1, 1, 4, 4], ksize=[2, 2], strides="2"))


def test_a_float_attribute_may_be_stored_as_a_double_or_an_int64():
    as_double = field(1, "scale") + varint(8 * 19 + 1) + struct.pack("<d", 2.5)
    as_int64 = field(1, "bias") + field(13, -3)
    (step,) = fields(operation("scale", {"X": "x"}, {"Out": "y"}, bias_after_scale=True), 4)
    model = program(["x"], ["y"], variable("x", [-1, 3]), field(4, step + field(4, [as_double, as_int64])))
    assert_same(stretto.load(model)(X), X * np.float32(2.5) - np.float32(3))


def test_an_empty_tensor_of_scales_is_none():
    step = operation("nearest_interp_v2", {"X": "x", "scale": "s"}, {"Out": "y"}, out_h=4, out_w=4)
    model = program(["x"], ["y"], variable("x", [1, 1, 2, 2]), variable("s", [0], saved=True), step)
    engine = stretto.load(model, params=record(np.float32([])))
    assert engine(np.ones((1, 1, 2, 2), np.float32)).shape == (1, 1, 4, 4)


@pytest.mark.parametrize(
    ("kind", "rank", "attributes"),
    [
        ("pad", 2, {"paddings": [1, 1, 1]}),
        ("pad3d", 5, {"paddings": [1] * 12}),
        ("unfold", 4, {"kernel_sizes": [2, 2], "paddings": [1, 1, 1]}),
        ("conv2d_transpose", 4, {"strides": [2, 2], "output_padding": [1]}),
    ],
)
def test_paddings_of_the_wrong_length_are_refused(kind, rank, attributes):
    step = operation(kind, {"X": "x", "Input": "x", "Filter": "x"}, {"Out": "y", "Y": "y", "Output": "y"}, **attributes)
    with pytest.raises(stretto.InvalidModelError, match=r"padding.* not suit \d"):
        stretto.load(program(["x"], ["y"], variable("x", [2] * rank), step))


def test_a_computed_list_of_axes_cannot_be_endless():
    axes = operation("fill_constant", {}, {"Out": "axes"}, shape=[100_000], dtype=3, value=0.0)
    step = operation("unsqueeze2", {"X": "x", "AxesTensor": "axes"}, {"Out": "y"})
    with pytest.raises(stretto.LimitError, match="has 100000 entries"):
        stretto.load(program(["x"], ["y"], variable("x", [1]), axes, step))


def test_pad2d():
    x = np.arange(12, dtype=np.float32).reshape(1, 1, 3, 4)
    engine = stretto.load(chain("pad2d", shape=x.shape, paddings=[1, 0, 2, 1], mode="edge"))
    assert_same(engine(x), np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 1)], "edge"))


@pytest.mark.parametrize("kind", ["multiclass_nms", "multiclass_nms2"])
def test_an_index_decides_what_no_detection_looks_like(kind):
    def load(outputs: list[str], **slots) -> stretto.Engine:
        limits = {"score_threshold": 0.5, "nms_top_k": -1, "keep_top_k": -1}
        step = operation(kind, {"BBoxes": "boxes", "Scores": "scores"}, {"Out": "rows"} | slots, **limits)
        inputs = variable("boxes", [1, 2, 4]), variable("scores", [1, 2, 2])
        return stretto.load(program(["boxes", "scores"], outputs, *inputs, step))

    boxes, scores = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), np.float32([[[1, 0.25], [0, 0.75]]])
    rows, index = load(["rows", "index"], Index="index")(boxes, scores)
    assert (rows.tolist(), index.tolist()) == ([[1, 0.75, 2, 2, 3, 3]], [[1]])
    assert load(["rows"], Index="unread")(boxes, 0 * scores).shape == (0, 6)
    assert load(["rows"])(boxes, 0 * scores).tolist() == [[-1]]


def test_blocks_cannot_run_themselves_or_nest_without_end():
    def loop(block: int) -> bytes:
        return operation("while", {"Condition": "x"}, {}, sub_block=block)

    with pytest.raises(stretto.InvalidModelError, match="run from two places"):
        stretto.load(program(["x"], ["x"], loop(1), blocks=[loop(1)]))
    with pytest.raises(stretto.LimitError, match="nest more than"):
        stretto.load(program(["x"], ["x"], loop(1), blocks=[loop(i + 2) for i in range(5000)]))
    region = '{"blocks":[{"ops":[{"#":"1.if","regions":['
    nested = region * 50_000 + "]}]}]}" * 50_000
    with pytest.raises(stretto.LimitError, match="nest more than"):
        stretto.load(f'{{"base_code":{{"magic":"pir","version":1}},"program":{{"regions":[{nested}]}}}}'.encode())


# ---- Damage ----


def test_any_byte_but_0_is_a_true_parameter():
    step = operation("logical_and", {"X": "x", "Y": "mask"}, {"Out": "y"})
    model = program(["x"], ["y"], variable("x", [-1], "bool"), variable("mask", [3], "bool", saved=True), step)
    stretto.load(model, params=record(np.uint8([0, 1, 2]).view(bool))).save("model.stretto")
    assert stretto.load("model.stretto")(np.ones(3, bool)).tolist() == [False, True, True]


def test_a_stray_yield_does_not_become_an_output():
    main = {"blocks": [{"ops": [{"#": "2.yield", "I": [{"%": 0}]}]}]}
    model = json.dumps({"base_code": {"magic": "pir", "version": 1}, "program": {"regions": [main]}})
    with pytest.raises(stretto.InvalidModelError, match="yield lies outside"):
        stretto.load(model.encode())


def scrambled_json(text: bytes, random: np.random.Generator) -> bytes:
    """With one value replaced, since most changes to the text would only break its syntax."""
    whole = node = json.loads(text)
    while True:
        key = random.choice(list(node)) if isinstance(node, dict) else random.integers(len(node))
        if not isinstance(node[key], dict | list) or not node[key] or random.random() < 0.05:
            node[key] = [None, -1, 0, 3, 2**40, 0.5, "", [], {}][random.integers(9)]
            return json.dumps(whole).encode()
        node = node[key] if key != "base_code" else whole["program"]


def scrambled_bytes(content: bytes, random: np.random.Generator) -> bytes:
    damaged = bytearray(content)
    damaged[random.integers(len(damaged))] = random.integers(256)
    return bytes(damaged)


@pytest.mark.parametrize("name", ["reader", "flow"])
def test_damage_is_an_error_or_harmless(exported, name):
    model, params = Path(name, exported).read_bytes(), Path(name, "inference.pdiparams").read_bytes()
    random, scramble = np.random.default_rng(0), scrambled_json if exported.endswith("json") else scrambled_bytes
    pairs = [(scramble(model, random), params) for _ in range(300)]
    pairs += [(model, scrambled_bytes(params[:64], random) + params[64:]) for _ in range(50)]
    refused = 0
    for damaged_model, damaged_params in pairs:
        try:
            stretto.load(damaged_model, params=damaged_params, threads=1)
        except stretto.Error as error:
            assert not isinstance(error, stretto.InternalError)  # noqa: PT017
            refused += 1
    assert refused > 30
