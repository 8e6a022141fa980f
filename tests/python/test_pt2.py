"""Archives of torch.export: every layout, cuts, state, and what is said of those that cannot be run."""

import copy
import json
import random

import numpy as np
import pytest

import stretto
from pt2 import meta, node, older_layouts, package, program, tensor, unzipped, zipped
from support import FIXTURES, assert_same

NEWEST = (FIXTURES / "exported.pt2").read_bytes()
LAYOUTS = {"newest": NEWEST, **older_layouts(NEWEST, (FIXTURES / "exported-weights.pt").read_bytes())}
X = np.float32([[1, -2, 3], [-4, 5, -6]])


def two_steps(*sizes, **rest) -> dict:
    """y = -relu(x)."""
    nodes = [node("aten.relu.default", "middle", self="x"), node("aten.neg.default", "y", self="middle")]
    return program(nodes, dict.fromkeys(["x", "middle", "y"], meta(*sizes)), ["x"], ["y"], **rest)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(layout):
    engine = stretto.load(LAYOUTS[layout])
    assert engine.metadata["format"] == "pt2"
    assert [type(size) for size in engine.inputs[0].shape] == [str, int]
    total = np.ones(2, np.float32)
    for x in (X, X[:1], np.tile(X, (4, 1))):
        y = x @ np.float32([[1, -4], [-2, 5], [3, 6]]) + np.float32([0.5, -0.5])
        total += y.sum(0)
        for actual, expected in zip(engine(x), [np.where(y < 0, -np.inf, y), x.ravel()[1:], total * 2], strict=True):
            assert_same(actual, expected)
    engine.reset()
    assert_same(engine(X * 0)[2], np.float32([4, 0]))
    with pytest.raises(stretto.BadInputError, match="axis 0 of input .* must be at most 8"):
        engine(np.tile(X, (5, 1)))


def test_cuts():
    archive = package(two_steps("s0", 3))
    assert_same(stretto.load(archive, outputs=["middle"])(X), np.maximum(X, 0))
    assert_same(stretto.load(archive, inputs=["middle"])(X), -X)
    assert list(stretto.load(archive, outputs=["output", "middle"]).run({"x": X})) == ["output", "middle"]
    with pytest.raises(stretto.InvalidArgumentError, match='no value "z" to cut at; its inputs are "x"'):
        stretto.load(archive, outputs=["z"])


def test_shapes():
    archive = package(two_steps("s0", 3, range_constraints={"s0": {"min_val": 2, "max_val": 5}}))
    assert stretto.load(archive, shapes={"x": (4, -1)}).outputs[0].shape == (4, 3)
    with pytest.raises(stretto.InvalidArgumentError, match=r"exported for \[s0, 3\]"):
        stretto.load(archive, shapes={"x": (4, 4)})
    with pytest.raises(stretto.Error, match="must be at most 5"):
        stretto.load(archive, shapes={"x": (6, 3)})


@pytest.mark.parametrize("formula", ["2*s0 + 1", "Add(Mul(Integer(2), Symbol('s0', integer=True)), Integer(1))"])
def test_derived_size(formula):
    engine = stretto.load(package(two_steps(formula)))
    assert_same(engine(X[0]), -np.maximum(X[0], 0))
    with pytest.raises(stretto.BadInputError, match=r'axis 0 of input "x" must be 2\*s0 \+ 1'):
        engine(X.ravel())


def test_guards():
    guards = ["(L['x'].size()[0] % 3) == 0 and L['x'].size()[0] // 2 < 3", "L['x'].stride()[0] == 1"]
    engine = stretto.load(package(two_steps("s0", guards_code=guards)))
    assert_same(engine(X[0]), -np.maximum(X[0], 0))
    for size in (4, 6):
        with pytest.raises(stretto.BadInputError, match="the inputs must satisfy"):
            engine(np.zeros(size, np.float32))


def test_a_guard_against_odd_sizes():
    engine = stretto.load(package(two_steps("s0", guards_code=["(L['x'].size()[0] % 2) != 1"])))
    assert engine(X.ravel()).shape == (6,)
    with pytest.raises(stretto.BadInputError, match="the inputs must satisfy"):
        engine(X[0])


