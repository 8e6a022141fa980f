"""The drop-ins for ONNX Runtime and Paddle Inference. tests/frameworks and tests/paddle compare them with those."""

import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import stretto
from stretto.compat import onnxruntime, paddle
from support import (
    COUNTER,
    COUNTER_CONSTANTS,
    PATIENCE_SECONDS,
    SUM_AND_DIFFERENCE,
    assert_same,
    make_model,
    model_bytes,
    save_model,
)

pytestmark = pytest.mark.usefixtures("workspace")

PADDLE_MODELS = Path(__file__).parents[1] / "api" / "paddle" / "fixtures"
SILU = "(float[n] x) => (float[n] y) { s = Sigmoid(x) y = Mul(x, s) }"
A, B = np.float32([[1, 2], [3, 4]]), np.float32([[10, 20], [30, 40]])

# ---- ONNX Runtime ----


def test_session_runs_the_outputs_asked_for():
    session, feeds = onnxruntime.InferenceSession(save_model(SUM_AND_DIFFERENCE)), {"a": A, "b": B}
    assert_same(np.stack(session.run(None, feeds)), np.stack([A + B, A - B]))
    assert_same(np.stack(session.run(["difference", "sum"], feeds)), np.stack([A - B, A + B]))
    with pytest.raises(stretto.InvalidArgumentError, match="no output 'product'.*difference"):
        session.run(["product"], feeds)
    with pytest.raises(stretto.Error, match="terminate"):
        session.run(None, feeds, onnxruntime.RunOptions(terminate=True))

    answers = queue.Queue()
    session.run_async(None, {"a": A}, lambda *answer: answers.put(answer), "mine")
    results, user_data, error = answers.get(timeout=PATIENCE_SECONDS)
    assert (results, user_data, '"b"' in error) == ([], "mine", True)


def test_terminate_stops_the_runs_with_those_options_and_no_others():
    begun, go_on, answers = threading.Semaphore(0), threading.Event(), queue.Queue()

    def wait(steps):
        begun.release()
        go_on.wait(PATIENCE_SECONDS)
        return steps

    model = make_model(COUNTER, **COUNTER_CONSTANTS)
    model.graph.node[0].input[0] = "awaited"
    model.graph.node.insert(0, onnx.helper.make_node("Wait", ["steps"], ["awaited"], domain="test"))
    operators = {"test::Wait": stretto.Operator(lambda steps: steps, wait)}
    session = onnxruntime.InferenceSession(model.SerializeToString(), operators=operators)
    options = {"stopped": onnxruntime.RunOptions(), "spared": onnxruntime.RunOptions()}
    for name, own in options.items():
        session.run_async(None, {"steps": 100}, lambda y, name, error: answers.put((name, y, error)), name, own)
        assert begun.acquire(timeout=PATIENCE_SECONDS)
    options["stopped"].terminate = True
    go_on.set()
    outcomes = sorted(answers.get(timeout=PATIENCE_SECONDS) for _ in options)
    assert outcomes == [("spared", [100], ""), ("stopped", [], "interrupted")]
    options["stopped"].terminate = False
    assert session.run(None, {"steps": 3}, options["stopped"]) == [3]


def test_run_async_answers_whatever_goes_wrong():
    session, answers = onnxruntime.InferenceSession(model_bytes(SILU)), queue.Queue()
    session.run_async(None, {"x": [1.0]}, lambda *answer: answers.put(answer), None, "no options")
    assert "terminate" in answers.get(timeout=PATIENCE_SECONDS)[2]


def test_session_describes_the_model_in_the_files_words():
    model = make_model(
        "(double[n, ?, 2] x, double[2] w) => (double[?, k] y) { s = Add(x, w) y = Flatten(s) }", w=np.ones(2)
    )
    model.producer_name, model.producer_version, model.model_version = "a tool", "1.2", -3
    model.metadata_props.add(key="format", value="the author's own")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert session.get_inputs() == [onnxruntime.NodeArg("x", "tensor(double)", ["n", None, 2])]
    assert session.get_outputs() == [onnxruntime.NodeArg("y", "tensor(double)", ["n", "k"])]
    assert session.get_modelmeta() == onnxruntime.ModelMetadata(
        "a tool", "graph", version=-3, custom_metadata_map={"format": "the author's own"}
    )


