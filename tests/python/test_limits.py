"""A model that would cost too much is refused or stopped, by a limit that the user can set."""

import itertools
import pickle
import threading
import zipfile

import numpy as np
import onnx
import pytest

import graph_defs
import keras_files
import stretto
import torchscript_archives
from support import COUNTER, COUNTER_CONSTANTS, assert_same, command, make_model, model_bytes, save_model

pytestmark = pytest.mark.usefixtures("workspace")

FILLED = "(int64[1] size) => (float[n] y) { y = ConstantOfShape(size) }"
# At a side of 2,000 each has over 10^13 steps of work in one kernel, but needs little memory.
ONE_LONG_KERNEL = [
    "y = Conv <pads = [1000, 1000, 1000, 1000]> (x, x)",
    "y = AveragePool <kernel_shape = [2000, 2000], pads = [1999, 1999, 1999, 1999]> (x)",
    "y = ConvTranspose(x, x)",
]
FOR_EVER = 2**62


def counter(**limits: int) -> stretto.Engine:
    return stretto.load(model_bytes(COUNTER, **COUNTER_CONSTANTS), limits=limits)


def calls(depth: int, each: int) -> bytes:
    """Functions that each call the next so many times."""
    header = '<domain: "test", opset_import: ["" : 18, "test" : 1]>'
    functions = [
        f"{header} f{i} (v0) => (v{each}) {{ {' '.join(f'v{j + 1} = test.f{i + 1}(v{j})' for j in range(each))} }}"
        for i in range(depth)
    ]
    last = f"{header} f{depth} (x) => (y) {{ y = Neg(x) }}"
    return model_bytes(" ".join(["(float x) => (float y) { y = test.f0(x) }", *functions, last]))


def test_memory_bounds_a_run_and_the_engine_lives_on():
    engine = stretto.load(model_bytes(FILLED), limits={"memory": 1 << 20})
    with pytest.raises(stretto.LimitError, match='the limit "memory" is 1048576'):
        engine([1 << 18])
    kept = [engine([1 << 16]) for _ in range(100)]  # results are the caller's, and do not count
    assert_same(kept[-1], np.zeros(1 << 16, np.float32))


def test_memory_is_by_default_what_the_machine_has():
    with pytest.raises(stretto.LimitError, match='the limit "memory"'):
        stretto.load(model_bytes(FILLED))([1 << 42])


def test_memory_counts_packed_weights():
    model = model_bytes("(float[8, 512] x) => (float[8, 512] y) { y = MatMul(x, w) }", w=np.eye(512, dtype=np.float32))
    x = np.ones((8, 512), np.float32)
    assert_same(stretto.load(model, limits={"memory": 2 << 20})(x), x)
    with pytest.raises(stretto.LimitError, match='"memory"'):
        stretto.load(model, limits={"memory": 1 << 20})(x)


def test_memory_counts_what_a_loop_collects():
    graph = """(int64 steps) => (float[n] y) {
        y = Loop(steps, ) <body = body (int64 i, bool on) => (bool more, float w) {
            more = Identity(on)
            w = Cast <to = 1> (i)
        }>
    }"""
    engine = stretto.load(model_bytes(graph), limits={"memory": 1 << 20})
    with pytest.raises(stretto.LimitError, match='"memory"'):
        engine(FOR_EVER)
    assert engine(3).tolist() == [0, 1, 2]


def test_memory_counts_the_tables_of_a_resize():
    graph = """(float[1, 4] x) => (float y) {
        wide = Resize <mode = "cubic"> (x, , , sizes)
        y = ReduceMax <keepdims = 0> (wide)
    }"""
    engine = stretto.load(model_bytes(graph, sizes=np.int64([1, 1 << 20])), limits={"memory": 16 << 20})
    with pytest.raises(stretto.LimitError, match='"memory"'):
        engine(np.ones((1, 4), np.float32))


@pytest.mark.parametrize(
    "node",
    [
        "MaxPool <kernel_shape = [4194305], pads = [4194304, 4194304]> (x)",
        "ConvTranspose <strides = [4194304], output_padding = [4194303]> (x, w)",
    ],
)
def test_memory_bounds_the_tables_of_a_window(node):
    graph = f"(float[1, 1, 1] x) => (float[1, 1, n] y) {{ y = {node} }}"
    engine = stretto.load(model_bytes(graph, w=np.ones((1, 1, 1), np.float32)), limits={"memory": 40 << 20})
    with pytest.raises(stretto.LimitError, match='"memory"'):
        engine(np.ones((1, 1, 1), np.float32))


