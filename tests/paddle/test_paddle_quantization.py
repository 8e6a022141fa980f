"""Paddle's quantised forms agree with it, and reach the graph as 8-bit integers."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional

import architectures
import stretto
from paddle_support import (
    LEGACY,
    assert_agrees,
    compare,
    compare_saved,
    export,
    export_static,
    legacy_op,
    needs_paddle_2,
    needs_paddle_3,
    new_prefix,
    normal,
    operators,
    options,
    parameter,
    static_mode,
    uniform,
)


def linear(kind: str, x, scale: np.ndarray, axis: int = -1, bits: int = 8, rounding: int = 0, observes: bool = False):
    ranges, zeros = parameter(scale), parameter(np.zeros_like(scale))
    if LEGACY:
        attributes = {"quant_axis": axis, "bit_length": bits, "round_type": rounding, "only_observer": observes}
        return legacy_op(kind, {"X": x, "Scale": ranges, "ZeroPoint": zeros}, "Y", **attributes)
    limit = 2 ** (bits - 1)
    state = [parameter(np.float32([0])) for _ in range(2)]
    return getattr(paddle._C_ops, kind)(
        x, ranges, zeros, *state, axis, bits, -limit, limit - 1, rounding, True, observes
    )[0]


def round_trip(x, scale, **case):
    return linear("dequantize_linear", linear("quantize_linear", x, scale, **case), scale, **case)


def whole(*shape: int) -> np.ndarray:
    return np.round(uniform(*shape, low=-127, high=127))


def runs_on_integers(engine) -> bool:
    return not operators(engine).keys() & {"conv", "matmul"}


@needs_paddle_2
def test_linear_pairs():
    cases = options(bits=[4, 8, 16], rounding=[0, 1], observes=[False, True])
    scales = {-1: np.float32([1.5]), 0: uniform(3, low=0.5, high=2), 1: uniform(4, low=0.5, high=2)}

    def model(x):
        trips = [round_trip(x, scale, axis=axis, **case) for case in cases for axis, scale in scales.items()]
        return [linear("quantize_linear", x, scales[-1]), trips]

    compare(model, normal(3, 4, 5), tolerance=5e-5)


@needs_paddle_3
def test_linear_pairs_in_json():
    """Paddle 3's own dequantize_linear runs the kernel that quantises, so arithmetic is the judge of that half."""
    x, ranges = normal(3, 4), uniform(4, low=0.5, high=2)

    def model(x):
        return linear("quantize_linear", x, ranges, axis=1, bits=6), round_trip(x, ranges, axis=1, bits=6)

    prefix, (steps, _) = export_static(model, {"x": x})
    assert_agrees(stretto.load(prefix)(x), [np.array(steps), np.array(steps) * ranges / 31])


@needs_paddle_2
@pytest.mark.parametrize("stored", [np.float32, np.int8])
def test_layers_between_linear_pairs(stored):
    def model(x):
        def weights(axis, *shape):
            return linear("dequantize_linear", parameter(whole(*shape)).astype(stored), uniform(shape[axis]), axis)

        x = round_trip(x, np.float32([3]))
        return functional.conv2d(x, weights(0, 6, 4, 3, 3), padding=1), x @ weights(1, 8, 5)

    assert runs_on_integers(compare(model, normal(2, 4, 7, 8)))


@needs_paddle_2
def test_simulated_quantisation():
    def model(x):
        stored = {"X": x, "InScale": parameter(np.float32([1.5]))}
        measured = ["fake_quantize_abs_max", "fake_quantize_dequantize_abs_max"]
        channels = ["fake_channel_wise_quantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max"]
        kept = ["quantize_range", "quantize_moving_average", "quantize_dequantize_moving_average"]
        return [
            [legacy_op(kind, {"X": x}, "Out OutScale", bit_length=bits) for kind in measured for bits in (5, 8)],
            [legacy_op(kind, {"X": x}, "Out OutScale", quant_axis=axis) for kind in channels for axis in (0, 1)],
            [legacy_op(f"fake_{kind}_abs_max", stored, "Out OutScale", is_test=True)[0] for kind in kept],
            legacy_op("moving_average_abs_max_scale", {"X": x}, "Out OutScale", is_test=True)[0],
            legacy_op("fake_dequantize_max_abs", {"X": x, "Scale": stored["InScale"]}, max_range=127.0),
            legacy_op("fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": parameter(uniform(4))}, quant_axis=1),
        ]

    compare(model, normal(3, 4, 5))


