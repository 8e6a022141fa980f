"""Single operators agree with ONNX Runtime: its own domain, and attributes that ONNX's suite does not vary."""

import itertools

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import stretto
from bench.suite import relative_error

MICROSOFT = "com.microsoft"
BATCH, LENGTH, PAST, HEADS, HEAD, WIDTH = 2, 5, 3, 4, 16, 64

random = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1) -> np.ndarray:
    return random.normal(0, scale, shape).astype(np.float32)


def integers(high: int, *shape: int, dtype=np.int32) -> np.ndarray:
    return random.integers(0, high, shape).astype(dtype)


def compare(kind: str, inputs: list, outputs=("y",), *, domain="", opset=21, fixed=(), **attributes) -> None:
    """An absent input is None. Those whose positions are `fixed` become weights, and the rest get free sizes."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    weights = [numpy_helper.from_array(feeds.pop(names[i]), names[i]) for i in fixed if names[i]]
    graph = helper.make_graph(
        [helper.make_node(kind, names, outputs, domain=domain, **attributes)],
        kind,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        weights,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    expected = onnxruntime.InferenceSession(model).run(None, feeds)
    for backend in stretto.backends():
        for ours, theirs in zip(stretto.load(model, backend).run(feeds).values(), expected, strict=True):
            assert ours.dtype == theirs.dtype
            assert relative_error(ours, theirs) <= 1e-5, (backend, attributes)


def each(**choices):
    """Every combination of the attributes' values."""
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


# ---- The default domain ----

PADDINGS = [{"pads": [1, 0, 2, 1]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"auto_pad": "VALID"}]


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("strides", [[1, 1], [2, 3]])
def test_windows(padding, strides):
    x, window = normal(2, 4, 9, 8), {"strides": strides, "kernel_shape": [3, 4], **padding}
    compare("Conv", [x, normal(6, 2, 3, 4), normal(6)], fixed=[1, 2], group=2, **window)
    compare("ConvTranspose", [x, normal(4, 3, 3, 4), normal(6)], fixed=[1, 2], group=2, **window)
    for ceil_mode in (0, 1) if "pads" in padding else (0,):
        compare("LpPool", [x], p=3, ceil_mode=ceil_mode, **window)
        for flag in (0, 1):
            compare("MaxPool", [x], ["y", "indices"], ceil_mode=ceil_mode, storage_order=flag, **window)
            compare("AveragePool", [x], ceil_mode=ceil_mode, count_include_pad=flag, **window)


@pytest.mark.parametrize("opset", [9, 11, 21])
def test_transposed_convolution_to_a_given_size(opset):
    for shape in ([10, 8], [11, 9], [12, 10]):
        compare(
            "ConvTranspose", [normal(1, 2, 5, 4), normal(2, 3, 3, 3)], opset=opset, strides=[2, 2], output_shape=shape
        )


@pytest.mark.parametrize("scales", [[2, 3], [0.65, 0.5], [1.5, 0.4]])
def test_resize(scales):
    x, scales = normal(2, 3, 7, 10), np.float32([1, 1, *scales])
    coordinates = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
    for attributes in each(mode=["nearest", "linear", "cubic"], coordinate_transformation_mode=coordinates):
        compare("Resize", [x, None, scales], fixed=[2], **attributes)
    for mode in ("nearest", "linear"):
        compare("Resize", [x, scales], opset=10, fixed=[1], mode=mode)
        compare("Upsample", [x, np.maximum(scales, 1)], opset=9, mode=mode)


def test_regions():
    x, corners = normal(2, 3, 12, 14), np.float32([[1, 3, 17, 9], [-3, 5, 40, 21.5], [6, 6, 6, 6]])
    images = np.int64([1, 0, 1])
    compare("MaxRoiPool", [x, np.float32(np.c_[images, corners])], pooled_shape=[3, 2], spatial_scale=0.5)
    for opset in (10, 16):
        compare("RoiAlign", [x, corners, images], opset=opset, output_height=3, output_width=2, spatial_scale=0.5)


@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_with_lengths_and_state(kind, gates):
    weights = [normal(2, gates * 6, 4), normal(2, gates * 6, 6, scale=0.3), normal(2, gates * 12)]
    inputs = [normal(5, 3, 4), *weights, np.int32([5, 2, 4]), normal(2, 3, 6)]
    outputs = ["y", "h"]
    if kind == "LSTM":
        inputs, outputs = [*inputs, normal(2, 3, 6), normal(2, 18)], [*outputs, "c"]
    compare(kind, inputs, outputs, fixed=[1, 2, 3], hidden_size=6, direction="bidirectional")


