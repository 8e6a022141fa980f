"""Rules that ONNX's own suite leaves out: older opsets, free sizes, empty tensors, and what other engines get wrong."""

import itertools

import numpy as np
import pytest

import stretto
from graphs import check, check_node, counting, load, parse

INT64_MAX = 2**63 - 1

# ---- Sizes ----


def test_sizes_computed_in_the_graph():
    graph = """(float[n, c, h, w] x) => (float[] y) {
        shape = Shape(x)
        batch = Gather(shape, zero)
        front = Unsqueeze(batch, axes)
        target = Concat <axis = 0> (front, rest)
        flat = Reshape(x, target)
        y = Slice(flat, axes, end, one)
    }"""
    model = parse(graph, zero=0, axes=[0], rest=[-1], end=[INT64_MAX], one=[1])
    shapes = [(1, 2, 3, 4), (3, 1, 2, 2), (2, 0, 1, 1)]
    check(model, *(([counting(*shape)], [counting(shape[0], int(np.prod(shape[1:])))]) for shape in shapes))
    assert load(model).outputs[0].shape[0] == "n"


def test_a_batch_baked_into_a_reshape_is_named():
    engine = load(parse("(float[n, 2, 3] x) => (float[] y) { y = Reshape(x, shape) }", shape=[1, 6]))
    with pytest.raises(stretto.BadInputError, match=r"\[1, 6\].*fixed batch"):
        engine(counting(2, 2, 3))


def test_reshape_to_sizes_from_data():
    x = counting(2, 3, 4)
    cases = [([x, shape], [x.reshape(result)]) for shape, result in [([0, -1], (2, 12)), ([-1, 4], (6, 4))]]
    check("(float[a, b, c] x, int64[2] shape) => (float[] y) { y = Reshape(x, shape) }", *cases)


BOUNDS = [-INT64_MAX - 1, -3, -1, 0, 1, 4, INT64_MAX]


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_at_every_size(step):
    def expected(size, start, end):
        # Backwards from before the first element, ONNX starts at that element.
        return counting(size)[max(start, -size) if step < 0 else start : end : step]

    graph = "(float[n] x{}) => (float[] y) {{ y = Slice(x, start, end, axis, step) }}"
    from_data = []
    for start, end in itertools.product(BOUNDS, BOUNDS):
        cases = [([counting(size)], [expected(size, start, end)]) for size in (0, 1, 3, 6)]
        check(parse(graph.format(""), start=[start], end=[end], axis=[0], step=[step]), *cases)
        from_data += [([*inputs, [start], [end]], outputs) for inputs, outputs in cases]
    check(parse(graph.format(", int64[1] start, int64[1] end"), axis=[0], step=[step]), *from_data)


def test_the_last_row_broadcasts_to_the_plain_size():
    graph = "(float[n] x) => (y) { last = Slice(x, start, end)  y = Div(x, last) }"
    assert load(parse(graph, start=[-1], end=[INT64_MAX])).outputs[0].shape == ("n",)


