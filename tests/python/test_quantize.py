"""Calibration, its report and the accuracy guard, from Python."""

import json
import weakref

import numpy as np
import pytest

import stretto
from quantized_models import CONVOLUTIONAL, IDENTITY, LOPSIDED, PICTURE, batches, error, expected, normal, one_layer
from support import FIXTURES, SUM_AND_DIFFERENCE, assert_same, model_bytes


def quantize(model, data, *method, **options):
    return stretto.quantize(model, data, *method, progress=False, **options)


def layers_of(engine) -> dict[str, dict]:
    return {layer["name"]: layer for layer in engine.quantization_report(as_dict=True)["layers"]}


def operators_of(engine) -> dict[str, int]:
    return engine.summary(as_dict=True)["operators"]["cpu"]


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy"])
def test_a_calibrated_model_is_close_to_the_float_one(method):
    engine = quantize(CONVOLUTIONAL, iter(batches(*PICTURE)), method)
    x, other = normal(0, 3, 3, 12, 12), normal(1, 3, 3, 12, 12)
    wanted = expected(CONVOLUTIONAL, {"x": x})
    assert 1e-4 < error(engine(x), wanted) < 0.03 < error(engine(other), wanted)
    assert engine.summary(as_dict=True)["precision"] == "int8"


def test_values_stay_integers_between_layers():
    operators = operators_of(quantize(CONVOLUTIONAL, batches(*PICTURE)))
    assert operators["quantized_conv"] == 4
    assert not {"conv", "matmul", "dequantize"} & set(operators)


def test_values_stay_integers_through_upsampling_and_padding():
    model = model_bytes(
        """(float[n, 3, 12, 12] x) => (float[n, 4, 12, 14] y)
           <float[4] twice = {1, 1, 2, 2}, int64[8] pads = {0, 0, 0, 1, 0, 0, 0, 1}> {
            fine = Conv(x, w1)
            coarse = Conv <strides = [2, 2]> (fine, w2)
            upsampled = Resize <mode = "nearest"> (coarse, , twice)
            joined = Concat <axis = 1> (fine, upsampled)
            padded = Pad <mode = "reflect"> (joined, pads)
            y = Conv(padded, w3)
        }""",
        w1=normal(1, 8, 3, 1, 1),
        w2=normal(2, 8, 8, 1, 1, scale=0.3),
        w3=normal(3, 4, 16, 1, 1),
    )
    engine = quantize(model, batches(*PICTURE))
    assert operators_of(engine)["quantize"] == 1
    assert "dequantize" not in operators_of(engine)
    assert list(engine.summary(as_dict=True)["operators"]) == ["cpu"]
    x = normal(100, *PICTURE)
    assert 1e-4 < error(engine(x), expected(model, {"x": x})) < 0.03


def test_the_report_gives_the_error_of_the_outputs_and_of_each_layer():
    data = batches(*PICTURE)
    engine = quantize(CONVOLUTIONAL, data)
    report = engine.clone().quantization_report(as_dict=True)
    worst = max(error(engine(batch["x"]), expected(CONVOLUTIONAL, batch)) for batch in data)
    assert report["error"] == report["outputs"][0]["error"] == pytest.approx(worst, rel=1e-2)
    assert list(layers_of(engine)) == ["stem", "depthwise", "project", "mix", "head"]
    assert all(layer["precision"] == "int8" and 0 < layer["rms_error"] < 0.03 for layer in report["layers"])
    assert "Quantised 5 of 5 layers" in engine.quantization_report()
    with pytest.raises(stretto.InvalidArgumentError, match="only an engine that a calibration has made"):
        stretto.load(CONVOLUTIONAL).quantization_report()


def test_each_output_channel_has_a_scale_of_its_own():
    weights = normal(0, 32, 8) * np.float32(10.0 ** np.arange(-4, 4))
    x = normal(1, 64, 32)
    actual = quantize(one_layer(weights), [{"x": x}])(x)
    assert max(error(*columns) for columns in zip(actual.T, (x @ weights).T, strict=True)) < 0.03