@pytest.mark.parametrize("kind", ["buffer", "tensor_constant"])
def test_a_write_through_a_view_of_an_attribute_lasts(kind):
    nodes = [
        node("aten.select.int", "row", self="memory", dim={"as_int": 0}, index={"as_int": -1}),
        node("aten.add_.Tensor", "unused", self="row", other="x"),
        node("aten.clone.default", "y", self="memory"),
    ]
    model = program(nodes, {"x": meta(3), "y": meta(2, 3)}, ["x"], ["y"], ["memory"])
    archive = package(json.dumps(model).replace("buffer", kind), memory=X)
    for engine in (stretto.load(archive), stretto.load(archive, outputs=["y"])):
        for step in (1, 2):
            assert_same(engine(np.ones(3, np.float32)), X + np.float32([[0], [step]]))


def test_an_assertion_on_data():
    number = {"as_sym_float": {"as_name": "number"}}
    nodes = [
        node("aten.item.default", "", self="x") | {"outputs": [number]},
        node("aten._assert_scalar.default", "", self=number, assert_msg={"as_string": "x is 0"}) | {"outputs": []},
        node("aten.neg.default", "y", self="x"),
    ]
    engine = stretto.load(package(program(nodes, {"x": meta(1), "y": meta(1)}, ["x"], ["y"])))
    assert_same(engine(np.float32([2])), np.float32([-2]))
    with pytest.raises(stretto.BadInputError, match="x is 0"):
        engine(np.float32([0]))


def test_unsupported_operators_are_listed_together():
    nodes = [node("aten.linalg_qr.default", "a", A="x"), node("mine.step.default", "y", x="a")]
    with pytest.raises(
        stretto.UnsupportedError, match='2 unsupported operators: aten::linalg_qr, mine::step.*fallback="torch"'
    ):
        stretto.load(package(program(nodes, {"x": meta(3), "y": meta(3)}, ["x"], ["y"])))


def test_errors_name_the_module():
    nodes = [node("aten.linear.default", "y", "head.fc", input="x", weight="w")]
    archive = package(program(nodes, {"x": meta(1, 4), "y": meta(1, 2)}, ["x"], ["y"], ["w"]), w=X)
    with pytest.raises(stretto.InvalidModelError, match=r'node "head.fc" \(aten::linear\): cannot multiply'):
        stretto.load(archive)


def test_an_unknown_option_is_refused():
    nodes = [node("aten.relu.default", "y", self="x", leak={"as_float": 0.1})]
    with pytest.raises(stretto.UnsupportedError, match=r"\(self=Tensor, leak=float\)"):
        stretto.load(package(program(nodes, {"x": meta(3), "y": meta(3)}, ["x"], ["y"])))


WITH_WEIGHT = program([node("aten.neg.default", "y", self="w")], {"y": meta(2, 3)}, [], ["y"], ["w"])
CUT_WEIGHT = unzipped(package(WITH_WEIGHT, w=X)) | {"archive/data/weights/w": b"1234"}
UNDEFINED = program([node("aten.neg.default", "y", self=tensor("lost"))], {"y": meta(3)}, [], ["y"])


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (package(json.dumps(two_steps(3))[:-9]), "the exported program is damaged"),
        (package("[" * 100_000), "nested more than"),
        (package(two_steps(3, schema_version={"major": 99})), "version 99 of torch.export's schema"),
        (package(WITH_WEIGHT), 'weight "w": it is not in the archive'),
        (zipped(CUT_WEIGHT), 'weight "w": .* reaches past the 4 bytes'),
        (package(UNDEFINED), '"lost" is used before it is made'),
        (zipped({"m/archive_format": "pt2", "m/data/aotinductor/model/model.so": ""}), "holds no graph.*AOTInductor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_run(archive, message):
    with pytest.raises(stretto.Error, match=message):
        stretto.load(archive)


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(tree[key])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_program_gives_an_error_or_runs(layout):
    files = unzipped(LAYOUTS[layout])
    name = next(name for name in files if name.endswith(("program.json", "model.json")))
    original, chooser, refused = json.loads(files[name]), random.Random(0), 0
    for _ in range(100):
        damaged = copy.deepcopy(original)
        tree, key = chooser.choice(list(places(damaged)))
        tree[key] = chooser.choice([None, -1, 2**62, -(2**63), 0.5, "", "x", [], {}, {"as_int": 7}, {"as_ints": []}])
        try:
            stretto.load(zipped(files | {name: json.dumps(damaged)}), threads=1)(X)
        except stretto.InternalError:
            raise
        except stretto.Error:
            refused += 1
    assert refused > 10
