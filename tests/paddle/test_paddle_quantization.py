"""Paddle's quantised forms agree with it, and reach the graph as 8-bit integers."""

import numpy as np
import paddle
import pytest
from paddle.nn import functional
from paddle_support import (
    LEGACY,
    assert_agrees,
    compare,
    export_static,
    legacy_op,
    needs_paddle_2,
    needs_paddle_3,
    normal,
    operators,
    options,
    parameter,
    uniform,
)

import stretto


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
