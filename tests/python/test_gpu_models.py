"""The benchmark's networks run wholly on a device, and agree there with `cpu`, which agrees with their frameworks."""

import functools
import lzma
from pathlib import Path

import numpy as np
import onnx
import pytest

import stretto
from bench.suite import EXPORTED, SUITE, relative_error, token_feeds

SKELETONS = Path(__file__).parent / "fixtures" / "skeletons"
TOLERANCES = {"f32": 1e-4, "f16": 2e-2, "bf16": 1e-1}
DEVICES = [name for name in stretto.backends() if name in ("cuda", "opencl")]
CASES = [(name, "f32") for name in EXPORTED]
CASES += [(name, precision) for name in ("resnet18", "mobilenet_v2", "minilm") for precision in ("f16", "bf16")]

pytestmark = pytest.mark.filterwarnings("error")  # a library's kernel that is dropped gives one


@functools.lru_cache(maxsize=1)
def with_seeded_weights(name):
    model = onnx.load_from_string(lzma.decompress((SKELETONS / f"{name}.onnx.xz").read_bytes()))
    rng = np.random.default_rng(0)
    for weight in model.graph.initializer:
        if weight.doc_string:
            mean, deviation = map(float, weight.doc_string.split())
            uniform = rng.random(tuple(weight.dims), dtype=np.float32) - 0.5
            weight.raw_data = (uniform * (deviation * 12**0.5) + mean).tobytes()
    return model.SerializeToString()


def feeds_for(name, seed):
    if not SUITE[name].free_axes:
        return SUITE[name].feeds(seed)
    feeds = token_feeds(np.random.default_rng(seed), length=19, batch=2)
    feeds["attention_mask"][1, 11:] = 0
    return feeds


@pytest.mark.parametrize("backend", DEVICES)
@pytest.mark.parametrize(("name", "precision"), sorted(CASES))
def test_runs_with_no_node_on_the_cpu(name, precision, backend):
    model, feeds = with_seeded_weights(name), feeds_for(name, 0)
    on_cpu = stretto.load(model)
    expected = on_cpu.run(feeds)["output"]
    moved = relative_error(on_cpu.run(feeds_for(name, 1))["output"], expected)
    assert moved > 10 * TOLERANCES["f32"], "the output hardly depends on the input"

    engine = stretto.load(model, backend=backend, precision=precision)
    assert list(engine.summary(as_dict=True)["operators"]) == [backend]
    error = relative_error(engine.run(feeds)["output"], expected)
    print(f"{name} {precision}: {error:.1e}, where another input moves the output by {moved:.1e}")
    assert error <= TOLERANCES[precision]
    assert precision == "f32" or error > TOLERANCES["f32"] / 10, "the precision was not lowered"