def test_quantised_layers():
    x, zero, scale = integers(256, 2, 4, 6, 6, dtype=np.uint8), np.uint8(121), np.float32(0.02)
    weights, scales = integers(256, 6, 2, 3, 3, dtype=np.uint8), np.float32(random.uniform(0.001, 0.003, 6))
    inputs = [x, scale, zero, weights, scales, np.full(6, 128, np.uint8), scale, zero, integers(999, 6)]
    compare("QLinearConv", inputs, fixed=range(1, 9), group=2, pads=[1, 1, 1, 1])
    matrix, zeros = integers(256, 6, 6, dtype=np.uint8), integers(256, 6, dtype=np.uint8)
    compare("MatMulInteger", [x, matrix, zero, zeros], fixed=[1, 2, 3])
    compare("QLinearMatMul", [x, scale, zero, matrix, scales, zeros, scale, zero], fixed=range(1, 8))
    compare("MatMulIntegerToFloat", [x, matrix, scale, scales, zero, zeros, normal(6)], domain=MICROSOFT)
    compare("DynamicQuantizeMatMul", [normal(3, 6), matrix, scales, zeros, normal(6)], domain=MICROSOFT)


# ---- com.microsoft ----


def test_quantised_attention_and_embeddings():
    def octets(*shape):
        return integers(256, *shape, dtype=np.uint8)

    scales, zero = np.float32(random.uniform(0.001, 0.002, 3 * WIDTH)), np.uint8(121)
    weights = [octets(WIDTH, 3 * WIDTH), normal(3 * WIDTH), np.float32(0.02), scales]
    inputs = [octets(BATCH, LENGTH, WIDTH), *weights, np.int32([3, 5]), zero, octets(3 * WIDTH)]
    compare("QAttention", inputs, domain=MICROSOFT, fixed=[1, 2, 4, 7], num_heads=HEADS)

    tables = [octets(9, WIDTH), octets(LENGTH, WIDTH), octets(2, WIDTH), octets(WIDTH), octets(WIDTH)]
    grids = [*np.float32([0.01, 0.02, 0.03, 0.01, 0.02]), *np.uint8([100, 110, 120, 130, 140])]
    inputs = [
        integers(9, BATCH, LENGTH),
        integers(2, BATCH, LENGTH),
        *tables,
        np.ones((BATCH, LENGTH), np.int32),
        *grids,
    ]
    compare("QEmbedLayerNormalization", inputs, ["y", "n"], domain=MICROSOFT, fixed=[*range(2, 7), *range(8, 18)])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_gather_block_quantized(bits, with_zeros):
    table, zeros = (integers(256, 7, count * bits // 8, dtype=np.uint8) for count in (64, 4))
    inputs = [table, integers(7, 2, 3), normal(7, 4), zeros if with_zeros else None]
    compare("GatherBlockQuantized", inputs, domain=MICROSOFT, fixed=[0, 2, 3], bits=bits, block_size=16)


def test_dynamic_quantize_lstm():
    """One step from a state of zeros, on inputs that lie on ONNX Runtime's grid, leaves it nothing to round."""
    x = np.float32(integers(256, 1, BATCH, 8)) / 256
    x[0, 0, :2] = 0, 255 / 256
    w, r = (integers(256, 2, depth, 24, dtype=np.uint8) for depth in (8, 6))
    grid = [np.float32(random.uniform(0.002, 0.004, (2, 24))), np.full((2, 24), 128, np.uint8)]
    inputs = [x, w, r, normal(2, 48), None, None, None, None, *grid, *grid]
    attributes = {"hidden_size": 6, "direction": "bidirectional"}
    compare("DynamicQuantizeLSTM", inputs, ["y", "h", "c"], domain=MICROSOFT, fixed=range(1, 12), **attributes)


@pytest.mark.parametrize(
    ("kind", "biased"),
    [("Gelu", False), ("QuickGelu", False), ("FastGelu", False), ("FastGelu", True), ("BiasGelu", True)],
)
def test_gelus(kind, biased):
    compare(kind, [normal(2, 3, 8, scale=3), normal(8)][: 1 + biased], domain=MICROSOFT)


@pytest.mark.parametrize("flags", each(transA=[0, 1], transB=[0, 1], transBatchA=[0, 1], transBatchB=[0, 1]))
def test_fused_matmul(flags):
    compare("FusedMatMul", [normal(3, 3, 3, 3), normal(3, 3, 3, 3)], domain=MICROSOFT, alpha=0.5, **flags)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("Tanh", None), ("LeakyRelu", [0.1]), ("Clip", [0.0, 2.0]), ("HardSigmoid", [0.3, 0.4])],
)
def test_fused_conv(activation, parameters):
    inputs = [normal(1, 2, 5, 5), normal(3, 2, 3, 3), normal(3), normal(1, 3, 3, 3)]
    compare("FusedConv", inputs, domain=MICROSOFT, activation=activation, activation_params=parameters)


def test_fused_gemm():
    inputs = [normal(3, 4), normal(5, 4), normal(5)]
    compare("FusedGemm", inputs, domain=MICROSOFT, transB=1, activation="LeakyRelu", activation_alpha=0.1)