def test_weights_that_meet_int8_values_leave_headroom_and_keep_their_peak():
    weights = np.hstack([normal(0, 256, 3), np.full((256, 1), 1 / 256, np.float32)])
    weights[0, 0] = 20  # this column's peak, not its RMS, sets its scale
    x = np.eye(256, dtype=np.float32)
    engine = quantize(one_layer(weights), [{"x": x}, {"x": -x}, {"x": 2 * x}, {"x": -2 * x}])
    actual = engine(x) / (64 * 4 / 255)  # 1 rounds to 64 steps
    steps = np.maximum(np.abs(weights).max(axis=0) / 127, np.sqrt(np.mean(weights**2, axis=0)) / 21)
    for column, exact, step in zip(actual.T[:3], weights.T, steps, strict=False):
        assert np.diff(np.unique(column)).min() == pytest.approx(1.01 * step, rel=0.011)
        assert np.abs(column).max() == pytest.approx(np.abs(exact).max(), rel=1e-5)
    np.testing.assert_allclose(actual[:, 3], weights[:, 3], rtol=1e-5)


def test_the_bias_makes_up_for_rounded_weights():
    # All but the first weight lie just under half a step, and round to 0.
    weights = np.float32([[127] + [0.49] * 63]).T
    x = np.random.default_rng(0).uniform(0, 1, (256, 64)).astype(np.float32)
    assert abs((quantize(one_layer(weights), [{"x": x}])(x) - x @ weights).mean()) < 0.1


def chosen_range(data, workspace, *method, **options):
    quantize(IDENTITY, data, *method, save_ranges="ranges.json", **options)
    return json.loads((workspace / "ranges.json").read_text())["ranges"]["x"]


def test_methods(workspace):
    data = batches(1024, 32)
    data[5]["x"][7, 7] = 1e4  # a late outlier, far beyond any histogram that the earlier batches would suggest
    values = np.concatenate([batch["x"] for batch in data])
    assert np.float32(chosen_range(data, workspace)).tolist() == [values.min(), values.max()]
    for percentile in (90, 99.9):
        limit = np.percentile(np.abs(values), percentile)
        assert chosen_range(data, workspace, "percentile", percentile=percentile) == pytest.approx(
            [-limit, limit], 0.01
        )
    assert 3 < chosen_range(data, workspace, "entropy")[1] < 10


def test_data_is_streamed_with_progress():
    alive, events = [], []

    def generate():
        for index in range(100):
            assert sum(reference() is not None for reference in alive) <= 1
            assert len(events) == index
            alive.append(weakref.ref(x := normal(index, 4, 32)))
            yield {"x": x}

    report = stretto.quantize(IDENTITY, generate(), progress=lambda *e: events.append(e)).quantization_report(
        as_dict=True
    )
    assert events[99:101] == [("reading batches", 100, 0), ("reading batches", 100, 100)]
    assert report["judged_batches"] < report["batches"] == 100


@pytest.mark.parametrize("period", [2, 4, 8])
def test_errors_are_measured_on_every_class_of_data_whose_classes_take_turns(period):
    # The last class is so faint that all its elements round to 0.
    data = [{"x": normal(index, 2, 32, scale=1e-4 if (index + 1) % period == 0 else 1)} for index in range(256)]
    assert quantize(IDENTITY, data).quantization_report(as_dict=True)["error"] == 1


def test_progress_goes_to_standard_error(capsys):
    stretto.quantize(IDENTITY, batches(4, 32))
    output, progress = capsys.readouterr()
    assert not output
    assert "reading batches: 8 of 8\n" in progress


@pytest.mark.parametrize("failure", [KeyError("mine"), KeyboardInterrupt()])
def test_a_callers_exception_ends_the_work(failure):
    def fail(*_):
        raise failure

    for call in (
        lambda: quantize(IDENTITY, map(fail, [1])),
        lambda: stretto.quantize(IDENTITY, batches(4, 32), progress=fail),
    ):
        with pytest.raises(type(failure)) as caught:
            call()
        assert caught.value is failure


def test_the_guard_keeps_only_the_harmful_layer_in_float(workspace):
    data = batches(16, 32)
    assert quantize(LOPSIDED, data).quantization_report(as_dict=True)["error"] > 0.3
    engine = quantize(LOPSIDED, data, max_error=0.05, save_ranges="ranges.json")
    layers = layers_of(engine)
    assert [layer["precision"] for layer in layers.values()] == ["int8", "int8", "float"]
    assert layers["third"]["model_rms_error"] > 10 * layers["first"]["model_rms_error"] > 0
    assert all(error(engine(batch["x"]), expected(LOPSIDED, batch)) <= 0.05 for batch in data)
    assert_same(stretto.load(LOPSIDED, ranges="ranges.json")(data[0]["x"]), engine(data[0]["x"]))