def test_the_taps_of_a_window_without_channels_cost_nothing():
    side = 1 << 20
    graph = (
        f"(float[1, 0, 1, 1] x) => (float[1, 1, 1, 1] y) {{ y = Conv <pads = [{side - 1}, {side - 1}, 0, 0]> (x, w) }}"
    )
    engine = stretto.load(model_bytes(graph, w=np.ones((1, 0, side, side), np.float32)))
    assert engine(np.ones((1, 0, 1, 1), np.float32)).item() == 0


def test_inlining_counts_what_each_stage_repeats():
    shared = " ".join(f"c{i + 1} = Sin(c{i})" for i in range(60))
    stages = " ".join(f"s{i} = Add(v{i}, c60) n{i} = NonZero(s{i}) x{i} = Size(n{i})" for i in range(60))
    inputs = ", ".join(f"float[n] v{i}" for i in range(60))
    outputs = ", ".join(f"int64 x{i}" for i in range(60))
    ramp = "size = Size(v0) places = Range(zero, size, one) c0 = Cast <to = 1> (places)"
    model = model_bytes(f"({inputs}) => ({outputs}) {{ {ramp} {shared} {stages} }}", zero=np.array(0), one=np.array(1))
    with pytest.raises(stretto.LimitError, match='"inlining"'):
        stretto.load(model, disabled_rules=["all"], limits={"inlining": 1000})


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_a_border_may_be_many_times_as_wide_as_the_data(mode):
    model = make_model(f'(float[n] x, int64[2] pads) => (float[m] y) {{ y = Pad <mode = "{mode}"> (x, pads) }}')
    model.opset_import[0].version = 19
    engine = stretto.load(model.SerializeToString(), limits={"memory": 64 << 20})
    for size in (1, 2, 3, 7):
        x = np.arange(size, dtype=np.float32)
        for pads in [*itertools.product((0, 1, 2, 5, 6, 13, 40), repeat=2), (3_000_001, 5_000_003)]:
            assert_same(engine(x, pads), x[np.pad(np.arange(size), pads, mode)])
    with pytest.raises(stretto.LimitError, match='"memory"'):
        engine(x, [0, 1 << 40])


def test_caches_give_way_to_a_run():
    graph = """(float[n] x) => (float[n] y) {
        count = Size(x)
        places = Range(zero, count, one)
        factors = Cast <to = 1> (places)
        y = Mul(x, factors)
    }"""
    engine = stretto.load(model_bytes(graph, zero=np.array(0), one=np.array(1)), limits={"memory": 1 << 20})
    for size in range(15_000, 15_050):  # each plan keeps its own factors
        assert_same(engine(np.ones(size, np.float32)), np.arange(size, dtype=np.float32))


def test_verify_keeps_to_the_limits():
    np.save("x.npy", np.ones((1, 1, 100, 100), np.float32))
    model = save_model(
        "(float[1, 1, h, w] x) => (float[1, 1, a, b] y) { y = Conv <pads = [300, 300, 300, 300]> (x, x) }"
    )
    assert '"run_ms"' in command("verify", model, "x.npy", "--limit", "run_ms=1000", status=1)


def test_nesting():
    with pytest.raises(stretto.LimitError, match='nest more than 64 deep .the limit "nesting"'):
        stretto.load(calls(200, 1))
    assert stretto.load(calls(200, 1), limits={"nesting": 256})(2.0) == -2


def test_inlining():
    assert stretto.load(calls(8, 2), limits={"inlining": 1000})(2.0) == 2
    with pytest.raises(stretto.LimitError, match='more than 1000 nodes .the limit "inlining"'):
        stretto.load(calls(60, 2), limits={"inlining": 1000})


def test_inlining_holds_in_every_format():
    chain = [graph_defs.node(f"x{i + 1}", "Neg", f"x{i}") for i in range(50)]
    models = [
        graph_defs.graph(graph_defs.placeholder("x0"), *chain),
        torchscript_archives.forward("x = torch.neg(x)\n" * 50 + "return x"),
        keras_files.fixture("sequences.keras"),
    ]
    for model in models:
        with pytest.raises(stretto.LimitError, match='the limit "inlining"'):
            stretto.load(model, limits={"inlining": 10})(np.float32([1]))


def test_folding_leaves_large_work_to_the_run():
    w = np.ones((100, 100), np.float32)
    model = model_bytes("(float[100, 100] x) => (float[100, 100] y) { p = MatMul(w, w) y = Add(x, p) }", w=w)
    for limits, folded in (({}, True), ({"folding": 1000}, False)):
        engine = stretto.load(model, limits=limits)
        assert ("fold-constants" in engine.summary(as_dict=True)["rewrites"]) == folded
        assert_same(engine(w), 101 * w)


