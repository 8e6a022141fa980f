"""An engine is a good guest in its process: paths, threads, fork, affinity, memory and the floating-point mode."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import stretto
from bench.suite import relative_error
from support import assert_same, command, in_fresh_process, make_model, model_bytes

WEIGHTS = np.random.default_rng(0).standard_normal((256, 256), dtype=np.float32)
LAYER = "(float[n, 256] x) => (float[n, 256] z) { y = MatMul(x, w)  z = Relu(y) }"


def load_layer(**options):
    """A model with enough work to share between threads."""
    return stretto.load(model_bytes(LAYER, w=WEIGHTS), **options)


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 256), dtype=np.float32)


def assert_layer_runs(engine, count=512):
    assert relative_error(engine(rows(count)), np.maximum(rows(count).astype(np.float64) @ WEIGHTS, 0)) < 1e-5


def other_threads():
    return {int(task.name) for task in Path("/proc/self/task").iterdir()} - {threading.get_native_id()}


@pytest.mark.parametrize(
    "name", ["my model.onnx", "modèle 模型.onnx", "MODEL.ONNX", "model", "model.pb", "a=b\udcff.onnx"]
)
def test_any_file_name(workspace, name):
    (workspace / name).write_bytes(model_bytes(LAYER, w=WEIGHTS))
    assert_layer_runs(stretto.load(workspace / name), 1)
    command("inspect", name)


def test_a_small_file_may_be_overwritten_once_it_is_loaded(workspace):
    (workspace / "model.onnx").write_bytes(model_bytes(LAYER, w=WEIGHTS))
    engine = stretto.load(workspace / "model.onnx")
    (workspace / "model.onnx").write_bytes(model_bytes(LAYER, w=-WEIGHTS))
    assert_layer_runs(engine, 1)


def test_links_of_a_hugging_face_cache(workspace):
    snapshot, blobs = workspace / "snapshots" / "main", workspace / "blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    onnx.save(make_model(LAYER, w=WEIGHTS), snapshot / "model.onnx", save_as_external_data=True, location="model.data")
    for name, blob in (("model.onnx", "1f"), ("model.data", "2e")):
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    assert_layer_runs(stretto.load(snapshot / "model.onnx"), 1)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_concurrent_runs_give_their_serial_results(threads):
    engine = load_layer(threads=threads, plan_cache_capacity=4)
    counts = [1, 300, 7, 0, 64, 129, 2, 511] * 8
    serial = {count: engine(rows(count)) for count in counts}
    engines = [engine, engine.clone(), engine.clone()]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: engines[i % 3](rows(counts[i])), range(len(counts)))
    for count, result in zip(counts, results, strict=True):
        assert_same(result, serial[count])


def check_lock_is_released():
    sys.setswitchinterval(1e6)  # so that this thread gives the interpreter lock up only where it means to
    data, x, engine = model_bytes(LAYER, w=WEIGHTS), rows(2048), load_layer(threads=1)
    for action in (lambda: engine(x), lambda: stretto.load(data)):
        gate, done = threading.Event(), []
        threading.Thread(target=lambda gate=gate, done=done: done.append(gate.wait())).start()
        gate.set()
        while not done:
            action()


def test_load_and_run_release_the_interpreter_lock():
    in_fresh_process(check_lock_is_released)


def check_fork():
    engine = load_layer(threads=2)
    assert_layer_runs(engine)
    if (child := os.fork()) == 0:
        assert_layer_runs(engine)
        assert_layer_runs(engine, 300)
        assert_layer_runs(load_layer(threads=2))
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert_layer_runs(engine)


def test_a_child_runs_the_engine_that_its_parent_ran():
    in_fresh_process(check_fork)


def check_workers_sleep():
    def activity():
        """Each worker's state, and how often it has been switched out."""
        reports = [Path(f"/proc/self/task/{task}/status").read_text().splitlines() for task in other_threads()]
        return [line for report in reports for line in report if "State" in line or "ctxt_switches" in line]

    engine = load_layer(threads=2)
    assert_layer_runs(engine)
    assert other_threads()
    before = None
    while (now := activity()) != before or any("running" in line for line in now):
        before = now
        time.sleep(0.2)


def test_idle_workers_sleep():
    in_fresh_process(check_workers_sleep)


def check_affinity(core_count):
    allowed = set(sorted(os.sched_getaffinity(0))[:core_count])
    os.sched_setaffinity(0, allowed)
    engine = load_layer()
    assert_layer_runs(engine)
    assert len(other_threads()) < len(allowed)
    assert all(os.sched_getaffinity(task) == allowed for task in [0, *other_threads()])


@pytest.mark.parametrize("core_count", [1, 2])
def test_threads_follow_the_affinity_mask_and_are_not_pinned(core_count):
    in_fresh_process(check_affinity, core_count)


def check_memory_levels_off():
    def resident_mib_after(counts):
        for count in counts:
            engine(x[:count])
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    chain = " ".join(f"v{i + 1} = Softmax <axis = {i % 2}> (v{i})" for i in range(40))
    engine = stretto.load(model_bytes(f"(float[n, 2] v0) => (float[n, 2] v40) {{ {chain} }}"), threads=1)
    x = np.ones((2000, 2), np.float32)
    settled = resident_mib_after(range(2000, 1800, -1))
    assert resident_mib_after(range(1800, 0, -1)) < settled + 2


def test_memory_levels_off_however_many_shapes_arrive():
    in_fresh_process(check_memory_levels_off)


def test_denormals_still_work_after_a_run():
    engine = stretto.load(model_bytes(LAYER, w=np.full((256, 256), 1e-40, np.float32)))
    assert np.abs(engine(rows(512))).max() < 1e-37
    assert (np.uint32([4]).view(np.float32) / np.float32(2)).view(np.uint32).tolist() == [2]


def test_precision_is_not_lowered_unasked():
    engine = stretto.load(model_bytes(LAYER, w=np.eye(256, dtype=np.float32)))
    x = np.full((64, 256), 1.001, np.float32)
    assert_same(engine(x), x)


def test_sizes_computed_in_the_graph_follow_the_input():
    graph = """(float[n, h, w] x) => (float[n, m] y) {
        shape = Shape(x)
        batch = Gather(shape, first)
        flat = Concat <axis = 0> (batch, rest)
        y = Reshape(x, flat)
    }"""
    engine = stretto.load(model_bytes(graph, first=np.int64([0]), rest=np.int64([-1])))
    for shape in [(1, 2, 3), (4, 1, 5), (1, 2, 3), (2, 0, 7)]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        assert_same(engine(x), x.reshape(shape[0], shape[1] * shape[2]))