def test_the_guard_may_keep_everything_in_float(workspace):
    engine = quantize(LOPSIDED, batches(16, 32), max_error=0)
    assert engine.quantization_report(as_dict=True)["quantized_layers"] == 0
    engine.save("float.stretto")
    x = normal(0, 2, 32)
    assert_same(stretto.load("float.stretto")(x), stretto.load(LOPSIDED)(x))
    with pytest.raises(stretto.InvalidArgumentError, match="even with no layer quantised"):
        quantize(LOPSIDED, batches(16, 32), max_error=0, precision="bf16")


def test_named_layers_stay_in_float():
    engine = quantize(LOPSIDED, batches(16, 32), keep_f32=["third"])
    assert layers_of(engine)["third"]["precision"] == "float"
    assert engine.quantization_report(as_dict=True)["error"] < 0.05


@pytest.mark.parametrize("residual", [False, True])
def test_a_transformers_outliers_are_smoothed_and_its_tokens_scaled_one_by_one(residual):
    gains = np.float32([300] + [1] * 31)
    model = model_bytes(
        f"""(float[n, s, 32] x) => (float[n, s, 32] y) {{
            normed = LayerNormalization(x, gains)
            [up] wide = MatMul(normed, w1)
            scaled = Mul(wide, x)
            [down] narrow = MatMul(scaled, w2)
            unused = Mul(normed, zeros)
            y = {"Add(narrow, unused)" if residual else "Identity(narrow)"}
        }}""",
        gains=gains,
        zeros=np.zeros(32, np.float32),
        w1=normal(1, 32, 32) / gains[:, None],
        w2=normal(2, 32, 32),
    )
    engine = quantize(model, batches(2, 16, 32))
    assert [layer["remark"] for layer in layers_of(engine).values()] == ["per token, smoothed", "per token"]
    x = normal(0, 1, 5, 32) * np.float32([[1], [10], [100], [1000], [10000]])
    assert max(map(error, engine(x)[0], expected(model, {"x": x})[0])) < 0.04


def test_layers_in_branches_are_calibrated_where_the_data_reaches_them():
    model = model_bytes(
        """(float[n, 32] x, bool flag) => (float[n, 32] y) {
            y = If(flag) <then_branch = a () => (float[n, 32] p) { h = Relu(x) [taken] p = MatMul(h, w) },
                          else_branch = b () => (float[n, 32] q) { g = Neg(x) [other] q = MatMul(g, w) }>
        }""",
        w=normal(0, 32, 32),
    )
    with pytest.warns(RuntimeWarning, match='1 layer without a range for the input will run in float: "other"'):
        engine = quantize(model, [batch | {"flag": True} for batch in batches(16, 32)])
    x = normal(1, 4, 32)
    errors = [error(engine(x, flag), expected(model, {"x": x, "flag": np.array(flag)})) for flag in (True, False)]
    assert errors[1] < 1e-5 < errors[0] < 0.03


def changed(index: int, value: float):
    data = batches(*PICTURE)
    data[index]["x"][1, 2, 3, 4] = value
    return data


BLANK = np.broadcast_to(np.float32([-2.1, -2.0, -1.8])[:, None, None], PICTURE)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "the calibration data is empty: there is not one batch"),
        (batches(0, 3, 12, 12), "the calibration data is empty: its batches have no elements"),
        ([{}], "calibration batch 1: the model takes 1 input"),
        ([{"image": normal(0, *PICTURE)}], 'calibration batch 1: the model has no input "image"'),
        ([normal(0, *PICTURE)], "calibration batch 1: expected a dict from input names to arrays, got ndarray"),
        (batches(*PICTURE) + batches(2, 12, 12, 3), 'calibration batch 9: input "x": expected .* channels-last'),
        (batches(3, 12, 12), "calibration batch 1: .* lack the batch axis"),
        ([{"x": np.ones(PICTURE, np.uint8)}], "calibration batch 1: .* got uint8"),
        ([{"x": "cat.png"}], 'calibration batch 1: input "x"'),
        ([{"x": np.zeros(PICTURE, np.float32)}] * 3, 'the calibration data is constant: .* input "x"'),
        ([{"x": np.full(PICTURE, level, np.float32)} for level in range(3)], "the calibration data is constant"),
        ([{"x": BLANK}], "the calibration data is constant"),
        (changed(2, np.nan), 'calibration batch 3: input "x" holds a NaN'),
        (changed(2, -np.inf), 'calibration batch 3: input "x" holds an infinity'),
        ([{"x": np.sign(normal(0, *PICTURE)) * np.float32(3e38)}], "the model's value .* becomes infinite or NaN"),
    ],
)
def test_bad_data_is_refused(data, message, workspace):
    with pytest.raises(stretto.BadInputError, match=message):
        quantize(CONVOLUTIONAL, data, save_ranges="ranges.json")
    assert not (workspace / "ranges.json").exists()