def test_decompressed():
    code = "def forward(self, x: Tensor) -> Tensor:\n  return torch.add(x, self.w)"
    entries = torchscript_archives.module_entries(code, w=np.zeros(1 << 20, np.float32))
    model = torchscript_archives.zipped(entries, compression=zipfile.ZIP_DEFLATED)
    assert stretto.load(model, limits={"decompressed": 5 << 20})(np.float32([1])).sum() == 1 << 20
    with pytest.raises(stretto.LimitError, match='unpacks to more than 1000000 bytes .the limit "decompressed"'):
        stretto.load(model, limits={"decompressed": 1_000_000})


def test_loop_iterations_are_counted_for_each_run():
    engine = counter(loop_iterations=10)
    with pytest.raises(stretto.LimitError, match='more than 10 times .the limit "loop_iterations"'):
        engine(11)
    assert [engine(10), engine(10)] == [10, 10]


def test_a_load_has_a_deadline():
    with pytest.raises(stretto.LimitError, match='after 20 ms by the limit "load_ms"'):
        stretto.load(calls(60, 2), limits={"load_ms": 20, "inlining": 1 << 40})


def test_a_run_has_a_deadline_which_its_timeout_replaces():
    engine = counter(run_ms=20, loop_iterations=FOR_EVER)
    with pytest.raises(stretto.LimitError, match='after 20 ms by the limit "run_ms"'):
        engine(FOR_EVER)
    with pytest.raises(stretto.LimitError, match="after 50 ms by the run's timeout"):
        engine.run({"steps": FOR_EVER}, timeout=0.05)
    assert engine(3, timeout=np.float32("inf")) == 3


@pytest.mark.parametrize("node", ONE_LONG_KERNEL)
@pytest.mark.parametrize(("backend", "threads"), [("cpu", 1), ("cpu", 2), ("reference", 1)])
def test_a_deadline_reaches_inside_a_kernel(node, backend, threads):
    model = model_bytes(f"(float[1, 1, h, w] x) => (float[1, 1, a, b] y) {{ {node} }}")
    with pytest.raises(stretto.LimitError, match="timeout"):
        stretto.load(model, backend=backend, threads=threads)(np.ones((1, 1, 2000, 2000), np.float32), timeout=0.3)


def test_cancel_stops_the_runs_that_have_begun_and_no_others():
    begun = threading.Semaphore(0)

    def announce(x):
        begun.release()
        return x

    model = make_model(COUNTER, **COUNTER_CONSTANTS)
    model.graph.node[0].input[0] = "announced"
    model.graph.node.insert(0, onnx.helper.make_node("Announce", ["steps"], ["announced"], domain="test"))
    operator = stretto.Operator(lambda x: x, announce)
    engine = stretto.load(model.SerializeToString(), operators={"test::Announce": operator})
    failures = []

    def run():
        with pytest.raises(stretto.CancelledError) as failure:
            engine(FOR_EVER)
        failures.append(failure)

    threads = [threading.Thread(target=run) for _ in range(2)]
    for thread in threads:
        thread.start()
        begun.acquire()
    engine.clone().cancel()
    assert not failures
    engine.cancel()
    for thread in threads:
        thread.join()
    assert len(failures) == 2
    assert engine(3) == 3


def test_limits_follow_clones_and_pickles():
    engine = counter(loop_iterations=2)
    for other in (engine.clone(), pickle.loads(pickle.dumps(engine))):
        with pytest.raises(stretto.LimitError):
            other(3)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"time": 1}, 'no limit "time"; the limits are "memory", '),
        ({"memory": 0}, "from 1 to"),
        ({"nesting": 257}, "from 1 to 256"),
        ({"memory": 1.5}, "whole numbers"),
    ],
)
def test_wrong_limits(limits, cause):
    with pytest.raises(stretto.InvalidArgumentError, match=cause):
        counter(**limits)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "1"])
def test_wrong_timeouts(timeout):
    with pytest.raises(stretto.InvalidArgumentError, match="positive number of seconds"):
        counter()(1, timeout=timeout)


def test_cli_takes_limits_with_units():
    np.save("size.npy", np.int64([1 << 18]))
    arguments = ["run", save_model(FILLED), "size.npy", "--limit"]
    command(*arguments, "memory=8MiB", "--limit", "run_ms=100000")
    assert 'the limit "memory" is 500000' in command(*arguments, "memory=500kB", status=1)
    assert "expected NAME=NUMBER" in command(*arguments, "memory", status=2)
    assert "there is no limit" in command(*arguments, "space=1", status=2)
