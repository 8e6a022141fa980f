"""Convolution, pooling, resampling and normalisation agree with Paddle over their options."""

import numpy as np
import paddle
import pytest
from paddle.nn import functional
from paddle.vision import ops

from paddle_support import compare, legacy_op, needs_paddle_2, normal, options, parameter, uniform

every_layout = pytest.mark.parametrize("layout", ["NCHW", "NHWC"])


def image(layout: str, channels: int = 4, height: int = 9, width: int = 10) -> np.ndarray:
    return normal(2, channels, height, width) if layout == "NCHW" else normal(2, height, width, channels)


@every_layout
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_convolutions(layout, groups):
    cases = options(stride=[1, (2, 3)], padding=[0, (1, 2), [0, 1, 2, 0], "SAME", "VALID"], dilation=[1, (2, 1)])

    def model(x):
        weights, bias = parameter(normal(8, 4 // groups, 3, 2)), parameter(normal(8))
        return [functional.conv2d(x, weights, bias, groups=groups, data_format=layout, **case) for case in cases]

    compare(model, image(layout))


@every_layout
@pytest.mark.parametrize("groups", [1, 2])
def test_transposed_convolutions(layout, groups):
    cases = options(stride=[1, 2], padding=[0, (1, 2), [0, 1, 2, 0], "SAME"], dilation=[1, 2])
    cases += [{"stride": 3, "output_padding": (1, 2)}, {"stride": 2, "padding": 1, "output_size": [18, 20]}]

    def model(x):
        weights = parameter(normal(4, 3, 3, 4))
        return [functional.conv2d_transpose(x, weights, groups=groups, data_format=layout, **case) for case in cases]

    compare(model, image(layout))


def test_one_and_three_spatial_axes():
    def model(line, cube):
        return [
            functional.conv1d(line, parameter(normal(3, 2, 3)), stride=2, padding=1),
            functional.conv3d(cube, parameter(normal(3, 2, 2, 3, 2)), padding=[1, 0, 1]),
            functional.conv3d_transpose(cube, parameter(normal(2, 3, 2, 3, 2)), stride=2),
            [functional.max_pool1d(line, 2), functional.avg_pool3d(cube, 2), functional.adaptive_avg_pool3d(cube, 3)],
            functional.interpolate(line, [13], mode="linear", data_format="NCW"),
            functional.interpolate(cube, [5, 4, 9], mode="trilinear", data_format="NCDHW"),
        ]

    compare(model, normal(2, 2, 9), normal(1, 2, 4, 5, 6))


@pytest.mark.parametrize("masked", [False, True])
def test_deformable_convolution(masked):
    def model(x, offsets, mask):
        weights = parameter(normal(6, 2, 3, 3))
        return ops.deform_conv2d(x, offsets, weights, None, 2, 1, 1, 2, 2, mask if masked else None), mask + 1

    compare(model, image("NCHW"), 2 * normal(2, 36, 5, 5), uniform(2, 18, 5, 5))


@every_layout
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pooling(layout, ceil_mode):
    cases = options(kernel_size=[3, (4, 3)], stride=[1, 2], padding=[0, 1, [1, 0, 0, 1], "SAME"])
    shared = {"ceil_mode": ceil_mode, "data_format": layout}
    cases = [case | shared for case in cases if not (ceil_mode and case["padding"] == "SAME")]

    def model(x):
        averages = [functional.avg_pool2d(x, exclusive=flag, **case) for case in cases for flag in (False, True)]
        return [functional.max_pool2d(x, **case) for case in cases] + averages

    compare(model, image(layout))


def test_pooling_an_image_smaller_than_the_kernel():
    def model(x):
        return [
            functional.max_pool2d(x, [3, 2]),
            [functional.avg_pool2d(x, [3, 2], exclusive=e) for e in (False, True)],
        ]

    compare(model, image("NCHW", height=2))


def test_adaptive_pooling_and_positions():
    def model(x):
        return [
            [functional.adaptive_avg_pool2d(x, size) for size in (1, (3, 5), (4, 7), (1, 6), (12, 3))],
            [functional.adaptive_max_pool2d(x, size, return_mask=True) for size in (1, (4, 7))],
            functional.max_pool2d(x, 3, 2, 1, return_mask=True),
            functional.unfold(x, [2, 3], [2, 1], [1, 0, 2, 1], [1, 2]),
        ]

    compare(model, image("NCHW"))


@every_layout
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_resizing(layout, mode):
    targets = [{"size": size} for size in ([18, 20], [13, 7], [9, 10], [4, 23], [1, 1])]
    targets += [{"scale_factor": scale} for scale in (2, 3, 0.5, [1.7, 0.75], 1.05)]
    rules = [{}] if mode == "nearest" else [{"align_corners": True}, {"align_mode": 0}, {"align_mode": 1}]

    def model(x, size):
        resize = lambda **case: functional.interpolate(x, mode=mode, data_format=layout, **case)  # noqa: E731
        computed = [{"size": size}, {"size": [size[0] + 1, 6]}]
        return [resize(**target, **rule) for target in targets + computed for rule in rules]

    compare(model, image(layout), np.int32([11, 14]))


@needs_paddle_2
@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_resizing_in_paddle_1(method):
    cases = options(align_corners=[False, True], align_mode=[0, 1], interp_method=[method])
    targets = [{"out_h": 14, "out_w": 6}, {"scale": 2.0}, {"scale": 1.3}]
    kind = f"{method}_interp"
    compare(lambda x: [legacy_op(kind, {"X": x}, **a, **b) for a in cases for b in targets], image("NCHW"))


def test_sampling():
    cases = options(
        mode=["bilinear", "nearest"], padding_mode=["zeros", "border", "reflection"], align_corners=[False, True]
    )

    def model(x, grid, theta):
        grids = [functional.affine_grid(theta, [2, 4, 5, 6], flag) for flag in (False, True)]
        return [functional.grid_sample(x, grid, **case) for case in cases] + grids

    compare(model, image("NCHW"), uniform(2, 5, 6, 2, low=-1.5, high=1.5), normal(2, 2, 3))


def test_regions():
    def model(x, boxes, counts):
        cases = options(sampling_ratio=[-1, 2], aligned=[False, True])
        aligned = [ops.roi_align(x, boxes, counts, (3, 2), 0.5, **case) for case in cases]
        return [aligned, ops.roi_pool(x, boxes, counts, (2, 3), 0.5)]

    corners = uniform(5, 2, high=8)
    compare(model, image("NCHW"), np.hstack([corners, corners + uniform(5, 2, low=2, high=11)]), np.int32([2, 3]))


@every_layout
def test_normalisation(layout):
    def model(x):
        mean, scale, bias, variance = *(parameter(normal(4)) for _ in range(3)), parameter(uniform(4, low=0.5))
        tail = x.shape[2:]
        return [
            functional.batch_norm(x, mean, variance, scale, bias, epsilon=1e-3, data_format=layout),
            paddle.nn.GroupNorm(2, 4, weight_attr=paddle.nn.initializer.Normal(), data_format=layout)(x),
            functional.instance_norm(x, weight=scale, bias=bias) if layout == "NCHW" else functional.instance_norm(x),
            functional.layer_norm(x, tail, *(parameter(normal(np.prod(tail))) for _ in range(2))),
            functional.layer_norm(x, x.shape[-1:]),
            functional.local_response_norm(x, 3, 0.1, data_format=layout),
        ]

    compare(model, image(layout))