def test_session_opens_other_formats():
    stretto.load(model_bytes(SUM_AND_DIFFERENCE)).save("model.stretto")
    assert onnxruntime.InferenceSession("model.stretto").get_inputs()[0].shape == ["n", 2]
    options = onnxruntime.SessionOptions()
    options.add_free_dimension_override_by_name("n", 5)
    assert onnxruntime.InferenceSession("model.stretto", options).get_inputs()[0].shape == [5, 2]
    session = onnxruntime.InferenceSession(PADDLE_MODELS / "classifier")
    assert session.get_modelmeta().custom_metadata_map["format"] == "paddle"


def test_session_leaves_a_damaged_file_to_the_load():
    content = model_bytes(SUM_AND_DIFFERENCE)
    for source in ["absent.onnx", b"\xff" * 20, *(content[:size] for size in range(0, len(content) // 2, 7))]:
        with pytest.raises(stretto.InvalidModelError):
            onnxruntime.InferenceSession(source)


def test_session_options():
    def summary(options=None, **keywords):
        return onnxruntime.InferenceSession(model_bytes(SILU), options, **keywords).engine.summary(as_dict=True)

    options = onnxruntime.SessionOptions(3, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)
    options.add_free_dimension_override_by_name("n", 5)
    chosen = summary(options)
    assert (chosen["threads"], chosen["rewrites"], chosen["inputs"][0]["shape"]) == (3, {}, [5])
    assert "fuse-silu" in summary()["rewrites"]
    assert summary(backend="reference")["backend"] == "reference"
    for refused in ({"enable_profiling": True}, {"optimized_model_filepath": "out.onnx"}):
        with pytest.raises(stretto.UnsupportedError, match=next(iter(refused))):
            summary(onnxruntime.SessionOptions(**refused))


def test_session_takes_the_first_provider_that_is_there():
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session = onnxruntime.InferenceSession(model_bytes(SILU), providers=["CoreMLExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"] == onnxruntime.get_available_providers()[-1:]
    if "onednn" in stretto.backends():
        session.set_providers(["DnnlExecutionProvider"], [{"use_arena": 1}])
        assert session.engine.summary(as_dict=True)["backend"] == "onednn"
        assert session.get_provider_options() == {
            "DnnlExecutionProvider": {"use_arena": "1"},
            "CPUExecutionProvider": {},
        }


# ---- Paddle Inference ----


def predict(predictor: paddle.Predictor, *arrays: np.ndarray) -> list[np.ndarray]:
    for name, array in zip(predictor.get_input_names(), arrays, strict=True):
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


def test_predictor_takes_its_model_in_every_way():
    folder = PADDLE_MODELS / "classifier"
    program, params = (folder / "model").read_bytes(), (folder / "params").read_bytes()
    in_memory = paddle.Config()
    in_memory.set_model_buffer(program, len(program), params, len(params))
    Path("m").mkdir()
    Path("m/net.pdmodel").write_bytes(program)
    Path("m/net.pdiparams").write_bytes(params)
    files = paddle.Config(folder / "model", folder / "params")

    image = np.linspace(-1, 1, 3 * 16 * 16, dtype=np.float32).reshape(1, 3, 16, 16)
    for config in (paddle.Config(folder), files, paddle.Config(files), in_memory, paddle.Config("m", "net")):
        assert_same(*predict(paddle.create_predictor(config), image), stretto.load(folder)(image))
    with pytest.raises(stretto.InvalidArgumentError, match="names no model"):
        paddle.create_predictor(paddle.Config())


def test_handles_keep_copies_and_clones_have_their_own():
    pool = paddle.PredictorPool(paddle.Config(save_model(SUM_AND_DIFFERENCE)), 2)
    first, second = pool.retrieve(0), pool.retrieve(1)
    total = first.get_output_handle("sum")
    predict(first, given := A.copy(), B)[0][...] = 0
    given[...] = 0
    assert_same(second.run([B, B])[0], B + B)
    assert_same(total.copy_to_cpu(), A + B)
    first.run()
    assert_same(total.copy_to_cpu(), A + B)
    assert (total.shape(), total.type()) == ([2, 2], paddle.DataType.FLOAT32)


def test_failed_run_leaves_no_outputs():
    predictor = paddle.create_predictor(paddle.Config(save_model(SUM_AND_DIFFERENCE)))
    with pytest.raises(stretto.BadInputError, match='"a" holds nothing'):
        predictor.run()
    predict(predictor, A, B)
    predictor.get_input_handle("b").reshape([3, 2])
    with pytest.raises(stretto.BadInputError, match="holds 4 elements"):
        predictor.run()
    with pytest.raises(stretto.BadInputError, match="run the predictor"):
        predictor.get_output_handle("sum").copy_to_cpu()
    with pytest.raises(stretto.InvalidArgumentError, match="no input 'sum'"):
        predictor.get_input_handle("sum")


def test_lod_goes_in_and_comes_out():
    predictor = paddle.create_predictor(paddle.Config(PADDLE_MODELS / "sequences" / "model"))
    words = np.arange(10, dtype=np.float32).reshape(5, 2)
    predictor.get_input_handle("words").set_lod([[0, 2, 5]])
    assert_same(predict(predictor, words)[0], np.stack([words[:2].sum(0), words[2:].sum(0)]))
    assert [predictor.get_output_handle(name).lod() for name in predictor.get_output_names()] == [[], [[0, 2, 5]]]


def summary_with(**switches) -> dict:
    config = paddle.Config(save_model(SILU))
    for name, arguments in switches.items():
        getattr(config, name)(*arguments)
    return paddle.create_predictor(config).engine.summary(as_dict=True)


def test_switches():
    plain = summary_with(enable_memory_optim=[], delete_pass=["conv_transpose_eltwiseadd_bn_fuse_pass"])
    assert (plain["backend"], plain["threads"], "fuse-silu" in plain["rewrites"]) == ("cpu", 1, True)
    assert summary_with(set_cpu_math_library_num_threads=[3])["threads"] == 3
    assert summary_with(switch_ir_optim=[False])["rewrites"] == {}
    assert "fuse-silu" not in summary_with(delete_pass=["fuse-silu"])["rewrites"]
    assert summary_with(enable_mkldnn_bfloat16=[], set_bfloat16_op=[{"conv2d"}])["precision"] == "bf16"
    mkldnn = summary_with(enable_mkldnn=[], disable_glog_info=[])
    assert mkldnn["backend"] == ("onednn" if "onednn" in stretto.backends() else "cpu")
    summary_with(switch_ir_debug=[], set_optim_cache_dir=["cache"])
    assert list(Path("cache/ir_debug").iterdir())
    with pytest.warns(RuntimeWarning, match="no layer runs in it"):
        summary_with(enable_mkldnn_int8=[])
    with pytest.raises(stretto.UnsupportedError, match="CPUs and GPUs only"):
        summary_with(enable_xpu=[])


def test_gpu_switches(monkeypatch):
    config = paddle.Config()
    with pytest.warns(RuntimeWarning, match="call enable_use_gpu first"):
        config.enable_tensorrt_engine()
    config.enable_use_gpu(100, 1)
    config.enable_tensorrt_engine(workspace_size=1024, precision_mode=paddle.PrecisionType.Half)
    monkeypatch.setenv("STRETTO_PADDLE_GPU", "opencl")
    rows = dict(line.split(maxsplit=1) for line in config.summary().splitlines())
    assert (rows["backend"], rows["precision"], rows["workspace_limit"]) == ("opencl:1", "f16", "1024")