@needs_paddle_2
def test_products_of_whole_numbers_that_are_scaled_afterwards():
    def model(x):
        scale = parameter(np.float32([2.5]))
        kind = "fake_quantize_moving_average_abs_max"
        steps = legacy_op(kind, {"X": x, "InScale": scale}, "Out OutScale", is_test=True)[0]

        def per_channel(y, channels, **attributes):
            inputs = {"X": y, "Scales": [parameter(uniform(channels)), scale]}
            return legacy_op("fake_channel_wise_dequantize_max_abs", inputs, quant_bits=[8, 8], **attributes)

        def dense():
            return legacy_op("mul", {"X": steps, "Y": parameter(whole(56, 3))}, x_num_col_dims=2)

        return [
            per_channel(functional.conv2d(steps, parameter(whole(6, 4, 3, 3))), 6),
            per_channel(dense(), 3, x_num_col_dims=2),
            legacy_op("fake_dequantize_max_abs", {"X": dense(), "Scale": scale}, max_range=127 * 127 / 0.3),
        ]

    assert runs_on_integers(compare(model, normal(2, 4, 7, 8)))


# ---- What Paddle's own quantisers write ----


def small_classifier():
    blocks = [
        architectures.conv_block(*sizes, nn.ReLU) for sizes in [(3, 8, 3, 2, 1), (8, 8, 3, 1, 8), (8, 16, 1, 1, 1)]
    ]
    return architectures.seeded(nn.Sequential(*blocks, nn.AdaptiveAvgPool2D(2), nn.Flatten(), nn.Linear(64, 5)))


def assert_agrees_in_int8(prefix) -> None:
    """A value near the middle between two steps may go to either, and a step is 1/127 of a range."""
    calls = [normal(1, 3, 16, 16)], [normal(3, 3, 16, 16)]
    assert runs_on_integers(compare_saved(prefix, *calls, tolerance=1 / 127))


@needs_paddle_2
@pytest.mark.parametrize(
    "case", options(onnx_format=[False, True], weight_quantize_type=["abs_max", "channel_wise_abs_max"])
)
def test_post_training_quantisation(case):
    from paddle.static.quantization import PostTrainingQuantization

    source, prefix = export(small_classifier(), [None, 3, 16, 16]), new_prefix()
    files = {"model_filename": "model.pdmodel", "params_filename": "model.pdiparams"}
    with static_mode():
        feed = [paddle.static.data("x0", [-1, 3, 16, 16])]
        images = paddle.io.DataLoader([[x] for x in normal(8, 3, 16, 16)], feed, paddle.CPUPlace(), False, batch_size=8)
        quantizer = PostTrainingQuantization(
            paddle.static.Executor(paddle.CPUPlace()),
            str(source.parent),
            data_loader=images,
            algo="abs_max",
            **files,
            **case,
        )
        quantizer.quantize()
        quantizer.save_quantized_model(str(prefix.parent), **files)
    assert_agrees_in_int8(prefix)


@needs_paddle_2
@pytest.mark.parametrize("onnx_format", [False, True])
def test_quantisation_aware_training(onnx_format):
    network, prefix = small_classifier(), new_prefix()
    quantizer = paddle.quantization.ImperativeQuantAware(
        weight_quantize_type="channel_wise_abs_max", onnx_format=onnx_format
    )
    quantizer.quantize(network)
    network.train()
    for images in normal(3, 8, 3, 16, 16):
        network(paddle.to_tensor(images))
    network.eval()
    quantizer.save_quantized_model(network, str(prefix), [paddle.static.InputSpec([None, 3, 16, 16], name="x0")])
    assert_agrees_in_int8(prefix)
