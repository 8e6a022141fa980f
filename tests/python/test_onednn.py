"""The onednn back end on whole networks, and as a guest in the process."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import stretto
from bench.suite import relative_error
from quantized_models import CONVOLUTIONAL, PICTURE, batches, expected
from support import assert_same, in_fresh_process, model_bytes
from test_gpu_models import feeds_for, with_seeded_weights
from test_process import LAYER, assert_layer_runs, load_layer, other_threads, rows

pytestmark = [
    pytest.mark.skipif(
        "onednn" not in stretto.backends() and not os.environ.get("STRETTO_REQUIRE_ONEDNN"),
        reason="there is no onednn back end",
    ),
    pytest.mark.filterwarnings("error"),  # a layer that falls to cpu gives one
]


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "minilm"])
def test_takes_every_layer_with_weights(name):
    model, feeds = with_seeded_weights(name), feeds_for(name, 0)
    engine = stretto.load(model, backend="onednn")
    assert relative_error(engine.run(feeds)["output"], stretto.load(model).run(feeds)["output"]) <= 1e-4
    summary = engine.summary(as_dict=True)
    assert list(summary["operators"]) == ["cpu", "onednn"]
    assert not {"conv", "matmul"} & set(summary["operators"]["cpu"])
    assert not summary["warnings"]


@pytest.mark.parametrize(("precision", "feature"), [("bf16", "avx512_bf16"), ("int8", "vnni")])
def test_takes_narrow_layers_where_the_processor_has_their_arithmetic(precision, feature):
    data, options = batches(*PICTURE), {"backend": "onednn", "precision": precision}
    if precision == "int8":
        engine = stretto.quantize(CONVOLUTIONAL, data, progress=False, **options)
    else:
        engine = stretto.load(CONVOLUTIONAL, **options)
    assert 1e-4 < relative_error(engine(data[0]["x"]), expected(CONVOLUTIONAL, data[0])) < 0.03
    if "ONEDNN_MAX_CPU_ISA" not in os.environ:
        kernels = engine.profile(data[0], runs=1)
        assert (f"onednn_conv_{precision}" in kernels) == (feature in Path("/proc/cpuinfo").read_text())


def test_concurrent_runs_give_their_serial_results():
    engine = load_layer(backend="onednn", threads=2, plan_cache_capacity=4)
    counts = [1, 300, 7, 0, 64, 129, 2, 511] * 4
    serial = {count: engine(rows(count)) for count in counts}
    with ThreadPoolExecutor(4) as pool:
        for count, result in zip(counts, pool.map(lambda count: engine(rows(count)), counts), strict=True):
            assert_same(result, serial[count])


def check_threads():
    drivers = other_threads()  # those that an OpenCL driver has started
    assert_layer_runs(load_layer(backend="onednn", threads=1))
    assert other_threads() == drivers
    engine = load_layer(backend="onednn", threads=3)
    assert_layer_runs(engine)
    workers = other_threads()
    assert len(workers - drivers) == 2
    assert_layer_runs(load_layer(threads=3))
    assert other_threads() == workers
    if (child := os.fork()) == 0:
        assert_layer_runs(engine, 300)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_runs_on_strettos_own_threads_and_after_a_fork():
    in_fresh_process(check_threads)


def check_memory_levels_off():
    def resident_mib_after(widths):
        for width in widths:
            engine(np.zeros((1, 8, 3, width), np.float32))
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    graph = "(float[1, 8, 3, w] x) => (float[1, 8, 1, v] y) { y = Conv(x, f) }"
    engine = stretto.load(model_bytes(graph, f=np.ones((8, 8, 3, 3), np.float32)), backend="onednn", threads=1)
    before = resident_mib_after([1200])
    settled = resident_mib_after(range(1200, 900, -1))
    assert resident_mib_after(range(900, 300, -1)) - settled < (settled - before) / 2


def test_memory_levels_off_however_many_shapes_arrive():
    in_fresh_process(check_memory_levels_off)


def check_f32_is_exact():
    engine = stretto.load(model_bytes(LAYER, w=np.eye(256, dtype=np.float32)), backend="onednn")
    x = np.full((64, 256), 1.001, np.float32)
    assert_same(engine(x), x)


def test_the_environment_cannot_lower_the_precision(monkeypatch):
    monkeypatch.setenv("ONEDNN_DEFAULT_FPMATH_MODE", "any")
    in_fresh_process(check_f32_is_exact)
