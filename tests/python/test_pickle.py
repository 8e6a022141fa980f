"""An engine pickles, with its weights and options."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import stretto
from support import DEMO, assert_same, in_fresh_process, model_bytes, save_model

pytestmark = pytest.mark.usefixtures("workspace")

MODELS = Path(__file__).parents[1] / "api" / "fixtures"
WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2)
DENSE = "(float[n, 3] x) => (float[n, 2] y) { y = MatMul(x, w) }"


def again(engine: stretto.Engine) -> stretto.Engine:
    return pickle.loads(pickle.dumps(engine))


def run_pickled(path: str) -> None:
    x = np.arange(15, dtype=np.float32).reshape(5, 3)
    assert_same(pickle.loads(Path(path).read_bytes())(x), x @ WEIGHTS)


def test_pickle_needs_neither_the_file_nor_the_process():
    Path("engine.pickle").write_bytes(pickle.dumps(stretto.load(save_model(DENSE, w=WEIGHTS))))
    Path("model.onnx").unlink()
    in_fresh_process(run_pickled, "engine.pickle")


def test_pickle_keeps_the_options():
    silu = model_bytes("(float[n] x) => (float[n] y) { s = Sigmoid(x) y = Mul(x, s) }")
    engine = stretto.load(silu, "reference", "f16", 3, shapes={"x": [4]}, disabled_rules=iter(["fuse-silu"]))
    summary = again(again(engine.clone())).summary(as_dict=True)
    assert (summary["backend"], summary["precision"], summary["threads"]) == ("reference", "f16", 3)
    assert summary["inputs"][0]["shape"] == [4]
    assert "fuse-silu" not in summary["rewrites"]


def test_quantised_engine_stays_quantised():
    images = np.random.default_rng(0).random((4, 3, 32, 32), np.float32)
    engine = stretto.quantize(DEMO / "shapes.onnx", [{"image": images}], progress=False)
    assert "quantized_conv" in again(engine).summary()
    assert_same(again(engine)(images), engine(images))


def test_state_starts_afresh():
    engine = stretto.load(MODELS / "history.pt")
    engine([1.0], [0])
    assert again(engine)([2.0], [0])[0].tolist() == [0, 2]


def test_what_no_engine_file_holds_is_refused():
    with pytest.raises(stretto.InvalidArgumentError, match="run it once"):
        pickle.dumps(stretto.load(MODELS / "twice.pt"))
    same = stretto.Operator(lambda x: x, lambda x: x)
    engine = stretto.load(
        model_bytes("(float[2] x) => (float[2] y) { y = test.Same(x) }"), operators={"test::Same": same}
    )
    with pytest.raises(stretto.UnsupportedError, match="Same"):
        pickle.dumps(engine)