def test_only_the_inputs_of_substance_must_vary():
    model = model_bytes(
        """(float[n, 32] x, float[n, 32] mask, float[n, 2] size) => (float[n, 32] y, float[n, 2] z) {
            scores = MatMul(x, w)
            y = Add(scores, mask)
            z = Neg(size)
        }""",
        w=normal(0, 32, 32),
    )
    rest = {"mask": np.full((4, 32), -np.inf, np.float32), "size": np.float32([[240, 320]] * 4)}
    quantize(model, [batch | rest for batch in batches(4, 32)])
    with pytest.raises(stretto.BadInputError, match='constant: no batch has any variety in the inputs "x", "mask"'):
        quantize(model, [{"x": np.ones((4, 32), np.float32)} | rest])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kl"}, 'method must be one of "minmax", "percentile", "entropy", not "kl"'),
        ({"method": "percentile", "percentile": 0.999}, "from 50 to 100"),
        ({"percentile": 99}, 'the method is not "percentile"'),
        ({"max_error": -1}, "0 or more"),
        ({"max_error": "small"}, "max_error must be a number"),
        ({"method": "entropy", "weights": "int8"}, "nothing to calibrate"),
        ({"save_ranges": "/no/such/folder/ranges.json"}, "cannot write the ranges"),
        ({"batches": {"x": normal(0, 4, 32)}}, "batches must yield a dict for each batch, but is a dict"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(stretto.InvalidArgumentError, match=message):
        stretto.quantize(IDENTITY, **{"batches": batches(4, 32), "progress": False} | options)


def test_models_that_cannot_be_quantised_say_so(workspace):
    with pytest.raises(stretto.UnsupportedError, match="nothing to quantise: no convolution or matrix product"):
        quantize(model_bytes(SUM_AND_DIFFERENCE), [{"a": normal(0, 4, 2), "b": normal(1, 4, 2)}])
    with pytest.raises(stretto.UnsupportedError, match='"layer" .* not all finite'):
        stretto.load(one_layer(np.full((4, 4), np.nan, np.float32)), weights="int8")
    quantize(IDENTITY, batches(4, 32)).save("model.stretto")
    with pytest.raises(stretto.UnsupportedError, match="quantised already"):
        quantize("model.stretto", batches(4, 32))


def test_a_stateful_model_without_declared_inputs_is_calibrated():
    with np.load(FIXTURES / "torchscript-smoother.npz") as arrays:
        inputs, outputs = arrays["inputs"], arrays["outputs"]
    engine = quantize(FIXTURES / "torchscript-smoother.pt", ({"x": x} for x in inputs))
    assert 1e-5 < error(np.stack([engine(x) for x in inputs]), outputs) < 0.02


def test_a_model_without_declared_inputs_can_be_saved_at_once(workspace):
    with np.load(FIXTURES / "torchscript-smoother.npz") as arrays:
        inputs = arrays["inputs"]
    engine = quantize(FIXTURES / "torchscript-smoother.pt", ({"x": x} for x in inputs))
    engine.save("model.stretto")
    assert_same(stretto.load("model.stretto")(inputs[0]), engine(inputs[0]))


def test_a_float16_model_is_calibrated():
    weights, x = np.float16(normal(0, 32, 32)), np.float16(normal(1, 64, 32))
    model = model_bytes("(float16[n, 32] x) => (float16[n, 32] y) { y = MatMul(x, w) }", w=weights)
    engine = quantize(model, [{"x": x}])
    assert engine.quantization_report(as_dict=True)["quantized_layers"] == 1
    assert error(np.float32(engine(x)), np.float32(x) @ np.float32(weights)) < 0.03
