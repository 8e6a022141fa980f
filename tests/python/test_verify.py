"""`stretto verify`: its verdict, and the layer that it blames."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import stretto
from quantized_models import CONVOLUTIONAL, PICTURE, batches, normal
from support import COMMAND, DEMO, FIXTURES, PATIENCE_SECONDS, SUM_AND_DIFFERENCE, command, report, save_model

pytestmark = pytest.mark.usefixtures("workspace")

PRODUCTS = """(float[2, 8] x) => (float[2, 8] y) {
    first = MatMul(x, a)
    soft = Sigmoid(first)
    second = MatMul(soft, b)
    third = MatMul(second, c)
    y = Softmax(third)
}"""
EYE = np.eye(8, dtype=np.float32)


def failure(*arguments) -> tuple[dict, str]:
    """Both forms of the report of a verification that fails."""
    results = [
        subprocess.run([COMMAND, "verify", *arguments, *form], capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        for form in (["--json"], [])
    ]
    assert [(result.returncode, result.stderr) for result in results] == [
        (1, "stretto: the verification has failed\n")
    ] * 2
    return json.loads(results[0].stdout), results[1].stdout


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 2e-2), ("bf16", 1e-1)])
def test_a_model_agrees_within_its_precisions_tolerance(precision, tolerance):
    found = report("verify", DEMO / "shapes.onnx", DEMO / "star.png", "--precision", precision)
    assert (found["passed"], found["tolerance"], found["first_divergence"]) == (True, tolerance, None)
    assert 0 < found["outputs"][0]["error"] < tolerance


@pytest.mark.parametrize(
    ("model", "options"), [("tensorflow/counter", []), ("version-1.stretto", ["--shape", "x=2x1x9"])]
)
def test_state_and_branches(model, options):
    assert "The outputs agree." in command("verify", FIXTURES / model, *options)


def test_the_error_is_measured_as_documented():
    model = save_model(SUM_AND_DIFFERENCE)
    np.savez("in.npz", a=np.float32([[5, 7]]), b=np.float32([[1, 2]]))
    np.savez("right.npz", difference=[[4.0, 5.0]], sum=[[6.0, 9.0]])
    np.save("wrong.npy", [[4.0, 8.0]])
    assert [o["error"] for o in report("verify", model, "in.npz", "--expect", "right.npz")["outputs"]] == [0, 0]
    found, text = failure(model, "in.npz", "--expect", "difference=wrong.npy")
    assert [(o["name"], o["error"]) for o in found["outputs"]] == [("difference", 3 / 8)]
    assert found["first_divergence"] is None
    assert "No layer diverges from reference" in text
    assert report("verify", model, "in.npz", "--expect", "difference=wrong.npy", "--tolerance", "0.4")["passed"]


def test_expected_outputs_that_do_not_fit():
    model = save_model(SUM_AND_DIFFERENCE)
    np.savez("in.npz", a=np.float32([[5, 7]]), b=np.float32([[1, 2]]))
    np.save("flat.npy", np.float32([6, 9]))
    np.save("whole.npy", np.int64([[6, 9]]))
    assert "sum: its shape is [1, 2], not [2]" in failure(model, "in.npz", "--expect", "flat.npy")[1]
    for arguments, cause in [
        (["in.npz", "--expect", "whole.npy"], 'output "sum" is float32 [1, 2], but what is expected of it is int64'),
        (["in.npz", "--expect", "total=flat.npy"], 'no output "total"; its outputs are "sum", "difference"'),
        (["in.npz", "--expect", DEMO / "star.png"], "not a picture"),
        (["--expect", "flat.npy"], "takes 2 inputs"),
    ]:
        assert cause in command("verify", model, *arguments, status=1)


@pytest.mark.parametrize("backend", ["cpu", "reference", "opencl"])
def test_the_layer_whose_weights_round_badly_is_blamed(backend):
    if backend not in stretto.backends():
        pytest.skip(f"{backend} is not usable here")
    # In bfloat16, 1001 is 1000. `soft` is 0.5 throughout, so `second` holds 0 in place of 2.
    cancelling = np.float32([1001, -1000] * 4)[:, None] * np.float32([1, 0] * 4)
    model = save_model(PRODUCTS, a=0 * EYE, b=cancelling, c=4 * EYE)
    found, text = failure(model, "--backend", backend, "--precision", "bf16")
    assert (found["first_divergence"]["name"], found["first_divergence"]["error"]) == ("second", 1)
    assert found["first_nan"] is None
    assert 'The first layer that diverges is "second" (MatMul)' in text


def test_an_overflow_is_blamed_before_the_nan_that_it_causes():
    model = save_model(PRODUCTS, a=EYE, b=np.full((8, 8), 1000, np.float32), c=100 * EYE)
    found, text = failure(model, "--backend", "reference", "--precision", "f16")
    assert (found["first_divergence"]["name"], found["first_nan"]["name"]) == ("third", "y")
    assert 'The first layer that makes a NaN is "y" (Softmax)' in text


def test_a_nan_is_followed_back_past_those_that_do_no_harm():
    graph = """(float[3] x) => (float[3] y) {
        harmless = Log(x)
        found = IsNaN(harmless)
        masked = Where(found, x, harmless)
        culprit = Sqrt(masked)
        y = Softmax(culprit)
    }"""
    model = save_model(graph)
    np.save("x.npy", np.float32([-1, 2, 3]))
    found, text = failure(model, "x.npy")
    assert (found["first_nan"]["name"], found["first_divergence"]) == ("culprit", None)
    assert "y: 3 NaNs on both sides" in text

    np.save("nans.npy", np.full(3, np.nan, np.float32))
    assert report("verify", model, "x.npy", "--expect", "nans.npy")["passed"]
    assert 'Input "x" holds a NaN.' in failure(model, "nans.npy")[1]


def test_a_layer_inside_a_loop_is_blamed():
    graph = """(float[2] x) => (float[2] y) {
        y = Loop(five, , x) <body = body (int64 i, bool on, float[2] v) => (bool more, float[2] root) {
            more = Identity(on)
            less = CumSum(v, zero)
            root = Log(less)
        }>
    }"""
    np.save("x.npy", np.float32([3, 1]))  # 1.1, 0.09, -2.4, and then NaN
    assert failure(save_model(graph, five=np.array(5), zero=np.array(0)), "x.npy")[0]["first_nan"]["name"] == "root"


def test_the_layer_whose_range_is_too_narrow_is_blamed():
    Path("model.onnx").write_bytes(CONVOLUTIONAL)
    stretto.quantize(CONVOLUTIONAL, batches(*PICTURE), save_ranges="ranges.json", progress=False)
    np.save("x.npy", normal(0, *PICTURE))
    assert report("verify", "model.onnx", "x.npy", "--ranges", "ranges.json")["tolerance"] == 0.1
    layers = failure("model.onnx", "x.npy", "--ranges", "ranges.json", "--tolerance", "1e-6")[0]["layers"]
    convolutions = [layer for layer in layers if layer["operator"] == "quantized_conv"]
    assert len(convolutions) == 4
    assert all(1e-4 < layer["error"] < 0.1 for layer in convolutions)

    np.save("x.npy", 20 * normal(0, *PICTURE))
    assert failure("model.onnx", "x.npy", "--ranges", "ranges.json")[0]["first_divergence"]["name"] == "stem"


def test_a_norm_that_smoothing_has_scaled_is_not_blamed():
    gains = np.float32([300] + [1] * 31)
    graph = (
        "(float[n, s, 32] x) => (float[n, s, 32] y) { normed = LayerNormalization(x, gains)  y = MatMul(normed, w) }"
    )
    model = save_model(graph, gains=gains, w=normal(1, 32, 32) / gains[:, None])
    engine = stretto.quantize(model, batches(2, 16, 32), save_ranges="ranges.json", progress=False)
    assert "smoothed" in engine.quantization_report()
    found, _ = failure(model, "--shape", "x=2x16x32", "--ranges", "ranges.json", "--tolerance", "1e-4")
    assert (found["first_divergence"]["name"], found["first_divergence"]["operator"]) == ("y", "quantized_matmul")


def test_pixels_do_not_hide_a_wrong_score():
    graph = """(float[1, 2, 4] boxes, float[1, 1, 2] scores) => (float[n, 5] found) {
        kept = NonMaxSuppression(boxes, scores, two)
        numbers = Gather <axis = 1> (kept, two)
        column = Transpose <perm = [0, 2, 1]> (scores)
        batch = Concat <axis = 2> (boxes, column)
        rows = Gather(batch, zero)
        found = Gather(rows, numbers)
    }"""
    model = save_model(graph, two=np.array(2), zero=np.array(0))
    boxes = np.float32([[0, 0, 100, 100], [200, 200, 1000, 1000]])
    np.savez("in.npz", boxes=boxes[None], scores=np.float32([[[1, 0.5]]]))
    np.save("wrong.npy", np.c_[boxes, [1, 0.45]])
    assert failure(model, "in.npz", "--expect", "wrong.npy")[0]["outputs"][0]["error"] == pytest.approx(0.05)
