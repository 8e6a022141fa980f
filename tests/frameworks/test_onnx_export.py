"""What Stretto exports passes ONNX's checker, and gives the right outputs in ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import export_cases
import paddle_corpus
import quantized_models
import stretto
import test_corpus
from bench import paddle_models
from bench.suite import corpus_path, relative_error, token_feeds
from export_cases import Runner, check_case, exported, outputs_of
from quantized_models import normal
from support import make_model
from test_gpu_models import with_seeded_weights

STATEFUL = {"torchscript/silero-vad"}
# These have an output that is a sigmoid near 0 throughout, where ONNX Runtime's is accurate only to about 1e-7.
FAINT = {"onnx/yunet", "ppocr-v3-det"}


def in_onnx_runtime(path: Path, optimise: bool = True) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def spell_out_sigmoids(path: Path) -> None:
    model = onnx.load(path)
    nodes = [onnx.helper.make_node("Constant", [], ["one"], value_float=1.0)]
    for node in model.graph.node:
        if node.op_type != "Sigmoid":
            nodes.append(node)
            continue
        (x,), (y,) = node.input, node.output
        steps = (
            ("Neg", [x], f"{y}1"),
            ("Exp", [f"{y}1"], f"{y}2"),
            ("Add", [f"{y}2", "one"], f"{y}3"),
            ("Reciprocal", [f"{y}3"], y),
        )
        nodes += [onnx.helper.make_node(kind, inputs, [output]) for kind, inputs, output in steps]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, path)


def corpus(relative: str) -> Path:
    return corpus_path(relative) or pytest.skip("STRETTO_CORPUS does not name the corpus folder")


@pytest.fixture
def file(tmp_path) -> Path:
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("name", export_cases.CASES)
def test_case(name, file):
    check_case(export_cases.CASES[name], file, in_onnx_runtime)


@test_corpus.every_case
def test_corpus_case(name, file):
    folder = corpus(name)
    case = json.loads((folder / "case.json").read_text())
    inputs = test_corpus.positional_arrays(folder / "inputs.npz")
    engine = stretto.load(folder / case["model"], **case.get("options", {}))
    outputs_of(engine, *inputs)
    if name in STATEFUL:
        with pytest.raises(stretto.UnsupportedError, match="cannot keep state"):
            engine.export(file)
        return
    model = exported(engine, file)
    assert [port.name for port in model.graph.input] == [port.name for port in engine.inputs]
    assert [port.name for port in model.graph.output] == [port.name for port in engine.outputs]
    if name in FAINT:
        spell_out_sigmoids(file)
    test_corpus.assert_agrees(in_onnx_runtime(file)(*inputs), folder, case)


@pytest.mark.parametrize("name", paddle_models.MODELS)
def test_paddle_case(name, file):
    """No outputs are stored for these. `make test-paddle` compares the engine's with Paddle's."""
    program, params = paddle_corpus.files(name, corpus(f"paddle/{name}"), file.parent)
    (port,) = stretto.load(program, params=params).inputs
    engine = stretto.load(program, params=params, shapes={port.name: [-1, 3, -1, -1]})
    exported(engine, file)
    if name in FAINT:
        spell_out_sigmoids(file)
    run = in_onnx_runtime(file)
    for size in paddle_corpus.SIZES[name]:
        image = paddle_models.MODELS[name].image(corpus("photos/astronaut.png"), size)
        for actual, wanted in zip(run(image), outputs_of(engine, image), strict=True):
            is_detections = wanted.ndim == 2 and wanted.shape[1] == 6
            for column, wanted_column in zip(actual.T, wanted.T, strict=True) if is_detections else [(actual, wanted)]:
                assert relative_error(column, wanted_column) <= 1e-4


def tokens(seed: int, length: int, batch: int) -> dict[str, np.ndarray]:
    feeds = token_feeds(np.random.default_rng(seed), length=length, batch=batch)
    feeds["attention_mask"][-1, length // 2 :] = 0
    return feeds


def test_a_transformer_keeps_its_free_sizes(file):
    source = file.with_name("source.onnx")
    source.write_bytes(with_seeded_weights("minilm"))
    engine = stretto.load(source)
    exported(engine, file)
    ours, theirs = in_onnx_runtime(file), in_onnx_runtime(source)
    for length, batch in ((19, 2), (5, 3)):
        inputs = [tokens(0, length, batch)[port.name] for port in engine.inputs]
        for actual, wanted in zip(ours(*inputs), theirs(*inputs), strict=True):
            assert relative_error(actual, wanted) <= 1e-4


@pytest.mark.parametrize("optimise", [False, True], ids=["in floats", "on integers"])
def test_a_quantised_network(optimise, file):
    engine = stretto.quantize(quantized_models.CONVOLUTIONAL, quantized_models.batches(*quantized_models.PICTURE))
    exported(engine, file)
    x = normal(0, 5, *quantized_models.PICTURE[1:])
    assert relative_error(in_onnx_runtime(file, optimise)(x)[0], engine(x)) <= 2 / 255


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_rounded_weights_stay_integers(weights, file):
    matrix = normal(0, 256, 64)
    model = make_model("(float[n, t, 256] x) => (float[n, t, 64] y) { y = MatMul(x, w) }", w=matrix)
    engine = stretto.load(model.SerializeToString(), weights=weights, backend="reference")
    exported(engine, file)
    assert file.stat().st_size < matrix.nbytes / 3
    x = normal(1, 2, 3, 256)
    assert relative_error(in_onnx_runtime(file, optimise=False)(x)[0], engine(x)) <= 1e-5


def test_weights_past_two_gigabytes_go_beside_the_model(file):
    shape = (2**19 + 1, 1024)
    table = np.memmap(file.with_name("table"), np.float32, "w+", shape=shape)  # The file is nearly all hole.
    table[[0, -1]] = rows = normal(0, 2, shape[1])
    table.flush()
    model = make_model("(int64[n] i) => (float[n, 1024] y) { r = Gather(table, i)  y = Mul(r, w) }", w=rows[0])
    weight = model.graph.initializer.add(name="table", dims=shape, data_type=onnx.TensorProto.FLOAT)
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="table")
    file.with_name("source.onnx").write_bytes(model.SerializeToString())

    stretto.load(file.with_name("source.onnx")).export(file)
    (data,) = file.parent.glob("model.onnx.*.data")
    try:
        onnx.checker.check_model(file, full_check=True)
        for run in (in_onnx_runtime(file), lambda i: [stretto.load(file)(i)]):
            np.testing.assert_array_equal(run(np.array([0, shape[0] - 1]))[0], rows * rows[0])
    finally:
        data.unlink()