def test_sizes_scaled_in_floats():
    graph = """(float[n] x) => (int64[1] half, int64[1] third) {
        shape = Shape(x)
        size = Cast <to = 1> (shape)
        a = Mul(size, one_half)
        half = Cast <to = 7> (a)
        b = Div(size, three)
        c = Ceil(b)
        third = Cast <to = 7> (c)
    }"""
    model = parse(graph, one_half=np.float32(0.5), three=np.float32(3))
    check(model, *(([counting(n)], [[n // 2], [-(-n // 3)]]) for n in range(8)))


def test_squeeze_without_axes_follows_the_input():
    graph = "(float[a, b] x) => (float[] y) { y = Squeeze(x) }"
    check(graph, *(([counting(*shape)], [counting(*shape).squeeze()]) for shape in [(1, 3), (2, 3), (1, 1), (1, 4)]))


# ---- Empty tensors ----


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("Conv(x, w)", (0, 2, 2, 2)),
        ("ConvTranspose(x, w)", (0, 2, 6, 6)),
        ("MaxPool <kernel_shape = [2, 2]> (x)", (0, 2, 3, 3)),
        ("GlobalAveragePool(x)", (0, 2, 1, 1)),
        ("InstanceNormalization(x, v, v)", (0, 2, 4, 4)),
        ("LRN <size = 3> (x)", (0, 2, 4, 4)),
        ('Resize(x, "", scales)', (0, 2, 8, 8)),
        ("Softmax(x)", (0, 2, 4, 4)),
        ("MatMul(x, x)", (0, 2, 4, 4)),
        ("Flatten(x)", (0, 32)),
        ("SpaceToDepth <blocksize = 2> (x)", (0, 8, 2, 2)),
        ("NonZero(x)", (4, 0)),
        ("Unique(x)", (0,)),
        ("ArgMax <axis = 1> (x)", (0, 1, 4, 4)),
        ('Einsum <equation = "abcd,abde->ace"> (x, x)', (0, 4, 4)),
    ],
)
def test_an_empty_batch(node, shape):
    weights = {"w": counting(2, 2, 3, 3), "v": counting(2), "scales": np.float32([1, 1, 2, 2])}
    model = parse(f"(float[n, 2, 4, 4] x) => (float[] y) {{ y = {node} }}", **weights)
    check(model, ([counting(0, 2, 4, 4)], [np.zeros(shape, load(model).outputs[0].dtype)]))


# ---- Detection ----

NMS = """(float[b, n, 4] boxes, float[b, c, n] scores, float threshold) => (int64[] rows) {
    rows = NonMaxSuppression(boxes, scores, limit, overlap, threshold)
}"""


def test_nms():
    # The second box is the first with its corners swapped, and the last two have no area.
    boxes = [[0, 0, 2, 2], [2, 2, 0, 0], [5, 5, 6, 6], [1, 1, 1, 1], [1, 1, 1, 1]]
    scores = [[0.9, 0.9, 0.5, 0.7, 0.7], [0.1, 0.8, 0.6, 0.0, 0.0]]
    each = [[0, 0], [0, 3], [0, 4], [1, 1], [1, 2]]
    nothing = np.zeros((0, 3), np.int64)
    check(
        parse(NMS, limit=INT64_MAX, overlap=np.float32(0.5)),
        ([[boxes] * 2, [scores] * 2, 0.5], [[[image, *row] for image in (0, 1) for row in each]]),
        ([[boxes], [scores], 0.9], [nothing]),
        ([np.zeros((1, 0, 4)), np.zeros((1, 2, 0)), 0], [nothing]),
    )


def test_nms_without_a_limit_selects_nothing():
    check_node("NonMaxSuppression", [counting(1, 1, 4), counting(1, 1, 1)], np.zeros((0, 3), np.int64))


def test_max_roi_pool():
    regions = np.float32([[0, 0, 0, 6, 6], [1, 2, 2, 4, 2], [0, 20, 20, 30, 30]])
    expected = [[[[5, 7], [13, 15]]], [[[21, 22], [21, 22]]], [[[0, 0], [0, 0]]]]
    check_node("MaxRoiPool", [counting(2, 1, 4, 4), regions], expected, pooled_shape=[2, 2], spatial_scale=0.5)


# ---- Windows and resampling ----


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("half_pixel", [0, 0.25, 0.75, 1]), ("asymmetric", [0, 0.5, 1, 1]), ("align_corners", [0, 1 / 3, 2 / 3, 1])],
)
def test_resize(mode, expected):
    inputs = [counting(1, 1, 2), None, None, np.int64([1, 1, 4])]
    check_node("Resize", inputs, [[expected]], mode="linear", coordinate_transformation_mode=mode)


@pytest.mark.parametrize("scale", [0.5, 0.7, 1.5, 2])
def test_resize_by_a_scale_at_every_size(scale):
    node = 'Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (x, "", scales)'
    model = parse(f"(float[1, 1, w] x) => (float[] y) {{ y = {node} }}", scales=np.float32([1, 1, scale]))
    for width in (3, 7, 10):
        sources = np.floor(counting(int(np.float32(width) * np.float32(scale))) / np.float32(scale))
        check(model, ([counting(1, 1, width)], [sources[None, None]]))


@pytest.mark.parametrize(("opset", "producer"), [(18, ""), (19, "pytorch")])
def test_corners_align_to_the_whole_size(opset, producer):
    node = 'Resize <coordinate_transformation_mode = "align_corners", mode = "linear"> (x, "", scales)'
    model = parse(f"(float[w] x) => (float[] y) {{ y = {node} }}", opset, scales=np.float32([0.6]))
    model.producer_name = producer
    check(model, ([counting(6)], [[0, 2.5, 5]]))


@pytest.mark.parametrize(("mode", "taps"), [("SAME_UPPER", [[9, 6], [6, 4]]), ("SAME_LOWER", [[4, 6], [6, 9]])])
def test_same_padding(mode, taps):
    graph = f'(float[1, 1, h, w] x) => (float[] y) {{ y = Conv <auto_pad = "{mode}", strides = [2, 2]> (x, ones) }}'
    model = parse(graph, ones=np.ones((1, 1, 3, 3), np.float32))
    check(model, ([np.ones((1, 1, 4, 4))], [[[taps]]]), ([np.ones((1, 1, 3, 3))], [[[[[4, 4], [4, 4]]]]]))


def test_transposed_same_padding_keeps_the_size():
    inputs = [counting(1, 1, 2, 2), np.ones((1, 1, 3, 3), np.float32)]
    check_node("ConvTranspose", inputs, [[[[6, 6], [6, 6]]]], auto_pad="SAME_UPPER")


@pytest.mark.parametrize(
    ("kind", "attributes", "expected"),
    [
        ("MaxPool", {"kernel_shape": [2], "pads": [1, 1]}, [-1, -2, -4]),  # no window starts in the padding
        ("MaxPool", {"kernel_shape": [2]}, [-1, -3, -5]),
        ("AveragePool", {"kernel_shape": [2]}, [-1.5, -3.5, -5]),
        ("AveragePool", {"kernel_shape": [4], "pads": [1, 1]}, [-2, -3.5, -4.5]),
        ("AveragePool", {"kernel_shape": [4], "pads": [1, 1], "count_include_pad": 1}, [-1.5, -3.5, -3]),
    ],
)
def test_pooling_edges_in_ceil_mode(kind, attributes, expected):
    check_node(kind, [-1 - counting(1, 1, 5)], [[expected]], strides=[2], ceil_mode=1, **attributes)


def test_unpooling_restores_an_odd_size():
    graph = """(float[1, 1, h, w] x) => (float[] y) {
        pooled, indices = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        shape = Shape(x)
        y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (pooled, indices, shape)
    }"""
    check(graph, ([counting(1, 1, 3, 3)], [[[[[0, 0, 0], [0, 4, 0], [0, 0, 0]]]]]))


# ---- Opsets newer than the suite's ----


def test_scatter_mean():
    inputs = [np.int8([100, -2, 7]), np.int64([0, 1, 0]), np.int8([100, -1, 101])]
    check_node("ScatterElements", inputs, [100, -2, 7], opset=29, reduction="mean")


def test_running_log_sum_exp():
    x = np.float32([[-np.inf, -1000, 0, 1000], [1, 2, 3, np.inf]])
    check_node("LogCumSumExp", [x], np.logaddexp.accumulate(x, axis=1), opset=29, axis=1)


def test_grouped_matmul():
    x, weights, groups, bias = counting(2, 3), counting(4, 3, 5), np.int64([[3, 0], [1, 1]]), counting(4, 5)
    expected = np.einsum("mk,mskn->msn", x, weights[groups]) + bias[groups]
    check_node("GroupedMatMul", [x, weights, groups, bias], expected, opset=29)


@pytest.mark.parametrize(("kind", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_functions_that_stay_accurate_near_zero(kind, function):
    x = np.float32([1e-30, -1e-6, 1e-3, 0, 0.9, 50, np.inf])
    y = load(parse(f"(float[n] x) => (float[n] y) {{ y = {kind}(x) }}", opset=29))(x)
    np.testing.assert_allclose(y, function(x), rtol=1e-5)


# ---- Older opsets ----


def test_softmax_flattens_before_opset_13():
    x = np.zeros((1, 2, 2), np.float32)
    check_node("Softmax", [x], x + 0.25, opset=12, axis=1)
    check_node("Softmax", [x], x + 0.5, opset=13, axis=1)


@pytest.mark.parametrize(
    ("kind", "opset", "attributes", "expected"),
    [
        ("Clip", 10, {"min": 1.0, "max": 4.0}, [[1, 1, 2], [3, 4, 4]]),
        ("Slice", 9, {"starts": [1], "ends": [9], "axes": [1]}, [[1, 2], [4, 5]]),
        ("Pad", 10, {"pads": [0, 1, -1, 0], "value": 7.0}, [[7, 0, 1, 2]]),
        ("TopK", 9, {"k": 1}, [[2], [5]]),
        ("ReduceSum", 12, {"axes": [0], "keepdims": 0}, [3, 5, 7]),
        ("ReduceMax", 17, {"axes": [-1]}, [[2], [5]]),
        ("Unsqueeze", 12, {"axes": [-1, 0]}, counting(1, 2, 3, 1)),
        ("Upsample", 7, {"scales": [1.0, 2.0]}, counting(2, 3).repeat(2, axis=1)),
    ],
)
def test_attributes_that_later_became_inputs(kind, opset, attributes, expected):
    check_node(kind, [counting(2, 3)], expected, opset=opset, **attributes)


def test_batch_norm_for_each_pixel():
    parameter = counting(2, 2) + 1
    inputs = [counting(1, 2, 2), parameter, parameter, parameter, parameter**2]
    check_node("BatchNormalization", inputs, counting(1, 2, 2), opset=7, spatial=0, epsilon=0.0)


def test_group_norm_scales_groups_in_opset_18():
    inputs = [counting(1, 4, 1), np.float32([1, 2]), np.float32([0, 10])]
    check_node("GroupNormalization", inputs, [[[-1], [1], [8], [12]]], opset=18, num_groups=2, epsilon=0.0)


# ---- Composites, against NumPy ----


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iji,j->", [(3, 2, 3), (2,)]),
        ("iii->i", [(3, 3, 3)]),
        ("a,B", [(2,), (3,)]),
        ("ij,ij->i", [(2, 1), (2, 3)]),
        ("i...,->...", [(2, 3), ()]),
    ],
)
def test_einsum(equation, shapes):
    operands = [counting(*shape) % 7 + 1 if shape else np.float32(2) for shape in shapes]
    check_node("Einsum", operands, np.asarray(np.einsum(equation, *operands)), equation=equation)


@pytest.mark.parametrize("length", [100, 1031, 2048, 1500])
def test_long_fourier_transforms(length):
    x = np.random.default_rng(0).normal(size=(2, length, 2)).astype(np.float32)
    expected = np.fft.fft(np.float64(x[..., 0]) + 1j * x[..., 1])
    y = load(f"(float[2, {length}, 2] x) => (float[] y) {{ y = DFT(x) }}")(x)
    assert np.abs(y[..., 0] + 1j * y[..., 1] - expected).max() <= 1e-5 * np.abs(expected).max()


def test_integer_products_are_exact():
    a, b = np.full((1, 4099), 255, np.uint8), np.full((4099, 1), -127, np.int8)
    check_node("MatMulInteger", [a, b], np.int32([[255 * -127 * 4099]]))


def test_quantisation_rounds_to_even_before_the_zero_point():
    inputs = [np.float32([0.5, 1.5, 2.5, -1000, 1e30]), np.float32(1), np.uint8(1)]
    check_node("QuantizeLinear", inputs, np.uint8([1, 3, 3, 0, 255]))


def test_sums_of_halves_do_not_overflow():
    check_node("ReduceL2", [np.float16([300, 400])], np.float16([500]))
