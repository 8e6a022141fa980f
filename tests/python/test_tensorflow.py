"""Frozen graphs and SavedModels, without TensorFlow: stored models, their ends, and what is wrong with a file."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import stretto
from bench.suite import relative_error
from graph_defs import constant, field, function, graph, named, node, placeholder
from support import FIXTURES, SUM_AND_DIFFERENCE, assert_same, model_bytes

MODELS = FIXTURES / "tensorflow"
EXPECTED = dict(np.load(MODELS / "expected.npz"))
FROZEN = sorted(path.stem for path in MODELS.glob("*.pb"))
X = np.float32([1, -2, 3])


def names(ports) -> list[str]:
    return [port.name for port in ports]


def inputs_of(name: str) -> list[np.ndarray]:
    return [EXPECTED[key] for key in sorted(EXPECTED) if key.startswith(f"{name}_input")]


def operators(engine) -> dict[str, int]:
    return {kind: n for counts in engine.summary(as_dict=True)["operators"].values() for kind, n in counts.items()}


@pytest.mark.parametrize("name", FROZEN)
@pytest.mark.parametrize("backend", stretto.backends())
def test_frozen_graph_agrees(name, backend):
    engine = stretto.load(MODELS / f"{name}.pb", backend)
    assert names(engine.outputs) == ["Identity"]
    assert relative_error(engine(*inputs_of(name)), EXPECTED[f"{name}_output"]) <= 1e-5


def test_what_is_spelled_out_is_restored():
    for form in ("functions", "frames"):
        found = operators(stretto.load(MODELS / f"lstm_{form}.pb"))
        assert "recurrent" in found
        assert "loop" not in found
    found = operators(stretto.load(MODELS / "vision.pb", outputs=["depthwise/BatchToSpaceND"]))
    assert found == {"conv": 2}


def test_saved_model_keeps_state_in_each_clone():
    engine = stretto.load(MODELS / "counter")
    assert (names(engine.inputs), names(engine.outputs)) == (["factor", "x"], ["after", "before"])
    assert (engine.metadata["format"], engine.metadata["signature"]) == ("savedmodel", "serving_default")
    step = lambda engine: [y.tolist() for y in engine(np.float32(2), np.float32([1, 10]))]  # noqa: E731
    assert step(engine) == [[3, 22], [1, 2]]
    assert step(engine) == [[5, 42], [3, 22]]
    assert step(engine.clone()) == [[3, 22], [1, 2]]
    engine.reset()
    assert step(engine) == [[3, 22], [1, 2]]


def test_signature_with_a_table_and_shards():
    assert_same(stretto.load(MODELS / "counter", signature="embed")(np.int32([5, 6, 70, 12])), EXPECTED["counter_rows"])
    with pytest.raises(stretto.InvalidArgumentError, match='no signature "serve"; it has "embed", "serving_default"'):
        stretto.load(MODELS / "counter", signature="serve")
    with pytest.raises(stretto.InvalidArgumentError, match="frozen graph has no signatures"):
        stretto.load(MODELS / "vision.pb", signature="embed")


def test_saved_model_of_tensorflow_1():
    engine = stretto.load(MODELS / "partitioned" / "saved_model.pb")
    assert relative_error(engine(np.float32([[1, -2]])), EXPECTED["partitioned_output"]) <= 1e-6


SPLIT = graph(
    placeholder("unused"),
    placeholder("control"),
    placeholder("x"),
    node("check", "Assert", "unused"),
    node("negative", "Neg", "x", "^control", "^check"),
    constant("k", np.int32(2)),
    node("best", "TopKV2", "negative", "k"),
)


def test_ends_are_inferred():
    engine = stretto.load(SPLIT)
    assert (names(engine.inputs), names(engine.outputs)) == (["x"], ["best", "best:1"])
    assert_same(engine.run({"x:0": X})["best:1"], np.int32([1, 0]))


def test_cuts_take_names_with_and_without_a_number():
    for suffix in ("", ":0"):
        engine = stretto.load(
            SPLIT, inputs=["negative" + suffix], outputs=["best" + suffix], shapes={"negative:0": [3]}
        )
        assert engine.inputs[0].shape == (3,)
        assert_same(engine.run({"negative": X})["best" + suffix], np.float32([3, 1]))


def test_cut_has_the_type_of_what_led_up_to_it():
    port = stretto.load(MODELS / "vision.pb", inputs=["features"]).inputs[0]
    assert (port.dtype, len(port.shape), port.shape[-1]) == (np.float32, 4, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["worst"]}, 'no value "worst" to cut at.*"x" and its outputs "best"'),
        ({"inputs": ["control"]}, 'the outputs also need "x"'),
        ({"inputs": ["x", "x:0"]}, "listed twice"),
        ({"shapes": {"y": [1]}}, 'a shape is given for "y"'),
        ({"shapes": {"x": [1, 2]}}, "declares rank 1"),
    ],
)
def test_wrong_ends(options, message):
    with pytest.raises(stretto.InvalidArgumentError, match=message):
        stretto.load(SPLIT, **options)


@pytest.mark.parametrize(("shape", "producer"), [(None, 1000), ((), 21)])
def test_unknown_rank(shape, producer):
    engine = stretto.load(graph(placeholder("x", shape), node("y", "Shape", "x"), producer=producer))
    for sizes in ([2], [1, 0, 3]):
        assert_same(engine(np.zeros(sizes, np.float32)), np.int32(sizes))


def test_inputs_need_not_agree_in_size():
    engine = stretto.load(
        graph(
            placeholder("a"), placeholder("b"), constant("axis", np.int32(0)), node("y", "ConcatV2", "a", "b", "axis")
        )
    )
    assert_same(engine(X, X[:1]), np.float32([1, -2, 3, 1]))


def test_unsupported_operators_are_listed_together():
    inner = function("f", ["a"], [node("y", "Zeta", "a", "a")], ["y:z:0"])
    nodes = [
        node("a", "Zeta", "x", "x"),
        node("b", "XlaCallModule", "a"),
        node("c", "PartitionedCall", "b", f=named("f")),
    ]
    with pytest.raises(
        stretto.UnsupportedError,
        match=r"2 unsupported operators: XlaCallModule \(1 node\), Zeta \(2 nodes\); .*StableHLO",
    ):
        stretto.load(graph(placeholder("x"), *nodes, functions=[inner]))


def test_a_function_takes_its_callees_outputs_by_name():
    pair = function("pair", ["a"], [node("n", "Neg", "a")], ["a", "n:y:0"])
    outer = function("f", ["a"], [node("p", "pair", "a"), node("d", "Sub", "p:result1:0", "p:result0:0")], ["d:z:0"])
    assert_same(stretto.load(graph(placeholder("x"), node("y", "f", "x"), functions=[pair, outer]))(X), -2 * X)

    outer = function("f", ["a"], [node("p", "Mine", "a"), node("d", "Sub", "p:low:0", "p:high:0")], ["d:z:0"])
    with pytest.raises(stretto.UnsupportedError, match="Mine with several named outputs"):
        stretto.load(graph(placeholder("x"), node("y", "f", "x"), functions=[outer]))


def doubling(depth: int) -> list[bytes]:
    """Functions that each call the next twice."""
    calls = lambda i: [node("once", f"f{i + 1}", "a"), node("twice", f"f{i + 1}", "once:y:0")]  # noqa: E731
    return [
        *(function(f"f{i}", ["a"], calls(i), ["twice:y:0"]) for i in range(depth)),
        function(f"f{depth}", ["a"], [], ["a"]),
    ]


@pytest.mark.parametrize(
    ("nodes", "functions", "error", "message"),
    [
        ([node("y", "Add", "x", "gone")], [], stretto.InvalidModelError, 'uses the node "gone", but lacks it'),
        ([node("a", "Neg", "x"), node("y", "Neg", "a:3")], [], stretto.InvalidModelError, '"a" has no output 3'),
        ([node("y", "Add", "x")], [], stretto.InvalidModelError, "too few inputs"),
        ([node("x", "Neg", "x")], [], stretto.InvalidModelError, 'two nodes have the name "x"'),
        (
            [node("a", "Add", "x", "a"), node("y", "Neg", "a")],
            [],
            stretto.InvalidModelError,
            "depends on its own result",
        ),
        ([node("y", "Exit", "x")], [], stretto.InvalidModelError, "loop that is incomplete"),
        ([node("y", "PartitionedCall", "x", f=named("f"))], [], stretto.InvalidModelError, 'no function "f"'),
        ([node("w", "VariableV2"), node("y", "Mul", "x", "w")], [], stretto.InvalidModelError, 'not frozen.*"w"'),
        ([node("y", "BiasAdd", "x", "x", data_format="HWCN")], [], stretto.UnsupportedError, 'data_format = "HWCN"'),
        ([placeholder("s", code=7), node("y", "Shape", "s")], [], stretto.UnsupportedError, 'input "s": .*string'),
        ([node("y", "f", "x")], [function("f", ["a"], [node("y", "f", "a")], ["y:y:0"])], stretto.LimitError, "nest"),
        ([node("y", "f0", "x")], doubling(40), stretto.LimitError, "unfolds to more than"),
    ],
)
def test_faults_are_named(nodes, functions, error, message):
    with pytest.raises(error, match=message):
        stretto.load(graph(placeholder("x"), *nodes, functions=functions), outputs=["y"])


def scattered(indices) -> list[bytes]:
    return [
        constant("indices", indices),
        constant("shape", np.int32(-1)),
        constant("rows", X),
        constant("count", np.int32(3)),
        node("list", "TensorListScatterV2", "rows", "indices", "shape", "count", element_dtype=field(6, 1)),
        node("y", "TensorListStack", "list", "shape"),
    ]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (scattered(np.zeros((3, 0), np.int32)), r"indices \[3, 0\] do not name one place for each of 3"),
        (scattered(np.int32([0])), r"indices \[1\] do not name one place for each of 3"),
        (
            [constant("none", np.zeros((1, 0), np.int32)), node("y", "SparseSegmentSum", "x", "none", "none")],
            "segments must be a vector",
        ),
        ([constant("k", np.int64(-(2**63))), node("y", "MatrixDiagPartV3", "x", "k")], "there is no diagonal"),
    ],
)
def test_indices_are_checked(nodes, message):
    with pytest.raises(stretto.InvalidModelError, match=message):
        stretto.load(graph(placeholder("x"), *nodes), outputs=["y"])


SWITCHES = [node(f"x{i}", "_SwitchN", "x", "x", num_outs=100) for i in range(100)]
PARTS = [constant("axis", np.int32(0)), node("y", "Split", "axis", "x", num_split=2000)]
LONG_NAME = "n" * 1_000_000


@pytest.mark.parametrize(
    ("nodes", "functions", "outputs"),
    [
        ([*SWITCHES, node("y", "Neg", "x", *(f"^x{i}" for i in range(100)))], [], ["y"]),
        (PARTS, [], ["y"]),
        ([node("y", "Neg", "x", num=2000)], [], []),
        ([node(f"{LONG_NAME}/y", "f0", "x"), node("y", "Neg", f"{LONG_NAME}/y")], doubling(3), ["y"]),
        (
            [node("a", "f", "x"), node("b", "f", "a"), node("y", "f", "b")],
            [function("f", ["a"], [node("n", "IdentityN", *["a"] * 100_000)], ["n:output:0"])],
            ["y"],
        ),
    ],
    ids=["branches", "parts", "outputs", "names", "inputs"],
)
def test_whatever_multiplies_counts_as_inlining(nodes, functions, outputs):
    model = graph(placeholder("x", (2000,)), *nodes, functions=functions)
    with pytest.raises(stretto.LimitError, match="unfolds to more than"):
        stretto.load(model, outputs=outputs, limits={"inlining": 1000})


def test_long_chain_does_not_exhaust_the_stack():
    chain = [node(f"x{i + 1}", "Identity", f"x{i}") for i in range(50_000)]
    assert_same(stretto.load(graph(placeholder("x0"), *chain, node("y", "Neg", "x50000")))(X), -X)


def test_onnx_is_never_taken_for_a_graph():
    content = model_bytes(SUM_AND_DIFFERENCE)
    for start in (content[:2], field(1, 1), field(1, 1) + field(2, "\n"), b"\x0a" + content[1:2]):
        with contextlib.suppress(stretto.Error):
            assert stretto.load(start + content[2:]).metadata["format"] == "onnx"
    with pytest.raises(stretto.InvalidModelError, match="cut short"):
        stretto.load(content[:-9])


@pytest.fixture
def copy(tmp_path: Path) -> Path:
    return Path(shutil.copytree(MODELS / "partitioned", tmp_path / "model"))


DATA, INDEX = "variables/variables.data-00000-of-00001", "variables/variables.index"


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (DATA, lambda content: content[:-1], "data-00000-of-00001.*cut short"),
        (DATA, lambda content: b"oops" + content[4:], 'variable "w/part_0".*checksum'),
        (DATA, lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (INDEX, lambda content: content[:-1], "variables.index.*cut short"),
        (INDEX, lambda content: content[:20] + b"oops" + content[24:], "variables.index.*checksum"),
        ("saved_model.pb", lambda content: content[:-50], "cut short"),
    ],
)
def test_damaged_saved_model(copy, file, damage, message):
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(stretto.InvalidModelError, match=message):
        stretto.load(copy)


def test_saved_model_without_its_checkpoint_and_the_reverse(copy):
    with pytest.raises(stretto.Error, match="checkpoint"):
        stretto.load(copy / INDEX)
    with pytest.raises(stretto.InvalidModelError, match="given as bytes"):
        stretto.load((copy / "saved_model.pb").read_bytes())
    (copy / INDEX).unlink()
    with pytest.raises(stretto.Error, match="variables.index"):
        stretto.load(copy)


@pytest.mark.parametrize("name", FROZEN)
def test_damaged_graph_loads_or_says_why_not(name):
    content, random = np.fromfile(MODELS / f"{name}.pb", np.uint8), np.random.default_rng(0)
    for _ in range(200):
        damaged = content.copy()
        damaged[random.integers(content.size, size=2)] ^= np.uint8(1 << random.integers(8))
        with contextlib.suppress(stretto.Error):
            stretto.load(damaged.tobytes(), threads=1)