def test_layer_norms():
    x, outputs = normal(BATCH, LENGTH, WIDTH), ["y", "", "", "sum"]
    vectors = [normal(WIDTH) for _ in range(3)]
    compare("SkipLayerNormalization", [x, normal(LENGTH, WIDTH), *vectors], outputs, domain=MICROSOFT)
    compare("SkipSimplifiedLayerNormalization", [x, x * x, *vectors[:2]], outputs, domain=MICROSOFT, epsilon=0.1)
    compare("SimplifiedLayerNormalization", [x, vectors[0]], epsilon=0.1)


def padding_mask(total: int) -> np.ndarray:
    return np.int32(np.arange(total) < [[total], [total - 2]])


@pytest.mark.parametrize("positions", [None, integers(9, 1, LENGTH)])
def test_embed_layer_norm(positions):
    indices = [integers(20, BATCH, LENGTH), integers(2, BATCH, LENGTH)]
    weights = [normal(20, WIDTH), normal(9, WIDTH), normal(2, WIDTH), normal(WIDTH), normal(WIDTH)]
    inputs = [*indices, *weights, padding_mask(LENGTH), positions]
    compare("EmbedLayerNormalization", inputs, ["y", "lengths", "sum"], domain=MICROSOFT, fixed=range(2, 7))


def masks(total: int) -> list:
    return [None, np.int32([total, 2]), padding_mask(total), padding_mask(total)[:, None].repeat(LENGTH, 1)]


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("past", [0, PAST])
def test_attention(unidirectional, past):
    inputs = [normal(BATCH, LENGTH, 8), normal(8, 3 * WIDTH, scale=0.3), normal(3 * WIDTH)]
    cache = normal(2, BATCH, HEADS, past, HEAD) if past else None
    options = {"domain": MICROSOFT, "fixed": [1, 2], "num_heads": HEADS, "unidirectional": unidirectional}
    for mask in [*masks(past + LENGTH), np.int32([5, 4, 0, 1])]:
        compare("Attention", [*inputs, mask, cache], ["y", "present"], **options)
    if not past:
        bias = normal(1, HEADS, LENGTH, LENGTH)
        compare("Attention", [*inputs, None, None, bias], qkv_hidden_sizes=[48, 48, 96], scale=0.2, **options)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention(unidirectional):
    qkv = [normal(BATCH, LENGTH, WIDTH) for _ in range(3)]
    cache = [normal(BATCH, HEADS, PAST, HEAD) for _ in range(2)]
    options = {"domain": MICROSOFT, "num_heads": HEADS, "unidirectional": unidirectional}
    for mask in masks(PAST + LENGTH):
        inputs = [*qkv, normal(3 * WIDTH), mask, normal(BATCH, 1, LENGTH, PAST + LENGTH), *cache]
        compare("MultiHeadAttention", inputs, ["y", "keys", "values"], **options)
    compare("MultiHeadAttention", qkv, **options)
    compare("MultiHeadAttention", [qkv[0], *cache], **options)
    compare("MultiHeadAttention", [qkv[0][:, :1], *qkv[1:]], **options)


ANGLES = normal(32, HEAD // 2, scale=3)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"local_window_size": 2},
        {"softcap": 1.5, "scale": 0.4},
        {"smooth_softmax": 1},
    ],
)
@pytest.mark.parametrize(
    ("length", "room", "totals"),
    [(LENGTH, 0, [LENGTH, LENGTH]), (1, PAST, [PAST + 1, 2]), (2, PAST, [PAST + 2]), (1, 9, [4, 6])],
    ids=["prompt", "token", "later prompt", "roomy cache"],
)
def test_group_query_attention(attributes, length, room, totals):
    batch, groups = len(totals), 2
    qkv = [normal(batch, length, count * HEAD) for count in (HEADS, groups, groups)]
    rest = [*(normal(batch, groups, room, HEAD) for _ in range(2)), np.int32(totals) - 1, np.int32(max(totals))]
    rest += [np.cos(ANGLES), np.sin(ANGLES)] if "do_rotary" in attributes else []
    options = {"domain": MICROSOFT, "num_heads": HEADS, "kv_num_heads": groups, **attributes}
    compare("GroupQueryAttention", [*qkv, *rest], ["y", "keys", "values"], **options)
    compare("GroupQueryAttention", [np.concatenate(qkv, -1), None, None, *rest], ["y", "keys", "values"], **options)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [np.int64([3]), integers(32, BATCH, LENGTH, dtype=np.int64)])
def test_rotary_embedding(interleaved, positions):
    options = {"domain": MICROSOFT, "interleaved": interleaved}
    for x in (normal(BATCH, LENGTH, WIDTH), normal(BATCH, HEADS, LENGTH, HEAD)):
        compare("RotaryEmbedding", [x, positions, np.cos(ANGLES), np.sin(ANGLES)], **options)
        few = [np.cos(ANGLES[:, :4]), np.sin(ANGLES[:, :4])]
        compare("RotaryEmbedding", [x, positions, *few], num_heads=HEADS, rotary_embedding_dim=8, **options)
