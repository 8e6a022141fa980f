"""f16 and bf16 on the back ends of the host: whole models, the memory of the weights, and layers kept in f32."""

import json

import numpy as np
import pytest

import stretto
from bench.suite import relative_error
from support import assert_same, make_model, model_bytes
from test_corpus import CASES, positional_arrays
from test_gpu_models import TOLERANCES, feeds_for, with_seeded_weights

HOSTS = [name for name in stretto.backends() if name in ("reference", "cpu", "onednn")]
TRAINED = [name for name in CASES if "/layer-" not in name]
# The reference is slow, so it gets small models.
ON_THE_REFERENCE = ["h5/resnet8", "keras/gesture", "torchscript/mtcnn-pnet", "onnx/silero-vad"]

every_half = pytest.mark.parametrize("precision", ["f16", "bf16"])


@every_half
@pytest.mark.parametrize(
    ("backend", "name"),
    [(host, name) for host in HOSTS for name in (ON_THE_REFERENCE if host == "reference" else TRAINED)],
)
def test_trained_models_agree_with_their_frameworks(corpus, backend, name, precision):
    case = json.loads((corpus / name / "case.json").read_text())
    engine = stretto.load(
        corpus / name / case["model"], backend=backend, precision=precision, **case.get("options", {})
    )
    inputs = zip(engine.inputs, positional_arrays(corpus / name / "inputs.npz"), strict=True)
    outputs = engine.run({port.name: array for port, array in inputs}).values()
    for actual, expected in zip(outputs, positional_arrays(corpus / name / "expected.npz"), strict=True):
        assert actual.dtype == expected.dtype
        assert relative_error(actual, expected) <= TOLERANCES[precision]


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "minilm", "bilstm"])
def test_cpu_halves_the_weights(name):
    model, feeds = with_seeded_weights(name), feeds_for(name, 0)
    wide = stretto.load(model)
    expected = wide.run(feeds)["output"]
    for precision in ("f16", "bf16"):
        engine = stretto.load(model, precision=precision)
        assert TOLERANCES["f32"] / 10 < relative_error(engine.run(feeds)["output"], expected) <= TOLERANCES[precision]
        narrow_bytes, wide_bytes = (each.summary(as_dict=True)["packed_weight_bytes"] for each in (engine, wide))
        assert 0 < narrow_bytes < 0.51 * wide_bytes  # depthwise filters stay wide


@every_half
@pytest.mark.parametrize("backend", stretto.backends())
def test_layers_are_kept_in_f32_by_name_or_kind(backend, precision):
    # Neither format can tell these from 1.
    first, second = np.float32(1.0001), np.float32(1.0002)
    identity = np.eye(4, dtype=np.float32)
    graph = "(float[n, 4] x) => (float[n, 4] y, float[n, 4] z) { y = MatMul(x, a)  z = Gemm(x, b) }"
    model = make_model(graph, a=identity * first, b=identity * second)
    for node, name in zip(model.graph.node, ["head.first", "head.second"], strict=True):
        node.name = name
    for kept, factors in [
        ([], (1, 1)),
        (["head.first"], (first, 1)),
        (["Gemm"], (1, second)),
        (["head.*"], (first, second)),
        (["matmul"], (first, second)),
    ]:
        engine = stretto.load(model.SerializeToString(), backend=backend, precision=precision, keep_f32=kept)
        for actual, factor in zip(engine(identity), factors, strict=True):
            assert_same(actual, identity * factor)


def test_narrow_weights_give_the_same_bits_on_any_number_of_threads():
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in [(85, 384), (384, 64)])
    model = model_bytes("(float[85, 384] x) => (float[85, 64] y) { y = MatMul(x, w) }", w=w)
    one, two = (stretto.load(model, precision="f16", threads=threads)(x) for threads in (1, 2))
    np.testing.assert_array_equal(one, two)
